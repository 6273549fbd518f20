//! What becomes of the user's checkouts.

use super::{log, trees, world};
use crate::world::until;

const DIRTY: &str =
    "sed -i s/1/staged/ src/lib.txt; git add .; sed -i s/3/unstaged/ src/lib.txt; touch untracked";

#[test]
fn on_another_branch_only_the_ref_moves() {
    let world = world();
    trees(&world, "a b");
    world.sh(&format!("git branch release; git switch -qc feature; {DIRTY}"));
    let without_targets = || {
        let state = world.source_state();
        state
            .lines()
            .filter(|it| !it.ends_with("/main") && !it.ends_with("/release"))
            .collect::<String>()
    };
    let before = without_targets();
    world.withy("land a --check ./test").ok().says("Landed a on main");
    world.withy("land b --check ./test --onto release").ok().says("Landed b on release");
    assert_eq!(without_targets(), before);
    assert_eq!([log(&world, "main"), log(&world, "release")], ["a", "b"]);
    assert_eq!(world.entry("b")["target"], "release");
    world.changes_nothing("land b --check true --onto nowhere", 2);
}

#[test]
fn the_checkout_that_is_on_the_target_follows_with_its_uncommitted_work() {
    for place in ["app", "linked"] {
        let world = world();
        world.tree("work", "sed -i s/9/nine/ src/lib.txt; git rm -q README.md; echo new > new");
        if place == "linked" {
            world.sh("git switch -qc feature; git worktree add -q ../linked main");
        }
        world.sh_in(place, DIRTY);
        let state =
            "git status --short; xargs < src/lib.txt; git show :src/lib.txt | xargs; ls | xargs";
        let before = world.sh_in(place, state);
        world.withy("land work --check ./test").ok();
        assert_eq!(
            world.sh_in(place, state),
            "MM src/lib.txt\n?? untracked\nstaged 2 unstaged 4 5 6 7 8 nine\n\
             staged 2 3 4 5 6 7 8 nine\ndefines new src test untracked"
        );
        assert_eq!(world.sh("git show main:src/lib.txt | xargs"), "1 2 3 4 5 6 7 8 nine");
        world.withy("land --undo").ok();
        assert_eq!(world.sh_in(place, state), before);
    }
}

#[test]
fn what_would_overwrite_the_users_work_is_left_out() {
    let world = world();
    trees(&world, "a b");
    world.tree("readme", "seq 9 > README.md");
    world.sh("echo mine > README.md; echo mine > a.txt");
    let run = world.withy("land a b readme --check ./test").exits(1);
    run.says("are in the way").says("your uncommitted changes");
    assert_eq!(log(&world, "main"), "b");
    assert_eq!(world.sh("cat README.md a.txt"), "mine\nmine");

    // A rebase would fail at its end, if its branch had moved.
    world.sh("git checkout -q README.md; rm a.txt; git rebase -q --exec false HEAD~ 2> /dev/null || true");
    world.changes_nothing("land a --check true", 3).says("main is in the middle of a rebase");
}

#[test]
fn work_that_was_applied_or_has_landed_before_is_not_brought_twice() {
    let world = world();
    world.sh("echo carried > mine");
    world.sh("withy new work --carry > /dev/null");
    world.sh_in_tree("work", "echo first > README.md");
    world.withy("apply work").ok();
    world.sh_in_tree("work", "echo second > README.md");
    world.withy("land work --check ./test -m one").ok();
    world.sh_in_tree("work", "echo third > README.md");
    world.withy("land work --check ./test -m two").ok();
    assert_eq!(
        world.sh("git log -p -2 --format=%s | grep -E '^([-+]?[a-z]+)$' | xargs"),
        "two -second +third one -old +second"
    );
    assert_eq!(world.source_status(), "?? mine");
}

#[test]
fn the_index_follows_even_if_the_user_switches_branches_at_the_worst_moment() {
    let world = world();
    trees(&world, "a b");
    world.run(world.withy_command("land a --anyway").env("WITHY_CRASH", "land.moved")).exits(99);
    world.sh("git switch -qc feature; withy ls");
    assert_eq!(world.source_status(), "");

    let land =
        world.interleave("land b --anyway", "land.intent", || _ = world.sh("git switch -q main"));
    // It has to go round again, and pauses once more.
    until("it is back", || world.path("paused").exists());
    world.sh("rm ../paused");
    land.finish().ok();
    assert_eq!((log(&world, "main"), world.source_status()), ("a b".into(), String::new()));
}
