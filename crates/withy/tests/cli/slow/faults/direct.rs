//! A direct job that destroys its repository, with a fault at each step of the repair and the undo.

use super::super::direct_history::{HISTORY, LOOK};
use super::CRASHED;
use crate::world::{World, on_a_small_disk};

const DESTROY: &str = "git branch -qD loose; rm -rf .git notes; git init -q";

fn crash_at(world: &World, command: &str, point: usize) -> Option<i32> {
    world.run(world.withy_command(command).env("WITHY_CRASH", point.to_string())).code
}

#[test]
fn a_runner_that_dies_at_any_point_loses_no_history() {
    let world = World::new();
    world.sh(HISTORY);
    let before = world.sh(LOOK);
    let _no_chores = world.block_chores();
    let mut repaired = 0;
    for point in 1.. {
        let name = format!("job{point}");
        let script = format!("{DESTROY}; touch $WORLD/{name}");
        crash_at(
            &world,
            &format!("run --direct --yes --no-fence --name {name} -- sh -c '{script}'"),
            point,
        );
        world.await_quiet();
        let has_succeeded = world.states(&name).starts_with("succeeded");
        if world.path(&name).exists() {
            world.withy(&format!("apply {name} --undo")).ok();
            repaired += 1;
        }
        assert_eq!(world.sh(LOOK), before, "at point {point}");
        if has_succeeded {
            break;
        }
    }
    assert!(repaired >= 8, "only {repaired} points came after the job");
}

#[test]
fn a_check_or_an_undo_that_dies_at_any_point_loses_no_history() {
    let world = World::new();
    world.sh(HISTORY);
    let before = world.sh(LOOK);
    let _no_chores = world.block_chores();
    let script = "git branch -D loose; git stash clear; git config user.name Other";
    world.job("here", "--direct --yes", script).ok();
    world.collect_garbage();
    for (command, min_points) in [("apply here --undo", 5), ("check here -- rm -rf .git", 8)] {
        let mut point = 0;
        while crash_at(&world, command, point) == Some(CRASHED) {
            world.withy("ls").ok().never_says("warning");
            if !world.sh("git branch --list loose").is_empty() {
                assert_eq!(world.sh(LOOK), before, "`{command}` at point {point}");
                if command.starts_with("apply") {
                    world.withy("apply here").ok();
                }
            }
            point += 1;
        }
        assert!(point >= min_points, "only {point} points were passed");
        assert_eq!(world.sh(LOOK), before);
    }
}

#[test]
fn a_repair_that_finds_the_disk_full_is_finished_by_the_undo() {
    on_a_small_disk(|| {
        let world = World::new();
        world.sh(HISTORY);
        let before = world.sh(LOOK);
        let script = format!("{DESTROY}; cat /dev/zero > $WORLD/filler");
        world.job("here", "--direct --yes --no-fence", &script).exits(1);
        world.await_quiet();
        std::fs::remove_file(world.path("filler")).unwrap();
        world.withy("apply here --undo").ok();
        assert_eq!(world.sh(LOOK), before);
    });
}
