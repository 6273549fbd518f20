//! `land --undo`.

use super::{log, trees, world};

#[test]
fn lands_are_taken_back_one_by_one_wherever_the_user_is_by_then() {
    let world = world();
    trees(&world, "a b c");
    world.changes_nothing("land --undo", 1).says("no land to undo");
    world.sh("git switch -qc feature; withy land a --check true; withy land b c --check true");
    world.sh("git switch -q main; withy sync b; withy rm c");
    world.collect_garbage();
    world.withy("land --undo").ok().says("Took c back off main").says("Took b back off main");
    assert_eq!((log(&world, "main"), world.source_status()), ("a".into(), String::new()));
    assert_eq!(world.entry("b")["landed"], false);
    world.withy("diff b --stat").ok().says("b.txt").never_says("c.txt");
    world.withy("apply a --undo").ok();
    assert_eq!((log(&world, "main"), world.source_status()), (String::new(), String::new()));
    world.withy("land a b --check true -m again").ok();
    assert_eq!(world.sh("ls *.txt | xargs"), "a.txt b.txt");
}

#[test]
fn nothing_is_undone_that_something_is_built_on() {
    let world = world();
    trees(&world, "a b");
    world.tree("idle", "");
    world.withy("land a b --check true").ok();
    for (build, named, clear) in [
        ("git commit -q --allow-empty -m more", "has moved on", "git reset -q --hard HEAD~"),
        ("git branch next main~", "refs/heads/next", "git branch -qD next"),
        (
            "git update-ref refs/remotes/origin/main main",
            "origin/main",
            "git update-ref -d refs/remotes/origin/main",
        ),
        ("withy exec idle -- git rebase -q main", "withy/idle", "withy discard idle"),
        ("withy new later", "the tree later", "withy rm later"),
    ] {
        world.sh(build);
        world.changes_nothing("land --undo", 3).says(named).says("git revert");
        world.sh(clear);
    }
    world.sh("echo mine > b.txt");
    world.changes_nothing("land --undo", 3).says("your uncommitted changes");
    world.sh("git checkout -q b.txt; withy land --undo");
    assert_eq!(log(&world, "main"), "");
}

#[test]
fn a_tree_that_has_the_commit_that_it_landed_is_not_built_on_it() {
    let world = world();
    trees(&world, "a b");
    world.sh("withy land a b --check true; withy exec a -- git reset -q --hard main");
    world.changes_nothing("land --undo", 3).says("refs/heads/withy/a");
    world.sh("withy exec a -- git reset -q --hard main~; withy land --undo");
    assert_eq!((log(&world, "main"), &world.entry("a")["landed"]), (String::new(), &false.into()));
    world.withy("diff a --stat").ok().says("a.txt").never_says("b.txt");
    world.withy("land a b --check true").ok();
    assert_eq!(log(&world, "main"), "a b");
}

#[test]
fn an_undo_keeps_the_users_equal_edit_and_skips_no_land() {
    let world = world();
    trees(&world, "a b");
    world.tree("same", "echo same > README.md");
    world.sh("echo same > README.md; withy land same --anyway; withy land --undo");
    assert_eq!(world.source_status(), " M README.md");

    world.sh(
        "git branch dev; withy land a --onto dev --anyway; withy land b --anyway; withy discard b",
    );
    world.await_quiet();
    world.sh("withy forget b --force");
    world.changes_nothing("land --undo", 3).says("forgotten");
}
