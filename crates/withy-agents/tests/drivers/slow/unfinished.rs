//! A turn succeeds only with its work done, and keeps all of its answer.

use serde_json::{Value, json};
use withy_agents::{Agent, Event, Turn};

use crate::run::{Run, Supervisor};
use crate::world::World;

for_every_agent! {
    an_answer_keeps_all_its_parts,
}

const CODEX_CONFIG: &str = "home/.codex/config.toml";
const REFUSE: &str = "echo not today >&2; exit 2";
const STOP: &str = r#"echo '{"continue":false,"stopReason":"not today"}'"#;

fn hooks(event: &str, command: &str) -> Value {
    json!({ event: [{ "hooks": [{ "type": "command", "command": command }] }] })
}

#[track_caller]
fn assert_blocked(world: &World, says: &str) {
    let run = world.supervise(world.turn("SAY: hello"), Supervisor::Deny);
    let message = &run.failure().message;
    assert!(message.contains("did not take the prompt") && message.contains(says), "{run:#?}");
    assert_eq!(run.outcome.answer, None);
}

fn an_answer_keeps_all_its_parts(world: World) {
    let run = world.run(world.turn("RUN: ls\nSAY: One.{next}Two.{next}Three."));
    assert_eq!(run.outcome.answer.as_deref(), Some("One.\n\nTwo.\n\nThree."));
}

#[test]
fn claude_fails_if_a_hook_blocks_the_prompt_but_not_if_one_follows_the_answer() {
    let world = World::new(Agent::Claude);
    let install = |event, command| {
        let settings = json!({ "hooks": hooks(event, command) });
        world.write("home/.claude/settings.json", &settings.to_string());
    };
    for command in [REFUSE, STOP] {
        install("UserPromptSubmit", command);
        assert_blocked(&world, "not today");
    }

    install("UserPromptSubmit", "if grep -q secret; then exit 2; fi");
    let turn = world.turn("ESCALATE: touch ../a");
    let run = world.supervise(turn, Supervisor::SteerAndAllow("The secret is 7."));
    assert!(run.failure().message.contains("did not take the prompt"), "{run:#?}");

    install("Stop", STOP);
    assert_eq!(world.run(world.turn("SAY: hello")).outcome.answer.as_deref(), Some("hello"));
    install("Stop", r"test -e once || { touch once; printf '\nRUN: ls\nSAY: Two.' >&2; exit 2; }");
    assert_eq!(world.run(world.turn("SAY: One.")).outcome.answer.as_deref(), Some("One.\n\nTwo."));
}

#[test]
fn codex_fails_if_a_hook_blocks_the_prompt() {
    for (agent, event, command, says) in [
        (Agent::Codex, "UserPromptSubmit", REFUSE, "not today"),
        (Agent::Codex, "SessionStart", STOP, "not today"),
        (Agent::CodexExec, "UserPromptSubmit", REFUSE, "without a word"),
    ] {
        let world = World::new(agent);
        world.write(
            "home/.codex/hooks.json",
            &json!({ "hooks": hooks(event, command) }).to_string(),
        );
        trust_hook(&world);
        assert_blocked(&world, says);
    }
}

/// Does what a user does in Codex's own interface.
fn trust_hook(world: &World) {
    let client = json!({ "clientInfo": { "name": "test", "version": "1" } });
    let greeting = json!({ "id": 1, "method": "initialize", "params": client });
    let call = json!({ "id": 2, "method": "hooks/list", "params": {} });
    world.write("calls", &format!("{greeting}\n{call}\n"));
    world.shell(
        "touch replies; { cat calls; for _ in $(seq 900); do
           grep -q currentHash replies && break; sleep 0.1; done; } | codex app-server > replies",
    );
    let replies = world.read("replies");
    let reply: Value =
        replies.lines().find(|it| it.contains("currentHash")).unwrap().parse().unwrap();
    let hook = &reply["result"]["data"][0]["hooks"][0];
    let state = format!("[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"]);
    world.write(CODEX_CONFIG, &(world.read(CODEX_CONFIG) + &state));
}

