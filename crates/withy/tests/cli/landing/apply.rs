//! `apply`: merging with whatever the source has become, wholly or not at all.

use insta::assert_snapshot;

use crate::world::{World, until};

const MODES: [&str; 3] = ["apply one", "apply one --commit", "apply one --merge"];

#[test]
fn every_kind_of_work_arrives_uncommitted_and_unstaged() {
    let world = World::new();
    let script = "touch committed; git add .; git commit -qm one; touch staged; git add .; \
                  echo new > README.md; rm -r src; touch untracked ignored.log";
    world.tree("one", script);
    let index = world.sh("cksum .git/index");
    assert_snapshot!(world.withy("apply one"), @r"
    exit 0
    --- stdout
    Applied one to $WORLD/app as uncommitted changes.
      README.md   | +1 -1
      committed   | +0 -0
      src/lib.txt | +0 -9
      staged      | +0 -0
      untracked   | +0 -0
      5 files changed, +1 -10
    --- stderr
    withy: `withy apply one --undo` takes it back
    ");
    assert_eq!(world.sh("cksum .git/index"), index);
    assert_eq!(
        world.source_status(),
        " M README.md, D src/lib.txt,?? committed,?? staged,?? untracked"
    );
    assert!(!world.path("app/src").exists() && !world.path("app/ignored.log").exists());
    assert_eq!(world.sh("git log --format=%s; git stash list"), "base");
}

#[test]
fn it_merges_with_commits_renames_and_uncommitted_changes_of_the_source() {
    let world = World::new();
    world.sh("yes padding | head >> src/lib.txt; git commit -qam 'enough to tell a rename by'");
    world.tree("one", "sed -i s/1/tree/ src/lib.txt");
    world.sh("git mv src/lib.txt lib.txt; sed -i s/3/committed/ lib.txt; git commit -qam moved
              echo stashed > README.md; git stash -q
              sed -i s/5/staged/ lib.txt; git add .; sed -i s/7/unstaged/ lib.txt; touch mine");
    let private = "git ls-files --stage; git rev-parse stash; git stash list";
    let before = world.sh(private);
    world.withy("apply one").ok();
    assert_eq!(world.sh("head -9 lib.txt | xargs"), "tree 2 committed 4 staged 6 unstaged 8 9");
    assert_eq!(world.sh(private), before);
    assert_eq!(world.source_status(), "MM lib.txt,?? mine");
}

#[test]
fn from_another_base_only_the_trees_own_work_arrives() {
    let world = World::new();
    world.sh("git switch -qc side; touch side; git add .; git commit -qm side; git switch -q main");
    world.job("one", "--base side", "touch new").ok();
    world.withy("apply one").ok();
    assert_eq!(world.source_status(), "?? new");
}

#[test]
fn a_conflict_is_exit_3_with_its_paths_and_changes_nothing() {
    let world = World::new();
    world.tree("one", "echo theirs > README.md; echo more >> src/lib.txt; touch harmless");
    world.sh("echo mine > README.md");
    assert_snapshot!(world.changes_nothing("apply one", 3), @r"
    exit 3
    --- stdout
    --- stderr
    error: one was not applied: its changes conflict with the source's in
      README.md
    Nothing was changed.
    hint: commit your own changes, and merge them into the tree with `withy sync one`
    ");
    for (change, path) in [
        ("git add .", "README.md"),
        ("git commit -qm mine", "README.md"),
        ("git reset -q --hard HEAD~; rm src/lib.txt", "src/lib.txt"),
        ("git reset -q --hard; mkdir harmless; touch harmless/x; git add .", "harmless"),
    ] {
        world.sh(change);
        for args in MODES {
            world.changes_nothing(args, 3).says(&format!("\n  {path}\n"));
        }
    }
    assert_eq!(world.sh("git for-each-ref | grep landings || true"), "");
}

#[test]
fn a_conflict_is_resolved_in_the_tree_and_never_arrives_half_resolved() {
    let world = World::new();
    world.job("one", "", "echo theirs > README.md").ok();
    world.sh("echo mine > README.md; git commit -qam mine");
    world.withy("exec one -- git merge main").exits(1);
    world.sh("git switch -qc before HEAD~");
    for args in MODES {
        world.changes_nothing(args, 3).says("the tree is in the middle of a merge");
    }
    world.sh_in_tree("one", "git merge --quit");
    world.changes_nothing("apply one", 3).says("the tree has unresolved conflicts\n  README.md");

    world.sh_in_tree("one", "git reset --hard; git merge main || echo both > README.md");
    world.sh_in_tree("one", "git commit -qam resolved");
    world.sh("git switch -q main; withy apply one");
    assert_eq!(world.read("app/README.md"), "both\n");
}

#[test]
fn an_edit_that_the_source_hides_from_git_is_respected() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let world = World::new();
        world.tree("one", "sed -i s/1/tree/ src/lib.txt");
        world.tree("two", "sed -i s/9/tree/ src/lib.txt");
        world.sh(&format!("git update-index {flag} src/lib.txt; sed -i s/9/mine/ src/lib.txt"));
        world.changes_nothing("apply two", 3).says("src/lib.txt");
        let before = world.source_state();
        world.withy("apply one --commit").ok();
        assert_eq!(world.sh("xargs < src/lib.txt"), "tree 2 3 4 5 6 7 8 mine");
        assert_eq!(
            world.source_status(),
            "",
            "the edit stays hidden, or the next commit would take it"
        );
        world.withy("apply one --undo").ok();
        assert_eq!(world.source_state(), before);
    }
}

#[test]
fn slow_untracked_and_ignored_files_in_the_way_are_refused() {
    for (work, mine, path) in [
        ("echo theirs > new", "echo mine > new", "new"),
        ("echo theirs > .env; git add -f .env", "echo secret > .env", ".env"),
        ("mkdir new; touch new/file", "touch new", "new"),
        ("touch new", "mkdir new; touch new/mine.log", "new/mine.log"),
        ("rm -r src; touch src", "touch src/mine.log", "src/mine.log"),
        ("mkdir new; touch new/file", "ln -s ../user new", "new"),
        ("mkdir new; touch new/file", "git init -q new", "new"),
    ] {
        let world = World::new();
        world.tree("one", &format!("echo new > README.md; {work}"));
        world.sh(mine);
        for args in MODES {
            world.changes_nothing(args, 3).says(&format!("in the way\n  {path}\n"));
        }
    }
}

#[test]
fn a_source_in_the_middle_of_a_merge_or_gone_is_refused() {
    let world = World::new();
    world.tree("one", "touch new");
    world.sh("git switch -qc side; git commit -q --allow-empty -m side; git switch -q main
              git merge -q --no-ff --no-commit side");
    for args in MODES {
        world.changes_nothing(args, 3).says("in the middle of a merge");
    }
    world.sh("git merge --abort; git worktree add -q ../linked; cd ../linked; withy new two");
    world.sh("git worktree remove ../linked");
    world.withy("apply two").exits(3).says("withy diff two");
}

#[test]
fn work_goes_to_the_checkout_that_it_came_from() {
    let world = World::new();
    world.sh("git worktree add -q ../linked");
    world.job("one", "--repo ../linked", "touch new").ok();
    world.withy("apply one --commit").ok();
    assert_eq!(world.sh_in("linked", "git ls-files new; git status --short"), "new");
    assert!(!world.path("app/new").exists());
}

#[test]
fn a_file_that_cannot_be_written_takes_the_others_back() {
    let world = World::new();
    world.tree("one", "echo new | tee README.md src/lib.txt; mkdir a; touch a/b; rm .gitignore");
    world.sh("chmod a-w src");
    world.changes_nothing("apply one", 1).says("src/lib.txt").says("The source is as it was.");
}

#[test]
fn an_edit_made_during_the_apply_is_never_overwritten() {
    for point in ["apply.prepared", "apply.intent"] {
        let world = World::new();
        world.tree("one", "echo new | tee README.md src/lib.txt added");
        let pause = world.path("paused");
        let mut apply = world.withy_command("apply one");
        let apply =
            world.start_command(apply.env("WITHY_PAUSE", format!("{point}:{}", pause.display())));
        until("the apply has paused", || pause.exists());
        world.sh("echo mine > README.md");
        let edited = world.source_state();
        std::fs::remove_file(pause).unwrap();
        apply.finish().exits(3).says("the source changed meanwhile");
        assert_eq!(world.source_state(), edited);
    }
}

#[test]
fn applies_at_once_take_turns() {
    let world = World::new();
    let lines = [1, 3, 5, 7];
    for line in lines {
        world.tree(&format!("t{line}"), &format!("sed -i s/{line}/x/ src/lib.txt"));
    }
    for apply in lines.map(|line| world.start(&format!("apply t{line}"))) {
        apply.finish().ok();
    }
    assert_eq!(world.sh("xargs < src/lib.txt"), "x 2 x 4 x 6 x 8 9");
}
