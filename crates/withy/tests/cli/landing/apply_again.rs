//! Applying again brings only what is new, whatever became of the earlier work.

use crate::world::World;

/// A world in which the tree `one` has edited line 1 and added a file, and `apply` has run.
fn applied(options: &str) -> World {
    let world = World::new();
    world.job("one", "", "sed -i 1s/.*/first/ src/lib.txt; echo first > new").ok();
    world.withy(&format!("apply one {options}")).ok();
    world
}

fn work_more(world: &World) {
    world.sh_in_tree("one", "sed -i 1s/.*/second/ src/lib.txt; echo second > new");
}

fn contents(world: &World) -> String {
    world.sh("cat src/lib.txt new | xargs")
}

#[test]
fn slow_each_way_of_applying_can_follow_each_other() {
    for first in ["", "--commit", "--merge"] {
        for second in ["", "--commit", "--merge"] {
            let world = applied(first);
            world.changes_nothing(&format!("apply one {first}"), 0).says("nothing new");
            world.sh("sed -i s/9/mine/ src/lib.txt");
            work_more(&world);
            world.withy(&format!("apply one {second}")).ok();
            assert_eq!(contents(&world), "second 2 3 4 5 6 7 8 mine second", "{first} {second}");
            if !second.is_empty() {
                assert_eq!(world.source_status(), " M src/lib.txt", "{first} {second}");
                assert_eq!(world.sh("git diff --shortstat").matches(" 1 ").count(), 3);
            }
        }
    }
}

#[test]
fn the_users_edits_of_applied_work_stand() {
    let world = applied("");
    world.sh("echo better > new; git checkout -q src");
    world.sh_in_tree("one", "echo more > README.md");
    world.withy("apply one").ok().says("1 file changed");
    assert_eq!(contents(&world), "1 2 3 4 5 6 7 8 9 better");
    work_more(&world);
    world.changes_nothing("apply one", 3).says("\n  new\n");
}

#[test]
fn work_that_the_user_has_staged_or_committed_is_not_brought_twice() {
    for keep in ["git add .", "git add .; git commit -qm mine"] {
        let world = applied("");
        world.sh(keep);
        work_more(&world);
        world.withy("apply one --commit").ok();
        assert_eq!(contents(&world), "second 2 3 4 5 6 7 8 9 second");
        assert_eq!(world.source_status(), "");
    }
}

#[test]
fn work_that_the_tree_takes_back_leaves_the_source_too() {
    let world = applied("");
    world.sh_in_tree("one", "git reset -q --hard main");
    world.withy("apply one").ok();
    assert_eq!(world.source_status(), "");
}

#[test]
fn slow_work_that_has_left_the_source_comes_again() {
    let edit = "sed -i s/9/mine/ src/lib.txt; git commit -qam mine";
    for (options, discard) in [
        ("", format!("git reset -q --hard; git clean -fq; {edit}")),
        ("--commit", format!("git reset -q --hard HEAD~; {edit}")),
        ("--commit", format!("git switch -qc release HEAD~; {edit}")),
    ] {
        let world = applied(options);
        world.sh(&discard);
        world.withy(&format!("apply one {options}")).ok();
        assert_eq!(contents(&world), "first 2 3 4 5 6 7 8 mine first", "{discard}");
    }
}

#[test]
fn work_that_has_partly_left_the_source_is_pointed_out() {
    let world = applied("");
    world.sh("git reset -q --hard");
    let again = world.changes_nothing("apply one", 0).says("nothing new");
    again.says("src/lib.txt").says("--undo");
    world.sh("withy apply one --undo; withy apply one");
    assert_eq!(contents(&world), "first 2 3 4 5 6 7 8 9 first");
}

#[test]
fn a_commit_that_was_reset_can_be_made_again() {
    let world = applied("--commit");
    world.sh("git reset -q HEAD~");
    work_more(&world);
    world.withy("apply one --commit").ok();
    assert_eq!(contents(&world), "second 2 3 4 5 6 7 8 9 second");
    assert_eq!(world.source_status(), "");
}

#[test]
fn a_commit_that_was_amended_and_collected_still_counts() {
    let world = applied("--commit");
    world.sh("git commit -q --amend -m better; git reflog expire --expire=now --all");
    world.sh("git gc -q --prune=now");
    work_more(&world);
    world.withy("apply one --commit").ok();
    assert_eq!(contents(&world), "second 2 3 4 5 6 7 8 9 second");
    assert_eq!(world.sh("git rev-list --count HEAD; git status --short"), "3");
}

#[test]
fn slow_a_later_conflict_can_be_resolved_in_the_tree() {
    for options in ["", "--commit", "--merge"] {
        let world = applied(options);
        world.sh("echo mine > new; git add .; git commit -qm mine");
        work_more(&world);
        world.changes_nothing(&format!("apply one {options}"), 3).says("\n  new\n");
        let resolve = "git merge main || git checkout --ours .; echo both > new; git commit -qam m";
        world.sh_in_tree("one", &format!("withy checkpoint; {resolve}"));
        world.withy(&format!("apply one {options}")).ok();
        assert_eq!(contents(&world), "second 2 3 4 5 6 7 8 9 both", "{options}");
    }
}

#[test]
fn each_branch_gets_what_it_lacks() {
    let world = applied("--commit");
    world.sh("git switch -qc release HEAD~");
    world.sh_in_tree("one", "touch more");
    world.sh("withy apply one --commit; git switch -q main; withy apply one --commit");
    assert_eq!(world.sh("git show --format= --name-only; git diff --stat release"), "more");

    world.sh("git switch -qc other HEAD~2; echo theirs > new; git add .; git commit -qm theirs");
    world.changes_nothing("apply one", 3).says("\n  new\n");
}

#[test]
fn a_merge_that_was_reverted_comes_again() {
    let world = applied("--merge");
    world.sh("git revert -m 1 --no-edit HEAD; withy apply one --merge");
    assert_eq!(contents(&world), "first 2 3 4 5 6 7 8 9 first");
    assert_eq!(world.source_status(), "");
}

#[test]
fn a_commit_takes_the_rest_of_an_apply_that_was_partly_committed() {
    let world = applied("");
    world.sh("git commit -qam part; withy apply one --commit");
    assert_eq!(world.sh("git show --format= --name-only; git status --short"), "new");
}

#[test]
fn a_merge_brings_no_base_that_the_diff_does_not_show() {
    let world = World::new();
    world.sh("git switch -qc side; touch side; git add .; git commit -qm side; git switch -q main");
    world.job("one", "--base side", "touch new").ok();
    world.changes_nothing("apply one --merge", 3).says("would also bring its base");
    world.sh("git merge -q --squash side; git commit -qm squashed; withy apply one --merge");
    assert_eq!(world.sh("git diff --name-only HEAD~ HEAD"), "new");
}

#[test]
fn a_file_that_a_branch_never_had_is_no_sign_of_the_apply_that_removed_it() {
    let world = applied("--commit");
    world.sh_in_tree("one", "withy sync one; rm new; touch more");
    world.sh("withy apply one --commit; git switch -qc release HEAD~2; withy apply one");
    assert_eq!(world.source_status(), "?? more");
}

#[test]
fn of_two_trees_of_one_repository_the_one_that_was_refused_is_named() {
    let world = World::new();
    for name in ["first", "second"] {
        world.tree(name, &format!("echo {name} > new"));
    }
    world.withy("apply first second").exits(1).says("1 of 2 done").says("/app, for second");
}
