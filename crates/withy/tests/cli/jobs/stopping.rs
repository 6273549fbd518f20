//! `stop`, Ctrl-C and `--timeout`, at each stage of a job; and closing the terminal.

use std::process::Stdio;

use rustix::process::Signal;

use crate::world::{Process, World, until};

const TRACE: &str = r#"sh -c 'touch "$WORLD/started"'"#;

/// Runs three jobs that get stuck before their command, and ends each in another way.
fn end_three_ways(world: &World, await_stuck: impl Fn(&str)) {
    world.withy(&format!("run -d --name stopped -- {TRACE}")).ok();
    await_stuck("stopped");
    world.withy("stop stopped").ok();

    let foreground = world.start(&format!("run --name interrupted -- {TRACE}"));
    await_stuck("interrupted");
    foreground.process().signal(Signal::INT);
    foreground.finish().exits(1).says("it was stopped");

    let late = world.withy(&format!("run --name late --timeout 500ms -- {TRACE}"));
    late.exits(1).says("it timed out after 500ms");

    for name in ["stopped", "interrupted", "late"] {
        assert_eq!(world.states(name), "cancelled incomplete unknown");
    }
    assert!(!world.path("started").exists());
}

#[test]
fn a_job_can_be_ended_in_a_hanging_checkout() {
    let world = World::with_gates();
    world.write("app/.git/info/attributes", "lib.txt filter=slow\n");
    world.sh("git config filter.slow.smudge 'hold ${PWD##*/}'");
    end_three_ways(&world, |name| assert!(world.held_at(name).is_alive()));
    assert!(!world.held_at("stopped").is_alive() && !world.held_at("interrupted").is_alive());
    world.withy("show stopped").ok().says("branch     withy/stopped");
}

#[test]
fn a_job_can_be_ended_while_it_waits_for_a_lock() {
    let world = World::new();
    world.tree("first", "");
    let _locks = world.take_locks(".repo");
    end_three_ways(&world, |name| world.await_status(name, "preparing"));
    assert_eq!(world.sh("git branch --list 'withy/*' --format='%(refname:short)'"), "withy/first");
}

#[test]
fn a_job_stopped_at_the_end_of_its_preparation_never_starts_its_command() {
    let world = World::new();
    let pause = world.path("paused");
    let mut run = world.withy_command(&format!("run -d --name one -- {TRACE}"));
    world.run(run.env("WITHY_PAUSE", format!("create.checked-out:{}", pause.display()))).ok();
    until("the tree is checked out", || pause.exists());
    let stop = world.start("stop one");
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    until("the stop is on record", || {
        database.query_row("SELECT stopping FROM jobs", [], |row| row.get(0)).unwrap()
    });
    std::fs::remove_file(pause).unwrap();
    stop.finish().ok();
    assert_eq!(world.states("one"), "cancelled ready unchanged");
    assert!(!world.path("started").exists());
}

#[test]
fn a_job_can_be_ended_while_nobody_reads_its_output() {
    let world = World::with_gates();
    let flood = |name: &str, options: &str| {
        let script = format!("seq 200000; hold {name}");
        let mut run = world.withy_command(&format!("run --name {name} {options} -- sh -c"));
        run.arg(script).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut runs = [flood("interrupted", ""), flood("stopped", ""), flood("late", "--timeout 2s")];
    let held = ["interrupted", "stopped"].map(|gate| world.held_at(gate));
    world.withy("stop stopped").ok();
    Process::parse(&runs[0].id().to_string()).signal(Signal::INT);
    until("Ctrl-C has ended the command", || runs[0].try_wait().unwrap().is_some());

    for name in ["interrupted", "stopped", "late"] {
        world.await_status(name, "cancelled");
    }
    assert!(!held.iter().any(|process| process.is_alive()));
    for run in runs {
        assert_eq!(run.wait_with_output().unwrap().status.code(), Some(1));
    }
}

#[test]
fn stopping_twice_is_harmless_and_other_jobs_go_on() {
    let world = World::with_gates();
    for name in ["one", "two", "three"] {
        world.job(name, "-d", &format!("touch work; hold {name}")).ok();
    }
    let [one, two, three] = ["one", "two", "three"].map(|gate| world.held_at(gate));
    let stops = [world.start("stop one"), world.start("stop one")];
    stops.into_iter().for_each(|stop| drop(stop.finish().ok()));
    world.withy("stop one").ok().says("one has ended");
    assert!(!one.is_alive() && two.is_alive() && three.is_alive());
    assert_eq!(world.sh("git ls-tree --name-only withy/one work"), "work");

    world.open_gate("two");
    world.withy("wait two").ok();
    world.withy("stop two").ok();
    world.withy("stop --all").ok().says("stopped three");
    assert_eq!(world.states("two"), "succeeded ready changed");
    assert_eq!(world.states("three"), "cancelled ready changed");
}

#[test]
fn ctrl_c_on_a_terminal_stops_the_job() {
    let world = World::with_gates();
    let mut terminal = world.on_terminal("exec withy run --name one -- hold one");
    let held = world.held_at("one");
    terminal.type_keys("\x03");
    terminal.finish().exits(1).says("it was stopped");
    assert!(!held.is_alive());
}

#[test]
fn ending_wait_or_logs_leaves_the_job_running() {
    let world = World::with_gates();
    world.job("one", "-d", "echo begun; hold one").ok();
    let (wait, logs) = (world.start("wait one"), world.start("logs -f one"));
    logs.await_output("begun");
    for watcher in [wait, logs] {
        watcher.process().signal(Signal::TERM);
        assert_eq!(watcher.finish().code, None);
    }
    world.open_gate("one");
    world.withy("wait one").ok();
}

#[test]
fn closing_the_terminal_does_not_end_the_job() {
    let world = World::with_gates();
    let script = "echo $$ > ../front; exec withy run --name one -- sh -c 'hold one; echo later'";
    let terminal = world.on_terminal(script);
    world.held_at("one");
    let front = Process::parse(&world.read("front"));
    terminal.process().kill();
    until("the hangup has ended the command", || !front.is_alive());
    world.open_gate("one");
    world.withy("wait one").ok().says("later");
}
