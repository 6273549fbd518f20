//! Agents' questions, and each way to answer them.

use serde_json::{Value, json};

use crate::world::{McpClient, World};

const HEARD: &str = r#""Which database?"="Redis", "Which extras?"="Docs, Lints", "How many?"="2""#;

/// Claude asks three questions at once, and repeats what it has heard.
fn script() -> String {
    let question = |text, labels: &[&str], multiple| {
        let option = |label| json!({ "label": label, "description": format!("about <{label}>") });
        let options: Vec<_> = labels.iter().map(option).collect();
        json!({ "question": text, "header": "-", "options": options, "multiSelect": multiple })
    };
    let questions = [
        question("Which database?", &["SQLite", "Redis"], false),
        question("Which extras?", &["Docs", "Tests", "Lints"], true),
        question("How many?", &["4 workers", "8 workers"], false),
    ];
    format!("TOOL: AskUserQuestion {}\nSAY: {{output}}", json!({ "questions": questions }))
}

/// Starts a job that asks, and gives the request's id.
fn start(world: &World, name: &str, options: &str) -> String {
    world.tell(&format!("run -d --agent claude --name {name} {options}"), &script()).ok();
    world.request_of(name)["id"].as_str().unwrap().into()
}

fn answers() -> Value {
    json!(["Redis", "Docs, Lints", "2"])
}

#[test]
fn slow_a_question_shows_its_options_and_only_an_answer_to_each_settles_it() {
    let (world, _model) = World::with_agents();
    let id = start(&world, "job", "--allow shell --allow '*.*'");
    let listed = world.withy("approvals").ok().says("2. Redis: about <Redis>").says("- 8 workers");
    listed.says("Which extras? (one or several)").says("withy answer ID");
    for refused in ["approve", "approve --always"] {
        world.withy(&format!("{refused} {id}")).exits(2).says(&format!("withy answer {id}"));
    }
    for texts in ["Redis", "1 1 ' '", "1 1 1 1"] {
        world.withy(&format!("answer {id} {texts}")).exits(2).says("one answer for each");
    }
    let settled = world.withy(&format!("answer {id} 2 1,3 2 --json")).ok().json();
    assert_eq!((&settled["verdict"], &settled["answers"]), (&json!("answered"), &answers()));
    world.withy(&format!("answer {id} a b c")).exits(3).says("already been answered");
    world.withy("wait job").ok().says(HEARD).never_says("declined");

    // The same question is asked again, and may be left to the agent.
    world.tell("send -d job", &script()).ok();
    world.answer("job", "deny");
    world.withy("wait job").ok().says("Not answered: the user leaves it to you.");

    world.tell("run -d --agent claude --name other", "ESCALATE: touch $WORLD/done").ok();
    let id = world.request_of("other")["id"].as_str().unwrap().to_owned();
    world.withy(&format!("answer {id} yes")).exits(2).says("is not a question");
    world.withy("stop other").ok();
}

#[test]
fn a_person_answers_inline() {
    let (world, _model) = World::with_agents();
    world.write("task", script());
    let mut terminal = world.on_terminal("withy run --agent claude --task-file ../task");
    for (prompt, keys) in
        [("with a number or", "2\n"), ("with numbers or", "1 3\n"), ("with your own", "2\n")]
    {
        terminal.await_output(prompt);
        terminal.type_keys(keys);
    }
    terminal.finish().ok().says(HEARD);
}

#[test]
fn slow_an_agent_answers_over_mcp_and_a_program_over_the_api() {
    let (world, _model) = World::with_agents();
    let mut client = McpClient::new(&world);
    let asked = client.call("ask", json!({ "agent": "claude", "name": "mcp", "task": script() }));
    let request = &asked["approvals"][0];
    assert_eq!(request["questions"][0]["options"][1]["label"], "Redis", "{asked:#}");
    client.call("answer_question", json!({ "id": request["id"], "answers": answers() }));
    world.withy("wait mcp").ok().says(HEARD);

    let route = format!("/approvals/{}/answer", start(&world, "api", ""));
    let dashboard = world.dashboard();
    assert_eq!(dashboard.refuses(&route, json!({ "answers": [] })), "400 bad-answer");
    dashboard.post(&route, json!({ "answers": answers() }));
    world.withy("wait api").ok().says(HEARD);
}

#[test]
fn slow_a_person_answers_in_the_browser() {
    let (world, _model) = World::with_agents();
    start(&world, "job", "");
    world.dashboard().browse("questions.js", &[]);
    world.withy("wait job").ok().says(HEARD);
}

#[test]
fn a_job_on_a_host_is_answered_from_here() {
    let (world, _model) = World::with_agents();
    let _host = world.host();
    let id = start(&world, "job", "--host big");
    world.withy(&format!("answer {id} 2 1,3 2")).ok().says("answer: Docs, Lints");
    world.withy("wait job").ok().says(HEARD);
}

#[test]
fn slow_codex_works_on_while_it_asks_and_then_waits_for_the_answer() {
    let (world, _model) = World::with_agents();
    let ask = r#"TOOL: request_user_input_async {"questions":[{"title":"Which?","options":["SQLite","Redis"]}]}"#;
    let run = "run --agent codex --model gpt-6.3-astra --access full";
    world.tell(&format!("{run} -d --name job"), &format!("{ask}\nRUN: $WORLD/bin/hold work")).ok();
    let id = world.request_of("job")["id"].as_str().unwrap().to_owned();
    world.held_at("work");
    assert_eq!(world.entry("job")["job"]["status"], "running");
    world.open_gate("work");
    world.await_status("job", "waiting");
    world.withy(&format!("answer {id} 'RUN: touch chosen'")).ok();
    world.withy("wait job").ok().says("chosen | +0");

    world.configure("[approvals]\nenabled = false");
    world.tell(run, ask).ok().says("declined: ask: Which? (this job runs unattended");
}
