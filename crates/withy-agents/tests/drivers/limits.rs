//! Usage limits, and when they reset.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use withy_agents::{Agent, Exit};

use crate::fake::{feed, started};
use crate::run::Supervisor;
use crate::world::World;

for_every_agent! {
    a_usage_limit_fails_the_turn_with_its_reset,
    a_limit_that_has_reset_stops_nothing,
}

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// Claude Code tells of usage limits only to a subscriber.
fn subscribe(world: &mut World) {
    world.variables.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
    world.variables.push(("CLAUDE_CODE_OAUTH_TOKEN".into(), "dummy".into()));
    world.variables.push(("TZ".into(), "UTC".into()));
}

fn a_usage_limit_fails_the_turn_with_its_reset(mut world: World) {
    subscribe(&mut world);
    const DAY: u64 = 24 * 3600;
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / DAY * DAY;
    let reset = today + DAY + 3 * 3600 + 21 * 60;
    let run = world.supervise(world.turn(&format!("LIMIT-UNTIL: {reset}")), Supervisor::Deny);
    assert_eq!(run.outcome.limit_resets_at, Some(at(reset)), "{run:#?}");
    let message = &run.failure().message;
    assert!(message.contains("usage limit") && message.contains("3:21"), "{message}");

    let soonest = SystemTime::now() + Duration::from_secs(599);
    let run = world.supervise(world.turn("LIMIT: 600"), Supervisor::Deny);
    let latest = SystemTime::now() + Duration::from_secs(600);
    assert!((soonest..=latest).contains(&run.outcome.limit_resets_at.unwrap()), "{run:#?}");
}

fn a_limit_that_has_reset_stops_nothing(mut world: World) {
    subscribe(&mut world);
    let run = world.run(world.turn("LIMIT-UNTIL: 1000\nRUN: touch a"));
    assert!(world.has("tree/a"));
    assert_eq!(run.outcome.limit_resets_at, None);
}

#[test]
fn only_a_used_up_window_that_fails_the_turn_gives_a_reset() {
    let reset = |windows: [(u32, u64); 2], error: Value| {
        let [primary, secondary] =
            windows.map(|(used, end)| json!({ "usedPercent": used, "resetsAt": end }));
        let mut driver = started(Agent::Codex);
        let params = json!({ "rateLimits": { "primary": primary, "secondary": secondary } });
        feed(&mut driver, json!({ "method": "account/rateLimits/updated", "params": params }));
        let status = if error.is_null() { "completed" } else { "failed" };
        let params = json!({ "threadId": "main", "turn": { "status": status, "error": error } });
        feed(&mut driver, json!({ "method": "turn/completed", "params": params }));
        driver.finish(Exit::Code(0)).1.limit_resets_at
    };
    let error = |name| json!({ "message": "No.", "codexErrorInfo": name });
    assert_eq!(reset([(100, 5), (100, 9)], error("usageLimitExceeded")), Some(at(9)));
    assert_eq!(reset([(99, 5), (40, 9)], error("rateLimitExceeded")), None);
    assert_eq!(reset([(100, u64::MAX), (40, 9)], error("usageLimitExceeded")), None);
    assert_eq!(reset([(100, 5), (40, 9)], error("badRequest")), None);
    assert_eq!(reset([(100, 5), (40, 9)], Value::Null), None);
}
