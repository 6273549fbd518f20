//! Maintenance leaves a private git directory in use alone, and recovers one that is left over.

use super::{WORK, pause, resume};
use crate::world::{Process, World, until};

/// Leaves the tree `work` as the death of everything in the middle of a check would.
fn interrupt_check(world: &World) {
    world.tree("work", "true");
    let script = format!(
        "{WORK}; cp -a $WORLD/home/git $WORLD/site; cp .git $WORLD/link
        cp -a $WORLD/app/.git $WORLD/repo"
    );
    world.tell("check work -- bash -euc", &script).ok();
    world.await_quiet();
    let path = world.tree_path("work");
    world.sh_in(
        "",
        &format!(
            "rm -rf home/git app/.git; mv site home/git; mv repo app/.git
        cp link {}/.git",
            path.display()
        ),
    );
}

#[test]
fn maintenance_leaves_a_turn_alone() {
    let world = World::new();
    pause(&world, WORK, "git fsck; git commit -qm two; git stash pop");
    let link = world.sh_in_tree("job", "cat .git");
    world.withy("doctor").ok();
    let repair = format!("repair-permissions --yes {}", world.tree_path("job").display());
    for command in ["doctor --yes", "gc --yes", &repair] {
        world.withy(command).ok();
    }
    for command in ["rm job --force", "forget job --force"] {
        world.withy(command).exits(3);
    }
    assert_eq!(world.sh_in_tree("job", "cat .git"), link);
    resume(&world);
    assert_eq!(world.sh("git show withy/job~:two withy/job:README.md"), "staged\nstashed-by-job");
}

#[test]
fn a_directory_that_never_reached_the_disk_is_given_up() {
    for repair in ["doctor --yes", "snapshot work"] {
        let world = World::new();
        interrupt_check(&world);
        world.sh("rm -r ../home/git");
        world.withy(repair).ok();
        assert_eq!(world.sh_in_tree("work", "git status --short"), "?? one\n?? three");
        world.withy("doctor").ok();
        world.withy("rm work").ok();
    }
}

#[test]
fn a_leftover_follows_a_moved_source() {
    let world = World::new();
    interrupt_check(&world);
    world.sh_in("", "mv app moved; mkdir app");
    world.sh_in(
        "moved",
        "withy doctor --yes; withy show work | grep 'the stash entry 0'; withy doctor",
    );
    assert_eq!(world.sh_in("moved", "git show withy/work:one; ls ../home/git"), "one");
}

#[test]
fn the_commits_of_a_deleted_tree_are_recovered() {
    let world = World::new();
    interrupt_check(&world);
    world.sh("rm -r ../home/trees/*/work");
    world.withy("rm work --force").ok();
    assert_eq!(world.sh("git show withy/work:one; ls ../home/git"), "one");
}

#[test]
fn a_recovery_that_cannot_succeed_does_not_block_a_forced_removal() {
    let world = World::new();
    interrupt_check(&world);
    world.sh("mkdir .git/worktrees/work/withy/incoming");
    world.withy("rm work").exits(1).says("cannot recover");
    world.withy("rm work --force").ok();
    assert_eq!(
        world.sh("git --git-dir $(echo ../home/lost+found/*/git) show stash:README.md"),
        "stashed-by-job"
    );
    world.withy("ls").ok().never_says("warning");
}

#[test]
fn the_work_of_a_killed_check_is_recovered_once_its_processes_are_gone() {
    let world = World::new();
    world.tree("work", "true");
    world.program("check", &format!("#!/bin/sh\n{WORK}\ntouch $WORLD/waiting; exec sleep 600"));
    let check = world.start(&format!("check work -- {}", world.path("check").display()));
    until("the check waits", || world.path("waiting").exists());
    Process::kill(check.process());
    until("it is recovered", || {
        world.withy("stop work");
        world.withy("ls").ok();
        world.sh("ls ../home/git").is_empty()
    });
    assert_eq!(world.sh("git show withy/work:one"), "one");
    world.withy("show work").ok().says("the stash entry 0");
}
