//! `apply --commit` and `apply --merge`: the user's identity and hooks, and only the tree's work.

use rustix::process::Signal;

use crate::world::{World, until};

const COMMITTING: [&str; 2] = ["apply one --commit", "apply one --merge"];

fn with_work() -> World {
    let world = World::with_gates();
    let script = "sed -i s/1/tree/ src/lib.txt; git commit -qam step; echo new > new";
    world.tree("one", script);
    world
}

#[test]
fn commit_makes_one_commit_with_the_given_message_or_one_from_the_diff() {
    let world = with_work();
    let applied = world.withy("apply one --commit -m '#1 Subject\n\nBody' --json").ok().json();
    assert_eq!(applied["commit"], world.sh("git rev-parse HEAD"));
    assert_eq!(world.sh("git log --format=%an:%B"), "Test:#1 Subject\n\nBody\n\nTest:base");
    assert_eq!(world.source_status(), "");
    world.sh("withy run -- touch 'a b'; withy apply touch --commit");
    assert_eq!(world.sh("git log -1 --format=%B"), "Add a b");
}

#[test]
fn merge_keeps_the_history_and_includes_uncommitted_work() {
    let world = with_work();
    world.sh("echo moved > README.md; git commit -qam moved");
    world.withy("apply one --merge").ok();
    assert_eq!(
        world.sh("git log --first-parent --format=%s"),
        "add new and update src/lib.txt\nmoved\nbase"
    );
    assert_eq!(world.sh("git log --format=%s HEAD^2"), "add new\nstep\nbase");
    assert_eq!(world.sh("git show HEAD:new HEAD:README.md; git status --short"), "new\nmoved");
}

