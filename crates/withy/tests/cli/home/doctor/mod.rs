//! `withy doctor`, and `show --recorded`.

mod background;
mod database;
mod fence;
mod homes;
mod sources;

use std::path::Path;

use crate::world::World;

const WORK: &str = "echo work > README.md";
const SUBMODULE: &str = r#"git submodule -q add "$WORLD/app" sub; echo work > sub/README.md"#;

/// The kinds that `doctor OPTIONS` finds from `directory`, each with `!` if it was repaired.
fn findings(world: &World, directory: impl AsRef<Path>, options: &str) -> String {
    let mut command = world.withy_command(&format!("doctor --json {options}"));
    let report = world.run(command.current_dir(world.path(directory))).json();
    let findings = report["findings"].as_array().unwrap().iter();
    // Which agents this machine has is not the test's business.
    let words = findings.filter(|finding| finding["kind"] != "agent").map(|finding| {
        let mark = if finding["mended"] == true { "!" } else { "" };
        format!("{}{mark}", finding["kind"].as_str().unwrap())
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Asserts that `kind` is only reported at first, and is gone after `--yes`.
#[track_caller]
fn repairs(world: &World, directory: impl AsRef<Path>, kind: &str) {
    assert_eq!(findings(world, &directory, ""), kind);
    assert_eq!(findings(world, &directory, "--yes"), format!("{kind}!"));
    assert_eq!(findings(world, &directory, ""), "");
}

#[track_caller]
fn keeps(world: &World, kind: &str) {
    for options in ["", "--yes", ""] {
        assert_eq!(findings(world, "app", options), kind);
    }
}

/// Has the job `queued` in the queue as a reboot leaves it, and no other.
fn with_a_queued_job() -> World {
    let world = World::new();
    let mut run = world.withy_command("run -d --name queued -- sh -c 'echo done > result'");
    world.run(run.env("WITHY_CRASH", "launch.recorded")).exits(99);
    world
}

#[test]
fn missing_replaced_and_orphaned_directories_are_left_alone() {
    let world = World::new();
    let path = world.tree("work", WORK);
    keeps(&world, "");
    world.sh(&format!("mv {} ../away", path.display()));
    keeps(&world, "missing");
    assert_eq!(world.entry("work")["tree"], "missing");
    world.write(path.join("mine"), "mine");
    keeps(&world, "replaced");
    world.write(path.with_file_name("stray/mine"), "mine");
    keeps(&world, "replaced orphaned");
    assert_eq!(world.sh("cat ../home/trees/*/*/mine"), "minemine");
}

#[test]
fn a_moved_tree_is_found_with_its_submodules() {
    let world = World::new();
    let path = world.tree("work", SUBMODULE);
    world.sh(&format!("mv {} ../away", path.display()));
    repairs(&world, "away", "moved");
    assert_eq!(world.tree_path("work"), world.path("away"));
    assert_eq!(world.sh_in("away/sub", "git status --short"), " M README.md");
}

#[test]
fn a_moved_source_is_found_with_the_submodules_of_its_trees() {
    let world = World::new();
    let path = world.tree("work", SUBMODULE);
    world.sh("cd ..; mv app moved; mkdir app");
    keeps(&world, "missing-source");
    repairs(&world, "moved", "moved-source");
    assert_eq!(world.entry("work")["repo"], world.path("moved").to_str().unwrap());
    assert_eq!(world.sh_in(path.join("sub"), "git status --short"), " M README.md");
}

#[test]
fn a_lock_a_link_and_a_pin_are_put_back() {
    let world = World::new();
    let path = world.tree("work", WORK);
    world.withy("snapshot work").ok();
    world.sh_in(&path, "git worktree unlock .");
    repairs(&world, "app", "unlocked");
    world.sh_in(&path, "rm .git");
    repairs(&world, "app", "unlinked");
    world.sh("git for-each-ref --format='delete %(refname)' refs/withy/snapshots | git update-ref --stdin");
    repairs(&world, "app", "unpinned");
}

#[test]
fn a_lock_file_is_stale_only_without_a_git_that_may_own_it() {
    let world = World::with_gates();
    let path = world.tree("work", WORK);
    world.hook("pre-commit", "hold hook");
    let git =
        world.start_command(world.command("git").args(["commit", "-amwork"]).current_dir(&path));
    world.held_at("hook");
    assert_eq!(findings(&world, "app", "--yes"), "");
    git.process().kill();
    world.open_gate("hook");
    crate::world::until("its hook has left", || findings(&world, "app", "") == "stale-lock");
    assert_eq!(findings(&world, "app", "--yes"), "stale-lock!");
    world.sh_in(path, "git commit -qnam work");
}

#[test]
fn a_damaged_database_is_rebuilt_from_the_disk() {
    let world = World::new();
    world.tree("live", WORK);
    let path = world.tree("gone", WORK);
    let before = world.describe_tree(&path);
    world.withy("rm gone").ok();
    world.await_quiet();
    world.sh("rm ../home/withy.db*; seq 5000 > ../home/withy.db");
    world.withy("doctor").exits(1).says("move withy.db");
    world.sh("rm ../home/withy.db*");
    world.withy("gc --yes").ok();
    assert_eq!(findings(&world, "app", ""), "lost-record lost-record");
    assert_eq!(findings(&world, "app", "--yes"), "lost-record! lost-record!");
    assert_eq!(world.states("live"), "ready changed");
    world.withy("restore gone").ok();
    assert_eq!(world.describe_tree(&path), before);
}

#[test]
fn a_damaged_snapshot_is_named() {
    let world = World::new();
    world.tree("work", WORK);
    world.withy("snapshot work").ok();
    world
        .sh("for file in $(find ../home/objects -type f); do rm -f $file; echo junk > $file; done");
    keeps(&world, "damaged-snapshot");
}

#[test]
fn a_creation_that_was_cut_short_is_incomplete() {
    let world = World::new();
    world.run(world.withy_command("new work").env("WITHY_CRASH", "create.checked-out")).exits(99);
    world.withy("show work --recorded").ok().says("pending");
    assert_eq!(world.withy("show work --recorded --json").json()["tree"], "pending");
    keeps(&world, "incomplete");
}

#[test]
fn an_old_git_and_a_broken_agent_are_named() {
    let world = World::with_gates();
    world.program("bin/codex", "#!/bin/sh\nexit 1\n");
    world.withy("doctor").exits(1).says("codex does not run");
    world.program("bin/git", "#!/bin/sh\necho git version 2.10.0\n");
    assert_eq!(findings(&world, "app", ""), "git");
}

#[test]
fn an_apply_to_a_worktree_that_is_gone_can_be_given_up() {
    let world = World::new();
    world.sh("git worktree add -q ../side; cd ../side; withy new work");
    world.sh_in_tree("work", WORK);
    world.run(world.withy_command("apply work").env("WITHY_CRASH", "apply.intent")).exits(99);
    world.sh("rm -r ../side");
    keeps(&world, "interrupted");
    world.sh("git worktree prune");
    assert_eq!(findings(&world, "app", ""), "stranded-apply interrupted");
    assert_eq!(findings(&world, "app", "--yes"), "stranded-apply!");
    world.withy("rm work").ok();
}

#[test]
fn a_removed_tree_follows_its_source_and_a_copy_is_no_move() {
    let world = World::new();
    let path = world.tree("work", WORK);
    world.sh("cp -a . ../copy");
    assert_eq!(findings(&world, "copy", "--yes"), "");
    world.withy("rm work").ok();
    world.await_quiet();
    world.sh("cd ..; mv app moved; mkdir app");
    repairs(&world, "moved", "moved-source");
    world.withy("restore work").ok();
    assert_eq!(world.sh_in(path, "git status --short"), " M README.md");
}
