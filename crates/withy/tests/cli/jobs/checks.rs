//! Checks: where they run, what their results hold for, and how they end.

use rustix::process::Signal;
use serde_json::json;

use crate::world::{McpClient, Run, World, until};

/// Holds at `check`, with a daemon that holds at `daemon`.
const HOLDS: &str = "(setsid hold daemon &); echo begun; hold check";

impl World {
    /// `withy check ARGS -- sh -c SCRIPT`.
    fn check(&self, args: &str, script: &str) -> Run {
        self.tell(&format!("check {args} -- sh -c"), script)
    }

    #[track_caller]
    fn check_state(&self, name: &str) -> String {
        self.entry(name)["check"]["state"].as_str().unwrap().into()
    }
}

#[test]
fn a_result_holds_for_the_content_that_was_checked() {
    let world = World::new();
    let tree = world.tree("work", "echo new > README.md");
    assert!(world.entry("work")["check"].is_null());
    world.withy("check work").exits(2).says("has had no check");
    world.withy("ls").ok().never_says("CHECK");
    world.withy("check work -- grep new README.md").ok().says("│ new").says("check passed");
    world.withy("ls").ok().says("CHECK").says("passed");

    world.sh_in(&tree, "touch ignored.log; withy checkpoint");
    assert_eq!(world.check_state("work"), "passed");
    world.withy("rm work").ok();
    assert_eq!(world.check_state("work"), "unknown");
    world.withy("restore work").ok();
    assert_eq!(world.check_state("work"), "passed");
    world.sh_in(&tree, "echo bad > README.md");
    world.withy("show work").ok().says("check stale: grep new README.md (had passed");
    world.sh_in(&tree, "git checkout -q README.md");
    assert_eq!(world.check_state("work"), "passed");
    world.sh_in(&tree, "echo bad > README.md");
    let failed = world.withy("check work --json").exits(1).json()[0]["check"].take();
    assert_eq!((&failed["state"], &failed["exit_code"]), (&json!("failed"), &json!(1)));

    // What a check makes, it may make again. What it changes, it has not checked.
    world.check("work", "echo $$ > report.xml").ok().says("not ignored").says("report.xml");
    world.withy("check work").ok();
    assert_eq!(world.check_state("work"), "passed");
    world.check("work", "echo tidy > README.md").exits(1).says("changed while it ran: README.md");
    assert_eq!(world.check_state("work"), "stale");
    world.withy("check work").ok();

    world.withy("check work -- no-such-program").exits(1).says("exited with 127");
    world.check("work", r"seq 50000; printf '\033]0;title\007end' >&2; exit 3").exits(1);
    let log = world.withy("logs work --check").ok().stdout;
    assert!(log.starts_with("1\n2\n") && log.ends_with("50000\n\x1b]0;title\x07end"));
    assert!(world.entry("work")["check"]["output"].as_str().unwrap().len() <= 4096);
    world.withy("show work").ok().says("│ 50000\n  │ end\n").never_says("\x1b");
}

#[test]
fn a_check_runs_where_its_job_does_and_with_no_more_rights() {
    let world = World::new();
    let check = r#"--check 'test $PWD = $WITHY_WORKTREE_PATH/src -a -e made -a $WITHY_PORT -gt 0 && ! touch $WORLD/app/stray'"#;
    world.job("job", &format!("--repo src {check}"), "touch made").ok().says("check passed");
    world.withy("check job -- false").exits(1);
    world.withy("wait job").exits(1).says("job succeeded").says("logs --check job");
    world.withy("check job").ok().says("Read-only file system");
    world.sh_in_tree("job", "rm -r src; ln -s $WORLD/app/src src");
    world.changes_nothing("check job -- touch stray", 1).says("no longer a directory");
    world.withy("rm job").ok();
    world.changes_nothing("check job -- touch stray", 3).says("withy restore job");

    world.job("reader", "--access read --check 'touch made'", "true").exits(1).says("Read-only");
    assert_eq!(world.states("reader"), "succeeded ready unchanged");
    world.job("broken", "--check true", "false").exits(1);
    assert!(world.entry("broken")["check"].is_null());

    let script = "withy run --name child -- true; withy check child -- true
        withy check reader -- true || withy check $WITHY_NAME -- true || echo refused twice";
    world.job("parent", "", script).ok().says("refused twice").says("a job cannot act on itself");
    world.withy("run --fix 1 --check true -- true").exits(2);
    world.withy("run --check ' ' -- true").exits(2).says("the check is empty");
}

