//! Codex's automatic reviewer.

use serde_json::{Value, json};
use withy_agents::{Agent, Decision, Driver, Event, Exit, Request, Reviewer, Step, Subject, Turn};

use super::rules::add_server;
use crate::fake::{feed, sent, started};
use crate::run::Supervisor;
use crate::world::{World, rules};

/// The model stays silent after its script, until the turn is interrupted.
fn reviewed(world: &World, script: &str) -> Turn {
    Turn { reviewer: Reviewer::AutoReview, ..world.turn(&format!("{script}\nSLEEP: 600")) }
}

/// The model takes the lines of a reason for its next script.
fn deny(script: &str) -> Decision {
    Decision::Deny { reason: format!("Not today.\n{script}") }
}

#[test]
fn the_reviewer_of_each_turn_judges_its_escalations() {
    let world = World::new(Agent::Codex);
    let turn = world.turn("ESCALATE: touch ../a\nREVIEW: allow");
    let run = world.run(Turn { reviewer: Reviewer::AutoReview, ..turn });
    assert!(run.asked().is_empty() && world.has("a"));

    let run = world.run(Turn { session: run.session, ..world.turn("ESCALATE: touch ../b") });
    assert_eq!(run.requests[0].subject, Subject::Shell("touch ../b".into()));
    assert!(!world.has("b"));
}

#[test]
fn a_denial_continues_the_thread_and_each_refusal_needs_a_decision() {
    let world = World::new(Agent::Codex);
    add_server(&world);
    let decide = |request: &Request| match request.id {
        1 => deny("TOOL: mark {\"note\":7}\nSLEEP: 600"),
        _ => deny("SAY: {tasks} tasks"),
    };
    let turn = Turn { rules: rules(&["shell"], &[]), ..reviewed(&world, "ESCALATE: touch ../a") };
    let run = world.supervise(turn, Supervisor::Decide(decide)).succeeded();

    let call = r#"call pair-desk.mark with {"note":7}"#;
    assert_eq!(run.asked(), [("run `touch ../a`", None), (call, None)]);
    assert!(run.requests.iter().all(|request| request.subject == Subject::Review));
    assert_eq!(run.requests[0].rationale.as_deref(), Some("Scripted verdict"));
    assert_eq!(run.refused(), [""; 0]);
    assert_eq!(run.outcome.answer.as_deref(), Some("3 tasks"));
    assert!(
        world.model_saw(r"Action: run `touch ../a`\nRationale: Scripted verdict\nDecision: denied")
    );
    assert!(!world.has("a") && !world.has("marked"));
}

#[test]
fn an_allow_runs_nothing_and_the_retry_is_reviewed_again() {
    let world = World::new(Agent::Codex);
    // The message that quotes this command is the model's script for the retry.
    let command = json!({
        "cmd": "touch ../first\nESCALATE: touch ../retry\nSLEEP: 600\n",
        "sandbox_permissions": "require_escalated",
        "justification": "Scripted",
    });
    let decide =
        |request: &Request| if request.id == 1 { Decision::Allow } else { deny("SAY: end") };
    let turn = reviewed(&world, &format!("TOOL: exec_command {command}"));
    let run = world.supervise(turn, Supervisor::Decide(decide)).succeeded();
    assert!(world.model_saw("Retry it once, unchanged"));
    assert_eq!(run.asked()[1].0, "run `touch ../retry`");
    assert_eq!(run.requests[1].subject, Subject::Review);
    assert!(!world.has("first") && !world.has("retry"));
}

#[test]
fn a_refused_edit_shows_its_changes() {
    let world = World::new(Agent::Codex);
    let turn = reviewed(&world, &world.edit("new"));
    let run = world.supervise(turn, Supervisor::Decide(|_| deny("SAY: end"))).succeeded();
    assert_eq!(run.asked(), [(&*format!("edit {}\n+new", world.path("new").display()), None)]);
}

