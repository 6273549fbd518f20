//! All of git works during a turn, and the repository gets only the job's branch.

use crate::world::{World, until};

const ALL_OF_GIT: &str = "
    test -z \"$(git stash list)\"; git describe; git rev-parse origin/HEAD side
    echo one > one; git add .; git commit -qm one; git rebase -q side
    echo mine > README.md; git stash -q; git tag -a -m mine mine; git branch extra
    git tag -d v1; git branch -D side; git branch -f main HEAD; git remote rename origin far
    git fetch -q --depth 1 far; git config user.name Job; git config core.autocrlf input
    echo 'exit 1' > $(git rev-parse --git-path hooks)/pre-commit; git commit -q --allow-empty -m no || true
    git reflog expire --expire=now HEAD; git gc -q --prune=now; git worktree prune; git fsck";

/// A script that waits, between two others, for the test to remove `$WORLD/waiting`.
fn pausing(first: &str, then: &str) -> String {
    format!(
        "{first}\ntouch $WORLD/waiting; while [ -e $WORLD/waiting ]; do sleep 0.02; done\n{then}"
    )
}

#[test]
fn the_repository_differs_only_in_the_jobs_branch() {
    let world = World::lived_in();
    let before = world.users_git_data();
    for (name, options) in [("fenced", ""), ("free", "--no-fence")] {
        world.job(name, options, ALL_OF_GIT).ok().says("the hook ran").never_says("changed during");
        assert_eq!(world.users_git_data(), before);
        assert_eq!(world.sh(&format!("git log --format=%s withy/{name}")), "one\nside\nbase");
        let view = "git status --short --branch; git rev-parse --git-common-dir; git reflog --format=%gs @{0} -3";
        let view = world.sh_in_tree(name, view);
        let common = world.path("app/.git");
        assert!(view.starts_with(&format!("## withy/{name}\n{}\n", common.display())), "{view}");
        assert!(view.contains("commit: one"), "{view}");
    }
    assert_eq!(world.sh("ls ../home/git; git for-each-ref 'refs/withy/trees/*/private/*'"), "");
    assert_eq!(world.sh("find .git/objects -name '*.keep'"), "");
}

#[test]
fn the_index_and_an_operation_in_progress_pass_in_and_out() {
    let world = World::lived_in();
    let stop = "echo mine > side.txt; git add .; git commit -qm mine; git rebase side || true
        echo staged > staged; git add staged; rm staged; touch $(git rev-parse --git-dir)/index.lock";
    world.job("job", "", stop).ok().says("in the middle of");
    world.collect_garbage();
    assert_eq!(world.sh_in_tree("job", "git show :staged :3:side.txt"), "staged\nmine");

    let go_on = "git checkout -q staged; echo both > side.txt; git add .; GIT_EDITOR=true git rebase --continue";
    world.tell("check job -- sh -ec", go_on);
    let view = "git status --short --branch; git log --format=%s; ls $(git rev-parse --git-dir) | grep rebase || true";
    assert_eq!(world.sh_in_tree("job", view), "## withy/job\nmine\nside\nbase");
}

#[test]
fn the_users_own_upkeep_during_a_turn_is_harmless() {
    let world = World::lived_in();
    let script = pausing(
        "echo one > one; git add .; git commit -qm one; echo staged > two; git add two",
        "git fsck; git merge-base v1 HEAD; git commit -qm two; git merge -q --no-edit side; git gc -q",
    );
    world.tell("run -d --name job -- bash -euc", &script).ok();
    until("the job waits", || world.path("waiting").exists());
    world.withy("diff job").ok().says("+one").says("+staged");
    world.sh("git branch -qD side; git tag -d v1; git stash clear; git fetch -q --prune
              git reflog expire --expire=now --all; git gc -q --prune=now; git worktree prune; git fsck
              rm ../waiting");
    world.withy("wait job").ok().never_says("note:");
    world.collect_garbage();
    assert_eq!(
        world.sh("git fsck; git ls-tree --name-only withy/job one two side.txt"),
        "one\nside.txt\ntwo"
    );
}

#[test]
fn a_branch_that_was_moved_during_the_turn_keeps_both_commits() {
    let world = World::lived_in();
    let script = pausing("git commit -q --allow-empty -m job", "");
    world.tell("run -d --name job -- bash -euc", &script).ok();
    until("the job waits", || world.path("waiting").exists());
    world.sh("git update-ref refs/heads/withy/job side; rm ../waiting");
    world.withy("wait job").ok().says("its branch was moved");
    assert_eq!(world.sh("git log -1 --format=%s withy/job"), "job");
    assert!(world.sh("git log -g --format=%s withy/job").contains("side"));
}

#[test]
fn a_setup_script_and_a_check_have_one_too() {
    let world = World::lived_in();
    let install = "#!/bin/sh\ngit config tool.installed yes; git tag set-up
        echo \"echo its own hook ran >&2\" > \"$(git rev-parse --git-common-dir)/hooks/pre-commit\"";
    world.program("app/.withy/setup.sh", install);
    world.sh("git add .; git commit -qm setup; withy trust");
    let before = world.users_git_data();
    world.withy("new work").ok();
    let check =
        "git config tool.installed; git commit -q --allow-empty -m check; git branch -D side";
    world.tell("check work -- sh -ec", check).ok().says("yes").says("its own hook ran");
    assert_eq!(world.users_git_data(), before);
    assert_eq!(world.sh("git log -1 --format=%s withy/work"), "check");
}

#[test]
fn hooks_that_find_files_from_their_own_place_still_do() {
    let world = World::new();
    world
        .program("app/tools/lint", "#!/bin/sh\necho linted by $(basename $(readlink -f $0)) >&2\n");
    world.hook("pre-commit", "exec $(dirname $0)/../../tools/lint");
    world.sh("ln -s ../../tools/lint .git/hooks/post-commit");
    let script = "git commit -q --allow-empty -m one 2>&1 | grep -c 'linted by lint'
        echo changed > $(git rev-parse --git-path hooks)/post-commit";
    assert_eq!(world.job("job", "--no-fence", script).ok().stdout.lines().next(), Some("2"));
    assert!(world.read("app/tools/lint").contains("linted"));
}
