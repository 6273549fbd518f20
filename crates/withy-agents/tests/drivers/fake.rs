//! Drivers with no program behind them, for tests that play the agent.

use std::fmt::Display;

use serde_json::{Value, json};
use withy_agents::{Access, Agent, Driver, Reviewer, Rules, Step, Stream, Turn, Usage, Work};

pub(crate) fn task(agent: Agent) -> Work {
    Work::Task { agent, text: "Task".into(), model: None }
}

pub(crate) fn turn(work: Work) -> Turn {
    Turn {
        work,
        access: Access::Write,
        rules: Rules::default(),
        reviewer: Reviewer::AutoReview,
        agent_config: Vec::new(),
        inherited: Default::default(),
        own_dirs: Vec::new(),
        windows_sandbox: None,
        has_only_fence: false,
        is_supervised: true,
        session: None,
        used_before: Usage::default(),
        attachments: Vec::new(),
        cwd: "/tree".into(),
        password: String::new(),
        scratch: "/scratch".into(),
        instructions: String::new(),
        tree: "/tree".into(),
        source: "/source".into(),
        home: None,
    }
}

pub(crate) fn driver_for(work: Work) -> Box<dyn Driver> {
    turn(work).driver()
}

pub(crate) fn started(agent: Agent) -> Box<dyn Driver> {
    started_with(agent, Access::Write, Rules::default())
}

pub(crate) fn started_with(agent: Agent, access: Access, rules: Rules) -> Box<dyn Driver> {
    let mut driver = Turn { access, rules, ..turn(task(agent)) }.driver();
    driver.start();
    if agent == Agent::Codex {
        let result = json!({ "thread": { "id": "main" }, "turn": { "id": "turn" } });
        for id in ["thread/start", "turn/start"] {
            feed(&mut driver, json!({ "id": id, "result": result }));
        }
    } else if agent == Agent::Claude && access == Access::Full {
        let listing = json!({ "state": { "rules": [], "workspaceDirectories": [] } });
        for id in ["list_permission_rules", "apply_flag_settings"] {
            let response = json!({ "request_id": id, "response": listing });
            feed(&mut driver, json!({ "type": "control_response", "response": response }));
        }
    }
    driver
}

pub(crate) fn feed(driver: &mut Box<dyn Driver>, line: impl Display) -> Vec<Step> {
    let line = format!("{line}\n");
    line.as_bytes().chunks(65536).flat_map(|chunk| driver.read(Stream::Stdout, chunk)).collect()
}

pub(crate) fn sent(step: &Step) -> Value {
    let Step::Send(bytes) = step else { panic!("{step:?} sends nothing") };
    serde_json::from_slice(bytes).unwrap()
}

pub(crate) fn all_sent(steps: &[Step]) -> Vec<Value> {
    steps.iter().filter(|step| matches!(step, Step::Send(_))).map(sent).collect()
}

/// Lines that mean nothing in any protocol, and then `more`.
pub(crate) fn nonsense(more: &[&str]) -> Vec<String> {
    let (deep, long) = ("[".repeat(5000), "x".repeat(5 << 20));
    let lines = ["", "Welcome!", "null", "7", "[]", "{}", "{\"open", &deep, &long];
    lines.iter().chain(more).map(|line| (*line).to_owned()).collect()
}