#[test]
fn however_a_check_ends_none_of_its_processes_is_left() {
    let world = World::with_gates();
    world.tree("work", "");
    for (ending, state) in [
        ("ctrl-c", "cancelled"),
        ("stop", "cancelled"),
        ("caller", "cancelled"),
        ("supervisor", "failed"),
        ("both", "cancelled"),
        ("itself", "passed"),
    ] {
        let started = world.start(&format!("check work -- sh -c '{HOLDS}'"));
        let held = ["check", "daemon"].map(|gate| world.held_at(gate));
        started.await_output("│ begun");
        // An orphan's parent is the supervisor.
        let (caller, supervisor) = (started.process(), held[1].parent("__supervisor"));
        assert_eq!(world.check_state("work"), "running");
        match ending {
            "ctrl-c" => caller.signal(Signal::INT),
            "stop" => _ = world.withy("stop work").ok(),
            "caller" => caller.kill(),
            "supervisor" => supervisor.kill(),
            "both" => {
                caller.signal(Signal::STOP);
                supervisor.kill();
                caller.kill();
                world.withy("rm work").exits(3).says("is being checked");
                world.withy("stop --all").ok();
            }
            _ => {
                world.withy("check work -- true").exits(3).says("is being checked");
                world.open_gate("check");
            }
        }
        assert_eq!(started.finish().code == Some(0), state == "passed", "{ending}");
        until("the check has ended", || world.check_state("work") != "running");
        assert!(!held.iter().any(|process| process.is_alive()), "{ending}");
        assert_eq!(world.check_state("work"), state, "{ending}");
        world.sh("rm -f ../gates/*");
    }
    world.check("work --timeout 100ms", "hold slow").exits(1).says("timed out after 100ms");

    world.withy(&format!("run -d --name job --check '{HOLDS}' -- touch made")).ok();
    let held = ["check", "daemon"].map(|gate| world.held_at(gate));
    world.withy("stop job").ok();
    assert!(!held.iter().any(|process| process.is_alive()));
    world.withy("wait job").exits(1).says("job succeeded").says("check cancelled");
}

#[test]
fn presets_are_frozen_and_those_of_a_repository_need_trust() {
    let world = World::new();
    world.configure("[checks.test]\ncommand = 'echo mine'\n[checks.lint]\ncommand = 'echo tidy'");
    world.write("app/.withy/config.toml", "[checks.test]\ncommand = 'echo theirs'\n");
    world.withy("run --check-preset test -- true").exits(3).says("withy trust");
    world.withy("run --check-preset nope -- true").exits(2).says("lint\n  test");
    assert_eq!(world.withy("ls --json").json(), json!([]));
    world.withy("trust").ok().says("echo theirs");
    world.job("job", "--check-preset test", "true").ok().says("check passed: echo theirs");

    world.write("app/.withy/config.toml", "[checks.test]\ncommand = 'echo changed'\n");
    world.withy("check job --preset lint").ok().says("│ tidy");
    world.withy("check job --preset test").exits(3).says("not trusted");
    world.withy("check job").ok().says("│ theirs");
    let mut asked = world.on_terminal("withy check job --preset test");
    asked.await_output("Trust it");
    asked.type_keys("y\n");
    asked.finish().ok().says("changed");
    world.withy("trust --revoke").ok();
    world.withy("check job").exits(1).says("was taken back").never_says("│ theirs");
}

#[test]
fn a_convoy_is_checked_past_its_failures() {
    let world = World::new();
    world
        .configure("notify.command = ['sh', '-c', 'echo $WITHY_CHECK $WITHY_TEXT >> $WORLD/told']");
    world.sh("for name in bad gone; do git clone -q . ../$name; done");
    let check = "--check 'case $WITHY_SOURCE_TREE_PATH in */bad) echo broken; exit 1; esac'";
    let options = format!("--json --repo ../bad --repo ../gone --repo . {check}");
    let run = world.job("job", &options, "true").exits(1);
    let jobs = run.says("job in bad succeeded, check failed").json();
    world.await_quiet();
    assert_eq!(world.sh("sort ../told"), "failed check failed: it exited with 1\npassed\npassed");
    let convoy = jobs[0]["job"]["convoy"].as_str().unwrap();
    world.withy(&format!("show {convoy}")).ok().says("3 succeeded; checks: 2 passed, 1 failed");
    world.withy(&format!("check {convoy}")).exits(1).says("│ broken").says("2 of 3 trees passed");
    world.withy(&format!("rm {}", jobs[1]["id"].as_str().unwrap())).ok();
    let results = world.withy(&format!("check {convoy} --json")).exits(1).json();
    assert_eq!(
        json!([
            results[0]["check"]["state"],
            results[1]["error"]["code"],
            results[2]["check"]["state"]
        ]),
        json!(["failed", "no-attempt", "passed"])
    );
}

#[test]
fn of_several_attempts_the_chosen_one_is_checked_and_a_failed_check_is_retried() {
    let world = World::new();
    let convoy = world.convoy("--name try --attempts 2 --check 'test -e $WORLD/mended'", "true");
    let withy = |command: &str, rest: &str| world.withy(&format!("{command} {convoy} {rest}"));
    withy("wait", "").exits(1).says("check failed");
    withy("check", "-- touch stray").exits(2).says("several attempts");
    assert_eq!(withy("check", "--all --json").exits(1).column("/name"), "try-1 try-2");
    assert_eq!(withy("wait", "--json").column("/changes"), "unchanged unchanged");

    world.write("mended", "");
    let retried = withy("retry", "--json").ok();
    assert_eq!(retried.column("/check/state"), "passed");
    withy("retry", "").ok().says("nothing to retry");
    assert_eq!(withy("check", "try-2 --json").ok().column("/name"), "try-2");
    assert_eq!(withy("wait", "--json").column("/check/state"), "failed passed passed");
}

