//! The fallback for a Codex without an app server.

use serde_json::json;
use withy_agents::{Access, Agent, Event, Exit, Step, Turn, Work};

use super::continuing::attachments;
use crate::fake::{driver_for, feed};
use crate::run::Supervisor;
use crate::world::World;

const CONFIG: &str = "home/.codex/config.toml";

#[test]
fn it_works_within_its_access_whatever_the_config_and_says_what_it_cannot_do() {
    let world = World::new(Agent::CodexExec);
    let loose = "sandbox_mode = 'danger-full-access'\napprovals_reviewer = 'auto_review'\n\
        approval_policy = 'on-request'\n";
    let config = loose.to_owned() + &world.read(CONFIG);
    world.write(CONFIG, &config);
    world.write("tree/.codex/config.toml", "model = 'from-repository'");

    let script =
        "RUN: touch ../a\nESCALATE: touch ../b\nRUN: cat new\nREVIEW: allow\nSAY: All done.";
    let run = world.run(world.turn(&(world.edit("tree/new") + script)));
    assert!(world.has("tree/new") && !world.has("a") && !world.has("b"));
    assert_eq!(world.read(CONFIG), config);
    assert!(world.model_saw("Withy commits for you.") && !world.model_saw("from-repository"));

    let is_notice =
        |event: &&Event| matches!(event, Event::Warning { text } if text.contains("`codex exec`"));
    assert_eq!(run.events.iter().filter(is_notice).count(), 1);
    assert!(run.events.contains(&Event::Edit { paths: vec!["new".into()] }));
    assert!(run.events.contains(&Event::Command { command: "cat new".into() }));
    assert!(run.events.contains(&Event::Finished { ok: true, output: "new".into() }));
    assert_eq!(run.outcome.answer.as_deref(), Some("All done."));
    assert_eq!(run.outcome.usage.unwrap().output_tokens, 50);
}

#[test]
fn it_continues_with_other_access_and_attachments() {
    let mut world = World::new(Agent::CodexExec);
    world.subdirectory = "folder";
    let config = world.read(CONFIG);
    let turn = |access, session| Turn {
        access,
        session,
        attachments: attachments(&world),
        ..world.turn("RUN: touch ../../outside\nSAY: {tasks} {images}")
    };
    let first = world.run(turn(Access::Full, None));
    assert_eq!(first.outcome.answer.as_deref(), Some("1 1"));
    world.shell("rm outside");

    let second = world.run(turn(Access::Read, first.session.clone()));
    assert_eq!(second.outcome.answer.as_deref(), Some("2 2"));
    assert_eq!(second.session, first.session);
    assert!(!world.has("outside") && world.model_saw("Buy cheese."));
    assert_eq!(world.read(CONFIG), config);
}

#[test]
fn a_rejected_key_says_how_to_log_in() {
    let world = World::new(Agent::CodexExec);
    let quick = "request_max_retries = 0\nstream_max_retries = 1\nwire_api";
    world.replace(CONFIG, "wire_api", quick);
    let run = world.supervise(world.turn("FAIL: 401"), Supervisor::Deny);
    assert!(run.failure().hint.as_ref().unwrap().contains("codex login"), "{run:#?}");
    assert!(run.events.iter().any(|event| matches!(event, Event::Retry { .. })), "{run:#?}");
}

#[test]
fn only_a_codex_that_lacks_the_protocol_is_tried_again() {
    let greeted = json!({ "id": "initialize", "result": {} });
    let error =
        |id, code, message| json!({ "id": id, "error": { "code": code, "message": message } });
    let unknown = "Invalid request: unknown variant `granular`";
    for (lines, exit, is_tried_again) in [
        (vec![], Exit::Code(2), true),
        (vec![error("initialize", -32601, "no such method")], Exit::Code(0), true),
        (vec![greeted.clone(), error("thread/start", -32600, unknown)], Exit::Code(0), true),
        (vec![greeted.clone(), error("thread/start", -32600, "bad config")], Exit::Code(0), false),
        (vec![greeted], Exit::Code(1), false),
        (vec![], Exit::Signal(9), false),
    ] {
        let mut driver =
            driver_for(Work::Task { agent: Agent::Codex, text: "Task".into(), model: None });
        driver.start();
        for line in &lines {
            let is_error = line["error"].is_object();
            assert_eq!(feed(&mut driver, line).contains(&Step::Done), is_error);
        }
        let outcome = driver.finish(exit).1;
        assert!(outcome.failure.is_some());
        assert_eq!(outcome.try_instead, is_tried_again.then_some(Agent::CodexExec), "{lines:?}");
    }
}
