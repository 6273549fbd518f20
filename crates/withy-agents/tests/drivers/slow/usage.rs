//! What a turn has used, however it ends and however its agent counts.

use serde_json::json;
use withy_agents::{Access, Agent, Exit, Reviewer, Turn, Usage};

use super::acp::gemini;
use crate::fake::{self, feed, started};
use crate::run::{Run, Supervisor};
use crate::world::World;

fn tokens(usage: Option<Usage>) -> (u64, u64, bool) {
    let usage = usage.unwrap();
    (usage.input_tokens, usage.output_tokens, usage.partial)
}

fn after(first: &Run, turn: Turn) -> Turn {
    Turn { session: first.session.clone(), used_before: first.outcome.usage.unwrap(), ..turn }
}

#[test]
fn a_failed_turn_counts() {
    for (agent, expected) in [
        (Agent::Claude, (100, 10, false)),
        (Agent::Codex, (100, 10, false)),
        (Agent::Gemini, (110, 0, true)),
    ] {
        let world = if agent == Agent::Gemini { gemini() } else { World::new(agent) };
        let run = world.supervise(world.turn("RUN: ls\nFAIL: 400"), Supervisor::Allow);
        run.failure();
        assert_eq!(tokens(run.outcome.usage), expected, "{agent:?}");
    }
}

#[test]
fn the_thoughts_of_gemini_are_output() {
    let world = gemini();
    let run = world.run(world.turn("THINK: 7\nSAY: hello"));
    assert_eq!(tokens(run.outcome.usage), (100, 17, false));
}

#[test]
fn gemini_leaves_out_its_sub_agents() {
    let world = gemini();
    let input = json!({ "agent_name": "codebase_investigator", "prompt": "Look around." });
    let run = world.run(world.turn(&format!("TOOL: invoke_agent {input}")));
    assert_eq!(tokens(run.outcome.usage), (200, 20, true));
}

#[test]
fn the_total_of_codex_exec_is_split_into_turns() {
    let world = World::new(Agent::CodexExec);
    let first = world.run(world.turn("RUN: true"));
    let second = world.run(after(&first, world.turn("SAY: hello")));
    assert_eq!(tokens(second.outcome.usage), (100, 10, false));
}

#[test]
fn opencode_reports_part_of_its_tokens_and_a_total_cost() {
    let world = World::new(Agent::Opencode);
    let priced = r#""mock": { "cost": { "input": 1000, "output": 10000 },
        "limit": { "context": 100000, "output": 1000 }, "modalities""#;
    world.replace("home/.config/opencode/opencode.json", r#""mock": { "modalities""#, priced);
    let turn = |script| Turn { access: Access::Full, ..world.turn(script) };
    let first = world.run(turn("RUN: true"));
    let second = world.run(after(&first, turn("SAY: hello")));
    assert_eq!(tokens(first.outcome.usage), (100, 10, true));
    let cost = |run: &Run| format!("{:.2}", run.outcome.usage.unwrap().cost_usd.unwrap());
    assert_eq!([cost(&first), cost(&second)], ["0.40", "0.20"]);
}

#[test]
fn codex_leaves_out_its_reviewer() {
    let world = World::new(Agent::Codex);
    let turn = world.turn("ESCALATE: true\nREVIEW: allow");
    let run = world.run(Turn { reviewer: Reviewer::AutoReview, ..turn });
    assert_eq!(tokens(run.outcome.usage), (200, 20, true));
}

#[test]
fn a_claude_that_dies_has_used_what_its_messages_say() {
    let mut driver = started(Agent::Claude);
    for id in ["first", "first", "second"] {
        let usage =
            json!({ "input_tokens": 3, "cache_read_input_tokens": 97, "output_tokens": 10 });
        let message = json!({ "id": id, "content": [], "usage": usage });
        feed(&mut driver, json!({ "type": "assistant", "message": message }));
    }
    assert_eq!(tokens(driver.finish(Exit::Signal(9)).1.usage), (200, 20, true));
}

#[test]
fn the_total_of_an_older_claude_is_split_into_turns() {
    let used_before =
        Usage { input_tokens: 200, output_tokens: 20, cost_usd: Some(1.0), ..Usage::default() };
    let mut driver = Turn { used_before, ..fake::turn(fake::task(Agent::Claude)) }.driver();
    driver.start();
    let total = json!({ "model": { "inputTokens": 300, "outputTokens": 30 } });
    let mut result = json!({ "type": "result", "subtype": "success", "is_error": false });
    (result["modelUsage"], result["total_cost_usd"]) = (total, json!(1.5));
    feed(&mut driver, result);
    assert_eq!(tokens(driver.usage()), (100, 10, false));
    assert_eq!(driver.usage().unwrap().cost_usd, Some(0.5));
}

#[test]
fn a_cost_is_partial_beside_tokens_that_have_none() {
    let unpriced = Usage { input_tokens: 1, ..Usage::default() };
    let priced = Usage { cost_usd: Some(1.0), ..unpriced };
    let others = [priced, Usage::default(), unpriced, Usage::unknown()];
    assert_eq!(others.map(|other| priced.plus(other).partial_cost), [false, false, true, true]);
    assert!(
        priced.plus(unpriced).plus(priced).partial_cost && !unpriced.plus(unpriced).partial_cost
    );
}
