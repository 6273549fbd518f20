//! What is stuck or fails where no command sees it: quarantines, chores, the keeper, the config.

use super::{WORK, findings, keeps, repairs};
use crate::world::{World, until};

/// Runs `script` as the first process of a container, which ends with it.
fn in_container(world: &World, script: &str) -> String {
    let mut command = world.command("unshare");
    command.args(["--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-ec", script]);
    world.run(&mut command).ok().stdout
}

fn start_and_lose_runner(world: &World, name: &str) -> crate::world::Process {
    world.job(name, "-d --no-fence", &format!("exec hold {name}")).ok();
    let survivor = world.held_at(name);
    survivor.parent("__runner").kill();
    world.await_status(name, "lost");
    survivor
}

#[test]
fn a_restarted_container_gives_its_trees_and_its_queue_back() {
    for way_out in ["withy doctor --yes", "withy stop job; withy resume"] {
        let world = World::with_gates();
        world.configure("[jobs]\nlimit = 1");
        in_container(
            &world,
            "withy run -d --name job -- sh -c 'echo work > work; exec hold job'
             withy run -d --name next -- true
             until [ -e ../gates/job.pid ]; do sleep 0.05; done",
        );
        // The kernel would give the next one the same number, and so make it the same container.
        let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
        let renumber =
            "UPDATE jobs SET mark = json_set(mark, '$.namespace', 'pid:[1]') WHERE mark NOT NULL";
        assert_eq!(database.execute(renumber, []).unwrap(), 1);
        let found = in_container(
            &world,
            &format!(
                "! withy apply job; withy doctor || true
                 {way_out}; withy wait next; withy apply job; withy rm job"
            ),
        );
        assert!(found.contains("another container"), "{found}");
        assert_eq!(world.source_status(), "?? work");
    }
}

#[test]
fn doctor_ends_a_quarantine() {
    let world = World::with_gates();
    let survivor = start_and_lose_runner(&world, "lost");
    repairs(&world, "app", "quarantined");
    assert!(!survivor.is_alive());
}

#[test]
fn slow_a_job_says_that_it_waits_for_a_quarantine_which_the_keeper_then_ends() {
    let world = World::with_gates();
    world.configure("[jobs]\nlimit = 1");
    let survivor = start_and_lose_runner(&world, "lost");
    world.job("next", "", "true").ok().says("it waits for quarantined jobs");
    assert!(!survivor.is_alive());
    world.withy("show lost").ok().says("held up the queue");
    assert_eq!(world.states("lost"), "lost ready unchanged");
}

#[test]
fn doctor_waits_for_the_lease_that_a_chore_has() {
    let world = World::new();
    world.sh_in(world.tree("work", WORK), "git worktree unlock .");
    let lease = world.take_locks(".lease");
    let doctor = world.interleave("doctor --yes", "doctor.waiting", || drop(lease));
    doctor.finish().ok().says("repaired");
}

#[test]
fn a_failed_chore_is_shown_until_it_works() {
    let world = World::new();
    world.tree("work", WORK);
    world.sh(
        "withy snapshot work; cd ../home/data/*/snapshots; cp * $WORLD/good; echo junk > $(ls)",
    );
    world.make_due("gc");
    world.withy("ls").ok();
    world.await_quiet();
    world.sh("cp ../good ../home/data/*/snapshots/*");
    world.withy("doctor").exits(1).says("collecting garbage failed").says("is damaged");
    repairs(&world, "app", "chore");
}

#[test]
fn a_broken_config_is_a_finding_among_the_others() {
    let world = World::new();
    world.sh_in(world.tree("work", WORK), "git worktree unlock .");
    world.configure("[jobs]\nlimt = 1");
    keeps(&world, "config unlocked");
    world.withy("doctor").exits(1).says("line 2").says("`limit`");
}

#[test]
fn a_failing_notify_command_is_shown_until_it_works() {
    let world = World::new();
    world.configure("notify.command = ['no-such-notifier']");
    keeps(&world, "notify");
    world.configure("notify.command = ['sh', '-c', 'test -e $WORLD/works || exit 7']");
    assert_eq!(findings(&world, "app", ""), "");
    world.job("one", "", "true").ok();
    world.await_quiet();
    world.withy("doctor").exits(1).says("the notify command sh exited with 7");
    world.write("works", "");
    world.job("two", "", "true").ok();
    world.await_quiet();
    assert_eq!(findings(&world, "app", ""), "");
}

#[test]
fn the_keeper_and_its_queue_outlast_a_failing_database_and_a_broken_config() {
    let world = World::with_gates();
    world.configure("[jobs]\nlimit = 1");
    world.convoy("--name first", "hold first");
    world.held_at("first");
    world.convoy("--name next", "true");
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    let fail = "CREATE TRIGGER fail BEFORE UPDATE ON jobs WHEN new.status = 'preparing'
                BEGIN SELECT RAISE(ABORT, 'disk trouble'); END";
    database.execute_batch(fail).unwrap();
    world.open_gate("first");
    until("doctor shows it", || world.withy("doctor").stdout.contains("disk trouble"));
    world.configure("[jobs]\nlimit =");
    until("the keeper has seen that", || !findings(&world, "app", "").contains("keeper"));
    database.execute_batch("DROP TRIGGER fail").unwrap();
    world.configure("");
    world.withy("wait next").ok();
    assert_eq!(findings(&world, "app", ""), "");
}
