//! A usage limit holds its agent's queue, and its job goes on afterwards.

use serde_json::{Value, json};

use crate::world::{World, until};

/// Waits until the job `name` has been held `times` times, and gives it.
#[track_caller]
fn held(world: &World, name: &str, times: usize) -> Value {
    let mut job = Value::Null;
    until(&format!("{name} is held"), || {
        job = world.entry(name)["job"].take();
        assert!(job["ended_at"].is_null(), "{job:#}");
        let waits = job["notes"].to_string().matches("the turn before failed").count();
        job["queued_for"]["reason"] == "usage_limit" && waits == times
    });
    job
}

#[test]
fn slow_a_job_goes_on_with_its_own_variables_when_the_limit_has_reset() {
    for agent in ["codex", "claude"] {
        let (mut world, _model) = World::with_agents();
        // Claude Code tells of usage limits only to a subscriber.
        world.environment.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
        world.environment.push(("CLAUDE_CODE_OAUTH_TOKEN".into(), "dummy".into()));
        world.configure("[jobs]\nlimit = 1");
        world.write("limit", "");
        let limit = world.path("limit");
        let task =
            format!("RUN: echo $WORD >> said\nLIMIT-WHILE: {}\nSAY: {{tasks}}", limit.display());
        let run = |name| format!("run -d --agent {agent} --allow shell --name {name}");
        world.run(world.withy_command(&run("first")).arg(task).env("WORD", "mine")).ok();
        world.tell(&run("second"), "SAY: second").ok();
        let session = held(&world, "first", 1)["session"].take();

        world.job("command", "", "true").ok();
        held(&world, "second", 0);
        world.withy("show first").ok().says("waits for a usage limit to reset");
        std::fs::remove_file(limit).unwrap();
        world.shorten_usage_limits();
        let ended = world.withy("wait first second --json").ok();
        assert_eq!(ended.column("/job/answer"), "2 second", "{ended}");
        assert_eq!(ended.json()[0]["job"]["session"], session);
        assert_eq!(world.sh_in_tree("first", "cat said"), "mine\nmine");
    }
}

#[test]
fn slow_a_job_waits_three_times_and_can_be_stopped_meanwhile() {
    let (world, _model) = World::with_agents();
    world.tell("run -d --agent codex --name job", "RUN: touch made\nLIMIT: 0").ok();
    for times in 1..=3 {
        held(&world, "job", times);
        world.withy("resume").ok().says("Resumed 1 job");
    }
    let job = world.withy("wait job --json").exits(1).says("usage limit").json()[0]["job"].take();
    assert_eq!(json!([job["status"], job["usage"]["output_tokens"]]), json!(["failed", 40]));

    world.tell("send -d job", "LIMIT: 600").ok();
    held(&world, "job", 0);
    world.withy("resume").ok();
    held(&world, "job", 1);
    world.tell("send -d job", "SAY: later").ok();
    world.withy("stop job").ok();
    let shown = world.withy("show job").ok().says("job cancelled, with changes");
    shown.says("not delivered: SAY: later").never_says("not delivered: LIMIT");
}

#[test]
fn slow_a_limit_of_one_model_holds_only_the_jobs_of_that_model() {
    let (mut world, _model) = World::with_agents();
    world.environment.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
    world.environment.push(("CLAUDE_CODE_OAUTH_TOKEN".into(), "dummy".into()));
    let run = |name, model| format!("run -d --agent claude --name {name} --model {model}");
    world.tell(&run("first", "opus"), "WINDOW: model\nLIMIT: 200000").ok();
    held(&world, "first", 1);
    world.tell(&run("same", "opus"), "SAY: same").ok();
    world.tell(&run("other", "sonnet"), "SAY: other").ok();
    world.await_status("other", "succeeded");
    assert_eq!(held(&world, "same", 0)["turns"], json!([]));

    world.withy("stop first").ok();
    world.withy("resume same").ok();
    world.withy("wait same").ok();
}
