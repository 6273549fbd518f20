//! The order, what is left out, and several runs at once.

use insta::assert_snapshot;

use super::{assert_no_trial_tree, checked, log, trees, world};
use crate::world::until;

#[test]
fn clashes_are_left_out_and_named_and_the_others_land() {
    let world = world();
    world.tree("rename", "echo new > defines; git commit -qam rename");
    world.tree("readme", "printf 'one\\ntwo\\n' > README.md; git commit -qam readme");
    world.tree("caller", "yes old | head -4 > uses; git add .; git commit -qm caller");
    world.tree("last", "seq 5 > last.txt; git add .; git commit -qm last");
    world.tree("rival", "seq 6 > README.md; git commit -qam rival");
    let land = "land rival last caller readme rename --check ./test";

    let preview = world.changes_nothing(&format!("{land} --dry-run --json"), 1);
    assert_eq!(preview.column("/name"), "rename caller last readme rival");
    assert_eq!(preview.column("/outcome"), "planned planned planned planned left_out");
    assert_eq!(checked(&world), "");

    let mut run = world.withy(land).exits(1);
    // Which guesses get as far as a check depends on their timing.
    run.stderr = run.stderr.lines().last().unwrap().into();
    assert_snapshot!(run.normalized(), @"
    exit 1
    --- stdout
    Landed rename on main:
      COMMIT rename
    Landed last on main:
      COMMIT last
    Landed readme on main:
      COMMIT readme
    Left out caller: together with rename, it fails `./test`: it exited with 1
      │ old is undefined
    hint: fix that after `withy sync caller`, then repeat this land
    Left out rival: it conflicts with readme in
        README.md
    hint: resolve that after `withy sync rival --by-hand`, then repeat this land
    --- stderr
    withy: landed 3 of 5, without caller, rival; `withy land --undo` takes that back
    ");
    assert_eq!(log(&world, "main"), "rename last readme");
    world.sh("for commit in $(git rev-list main~3..main); do git checkout -q $commit; ./test; done; git checkout -q main");
    assert_eq!(world.source_status(), "");
    assert_no_trial_tree(&world);
    let caller = world.entry("caller");
    assert_eq!(caller["land"]["clashes_with"][0], world.entry("rename")["id"]);
    assert_eq!((&caller["landed"], &world.entry("last")["landed"]), (&false.into(), &true.into()));

    let again = world.changes_nothing("land rename readme --check ./test --json", 0);
    assert_eq!(again.column("/outcome"), "up_to_date up_to_date");
}

#[test]
fn checks_run_ahead_and_the_target_follows_in_order() {
    let world = world();
    trees(&world, "a b c");
    let land = world.start("land a b c --check 'hold $(ls *.txt | tail -1)'");
    for gate in ["a.txt", "b.txt", "c.txt"] {
        world.held_at(gate);
    }
    assert_eq!(world.withy("ls --json").ok().column("/land/outcome"), "queued queued queued");
    world.withy("ls").ok().says(" landing ").never_says("trial");
    world.open_gate("c.txt");
    world.open_gate("a.txt");
    land.await_output("Landed a");
    assert_eq!(log(&world, "main"), "a");
    world.open_gate("b.txt");
    land.finish().ok();
    assert_eq!(log(&world, "main"), "a b c");
}

#[test]
fn a_target_that_moves_meanwhile_is_checked_again() {
    for away in ["", "git switch -qc feature"] {
        let world = world();
        trees(&world, "a");
        world.sh(away);
        let land = world.start("land a --check './test && { test -e mine.txt || hold first; }'");
        world.held_at("first");
        world.sh(
            "branch=$(git branch --show-current); git switch -q main; touch mine.txt; git add .
                  git commit -qm mine; git switch -q $branch",
        );
        world.open_gate("first");
        land.finish().ok().says("main has moved");
        assert_eq!(log(&world, "main"), "mine a");
        assert_eq!(checked(&world), "a.txt,a.txt mine.txt");
        assert_eq!(world.source_status(), "");
    }
}

#[test]
fn a_second_land_waits_and_one_in_the_background_can_be_awaited_or_stopped() {
    let world = world();
    trees(&world, "a b c");
    world.withy("land -d a --check 'hold a'").ok().says("withy wait a");
    world.held_at("a");
    world.withy("land -d b --check ./test").ok();
    world.withy("land -d c --check ./test").ok();
    world.withy("stop c").ok();
    world.withy("wait c").exits(1).says("the land was stopped");
    assert_eq!(checked(&world), "");
    world.open_gate("a");
    world.withy("wait a b").ok().says("Landed b on main");
    assert_eq!((log(&world, "main"), checked(&world)), ("a b".into(), "a.txt b.txt".into()));
}

#[test]
fn a_killed_land_leaves_no_check_running_and_can_be_repeated() {
    let world = world();
    trees(&world, "a b");
    let command =
        "land a b --limit 1 --check './test && { test ! -e b.txt -o -e $WORLD/go || hold b; }'";
    let land = world.start(command);
    let check = world.held_at("b");
    land.await_output("Landed a");
    land.process().kill();
    land.finish();
    until("its check has ended", || !check.is_alive());
    world.withy("wait b").exits(1).says("died");
    world.write("go", "");
    world.withy(command).ok();
    assert_eq!(log(&world, "main"), "a b");
    until("its trial tree is gone", || {
        world.sh("withy ls > /dev/null; git worktree list | wc -l") == "3"
    });
    assert_no_trial_tree(&world);
}

#[test]
fn a_convoy_lands_its_best_attempt_in_each_repository() {
    let world = world();
    world.repositories("one two idle");
    let script =
        "case $(cat README.md):$WITHY_NAME in idle:*) ;; *-1) seq 9 > new;; *) echo > new;; esac";
    let convoy =
        world.convoy("--name job --attempts 2 --repo ../one --repo ../two --check true", script);
    let single = world.convoy("--name other --repo ../idle --check true", script);
    world.withy(&format!("wait {convoy} {single}")).ok();
    let run = world.withy(&format!("land {convoy} {single} -m Convoy -m Single --json")).ok();
    assert_eq!(run.json().as_array().unwrap().len(), 3);
    let heads = "for repo in one two idle; do git -C ../$repo log -1 --format=%s; cat ../$repo/new 2> /dev/null | wc -l; done | xargs";
    assert_eq!(world.sh(heads), "Convoy 1 Convoy 1 base 0");
    world.sh_in("one", "withy land --undo");
    assert_eq!(world.sh(heads), "base 0 base 0 base 0");
}

#[test]
fn work_that_is_not_finished_does_not_land() {
    let world = world();
    world.job("failed", "", "touch a.txt; false").exits(1);
    world.job("running", "-d", "touch b.txt; hold running").ok();
    world.held_at("running");
    let run = world.changes_nothing("land failed running --check true", 3);
    run.says("its status is `failed`").says("still running");
    world.open_gate("running");
    world.withy("wait running").ok();
    world.withy("land failed running --check true --anyway -m Work").ok();
    assert_eq!(log(&world, "main"), "Work Work");
    world.changes_nothing("land failed running failed --check true -m One -m Two", 2);
}

#[test]
fn a_tree_that_is_named_twice_or_gets_another_target_stays_with_its_first_land() {
    let world = world();
    trees(&world, "a b c");
    world.sh("git branch dev; withy land -d a --check 'hold a'");
    world.held_at("a");
    let again = world.start("land a --check true");
    world.sh("withy land -d b c --check true; withy sync b --onto dev");
    world.open_gate("a");
    again.finish().ok().says("a has nothing that main lacks");
    world.withy("wait b c").exits(1).says("its target is dev by now");
    assert_eq!([log(&world, "main"), log(&world, "dev")], ["a c", ""]);
}

#[test]
fn a_job_that_was_started_from_another_lands_after_that_or_not_at_all() {
    let world = world();
    world.job("below", "", "seq 9 > one").ok();
    world.job("above", "--base withy/below", "sed -i s/5/five/ one").ok();
    world.job("beside", "--base withy/below", "touch uses-one").ok();
    let run = world.changes_nothing("land above beside below --check 'test ! -e one' --json", 1);
    assert_eq!(run.column("/error/code"), "check-failed other-base other-base");
    world.withy("land above beside below --check true").ok();
    assert_eq!(log(&world, "main").to_lowercase(), "add one add uses-one update one");
}
