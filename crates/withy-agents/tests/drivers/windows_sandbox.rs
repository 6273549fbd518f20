//! What Codex is told on Windows. No Codex for Windows runs here, so these play it.

use serde_json::json;
use withy_agents::{Access, Agent, Exit, Step, Turn, WindowsSandbox};

use crate::fake::{all_sent, feed, task, turn};
use crate::world::World;

/// As in Codex's binary.
const REFUSAL: &str = "windows unelevated restricted-token sandbox cannot enforce split writable \
    root sets directly; refusing to run unsandboxed";

fn on_windows(agent: Agent, access: Access, sandbox: WindowsSandbox) -> Turn {
    Turn { access, windows_sandbox: Some(sandbox), ..turn(task(agent)) }
}

#[test]
fn only_a_sandboxed_turn_selects_a_backend() {
    for (access, sandbox, expected) in [
        (Access::Read, WindowsSandbox::default(), json!("unelevated")),
        (Access::Write, WindowsSandbox::Elevated, json!("elevated")),
        (Access::Full, WindowsSandbox::Elevated, json!(null)),
    ] {
        let mut driver = on_windows(Agent::Codex, access, sandbox).driver();
        driver.start();
        feed(&mut driver, json!({ "id": "initialize", "result": {} }));
        let sent = all_sent(&feed(&mut driver, json!({ "id": "config/read", "result": {} })));
        assert_eq!(sent.last().unwrap()["params"]["config"]["windows.sandbox"], expected);

        let args = on_windows(Agent::CodexExec, access, sandbox).driver().launch().args;
        let setting = args.iter().find_map(|arg| arg.to_str()?.strip_prefix("windows.sandbox="));
        assert_eq!(setting.unwrap_or("null"), expected.to_string());
    }
}

#[test]
fn a_policy_that_cannot_be_enforced_fails_the_turn_for_good() {
    let mut driver = on_windows(Agent::Codex, Access::Write, WindowsSandbox::Unelevated).driver();
    driver.start();
    let result = json!({ "thread": { "id": "main" }, "turn": { "id": "turn" } });
    for id in ["initialize", "thread/start", "turn/start"] {
        feed(&mut driver, json!({ "id": id, "result": result }));
    }
    let mut exchange = |item| {
        let params = json!({ "threadId": "main", "turnId": "turn", "item": item });
        feed(&mut driver, json!({ "method": "rawResponseItem/completed", "params": params }))
    };
    let (name, arguments) = ("exec_command", r#"{"cmd":"dir"}"#);
    exchange(
        json!({ "type": "function_call", "call_id": "1", "name": name, "arguments": arguments }),
    );
    let steps =
        exchange(json!({ "type": "function_call_output", "call_id": "1", "output": REFUSAL }));
    assert!(matches!(steps.last(), Some(Step::Done)), "{steps:?}");
    let outcome = driver.finish(Exit::Code(0)).1;
    assert!(outcome.failure.unwrap().message.ends_with(REFUSAL));
    assert_eq!(outcome.try_instead, None);
}

#[test]
fn the_real_codex_takes_the_setting() {
    let world = World::new(Agent::Codex);
    let windows_sandbox = Some(WindowsSandbox::Unelevated);
    world.run(Turn { windows_sandbox, ..world.turn("RUN: touch made") });
    assert!(world.has("tree/made"));
}
