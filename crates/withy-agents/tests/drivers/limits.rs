//! Usage limits, and when they reset.

use std::time::{Duration, SystemTime};

use jiff::ZonedDateTime;
use serde_json::{Value, json};
use withy_agents::{Agent, Exit, LimitScope, Outcome};

use crate::fake::{feed, started};
use crate::run::Supervisor;
use crate::world::World;

for_every_agent! {
    a_usage_limit_fails_the_turn_with_its_reset,
    a_limit_of_one_model_says_so,
    a_limit_that_has_reset_stops_nothing,
}

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

fn reset_of(outcome: &Outcome) -> Option<SystemTime> {
    outcome.limit?.reset.resolve(&ZonedDateTime::now().in_tz("UTC").unwrap())?.try_into().ok()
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
    assert_eq!(reset_of(&run.outcome), Some(at(reset)), "{run:#?}");
    assert_eq!(run.outcome.limit.unwrap().scope, LimitScope::Account);
    let message = &run.failure().message;
    assert!(message.contains("usage limit") && message.contains("3:21"), "{message}");

    let soonest = SystemTime::now() + Duration::from_secs(599);
    let run = world.supervise(world.turn("LIMIT: 600"), Supervisor::Deny);
    let latest = SystemTime::now() + Duration::from_secs(600);
    assert!((soonest..=latest).contains(&reset_of(&run.outcome).unwrap()), "{run:#?}");
}

fn a_limit_of_one_model_says_so(mut world: World) {
    subscribe(&mut world);
    let run = world.supervise(world.turn("WINDOW: model\nLIMIT: 90000"), Supervisor::Deny);
    assert_eq!(run.outcome.limit.map(|limit| limit.scope), Some(LimitScope::Model), "{run:#?}");
}

#[test]
fn codex_names_the_reset_although_no_window_is_used_up() {
    for agent in [Agent::Codex, Agent::CodexExec] {
        let mut world = World::new(agent);
        subscribe(&mut world);
        // At 03:21:40 on 2 January 2100.
        let script = "WINDOW: open\nLIMIT-UNTIL: 4102543300";
        let run = world.supervise(world.turn(script), Supervisor::Deny);
        assert_eq!(reset_of(&run.outcome), Some(at(4_102_543_320)), "{run:#?}");
    }
}

#[test]
fn the_reset_in_an_error_of_codex_is_local_time() {
    let reset = |message: &str, now: &str| {
        let mut driver = started(Agent::Codex);
        let error = json!({ "message": message, "codexErrorInfo": "usageLimitExceeded" });
        let params = json!({ "threadId": "main", "turn": { "status": "failed", "error": error } });
        feed(&mut driver, json!({ "method": "turn/completed", "params": params }));
        let now: ZonedDateTime = format!("2027-01-01T{now}[+02:00]").parse().unwrap();
        Some(driver.finish(Exit::Code(0)).1.limit?.reset.resolve(&now)?.to_string())
    };
    for (message, now, expected) in [
        ("Try again at 3:05 PM.", "09:00", Some("2027-01-01T13:06:00Z")),
        ("Try again at 11:59 PM.", "00:00:01", Some("2026-12-31T22:00:00Z")),
        ("Pay, or try again at Feb 3rd, 2027 12:00 AM.", "09:00", Some("2027-02-02T22:01:00Z")),
        ("Try again at Feb 30th, 2027 1:00 AM.", "09:00", None),
        ("Try again later.", "09:00", None),
    ] {
        assert_eq!(reset(message, now).as_deref(), expected, "{message}");
    }
}

fn a_limit_that_has_reset_stops_nothing(mut world: World) {
    subscribe(&mut world);
    let run = world.run(world.turn("LIMIT-UNTIL: 1000\nRUN: touch a"));
    assert!(world.has("tree/a"));
    assert_eq!(run.outcome.limit, None);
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
        reset_of(&driver.finish(Exit::Code(0)).1)
    };
    let error = |name| json!({ "message": "No.", "codexErrorInfo": name });
    assert_eq!(reset([(100, 5), (100, 9)], error("usageLimitExceeded")), Some(at(9)));
    assert_eq!(reset([(99, 5), (40, 9)], error("rateLimitExceeded")), None);
    assert_eq!(reset([(100, u64::MAX), (40, 9)], error("usageLimitExceeded")), None);
    assert_eq!(reset([(100, 5), (40, 9)], error("badRequest")), None);
    assert_eq!(reset([(100, 5), (40, 9)], Value::Null), None);
}
