//! `.withy/setup.sh`, and the trust that it needs.

use rustix::process::Signal;

use crate::world::{World, until};

/// Starts a daemon that holds at `daemon`, and waits until it is there.
const DAEMON: &str = "(setsid hold daemon &); until [ -e $WITHY_SOURCE_TREE_PATH/../gates/daemon.pid ]; do sleep 0.01; done";

fn write_script(world: &World, script: &str) {
    world.program("app/.withy/setup.sh", &format!("#!/bin/sh\n{script}\n"));
}

/// A world with `script` committed and trusted.
fn with_script(script: &str) -> World {
    let world = World::with_gates();
    write_script(&world, script);
    world
        .sh("echo node_modules >> .gitignore; touch package.json; git add .; git commit -qm setup");
    world.withy("trust").ok();
    world
}

#[test]
fn the_script_runs_in_the_tree_and_sees_only_what_it_is_given() {
    let mut world = with_script(r"tr '\0' '\n' < /proc/$$/environ > env.log");
    let more = [("LANG", "C"), ("LC_ALL", "C"), ("TOKEN", "t")];
    world.environment.extend(more.map(|(name, value)| (name.into(), value.into())));
    // Withy makes up the variables for build tools; of the caller's it passes on only these.
    let given = world.environment.iter().map(|(name, _)| name.as_str());
    let given = given.collect::<Vec<_>>().join("|");
    let list = format!("cut -d= -f1 env.log | grep -xE '{given}|WITHY_.*' | sort | xargs");
    let names = |name| world.sh_in_tree(name, &list);
    let own = "WITHY_NAME WITHY_PORT WITHY_SOURCE_TREE_PATH WITHY_WORKTREE_PATH";
    world.withy("new manual").ok().says("running .withy/setup.sh");
    assert_eq!(names("manual"), format!("LANG LC_ALL PATH {own}"));
    world.configure("[setup]\nenv = ['HOME', 'UNSET']");
    world
        .job(
            "job",
            "",
            "test \"$(grep ^WITHY_ env.log | sort)\" = \"$(env | grep -E '^WITHY_[NPSW]' | sort)\"",
        )
        .ok();
    assert_eq!(names("job"), format!("HOME LANG LC_ALL PATH {own}"));
    world.write("app/.withy/config.toml", "[setup]\nenv = ['TOKEN']\n");
    world.withy("new greedy").exits(2).says(".withy/config.toml, line 2");
}

#[test]
fn a_script_that_cannot_run_is_explained() {
    let world = with_script("touch ran.log");
    world.sh("chmod -x .withy/setup.sh");
    world.withy("new plain").ok().says("not executable");
    world.sh_in_tree("plain", "test ! -e ran.log");
    world.program("app/.withy/setup.sh", "#!/bin/sh\r\ntrue\r\n");
    world.withy("new windows").exits(2).says("LF line ends");
    world.program("app/.withy/setup.sh", "#!/no/such/shell\n");
    world.withy("trust").ok();
    world.withy("new lost").exits(1).says("check its first line");
}

#[test]
fn a_script_without_a_first_line_runs_in_sh() {
    let world = World::new();
    world.program("app/.withy/setup.sh", "echo ran > ran.log\n");
    world.withy("trust").ok();
    assert_eq!(world.sh_in(world.tree("work", ""), "cat ran.log"), "ran");
}

#[test]
fn a_failed_script_fails_the_creation_and_the_tree_can_be_restored() {
    let world = with_script(
        "echo half > made; yes flood | head -c 20000000; echo; echo last words >&2; exit 7",
    );
    let job = world.job("job", "", "touch $WORLD/started");
    for (name, run) in [("manual", world.withy("new manual")), ("job", job)] {
        let run = run.exits(1).says("exit code 7").says("last words").says("HOME");
        assert!(run.stdout.len() + run.stderr.len() < 4096, "{run}");
        assert_eq!(world.entry(name)["tree"], "removed");
        assert_eq!(world.sh(&format!("git branch --list withy/{name}")), "");
        world.withy(&format!("restore {name} --no-setup")).ok();
        assert_eq!(
            world.sh_in_tree(name, "cat made; git branch --show-current"),
            format!("half\nwithy/{name}")
        );
    }
    assert!(!world.path("started").exists());
}

#[test]
fn a_script_that_hangs_or_floods_is_ended_at_its_limit() {
    let world = with_script("exec yes");
    world.configure("[setup]\ntimeout = '200ms'");
    world.withy("new own").exits(1).says("timed out after 200ms");
    world.write("app/.withy/config.toml", "[setup]\ntimeout = '300ms'\n");
    world.job("job", "", "true").exits(1).says("timed out after 300ms");
    assert_eq!(world.states("job"), "failed removed unknown");
    world.write("app/.withy/config.toml", "[setup]\ntimeout = '1h'\n");
    world.job("brief", "--timeout 1s", "true").exits(1).says("timed out after 1s");
    assert_eq!(world.entry("brief")["tree"], "incomplete");
}

