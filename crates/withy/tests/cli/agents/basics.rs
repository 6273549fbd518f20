//! The real Codex and Claude Code, from a task to an applied change.

use serde_json::{Value, json};

use crate::world::{Run, World, until};

macro_rules! for_every_agent {
    ($($test:ident,)*) => {
        mod codex { $(#[test] fn $test() { super::with_agent("codex", super::$test) })* }
        mod claude { $(#[test] fn $test() { super::with_agent("claude", super::$test) })* }
    };
}

for_every_agent! {
    a_task_becomes_an_applied_change,
    a_request_is_declined_and_listed,
    read_access_changes_nothing,
    a_rejected_key_says_how_to_log_in,
    a_retry_shows_as_such,
    a_stop_keeps_the_work_and_leaves_no_process,
}

fn with_agent(agent: &str, test: fn(&World, &str)) {
    let mut world = World::with_gates();
    let _model = world.install_agents();
    world.configure("[approvals]\nenabled = false\n[agents.codex]\nreviewer = 'user'");
    test(&world, agent);
}

fn run(world: &World, agent: &str, options: &str, task: &str) -> Run {
    world.run(world.withy_command(&format!("run --agent {agent} {options}")).arg(task))
}

fn job(world: &World, name: &str) -> Value {
    world.entry(name)["job"].take()
}

fn a_task_becomes_an_applied_change(world: &World, agent: &str) {
    let settings = || world.sh("cat $HOME/.codex/config.toml $HOME/.claude/settings* 2>&1 || :");
    let before = settings();
    let task = "Fix the login redirect\nRUN: echo new > README.md\nSAY: All \x1b[2Jfixed.";
    let result = run(world, agent, "", task).ok().never_says("\x1b");
    let result = result.says("│ $ echo new > README.md").says("200 tokens in, 20 out");
    assert!(result.stdout.starts_with("All fixed.\n\nfix-login-redirect succeeded, with changes"));
    assert_eq!(settings(), before);

    let job = job(world, "fix-login-redirect");
    assert_eq!((&job["agent"], &job["usage"]["output_tokens"]), (&json!(agent), &json!(20)));
    assert_eq!(job["usage"]["cost_usd"].is_number(), agent == "claude");
    assert!(job["session"].is_string());
    let raw = world.withy("logs fix-login-redirect --raw").ok().stdout;
    assert!(raw.lines().count() > 3);
    assert!(raw.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{raw}");

    assert_eq!(
        world.sh("git log -1 --format=%B withy/fix-login-redirect"),
        "Save worktree changes"
    );
    world.withy("diff fix-login-redirect").ok().says("-old\n+new\n");
    world.withy("apply fix-login-redirect").ok();
    assert_eq!(
        (world.read("app/README.md"), world.source_status()),
        ("new\n".into(), " M README.md".into())
    );
    world.withy("apply fix-login-redirect --commit").ok();
    assert_eq!(world.sh("git log -1 --format=%B"), "update README.md");
}

fn a_request_is_declined_and_listed(world: &World, agent: &str) {
    let command = format!("touch {}", world.path("app/escaped").display());
    let result =
        run(world, agent, "--name one", &format!("ESCALATE: {command}\nSAY: Left undone."));
    let listed = format!("declined: run `{command}`");
    assert!(result.ok().says("` allows this)").stdout.contains(&listed));
    assert_eq!(job(world, "one")["declined"].as_array().unwrap().len(), 1);
    assert_eq!(world.source_status(), "");
}

fn read_access_changes_nothing(world: &World, agent: &str) {
    let task = "RUN: touch new\nRUN: cat README.md\nSAY: {output}";
    run(world, agent, "--name one --access read --allow shell", task).ok().says("old\n");
    assert_eq!(world.states("one"), "succeeded ready unchanged");
}

fn a_rejected_key_says_how_to_log_in(world: &World, agent: &str) {
    let result = run(world, agent, "--name one", "FAIL: 401").exits(1);
    result.says(&format!("{agent} is not logged in")).says("login`");
    assert_eq!(world.states("one"), "failed ready unchanged");
}

fn a_retry_shows_as_such(world: &World, agent: &str) {
    let (task, words) = match agent {
        "codex" => ("FAIL: 500", "retrying the model"),
        _ => ("FAIL: 429", "rate limited, retrying"),
    };
    run(world, agent, "-d --name one", task).ok();
    world.start("logs -f one").await_output(words);
    world.withy("stop one").ok();
    assert_eq!(world.states("one"), "cancelled ready unchanged");
}

fn a_stop_keeps_the_work_and_leaves_no_process(world: &World, agent: &str) {
    // Codex's sandbox has process numbers of its own, so a lock tells who is still there.
    let wait = "flock README.md sh -c 'touch work; while test -e work; do sleep 0.1; done'";
    let task = format!("RUN: setsid -w {wait}\nSLEEP: 60\nSAY: finished");
    run(world, agent, "-d --name one --allow shell", &task).ok();
    let tree = world.tree_path("one");
    until("the command runs", || tree.join("work").exists());
    let is_held = || std::fs::File::open(tree.join("README.md")).unwrap().try_lock().is_err();
    assert!(is_held());
    world.withy("stop one").ok();
    assert!(!is_held());
    assert_eq!(world.states("one"), "cancelled ready changed");
    assert_eq!(world.sh("git ls-tree --name-only withy/one work"), "work");
}

/// Claude Code refuses this access to root, so its driver's tests cover it.
#[test]
fn full_access_asks_nothing() {
    with_agent("codex", |world, agent| {
        let task = format!("RUN: touch {}", world.path("outside").display());
        run(world, agent, "--access full", &task).ok().never_says("declined");
        assert!(world.path("outside").exists());
    });
}

#[test]
fn an_agent_that_exits_with_0_before_its_turn_is_over_has_failed() {
    let world = World::with_gates();
    for agent in ["codex", "claude"] {
        world.program(&format!("bin/{agent}"), "#!/bin/sh\necho 'all is well' >&2\n");
        let result = run(&world, agent, &format!("--name {agent}"), "task").exits(1);
        result.says("before the turn was over").says("all is well");
        assert_eq!(job(&world, agent)["exit_code"], 0);
    }
}
