//! A job's stash, tags, other branches and settings stay with its tree.

use crate::world::World;

const MAKE: &str = "
    echo first > README.md; git stash -q; echo second > new; git stash -qu
    git switch -qc idea; echo idea > idea; git add .; git commit -qm idea; git tag -a -m note mark
    git switch -q -; git config alias.hello '!echo \"hel;lo\"'; git config --unset remote.origin.fetch";

const VIEW: &str = "git fsck --no-dangling; git stash list --format=%gd; git show stash@{1}:README.md stash^3:new idea:idea
    git tag -n mark; git hello; git config remote.origin.fetch || echo unset";
const SEEN: &str =
    "stash@{0}\nstash@{1}\nfirst\nsecond\nidea\nmark            note\nhel;lo\nunset\n";

/// Runs `script` as the check of `name`, which gets what a later turn would.
#[track_caller]
fn in_later_turn(world: &World, name: &str, script: &str) -> String {
    let script = format!("exec > $WORLD/seen; {script}");
    world.tell(&format!("check {name} -- bash -euc"), &script).ok();
    world.read("seen")
}

#[test]
fn they_outlast_the_users_gc_and_a_removal() {
    let world = World::lived_in();
    let result = world.job("job", "", MAKE).ok().says("stay with the tree");
    result.says("the branch idea, at").says("the tag mark, at").says("the stash entry 1, at");
    world.collect_garbage();
    assert_eq!(in_later_turn(&world, "job", VIEW), SEEN);

    world.collect_garbage();
    world.withy("rm job").ok();
    world.collect_garbage();
    world.withy("restore job").ok();
    world.withy("restore job --as fork").ok();
    world.collect_garbage();
    assert_eq!(in_later_turn(&world, "job", VIEW), SEEN);
    assert_eq!(in_later_turn(&world, "fork", VIEW), SEEN);
}

#[test]
fn the_user_can_fetch_them() {
    let world = World::lived_in();
    world.job("job", "", MAKE).ok();
    world.collect_garbage();
    let take = "bundle=$(git rev-parse --git-path withy/refs.bundle)
        git fetch -q $bundle idea:idea; git show idea:idea
        git fetch -q $bundle stashes/1; git stash apply -q FETCH_HEAD; cat README.md";
    assert_eq!(world.sh_in_tree("job", take), "idea\nfirst");
}

#[test]
fn what_a_later_turn_drops_is_gone() {
    let world = World::lived_in();
    world.job("job", "", MAKE).ok();
    in_later_turn(&world, "job", "git stash drop; git branch -D idea; git tag -d mark");
    assert_eq!(
        in_later_turn(&world, "job", "git show stash:README.md; git tag; git stash clear"),
        "first\nv1\n"
    );
    assert_eq!(world.sh("ls .git/worktrees/job/withy"), "kept.json");
}

#[test]
fn a_job_that_ends_on_another_branch_is_detached_until_its_next_turn() {
    let world = World::lived_in();
    let before = world.users_git_data();
    let script =
        "git switch -q main; echo new > new; git add .; git commit -qm new; echo more > more";
    world.job("job", "", script).ok().says("the branch main, at").says("not its own");
    assert_eq!(
        world.sh_in_tree("job", "git status -sb; git log -1 --format=%s"),
        "## HEAD (no branch)\n?? more\nnew"
    );
    assert_eq!(world.users_git_data(), before);
    assert_eq!(in_later_turn(&world, "job", "git log -1 --format=%D"), "HEAD -> main\n");
    world.withy("apply job --anyway").ok();
    assert_eq!(world.source_status(), "?? more,?? new");
}

#[test]
fn what_a_job_has_fetched_lasts_until_the_user_fetches() {
    let world = World::lived_in();
    let advance = |to: &str| {
        let commit = format!("$(git commit-tree -p main -m {to} main^{{tree}})");
        world.sh_in(
            "origin.git",
            &format!("git update-ref refs/heads/main {commit}; git tag {to} main"),
        );
    };
    advance("second");
    world.job("job", "", "git fetch -q").ok().never_says("stay with the tree");
    let view = "git log -1 --format=%s origin/main";
    assert_eq!(world.sh(view), "base");
    assert_eq!(in_later_turn(&world, "job", view), "second\n");
    advance("third");
    world.sh("git fetch -q");
    assert_eq!(in_later_turn(&world, "job", view), "third\n");
}

#[test]
fn a_tree_that_has_them_is_not_closed() {
    let world = World::lived_in();
    world.configure("[close]\nenabled = true");
    world.job("job", "", "echo private > README.md; git stash -q").ok();
    world.withy("close job --yes").exits(3).says("only the tree has the stash entry 0");
    // The keeper would stay, to close it later.
    world.configure("");
}

#[test]
fn slow_a_rebase_of_its_copy_of_a_branch_never_moves_the_users() {
    let world = World::lived_in();
    world.sh("git switch -qc low; echo low > side.txt; git add .; git commit -qm low
              git switch -qc high; git commit -q --allow-empty -m high; git switch -q main");
    let before = world.users_git_data();
    let go_on = "echo both > side.txt; git add .; GIT_EDITOR=true git rebase --continue";
    for name in ["by-hand", "by-job"] {
        world.job(name, "", "git rebase --update-refs side high || true").ok().says("a rebase");
    }
    world.sh_in_tree("by-hand", go_on);
    assert_eq!(world.users_git_data(), before);
    world.sh("git switch -q high; git switch -q low; git switch -q main");

    let view = "git log --format=%D --decorate-refs=refs/heads/[hl]* --decorate-refs=HEAD -2";
    let script = format!("exec > $WORLD/seen; ({go_on}) >&2; {view}");
    world.tell("check by-job -- bash -euc", &script).says("the branch low, at");
    assert_eq!(world.read("seen"), "HEAD -> high\nlow\n");
    assert_eq!(world.sh("ls .git/worktrees/by-job | grep rebase || true"), "");
}

#[test]
fn a_branch_that_a_job_has_pulled_does_not_stay_behind_the_users() {
    let world = World::lived_in();
    world.job("job", "", "git branch -f main side").ok().says("the branch main, at");
    assert_eq!(in_later_turn(&world, "job", "git log -1 --format=%s main"), "side\n");
    world.sh("git merge -q side; git commit -q --allow-empty -m later");
    assert_eq!(in_later_turn(&world, "job", "git log -1 --format=%s main"), "later\n");
}