#[test]
fn the_users_staged_and_unstaged_changes_stay_just_that() {
    for args in COMMITTING {
        let world = with_work();
        world.sh("sed -i s/5/staged/ src/lib.txt; touch added planned; git add src added
                  git add -N planned; sed -i s/9/unstaged/ src/lib.txt; rm README.md");
        let before = world.source_state();
        world.withy(args).ok();
        let version = |source: &str| world.sh(&format!("{source}src/lib.txt | xargs"));
        assert_eq!(version("git show HEAD:"), "tree 2 3 4 5 6 7 8 9");
        assert_eq!(version("git show :"), "tree 2 3 4 staged 6 7 8 9");
        assert_eq!(version("cat "), "tree 2 3 4 staged 6 7 8 unstaged");
        assert_eq!(world.source_status(), " D README.md,A  added, A planned,MM src/lib.txt");
        world.withy("apply one --undo").ok();
        assert_eq!(world.source_state(), before);
    }
}

#[test]
fn the_users_hooks_run_and_see_only_what_is_committed() {
    let hooks = ["pre-merge-commit", "pre-commit", "commit-msg", "post-commit", "post-merge"];
    // Each of the two commits that the merge brings comes first. It has the files of the last one.
    let merge = [&hooks[1..3], &hooks[1..3], &hooks[..1], &hooks[2..]].concat();
    for (args, expected) in COMMITTING.into_iter().zip([&hooks[1..4], &merge]) {
        let world = with_work();
        world.sh("touch mine; git add mine");
        for hook in hooks {
            world
                .hook(hook, &format!("echo {hook} >> $WORLD/ran; git ls-files mine >> $WORLD/ran"));
        }
        world.withy(args).ok();
        assert_eq!(world.read("ran").lines().collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_hook_that_fails_is_quoted_and_changes_nothing() {
    let rolled_back = "The applied files are as they were.";
    for (hook, args, outcome) in [
        ("pre-commit", COMMITTING[0], rolled_back),
        ("commit-msg", COMMITTING[0], rolled_back),
        ("commit-msg", COMMITTING[1], "one was not applied"),
        ("pre-merge-commit", COMMITTING[1], rolled_back),
    ] {
        let world = with_work();
        world.sh("sed -i s/9/mine/ src/lib.txt; git add .");
        world.hook(hook, "echo not like this; exit 1");
        world.changes_nothing(args, 1).says("not like this").says(outcome);
        world.withy("apply one").ok().says("2 files changed");
    }
}

#[test]
fn what_a_failing_hook_made_of_the_files_is_kept_aside() {
    let world = with_work();
    world.sh("sed -i s/9/mine/ src/lib.txt");
    world.hook("pre-commit", "echo formatted | tee -a new src/lib.txt; exit 1");
    world.changes_nothing("apply one --commit", 1).says("set-aside");
    assert_eq!(world.sh("cat ../home/data/*/set-aside/*/new"), "new\nformatted");
}

#[test]
fn what_a_hook_reformats_is_committed_and_leaves_a_clean_checkout() {
    for args in COMMITTING {
        let world = with_work();
        world.hook("pre-commit", "echo formatted >> new; touch generated; git add new generated");
        world.withy(args).ok();
        assert_eq!(world.sh("git show HEAD:new HEAD:generated"), "new\nformatted");
        assert_eq!(world.source_status(), "");
        world.changes_nothing(args, 0).says("nothing new");
    }
}

#[test]
fn a_hook_may_add_a_commit_of_its_own() {
    let world = with_work();
    world.hook("post-commit", "test -e log || { touch log; git add log; git commit -qm log; }");
    world.withy("apply one --commit -m work").ok().says("as the commit");
    assert_eq!(world.sh("git log --format=%s"), "log\nwork\nbase");
    assert_eq!(world.source_status(), "");
}

#[test]
fn ctrl_c_in_a_hook_takes_the_apply_back_unless_the_commit_is_made() {
    for (hook, code, commits) in [("pre-commit", 1, "1"), ("post-commit", 0, "2")] {
        let world = with_work();
        world.hook(hook, "hold hook");
        let apply = world.start("apply one --commit");
        world.held_at("hook");
        apply.process().signal(Signal::INT);
        apply.finish().exits(code);
        assert_eq!(world.sh("git rev-list --count HEAD; git status --short"), commits);
    }
}

#[test]
fn a_commit_that_git_will_not_make_changes_nothing() {
    let world = with_work();
    world.changes_nothing("apply one --commit -m ''", 1).says("empty commit message");
    world.sh("touch .git/index.lock");
    world.changes_nothing("apply one --commit", 3).says("index.lock");
    world.sh("rm .git/index.lock; git config commit.gpgSign true; git config gpg.program false");
    world.changes_nothing("apply one --merge", 1).says("sign");
    world.sh("git config user.useConfigOnly true; git config --global --unset user.email");
    world.changes_nothing("apply one --commit", 1).says("user.email");
}

#[test]
fn a_detached_source_gets_the_commit_and_no_branch_moves() {
    let world = with_work();
    world.sh("git switch -q --detach; withy apply one --commit");
    assert_eq!(world.sh("git rev-list --count main..HEAD"), "1");
    world.withy("apply one --undo").ok();
    assert_eq!(world.sh("git rev-list --count main..HEAD; git status --short"), "0");
}

#[test]
fn a_hook_that_needs_the_lock_of_its_own_apply_is_refused() {
    let world = with_work();
    world.tree("two", "touch two");
    world.hook("post-commit", "withy apply two 2> $WORLD/said; echo $? > $WORLD/code");
    world.start("apply one --commit").finish().ok();
    assert_eq!(world.read("code"), "3\n");
    assert!(world.read("said").contains("would wait for the withy command"));
    assert_eq!(world.source_status(), "");
    world.withy("apply two").ok();
}

#[test]
fn what_a_hook_leaves_running_keeps_its_index() {
    let world = with_work();
    let later = "hold later; git ls-files > $WORLD/listed.new; mv $WORLD/listed.new $WORLD/listed";
    world.hook("post-commit", &format!("({later}) >/dev/null 2>&1 &"));
    world.withy("apply one --commit").ok();
    world.withy("ls").ok();
    world.open_gate("later");
    until("it has listed the files", || world.path("listed").exists());
    assert_eq!(world.read("listed").trim_end(), world.sh("git ls-files"));
    until("the index is cleared", || world.sh("withy ls >&2; ls ../home/scratch").is_empty());
}