#[test]
fn gemini_fails_if_a_hook_blocks_the_prompt() {
    let mut world = World::new(Agent::Gemini);
    world.variables.push(("GEMINI_CLI_NO_RELAUNCH".into(), "true".into()));
    let setting = format!(r#""hooks": {}, "privacy""#, hooks("BeforeAgent", REFUSE));
    world.replace("home/.gemini/settings.json", r#""privacy""#, &setting);
    assert_blocked(&world, "without a word");
}

#[test]
fn copilot_fails_if_a_hook_blocks_the_prompt() {
    let world = World::new(Agent::Copilot);
    let bash = r#"echo '{"decision":"block","reason":"not today"}'"#;
    let hooks = json!({ "userPromptSubmitted": [{ "type": "command", "bash": bash }] });
    world.write("home/.copilot/hooks/a.json", &json!({ "version": 1, "hooks": hooks }).to_string());
    assert_blocked(&world, "not today");
}

/// A command that ends only after the model has said "Started.".
fn after_the_first_answer(world: &World, then: &str) -> String {
    let log = world.path("requests.jsonl");
    format!(
        r#"until grep -q '"text": "[S]tarted."' '{}'; do sleep 0.1; done; {then}"#,
        log.display()
    )
}

#[test]
fn claude_sees_a_monitor_and_a_workflow_through() {
    for tool in ["Monitor", "Workflow"] {
        let world = World::new(Agent::Claude);
        let command = after_the_first_answer(&world, "sleep 1; touch finished");
        let input = if tool == "Monitor" {
            json!({ "description": "Wait", "timeout_ms": 90_000, "command": command })
        } else {
            let prompt = json!(format!("Please\nRUN: {command}"));
            let meta = "export const meta = { name: 'a', description: 'b', phases: [] }";
            json!({ "script": format!("{meta}\nreturn await agent({prompt})") })
        };
        let turn = world.turn(&format!("TOOL: {tool} {input}\nSAY: Started."));
        let run = world.supervise(turn, Supervisor::Allow).succeeded();
        assert!(world.has("tree/finished"), "{run:#?}");
        assert_eq!(run.outcome.answer.as_deref(), Some("Started.\n\nDone."), "{run:#?}");
    }
}

#[test]
fn claude_can_schedule_nothing_for_after_its_turn() {
    let world = World::new(Agent::Claude);
    world.run(world.turn("Hello"));
    assert!(world.model_saw(r#""name": "Monitor""#));
    for tool in ["CronCreate", "ScheduleWakeup"] {
        assert!(!world.model_saw(&format!(r#""name": "{tool}""#)), "{tool}");
    }
}

#[test]
fn a_sub_agent_of_claude_gets_no_worktree_of_its_own() {
    let world = World::new(Agent::Claude);
    let prompt = |file: &str| format!("Please\nRUN: touch {file}");
    let apart = json!({ "description": "a", "prompt": prompt("apart"), "isolation": "worktree" });
    let here = json!({ "description": "b", "prompt": prompt("here") });
    let turn = world.turn(&format!("TOOL: Agent {apart}\nTOOL: Agent {here}"));
    let run = world.supervise(turn, Supervisor::Allow).succeeded();
    assert!(world.has("tree/here"), "{run:#?}");
    assert!(world.model_saw("Permission to use Agent with isolation"), "{run:#?}");
}

#[test]
fn codex_waits_for_a_sub_agent_that_outlasts_its_parent() {
    let world = World::new(Agent::Codex);
    let command = after_the_first_answer(&world, "sleep 1");
    let wait = json!({ "cmd": command, "yield_time_ms": 30_000 });
    let script = format!("TOOL: exec_command {wait}\nESCALATE: touch ../finished");
    let spawn = format!("TOOL: spawn_agent {}", json!({ "message": script }));
    let turn = world.turn(&format!("{spawn}\nRUN: ls\nSAY: Started."));
    let run = world.supervise(turn, Supervisor::Allow).succeeded();
    assert!(world.has("finished"), "{run:#?}");
    assert_eq!(run.outcome.answer.as_deref(), Some("Started."));
}

fn pursue(world: &World, goal: Value, supervisor: Supervisor) -> Run {
    world.supervise(world.turn(&format!("TOOL: create_goal {goal}\nSAY: Begun.")), supervisor)
}

#[test]
fn codex_works_on_until_its_goal_is_reached() {
    let world = World::new(Agent::Codex);
    let objective =
        "RUN: touch reached\nTOOL: update_goal {\"status\":\"complete\"}\nSAY: Reached.";
    let run = pursue(&world, json!({ "objective": objective }), Supervisor::Deny).succeeded();
    assert!(world.has("tree/reached"));
    assert_eq!(run.outcome.answer.as_deref(), Some("Begun.\n\nReached."));
    assert_eq!(run.outcome.usage.unwrap().output_tokens, 50);
}

#[test]
fn a_goal_that_codex_gives_up_fails_that_turn_alone() {
    let world = World::new(Agent::Codex);
    let blocked = json!({ "objective": r#"TOOL: update_goal {"status":"blocked"}"# });
    let costly = json!({ "objective": "Go on.", "token_budget": 200 });
    for (goal, says) in [(blocked, "is blocked"), (costly, "token budget")] {
        let run = pursue(&world, goal, Supervisor::Deny);
        assert!(run.failure().message.contains(says), "{run:#?}");
        world.run(Turn { session: run.session, ..world.turn("Hello") });
    }
}

#[test]
fn an_endless_goal_can_be_interrupted() {
    let world = World::new(Agent::Codex);
    let is_later = |event: &Event| *event == Event::Message { text: "Done.".into() };
    let run = pursue(&world, json!({ "objective": "Go on." }), Supervisor::InterruptAt(is_later));
    assert!(run.failure().message.contains("interrupted"), "{run:#?}");
}

#[test]
fn codex_exec_can_set_no_goal() {
    let world = World::new(Agent::CodexExec);
    let run = pursue(&world, json!({ "objective": "Go on." }), Supervisor::Deny).succeeded();
    assert!(run.outcome.answer.unwrap().contains("no tool create_goal"));
}
