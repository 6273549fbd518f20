//! Tokens, cost and time: those of each turn, and their sums.

use serde_json::{Value, json};

use crate::world::{Process, World, until};

/// The status and the input tokens of each turn.
fn turns(job: &Value) -> Value {
    let turns = job["turns"].as_array().unwrap().iter();
    turns.map(|turn| json!([turn["status"], turn["usage"]["input_tokens"]])).collect()
}

#[test]
fn slow_every_turn_counts_for_its_job_and_its_convoy() {
    let (world, _model) = World::with_agents();
    let run = "run --name job --agent claude --agent codex --allow shell --json";
    let launched = world.tell(run, "RUN: ls\nRUN: ls").ok().json();
    let convoy = launched[0]["job"]["convoy"].as_str().unwrap();
    let [claude, codex] = [0, 1].map(|index| launched[index]["name"].as_str().unwrap());

    world.tell(&format!("send {claude}"), "RUN: ls").ok().says("500 tokens in, 50 out, $0.00)");
    world.tell(&format!("send {claude}"), "RUN: ls\nFAIL: 400").exits(1).says("600 tokens in");
    world.tell(&format!("send -d {claude}"), "RUN: $WORLD/bin/hold turn").ok();
    world.held_at("turn");
    world.withy(&format!("stop {claude}")).ok();

    let job = world.entry(claude)["job"].take();
    let expected =
        json!([["succeeded", 300], ["succeeded", 200], ["failed", 100], ["cancelled", 100]]);
    assert_eq!(turns(&job), expected);
    for figure in ["/seconds", "/usage/cost_usd"] {
        let of = |value: &Value| value.pointer(figure).and_then(Value::as_f64).unwrap();
        let sum: f64 = job["turns"].as_array().unwrap().iter().map(of).sum();
        assert!(of(&job["turns"][3]) > 0.0 && (sum - of(&job)).abs() < 1e-9, "{job:#}");
    }
    world.withy(&format!("show {claude}")).ok().says(" failed (").says("700 tokens in");
    world.withy(&format!("compare {convoy}")).ok().says("700 in, 70 out");

    // Codex reports no cost.
    world.withy(&format!("show {convoy}")).ok().says("1000 tokens in, 100 out, $0.00 [partial])");
    let page = |path: String| world.dashboard().call(&format!("GET {path}"), "").text(200);
    assert!(page(format!("/trees/{claude}/task")).contains("700 tokens in"));
    assert!(page(format!("/convoys/{convoy}")).contains("1000 tokens in"));

    world.sh(&format!("withy rm {codex} --force"));
    world.await_quiet();
    world.configure("[snapshots]\nkeep = '0s'");
    world.sh(&format!("withy gc --yes && withy forget {codex}"));
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    let sum = "SELECT sum(usage ->> 'input_tokens') FROM turns";
    assert_eq!(database.query_row(sum, [], |row| row.get(0)), Ok(1000));
}

#[test]
fn a_lost_turn_keeps_what_it_had_reported() {
    let (world, _model) = World::with_agents();
    world.program("wrapper", "#!/bin/sh\necho $$ > $WORLD/agent\nexec claude \"$@\"");
    world.configure(&format!("[agents.claude]\nprogram = {:?}", world.path("wrapper")));
    world.tell("run -d --name job --agent claude --allow shell", "RUN: $WORLD/bin/hold turn").ok();
    world.held_at("turn");
    until("it is on record", || world.entry("job")["job"]["usage"]["input_tokens"] == 100);
    Process::parse(&world.read("agent")).parent("__runner").kill();
    world.await_status("job", "lost");
    world.withy("stop job").ok();
    assert_eq!(turns(&world.entry("job")["job"]), json!([["lost", 100]]));
    world.withy("show job").ok().says("100 tokens in, 10 out [partial]");
}

#[test]
fn slow_an_agent_that_reports_a_running_total_is_counted_once() {
    let (world, _model) = World::with_agents();
    world.configure("[agents.codex]\nprotocol = 'codex-exec'");
    world.tell("run --name job --agent codex", "RUN: ls\nRUN: ls").ok();
    world.tell("send job", "RUN: ls").ok();
    world.tell("send job", "SAY: done").ok().says("600 tokens in");
}

#[test]
fn slow_the_turns_of_a_job_on_a_host_count_here() {
    let (world, _model) = World::with_agents();
    let _host = world.host();
    world.tell("run --host big --name job --agent claude", "RUN: ls\nRUN: ls").ok();
    world.tell("send job", "RUN: ls").ok().says("500 tokens in");
    assert_eq!(turns(&world.entry("job")["job"]), json!([["succeeded", 300], ["succeeded", 200]]));
}