#[test]
fn a_daemon_ends_with_the_script() {
    let world = with_script(DAEMON);
    world.withy("new work").ok();
    assert!(!world.held_at("daemon").is_alive());
}

#[test]
fn slow_ctrl_c_stop_and_a_kill_end_all_of_the_script_and_leave_the_tree() {
    for way in ["interrupt", "stop", "kill"] {
        let world = with_script(&format!("touch begun; {DAEMON}; exec hold script"));
        let started =
            world.start(if way == "stop" { "run --name work -- touch ran" } else { "new work" });
        let held = [world.held_at("script"), world.held_at("daemon")];
        match way {
            "interrupt" => started.process().signal(Signal::INT),
            "stop" => drop(world.withy("stop work").ok()),
            _ => started.process().kill(),
        }
        if way != "kill" {
            started.finish().exits(1).says("incomplete");
            assert!(held.iter().all(|process| !process.is_alive()), "{way}");
        }
        until("it is incomplete", || world.entry("work")["tree"] == "incomplete");
        assert!(held.iter().all(|process| !process.is_alive()), "{way}");
        world.sh_in_tree("work", "test -e begun; test ! -e ran");
        world.withy("rm work").ok();
    }
}

#[test]
fn it_runs_again_when_a_restore_lacks_caches() {
    let world = with_script(
        "test ! -e $WITHY_SOURCE_TREE_PATH/broken && mkdir node_modules && echo $WITHY_NAME > node_modules/for",
    );
    world.tree("work", "");
    world.withy("rm work").ok();
    for (name, args) in [("fork", "restore work --as fork"), ("work", "restore work")] {
        world.withy(args).ok();
        assert_eq!(world.sh_in_tree(name, "cat node_modules/for"), name);
    }
    world.withy("rm work fork").ok();
    world.sh("touch broken");
    world.withy("restore work").exits(1).says("exit code 1");
    assert_eq!(world.states("work"), "ready unchanged");
    world.withy("trust --revoke").ok();
    world.withy("restore fork").exits(3).says("not trusted");
    world.withy("restore fork --no-setup").ok();

    world.withy("new bare --no-setup").ok();
    world.sh_in_tree("bare", "mkdir -p node_modules/.cache");
    world.withy("rm bare").ok();
    world.withy("restore bare").ok().never_says("setup.sh");
}

#[test]
fn trust_is_for_one_exact_content_and_can_be_taken_back() {
    let world = with_script("echo committed > ran.log");
    write_script(&world, "echo edited > ran.log");
    world.changes_nothing("new work", 3).says("withy trust");
    world.changes_nothing("run -- true", 3).says("not trusted");
    assert_eq!(world.withy("ls --all --json").json(), serde_json::json!([]));
    world
        .job("job", "--no-setup", "cd $WITHY_SOURCE_TREE_PATH; withy trust")
        .exits(1)
        .says("a job cannot");
    world.withy("trust").ok().says("echo edited");
    assert_eq!(world.sh_in(world.tree("work", ""), "cat ran.log"), "edited");
    world.withy("trust --revoke").ok();
    world.withy("new again").exits(3);
}

#[test]
fn the_bytes_that_were_checked_are_the_ones_that_run() {
    let world = with_script("echo trusted > ran.log");
    world.sh("git switch -qc other; sed -i s/trusted/other/ .withy/setup.sh; git commit -qam other; git switch -q main");
    let change = || write_script(&world, "echo late > ran.log");
    world
        .interleave("new work --base other", "create.stat-cached", change)
        .finish()
        .ok()
        .says("from a copy");
    assert_eq!(world.sh_in_tree("work", "cat ran.log"), "trusted");
}

#[test]
fn a_person_at_a_terminal_is_asked() {
    let world = World::new();
    write_script(&world, "echo ran > ran.log");
    for (answer, code) in [("\n", 3), ("y\n", 0)] {
        let mut started = world.on_terminal("withy new work");
        started.await_output("Trust it");
        started.type_keys(answer);
        started.finish().exits(code).says("echo ran");
    }
    assert_eq!(world.sh_in_tree("work", "cat ran.log"), "ran");
    world.withy("new unasked").ok();
}

#[test]
fn a_bare_source_has_the_script_of_its_head_and_trust_of_its_own() {
    let world = with_script("echo ran > ran.log");
    world.sh("git clone -q --bare . ../bare.git");
    world.run(world.withy_command("new work").current_dir(world.path("bare.git"))).exits(3);
    assert_eq!(world.sh_in("bare.git", "withy trust >&2; cat $(withy new work)/ran.log"), "ran");
}
