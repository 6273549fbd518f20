//! `diff`, `show`, `compare` and `snapshot` during a turn, and the refs that stay with a tree.

use super::{WORK, pause, resume};
use crate::world::World;

const VIEW: &str = "exec > $WORLD/seen; git fsck --no-dangling; git status -sb | tail -n +2
    git log --format=%s; git show :two stash:README.md";
const SEEN: &str = "AD two\n?? three\none\nbase\nstaged\nstashed-by-job\n";

#[test]
fn readers_see_what_only_the_private_directory_has() {
    read_during_a_turn(World::new());
}

/// They rely on git to take refs from `GIT_DIR`, even if `GIT_COMMON_DIR` is set.
#[test]
#[ignore = "needs the pinned git"]
fn so_they_do_with_a_new_git() {
    let mut world = World::new();
    world.use_pinned("git");
    read_during_a_turn(world);
}

fn read_during_a_turn(world: World) {
    world.tree("other", "echo different > one");
    pause(&world, WORK, "");
    world.withy("diff job").ok().says("+one").says("+staged").says("+loose");
    world.withy("show job").ok().says("the stash entry 0");
    let entry = world.entry("job");
    assert_eq!(entry["kept"][0]["name"], "refs/stashes/0");
    assert_eq!(entry["changes"], "changed");
    world.withy("compare job other").ok().says("3 files +3 -0").says("  job\n");
    assert_eq!(world.sh("git log --format=%s withy/job"), "base");
    world.sh_in_tree("job", "withy new child");
    assert_eq!(world.sh("git log --format=%s withy/child | tail -2"), "one\nbase");
    resume(&world);
}

#[test]
fn no_program_that_a_job_has_configured_runs_outside_it() {
    let world = World::new();
    world.sh("git config extensions.worktreeConfig true");
    let configure = r#"
        printf '* filter=f diff=d merge=m\nnew -filter\n' > .gitattributes; echo new > new
        for key in filter.f.clean filter.f.smudge diff.d.textconv diff.d.command diff.external \
                merge.m.driver core.fsmonitor; do
            git config $key "touch $WORLD/app/ran; cat"; git config --worktree $key "touch $WORLD/app/ran; cat"
        done
        git config status.showUntrackedFiles no; echo new > "$(git rev-parse --git-path info/exclude)"
        printf '#!/bin/sh\ntouch $WORLD/app/ran\n' > "$(git rev-parse --git-path hooks/pre-commit)"
        chmod +x "$(git rev-parse --git-path hooks/pre-commit)"
        withy run --name child -- sh -c 'echo child > child'; withy apply child --commit --message child"#;
    pause(&world, configure, "");
    world.withy("diff job").ok().says("+new").says("+child");
    for command in ["ls", "show job", "compare job child", "snapshot job"] {
        world.withy(command).ok();
    }
    assert!(!world.path("app/ran").exists());
    resume(&world);
}

#[test]
fn a_snapshot_during_a_turn_has_the_commits_the_index_and_the_stash() {
    let world = World::lived_in();
    pause(&world, WORK, "git reset -q --hard HEAD~; git stash clear; git clean -fdq");
    let before = world.users_git_data();
    let snapshot = world.withy("snapshot job --json").ok().json();
    assert_eq!(world.users_git_data(), before);
    assert_eq!(snapshot["head"], world.sh_in_tree("job", "git rev-parse HEAD"));
    world.withy("restore job --as fork").ok();
    resume(&world);
    assert_eq!(world.states("job"), "succeeded ready unchanged");
    world.collect_garbage();

    world.withy(&format!("restore job --snapshot {}", snapshot["id"].as_str().unwrap())).ok();
    for name in ["fork", "job"] {
        world.tell(&format!("check {name} -- bash -euc"), VIEW).ok();
        assert_eq!(world.read("seen"), SEEN, "in {name}");
    }
    world.withy("doctor").ok();
}

#[test]
fn a_snapshot_that_is_killed_during_a_turn_leaves_nothing() {
    let world = World::new();
    pause(&world, WORK, "");
    for point in ["private.imported", "private.snapshot-read", "snapshot.sealed"] {
        world.run(world.withy_command("snapshot job").env("WITHY_CRASH", point)).exits(99);
    }
    resume(&world);
    assert_eq!(world.sh("find .git -name 'midway-*' -o -name '*.keep'"), "");
    world.withy("doctor").ok();
    world.withy("diff job").ok().says("+one").says("+staged");
}

#[test]
fn slow_readers_are_right_while_turns_begin_and_end() {
    let world = World::new();
    world.job("job", "--no-checkpoint", WORK).ok();
    let turns =
        "for n in $(seq 12); do withy check job -- git commit -q --allow-empty --only -m $n; done";
    let mut command = world.command("sh");
    let turns =
        world.start_command(command.args(["-ec", &format!("trap 'touch ../done' EXIT; {turns}")]));
    let expected = world.withy("diff job").ok().stdout;
    while !world.path("done").exists() {
        assert_eq!(world.withy("diff job").ok().stdout, expected);
        assert_eq!(world.entry("job")["kept"][0]["name"], "refs/stashes/0");
    }
    turns.finish().ok();
}

#[test]
fn a_stash_or_another_branch_counts_as_work() {
    let world = World::new();
    world.job("job", "", "echo idea > README.md; git stash -q; git branch idea").ok();
    assert_eq!(world.states("job"), "succeeded ready changed");
    world.withy("show job").ok().says("kept     the branch idea");
    world.withy("rm job --dry-run").ok().says("the stash entry 0");
}

#[test]
fn slow_work_on_a_branch_of_the_jobs_own_making_is_pushed_and_not_synced() {
    let mut world = World::new();
    let _forge = world.start_forge();
    world.publish("app", "github");
    world.job("job", "", "git switch -qc idea; echo new > new; git add .; git commit -qm new").ok();
    world.sh("git commit -q --allow-empty -m later");
    world.withy("sync job").exits(3).says("the branch idea, which is not its own");
    world.withy("pr job").ok();
    assert_eq!(world.sh_in("forge/acme/app", "git show withy/job:new"), "new");
}
