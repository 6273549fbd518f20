//! A home that has come back from a backup, or has been moved.

use super::{WORK, findings, with_a_queued_job};
use crate::world::World;

const FROM_BACKUP: &str = "cd ..; cp -a home backup; rm -rf home; mv backup home";

#[test]
fn trees_from_a_backup_are_whole_and_their_snapshots_small() {
    let world = World::new();
    let path = world.tree("work", "echo staged > new; git add new; echo secret > .env");
    let before = world.describe_tree(&path);
    world.sh(&format!("{FROM_BACKUP}; rm -r home/locks"));
    world.withy("ls").ok().says("withy doctor");
    world.withy("rm work --force").exits(3).says("withy doctor");
    super::repairs(&world, "app", "copied");
    assert_eq!(world.states("work"), "ready changed");
    world.withy("rm work").ok().says("2 changed files");
    world.withy("restore work").ok();
    assert_eq!(world.describe_tree(&path), before);
}

#[test]
fn slow_a_moved_home_takes_its_live_and_removed_trees_and_its_queue_along() {
    for how in ["mv home new", "cp -a home new; rm -r home"] {
        let mut world = with_a_queued_job();
        world.tree("live", WORK);
        world.tree("gone", WORK);
        world.withy("rm gone").ok();
        world.await_quiet();
        world.sh(&format!("cd ..; {how}"));
        world.environment.push(("WITHY_HOME".into(), world.path("new").display().to_string()));
        world.withy("resume").exits(3).says("withy doctor");
        world.withy("doctor --yes").ok();
        world.sh("withy wait queued; withy restore gone; withy apply live; withy doctor");
        for name in ["queued", "live", "gone"] {
            assert!(world.tree_path(name).starts_with(world.path("new")), "{name} after `{how}`");
        }
        assert_eq!(world.source_status(), " M README.md");
        world.sh("test ! -e ../home; flock ../new/locks/keeper true");
    }
}

#[test]
fn slow_a_queued_job_finds_its_upload_in_a_moved_home() {
    let (mut world, _model) = World::with_agents();
    world.withy("ls").ok();
    world.await_quiet();
    world.write("home/uploads/aaaaaaaa/note", "text");
    let mut run = world.withy_command(
        "run -d --name queued --agent claude --attach ../home/uploads/aaaaaaaa/note 'SAY: read'",
    );
    world.run(run.env("WITHY_CRASH", "launch.recorded")).exits(99);
    world.await_quiet();
    world.sh("mv ../home ../new");
    world.environment.push(("WITHY_HOME".into(), world.path("new").display().to_string()));
    // Its exit code depends on the other agents as well.
    world.withy("doctor --yes").says("repaired");
    world.withy("wait queued").ok().says("read");
    world.sh("flock ../new/locks/keeper true");
}

#[test]
fn a_copy_of_a_home_takes_nothing_from_the_original() {
    let mut world = World::new();
    let path = world.tree("work", WORK);
    world.sh("cp -a ../home ../copy");
    world.environment.push(("WITHY_HOME".into(), world.path("copy").display().to_string()));
    super::keeps(&world, "copied-home");
    assert_eq!(world.sh_in(&path, "git status --short"), " M README.md");
    world.sh("mv ../home ../old");
    super::repairs(&world, "app", "moved");
    assert!(world.tree_path("work").starts_with(world.path("copy")));
}

#[test]
fn an_older_home_finds_what_was_made_and_removed_since() {
    let world = World::new();
    world.tree("removed", WORK);
    world.sh("cp -a ../home ../backup; withy discard removed");
    world.tree("later", "echo one > one; git add .; git commit -qm one; echo two > two; git add .");
    world.await_quiet();
    world.sh("rm -rf ../home; mv ../backup ../home");
    assert_eq!(findings(&world, "app", "--yes"), "copied! unregistered! orphaned!");
    assert_eq!(findings(&world, "app", ""), "");
    assert_eq!(world.sh_in_tree("later", "cat one two; git status --short"), "one\ntwo\nA  two");
    world.sh("withy apply removed; withy apply later");
    assert_eq!(world.source_status(), " M README.md,?? one,?? two");
}

#[test]
fn trash_from_a_backup_is_not_stuck() {
    let world = World::new();
    let path = world.tree("work", WORK);
    world.sh("touch ../home/locks/chores");
    let no_chores = world.take_locks("chores");
    world.withy("rm work").ok();
    world.await_quiet();
    drop(no_chores);
    world.sh(FROM_BACKUP);
    world.withy("doctor --yes").ok();
    world.sh("test -e $(withy show work --json | grep -o '/.*/work') || withy restore work");
    assert_eq!(world.sh_in(path, "git status --short; ls -A .."), " M README.md\nwork");
}

#[test]
fn slow_force_saves_the_git_data_of_a_directory_that_is_deleted_or_replaced() {
    for replace in ["", "mkdir work; echo mine > work/mine"] {
        let world = World::new();
        let script = "git switch -q --detach; git commit -q --allow-empty -m detached
                      echo staged > new; git add new";
        let path = world.tree("work", script);
        world.sh_in(path.parent().unwrap(), &format!("rm -r work; {replace}"));
        world.withy("rm work").exits(3).says("withy doctor");
        world.withy("doctor").exits(1).says("withy rm work --force");
        world.sh("withy rm work --force; withy restore work");
        assert_eq!(world.sh_in_tree("work", "cat new; git log -1 --format=%s"), "staged\ndetached");
        assert_eq!(path.join("mine").exists(), !replace.is_empty());
    }
}

#[test]
fn a_directory_whose_maker_died_before_marking_it_goes_only_if_it_is_empty() {
    let world = World::new();
    for name in ["empty", "used"] {
        let mut new = world.withy_command(&format!("new {name}"));
        world.run(new.env("WITHY_CRASH", "create.directory")).exits(99);
    }
    world.sh_in_tree("used", "echo mine > mine");
    world.withy("rm empty used").ok();
    assert_eq!(world.sh("cd ../home/trees/*; find . -mindepth 1"), "./used\n./used/mine");
}

#[test]
fn a_worktree_of_a_home_that_is_gone_can_be_adopted() {
    let world = World::new();
    world.sh("git worktree add -q ../side; mkdir ../other; cp ../home/config.toml ../other
              WITHY_HOME=$WORLD/other withy adopt ../side; rm -r ../other");
    world.withy("doctor --yes").exits(1).says("git worktree unlock");
    world.sh("git worktree unlock ../side; withy adopt ../side");
    assert_eq!(findings(&world, "app", ""), "");
}
