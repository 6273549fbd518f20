//! A job that wrecks its own git directory keeps its files, and harms nothing else.

use super::shapes::{later, round_trip};
use crate::world::{World, until};

const WORK: &str =
    "dir=$(git rev-parse --git-dir); echo one > one; git add .; git commit -qm one; echo two > two";

#[test]
fn slow_the_files_are_saved_whatever_is_left_of_it() {
    let world = World::lived_in();
    let before = world.users_git_data();
    let harms = [
        "rm -rf $dir",
        "rm -rf $dir/objects",
        "rm -rf $dir/objects/??",
        "echo broken > $dir/HEAD",
        "echo broken > $dir/index",
        "for object in $dir/objects/??/*; do rm $object; echo broken > $object; done",
        "rm -rf $dir/objects; ln -s $WORLD/app/.git/objects $dir/objects",
    ];
    for (number, harm) in harms.iter().enumerate() {
        let name = format!("job{number}");
        world
            .job(&name, "--no-fence", &format!("{WORK}; {harm}"))
            .ok()
            .says("on the commit from before");
        let view = "git status --short; git log --format=%s; git show HEAD:one HEAD:two";
        assert_eq!(
            world.sh_in_tree(&name, view),
            "Save worktree changes\nbase\none\ntwo",
            "{harm}"
        );
        assert_eq!(world.users_git_data(), before, "{harm}");
    }
}

#[test]
fn a_lost_link_or_config_costs_no_commit() {
    let world = World::new();
    let harms = [
        ("link", "rm .git"),
        ("config", "echo '[' > $dir/config"),
        ("bare", "git config core.bare true"),
    ];
    for (name, harm) in harms {
        world.job(name, "", &format!("{WORK}; {harm}")).ok().never_says("note:");
        assert_eq!(
            world.sh_in_tree(name, "git log --format=%s"),
            "Save worktree changes\none\nbase"
        );
        later(&world, name, "git diff --exit-code HEAD");
    }
}

#[test]
fn commits_on_a_shallow_fetch_stay_out_of_the_repository() {
    let world = World::lived_in();
    let advance = "git update-ref refs/heads/main $(git commit-tree -p main -m $1 main^{tree})";
    world
        .sh_in("origin.git", &format!("advance() {{ {advance}; }}; advance second; advance third"));
    let before = world.users_git_data();
    let fetch = "git fetch -q --depth 1 file://$WORLD/origin.git main";
    world
        .job("looks", "", &format!("{fetch}; git checkout -q FETCH_HEAD; git switch -q -; {WORK}"))
        .ok()
        .never_says("note:");
    let result =
        world.job("builds", "", &format!("{fetch}; git reset -q --hard FETCH_HEAD; {WORK}"));
    result.ok().says("never fetched").says("its git directory is now");
    assert_eq!(world.users_git_data(), before);
    assert_eq!(world.sh("git show withy/builds:one"), "one");
    assert_eq!(world.sh("git -C ../home/data/*/git-* log --format=%s"), "one\nthird");
}

#[test]
fn a_shallow_fetch_whose_history_the_repository_has_costs_nothing() {
    let world = World::lived_in();
    world.sh_in(
        "origin.git",
        "git update-ref refs/heads/main $(git commit-tree -p main -m second main^{tree})",
    );
    let script = format!(
        "git fetch -q --depth 1 file://$WORLD/origin.git +main:refs/remotes/origin/main
        git reset -q --hard origin/main; {WORK}; git gc -q --prune=now"
    );
    world.job("job", "", &script).ok().never_says("note:");
    world.collect_garbage();
    assert_eq!(world.sh("git log --format=%s withy/job^"), "one\nsecond\nbase");
    later(&world, "job", "git fsck; git merge-base --is-ancestor main origin/main");
}

#[test]
fn a_repository_in_place_of_its_link_is_the_jobs_own() {
    let world = World::lived_in();
    let before = world.users_git_data();
    let script = format!("{WORK}; rm -rf .git; git init -q; git add .; git commit -qm fresh");
    world.job("job", "", &script).ok().says("it has replaced its `.git`");
    assert_eq!(world.sh("git log --format=%s withy/job"), "Save worktree changes\none\nbase");
    assert_eq!(world.users_git_data(), before);
    round_trip(&world, "job");
    later(&world, "job", "test $(git log --format=%s) = fresh");
    world.withy("apply job").ok();
    assert_eq!(world.source_status(), "?? one,?? two");
}

#[test]
fn one_that_is_set_aside_after_a_quarantine_is_named_in_the_history() {
    let world = World::with_gates();
    let script = format!("{WORK}; hold job; echo broken > $dir/HEAD");
    world.job("job", "-d", &script).ok();
    world.held_at("job").parent("-euc").parent("__runner").kill();
    world.await_status("job", "lost");
    assert_eq!(world.states("job"), "lost quarantined changed");
    world.sh_in_tree("job", "git log -1 --format=%s | grep -x one");
    world.open_gate("job");
    until("the quarantine is lifted", || world.states("job").starts_with("lost ready"));
    world.withy("show job").ok().says("its git directory is now");
    assert_eq!(world.sh("cat ../home/data/*/git-*/HEAD"), "broken");
}

#[test]
fn slow_a_message_right_after_the_runner_is_killed_finds_its_commits() {
    let (world, _model) = World::with_agents();
    let work = "RUN: git commit -q --allow-empty -m one; git tag mark";
    let mut run = world.withy_command("run --name job --agent claude --allow shell");
    world.run(run.arg(work).env("WITHY_CRASH", "runner.turn-ended"));
    world.tell("send job", "RUN: git log -1 --format=%s mark > seen").ok();
    assert_eq!(world.sh("git show withy/job:seen; git log -1 --format=%s withy/job^"), "one\none");
}
