//! A database that is deleted, empty, damaged or older than its home.

use super::{WORK, findings, with_a_queued_job};
use crate::world::World;

#[test]
fn slow_jobs_the_queue_holds_undo_and_settings_come_back() {
    for harm in [
        "rm withy.db*",
        "rm withy.db*; touch withy.db",
        "rm withy.db*; seq 5000 > withy.db",
        "dd if=/dev/urandom of=withy.db bs=4096 seek=1 count=9 conv=notrunc; rm -f withy.db-*",
    ] {
        let world = with_a_queued_job();
        world.job("done", "--check true", "echo work > README.md; echo the answer").ok();
        world.sh(
            "withy apply done; withy hold done; withy group add all .; withy template add t Tidy",
        );
        world.await_quiet();
        let state = || {
            let mut done = world.entry("done");
            done["used_at"].take();
            (done, world.sh("withy group ls; withy template ls"))
        };
        let before = state();
        world.sh_in("home", harm);
        for command in ["ls", "show done"] {
            world.withy(command).says("withy doctor --yes").never_says("there are no");
        }
        world.withy("doctor").exits(1);
        world.withy("doctor --yes").ok();
        world.withy("wait queued").ok();
        assert_eq!(state(), before, "after `{harm}`");
        world.sh("withy apply done --undo; grep old README.md; withy retry done; withy doctor");
    }
}

#[test]
fn an_older_database_neither_runs_a_job_again_nor_forgets_a_removal() {
    let world = with_a_queued_job();
    world.tree("work", WORK);
    world.sh("mkdir ../backup; cp ../home/withy.db* ../backup
              withy resume; withy wait queued; withy rm work");
    world.tree("later", WORK);
    world.await_quiet();
    world.sh("rm ../home/withy.db*; cp ../backup/* ../home");
    assert_eq!(world.states("queued"), "succeeded ready changed");
    assert_eq!(world.entry("work")["tree"], "removed");
    world.withy("ls").ok().says("withy doctor --yes");
    super::repairs(&world, "app", "lost-record");
    world.sh("withy restore work; withy apply later");
}

#[test]
fn a_job_that_runs_while_the_database_is_deleted_keeps_its_result() {
    let world = World::with_gates();
    world.job("one", "-d", "hold one; touch work; echo the answer").ok();
    world.held_at("one");
    world.sh("rm ../home/withy.db*");
    assert_eq!(findings(&world, "app", "--yes"), "lost-record!");
    world.job("two", "", "true").ok();
    world.open_gate("one");
    world.withy("wait one").ok().says("the answer");
    assert_eq!(world.states("one"), "succeeded ready changed");
}

#[test]
fn a_tree_without_a_copy_of_its_records_comes_back_as_a_manual_one() {
    let world = World::new();
    world.job("work", "", WORK).ok();
    world.await_quiet();
    world.sh("rm ../home/withy.db* ../home/data/*/records.json");
    assert_eq!(world.withy("ls --json").exits(1).json()["error"]["code"], "lost-record");
    super::repairs(&world, "app", "lost-record");
    assert_eq!(world.states("work"), "ready changed");
}