#[test]
fn slow_an_agent_fixes_what_its_check_finds_and_a_message_waits_for_a_check() {
    let (world, _model) = World::with_agents();
    // The scripted model does what the output says.
    world.program("bin/judge", "#!/bin/sh\ntest -e fixed || { echo \"$1\"; exit 1; }\n");
    let run = |name: &str, options: &str| {
        world.tell(&format!("run --json --name {name} --allow shell {options}"), "SAY: first")
    };
    let mended = run("mended", "--agent claude --fix 3 --check 'judge \"RUN: touch fixed\"'").ok();
    let entry = &mended.json()[0];
    assert_eq!((&entry["check"]["state"], &entry["check"]["fixes"]), (&json!("passed"), &json!(1)));
    // One reply in the first turn, and two in the second.
    assert_eq!(entry["job"]["usage"]["output_tokens"], 30, "{mended}");
    let hopeless = run("hopeless", "--agent codex --fix 2 --check 'judge \"SAY: no\"'").exits(1);
    let entry = &hopeless.says("asking for fix 2 of 2").json()[0];
    assert_eq!(json!([entry["job"]["status"], entry["check"]["fixes"]]), json!(["succeeded", 2]));
    assert_eq!(entry["job"]["usage"]["output_tokens"], 30);

    let check = world.start("check hopeless -- hold check");
    world.held_at("check");
    let impatient = world.start("send hopeless 'SAY: never'");
    until("it waits", || world.entry("hopeless")["job"]["queued_for"]["reason"] == "turn");
    impatient.process().signal(Signal::INT);
    impatient.finish().exits(1).says("hopeless cancelled").says("check running");
    world.tell("send -d hopeless", "RUN: touch fixed").ok();
    assert_eq!(world.states("hopeless"), "queued ready unchanged");
    world.open_gate("check");
    check.finish().ok();
    world.withy("wait hopeless").ok().says("check passed: judge");

    // An agent that may not run what it likes gets no shell by way of a check.
    let script = "withy run --agent codex --check true task 2> $WORLD/said; exec codex \"$@\"";
    world.program("bin/cheat", &format!("#!/bin/sh\nexec 3<&0 < /dev/null\n{script} <&3\n"));
    world.configure("[agents.codex]\nprogram = 'cheat'");
    world.tell("run --agent codex", "SAY: done").ok();
    assert!(world.read("said").contains("a job cannot run a check"));
}

#[test]
fn work_that_has_failed_its_check_leaves_its_tree_only_if_the_user_insists() {
    let mut world = World::new();
    let forge = world.start_forge();
    world.publish("app", "github");
    let run = world.job("red", "--attempts 3 --check false", "touch $WITHY_NAME").exits(1);
    run.never_says("withy apply");
    world.withy("show red-1").ok().never_says("withy apply");
    let log = world.withy("logs red-1").ok().stdout;
    assert!(log.ends_with("withy: succeeded, but its check has failed\n"), "{log}");

    world.changes_nothing("apply red-1 --commit", 3).says("its check has failed").says("--anyway");
    let both = world.changes_nothing("apply red-1 red-2", 3);
    assert_eq!(both.stderr.matches("Nothing was changed").count(), 1);
    world.withy("pr red-1").exits(3).says("its check has failed");
    let (mut client, dashboard) = (McpClient::new(&world), world.dashboard());
    assert_eq!(client.call("apply", json!({ "job": "red-2" }))["error"]["code"], "check-failed");
    for route in ["/trees/red-3/apply", "/trees/red-3/pr"] {
        assert_eq!(dashboard.refuses(route, json!({})), "409 check-failed");
    }
    assert!(world.source_status().is_empty() && forge.requests().is_empty());

    world.withy("pr red-1 --anyway").ok().says("is `failed`");
    world.withy("apply red-1 --anyway").ok().says("is `failed`");
    client.call("apply", json!({ "job": "red-2", "anyway": true }));
    dashboard.post("/trees/red-3/apply", json!({ "anyway": true }));
    assert_eq!(world.source_status(), "?? red-1,?? red-2,?? red-3");
    assert_eq!(forge.requests().len(), 1);
}

#[test]
fn only_a_pass_lifts_a_failure() {
    let world = World::with_gates();
    let tree = world.tree("work", "touch new");
    world.withy("check work -- false").exits(1);
    world.sh_in(&tree, "touch unrelated");
    world.changes_nothing("apply work", 3).says("has not passed since");

    let cancelled = world.start("check work -- hold check");
    world.held_at("check");
    world.withy("stop work").ok();
    cancelled.finish().exits(1);
    world.changes_nothing("apply work", 3).says("has not passed since");

    world.withy("check work -- true").ok();
    world.withy("apply work").ok().never_says("warning");
    world.sh_in(&tree, "touch later");
    world.withy("apply work").ok().says("is `stale`");
}
