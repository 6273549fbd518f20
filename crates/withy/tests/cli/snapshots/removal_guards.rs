//! When a tree stays: it changes, its snapshot fails, or someone is working in it.

use crate::world::World;

const DAMAGE: &str = "echo mine > new; echo damage > $(git rev-parse --git-path index)";

/// Runs `script` in the tree that is in the trash, as a process that was in it all along could.
fn in_trash(world: &World, script: &str) {
    world.sh(&format!("cd ../home/trees/*/.trash-*; {script}"));
}

#[test]
fn a_change_during_the_snapshot_keeps_the_tree_even_with_force() {
    for (change, check) in [
        ("echo late >> new", "grep late new"),
        ("echo late > src/added", "grep late src/added"),
        ("git commit -q --allow-empty -m late", "git log --format=%s | grep late"),
        ("git add new", "git show :new"),
    ] {
        let world = World::new();
        let path = world.tree("work", "echo new > new");
        let rm =
            world.interleave("rm work --force", "snapshot.copied", || in_trash(&world, change));
        rm.finish().exits(3).says("changed meanwhile");
        world.sh_in(&path, check);
        world.assert_no_leftovers();
        assert_eq!(world.sh("git for-each-ref refs/withy/snapshots"), "");
    }
}

#[test]
fn slow_a_write_that_the_snapshot_missed_puts_the_tree_back() {
    for (point, change, check) in [
        ("snapshot.copied", "echo new > README.md", "grep new README.md"),
        ("remove.decided", "echo NEW > new", "grep NEW new"),
        ("remove.decided", "chmod 600 new", "stat -c %a new | grep 600"),
        ("remove.decided", "rm src/lib.txt", "test ! -e src/lib.txt"),
        ("remove.unregistered", "echo late > src/a.log", "grep late src/a.log"),
    ] {
        let world = World::new();
        let path = world.tree("work", "git commit -q --allow-empty -m work; echo new > new");
        world.interleave("discard work", point, || in_trash(&world, change)).finish().ok();
        world.await_quiet();
        assert_eq!(world.states("work"), "ready changed", "after `{change}`");
        world.withy("show work").ok().says("put back");
        world.sh_in(&path, &format!("{check}; git reflog withy/work | grep 'commit: work'"));
        world.assert_no_leftovers();
    }
}

#[test]
fn a_failed_snapshot_keeps_the_tree_unless_forced() {
    let world = World::new();
    let path = world.tree("work", DAMAGE);
    world.withy("rm work").exits(1).says("work was not removed").says("withy rm work --force");
    assert_eq!(world.read(path.join("new")), "mine\n");
    world.withy("rm work --force").ok().says("the snapshot of work failed");
    world.await_quiet();
    assert!(!path.exists());
    world.assert_no_leftovers();
}

#[test]
fn force_asks_on_a_terminal() {
    let world = World::new();
    let path = world.tree("work", DAMAGE);
    for (keys, code, state) in [("\n", 1, "ready"), ("\x03", 130, "ready"), ("y\n", 0, "removed")] {
        let mut rm = world.on_terminal("withy rm work --force");
        rm.await_output("Remove work and lose all that is not on its branch? [y/N]");
        rm.type_keys(keys);
        rm.finish().exits(code);
        assert_eq!(world.entry("work")["tree"], state);
        assert_eq!(path.join("new").exists(), state == "ready");
    }
}

#[test]
fn force_overrides_neither_ownership_nor_a_lease() {
    let world = World::new();
    let path = world.tree("work", "echo mine > new");
    let leases = world.take_locks(".lease");
    world.withy("rm work --force").exits(3).says("in use by another command");
    drop(leases);
    world.sh_in(path.parent().unwrap(), "mv work away; cp -a away work");
    world.withy("rm work --force").exits(3).says("work was not removed: work is missing");
    assert_eq!(world.read(path.join("new")), "mine\n");
}

#[test]
fn a_quarantined_tree_is_named_once() {
    let world = World::new();
    world.tree("q", "");
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    assert_eq!(database.execute("UPDATE trees SET state = 'quarantined'", []).unwrap(), 1);
    world.withy("rm q --force").exits(3).says("q was not removed: q is quarantined");
}

#[test]
fn a_process_in_the_tree_keeps_it_and_is_named() {
    let world = World::with_gates();
    let path = world.tree("work", "");
    for script in [
        "cd $(withy path work)/src; exec hold in",
        "exec 7< $(withy path work)/README.md; exec hold in",
        "exec withy exec work -- sh -c 'cd /; exec hold in'",
    ] {
        let occupant = world.start_command(world.command("sh").args(["-c", script]));
        world.held_at("in");
        let name = match script.contains("withy exec") {
            true => "`withy exec` is running".into(),
            false => world.read("gates/in.pid"),
        };
        world.withy("rm work --force").exits(3).says(name.trim());
        world.open_gate("in");
        occupant.finish().ok();
    }
    world.sh_in(&path, "withy rm; while [ -e .git ]; do sleep 0.02; done");
    assert_eq!(world.entry("work")["tree"], "removed");
}

#[test]
fn a_process_that_is_only_passing_through_does_not_keep_the_tree() {
    let world = World::with_gates();
    let path = world.tree("work", "");
    let passing = world.start_command(world.command("hold").arg("in").current_dir(&path));
    world.held_at("in");
    let rm = world.interleave("rm work", "remove.occupied", || {
        world.open_gate("in");
        passing.finish().ok();
    });
    rm.finish().ok();
    assert!(!path.exists());
}

#[test]
fn the_trash_waits_for_a_process_that_came_late() {
    let world = World::with_gates();
    let path = world.tree("work", "");
    let mut writer = None;
    let rm = world.interleave("rm work", "remove.decided", || {
        let script = "cd ../home/trees/*/.trash-*; hold in; echo late > late";
        writer = Some(world.start_command(world.command("sh").args(["-c", script])));
        world.held_at("in");
    });
    rm.finish().ok();
    world.await_quiet();
    world.open_gate("in");
    writer.unwrap().finish().ok();
    world.withy("restore work").ok().says("back from the trash");
    assert_eq!(world.read(path.join("late")), "late\n");
}

#[test]
fn a_tree_that_cannot_be_read_to_the_end_stays() {
    let world = World::new();
    let path = world.tree("work", "mkdir -p $(printf 'd/%.0s' {1..300})");
    world.withy("rm work").exits(3).says("directories deep").says("--force");
    assert!(path.join("d/".repeat(300)).is_dir());
}