#[test]
fn a_sub_agents_refusal_is_forwarded_too() {
    let world = World::new(Agent::Codex);
    let input = json!({ "message": "ESCALATE: touch ../a\nSLEEP: 600" });
    let turn = reviewed(&world, &format!("TOOL: spawn_agent {input}"));
    let run = world.supervise(turn, Supervisor::Decide(|_| deny("SAY: end"))).succeeded();
    assert_eq!(run.asked(), [("run `touch ../a`", None)]);
    assert!(world.model_saw("refused a sub-agent's action"));
}

#[test]
fn with_no_supervisor_a_refusal_is_reported_once() {
    let world = World::new(Agent::Codex);
    let turn = world.turn("ESCALATE: touch ../a");
    let mut run = world.run(Turn { reviewer: Reviewer::AutoReview, is_supervised: false, ..turn });
    assert_eq!(run.asked(), []);
    run.events.retain(|event| matches!(event, Event::Refused { .. }));
    let (action, reason) = ("run `touch ../a`".into(), "Scripted verdict".into());
    assert_eq!(run.events, [Event::Refused { action, reason }]);
}

// The real reviewer cannot be made to time out soon, to repeat itself, or to lose a race.

fn review(id: &str, status: &str) -> Value {
    let action = json!({ "type": "command", "command": id });
    let review = json!({ "status": status });
    let params = json!({ "threadId": "main", "reviewId": id, "review": review, "action": action });
    json!({ "method": "item/autoApprovalReview/completed", "params": params })
}

fn refuse(driver: &mut Box<dyn Driver>, id: &str, status: &str) -> Request {
    let steps = feed(driver, review(id, status));
    let [Step::Ask(request), interrupt] = &steps[..] else { panic!("{steps:?}") };
    assert_eq!(sent(interrupt)["method"], "turn/interrupt");
    request.clone()
}

fn end(driver: &mut Box<dyn Driver>) -> Vec<Step> {
    let params = json!({ "threadId": "main", "turn": { "status": "completed" } });
    feed(driver, json!({ "method": "turn/completed", "params": params }))
}

#[test]
fn an_ended_turn_waits_for_every_decision_and_asks_once_per_review() {
    let mut driver = started(Agent::Codex);
    let first = refuse(&mut driver, "one", "timedOut");
    assert_eq!(first.rationale.as_deref(), Some("the review timed out"));
    assert_eq!(feed(&mut driver, review("one", "timedOut")), []);
    assert_eq!(feed(&mut driver, review("fine", "approved")), []);
    let second = refuse(&mut driver, "two", "aborted");

    assert_eq!(end(&mut driver), []);
    assert_eq!(driver.steer("Hello"), None);
    assert_eq!(driver.decide(&first, Decision::Allow), []);
    let call = sent(&driver.decide(&second, deny(""))[0]);
    let text = call["params"]["input"][0]["text"].as_str().unwrap();
    assert!(text.contains("`one`") && text.contains("`two`") && text.contains("Not today."));
    let params = json!({ "threadId": "main", "input": call["params"]["input"] });
    assert_eq!((&call["method"], &call["params"]), (&json!("turn/start"), &params));
    assert_eq!(end(&mut driver), [Step::Done]);
}

#[test]
fn a_stop_does_not_wait_for_a_decision() {
    for has_ended in [false, true] {
        let mut driver = started(Agent::Codex);
        let request = refuse(&mut driver, "one", "denied");
        let steps = if has_ended {
            end(&mut driver);
            driver.interrupt()
        } else {
            driver.interrupt();
            assert_eq!(feed(&mut driver, review("two", "aborted")), []);
            end(&mut driver)
        };
        assert_eq!(steps.last(), Some(&Step::Done));
        assert_eq!(driver.decide(&request, Decision::Allow), []);
        assert_eq!(
            driver.finish(Exit::Code(0)).1.failure.unwrap().message,
            "codex was interrupted"
        );
    }
}
