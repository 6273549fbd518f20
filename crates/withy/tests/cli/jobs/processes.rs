//! A job that has ended has no living process, or else its tree is quarantined.

use rustix::process::Signal;

use crate::world::{Process, World, until};

/// Descendants that each try another way to outlive the job, and then the leader.
const FAMILY: &str = r#"
    hold piped &
    hold closed <&- >&- 2>&- &
    (setsid hold session &)
    (trap '' TERM HUP; exec hold deaf) &
    (env -i setsid "$WORLD/bin/hold" bare > /dev/null 2>&1 &)
    exec hold leader"#;

/// Starts the job `one`, and gives its leader and all of its processes.
fn start_family(world: &World, script: &str) -> (Process, [Process; 6]) {
    world.job("one", "-d", script).ok();
    let all = ["leader", "piped", "closed", "session", "deaf", "bare"];
    let all = all.map(|gate| world.held_at(gate));
    (all[0], all)
}

fn living(processes: &[Process]) -> usize {
    processes.iter().filter(|process| process.is_alive()).count()
}

#[test]
fn descendants_end_with_their_leader_whose_exit_code_survives() {
    let world = World::with_gates();
    let (_, all) = start_family(&world, &FAMILY.replace("exec hold leader", "hold leader; exit 7"));
    all[1].signal(Signal::STOP);
    world.open_gate("leader");
    assert_eq!(world.withy("wait one --json").exits(1).json()[0]["job"]["exit_code"], 7);
    assert_eq!(living(&all), 0);
    assert_eq!(world.states("one"), "failed ready unchanged");
}

#[test]
fn stop_ends_every_descendant_even_under_a_suspended_runner() {
    let world = World::with_gates();
    let (leader, all) = start_family(&world, FAMILY);
    leader.parent("__runner").signal(Signal::STOP);
    world.withy("stop one").ok();
    assert_eq!(living(&all), 0);
    assert_eq!(world.states("one"), "cancelled ready unchanged");
}

#[test]
fn what_a_process_writes_as_it_is_ended_is_in_the_checkpoint() {
    let world = World::with_gates();
    world.job("one", "-d", "trap 'echo bye > last; exit' TERM; hold one & wait").ok();
    world.held_at("one");
    world.withy("stop one").ok();
    assert_eq!(world.sh("git show withy/one:last"), "bye");
}

#[test]
fn a_descendant_that_writes_for_ever_does_not_keep_the_job() {
    let world = World::with_gates();
    world.job("one", "-d", r#"setsid yes >&2 & echo $! > "$WORLD/writer""#).ok();
    world.withy("wait one").ok();
    assert!(!Process::parse(&world.read("writer")).is_alive());
}

#[test]
fn inherited_signal_settings_do_no_harm() {
    let world = World::new();
    let deaf = "env --ignore-signal=CHLD,TERM,HUP,PIPE --block-signal=USR1 withy";
    world.sh(&format!("{deaf} run --name one -- env --list-signal-handling true"));
    assert_eq!(world.withy("logs one --raw").ok().stderr, "", "a signal is ignored or blocked");
    world.sh(&format!("{deaf} run --name two -- sh -c 'touch new; exit 7' || {deaf} apply two"));
    assert_eq!(world.entry("two")["job"]["exit_code"], 7);
    assert_eq!(world.source_status(), "?? new");
    assert_eq!(world.sh(&format!("{deaf} exec two -- sh -c 'exit 5' || echo $?")), "5");
}

#[test]
fn a_killed_runner_makes_its_job_lost_and_stop_ends_the_survivors() {
    let world = World::with_gates();
    world.job("other", "-d", "hold other").ok();
    let (leader, all) = start_family(&world, &format!("touch work; {FAMILY}"));
    leader.parent("__runner").kill();
    world
        .withy("wait one")
        .exits(1)
        .says("its runner died")
        .says(&format!("withy stop {}", world.entry("one")["id"].as_str().unwrap()));
    assert_eq!(world.states("one"), "lost quarantined changed");
    assert_eq!(living(&all), all.len());
    world.changes_nothing("apply one", 3).says("quarantined");
    world.changes_nothing("checkpoint one", 3).says("quarantined");
    world.withy("logs one").ok().says("its runner died");

    world.withy("stop one").ok();
    assert_eq!(living(&all), 0);
    assert!(world.held_at("other").is_alive());
    assert_eq!(world.states("one"), "lost ready changed");
    world.withy("apply one").ok();
    assert_eq!(world.source_status(), "?? work");
}

#[test]
fn a_quarantine_ends_when_the_survivors_do() {
    let world = World::with_gates();
    let foreground = world.start("run --name one -- hold one");
    world.held_at("one").parent("__runner").kill();
    foreground.finish().exits(1).says("one lost");
    assert_eq!(world.states("one"), "lost quarantined unchanged");
    world.open_gate("one");
    until("the quarantine is lifted", || world.states("one") == "lost ready unchanged");
}

#[test]
fn stop_ends_the_checkout_of_a_killed_runner() {
    let world = World::with_gates();
    world.write("app/.git/info/attributes", "lib.txt filter=slow\n");
    world.sh("git config filter.slow.smudge 'hold filter'");
    world.job("one", "-d", "true").ok();
    let filter = world.held_at("filter");
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    let bearer = "SELECT CAST(mark ->> '$.bearer.pid' AS TEXT) FROM jobs";
    Process::parse(&database.query_row(bearer, [], |row| row.get::<_, String>(0)).unwrap()).kill();
    world
        .withy("wait one")
        .exits(1)
        .says(&format!("withy stop {}", world.entry("one")["id"].as_str().unwrap()));
    world.withy("stop --all").ok();
    assert!(!filter.is_alive());
    assert_eq!(world.states("one"), "lost incomplete unknown");
}

#[test]
fn jobs_outlive_a_killed_keeper_and_the_next_job_gets_a_new_one() {
    let world = World::with_gates();
    for name in ["one", "two"] {
        world.job(name, "-d", &format!("exec hold {name}")).ok();
    }
    let keeper = |gate| world.held_at(gate).parent("__runner").parent("__keeper");
    assert_eq!(keeper("one"), keeper("two"));
    keeper("one").kill();

    world.job("three", "", "true").ok();
    world.withy("stop two").ok().says("stopped two");
    world.open_gate("one");
    world.withy("wait one").ok();
    world.await_quiet();
}
