//! Submodules, and the worktrees that a job adds.

use super::shapes::{GC, cloned, later, round_trip, work_in, work_without_landing};
use crate::world::World;

/// Gives the repository the submodule `lib`, which has the submodule `inner`.
const SUBMODULES: &str = "git config --global protocol.file.allow always
    for name in inner lib extra; do
        git init -q ../$name; echo $name > ../$name/file; git -C ../$name add .; git -C ../$name commit -qm $name
    done
    git -C ../lib submodule -q add $WORLD/inner; git -C ../lib commit -qm inner
    git submodule -q add $WORLD/lib; git commit -qm lib";

const ADD_WORKTREE: &str = "git worktree add -q $place; cd $place
    echo committed > file; git add .; git commit -qm inside; echo staged > file; git add .; echo edited > file";
const SEE_WORKTREE: &str =
    "cd $place; git fsck --no-dangling; test $(git branch --show-current) = sub
    test \"$(echo $(git show HEAD:file :file; cat file))\" = 'committed staged edited'
    git worktree list | grep -F \"$(pwd -P) \"";

#[test]
fn slow_a_job_initialises_adds_and_commits_in_submodules() {
    let world = cloned(World::new(), SUBMODULES, "git clone -q $url app");
    let more = "git submodule -q update --init --recursive; git submodule -q add $WORLD/extra
        git -C lib/inner commit -q --allow-empty -m deep; git -C lib commit -qam inner; git commit -qam modules";
    let check = "git -C lib/inner log -1 | grep deep; git submodule -q deinit extra
        git submodule -q update --init; grep extra extra/file; git mv extra moved; git -C moved status; git mv moved extra";
    work_without_landing(&world, more, check);
    world.withy("apply fenced").exits(3).says("submodules");
    assert_eq!(world.sh_in_tree("free", "git -C lib/inner log -1 --format=%s"), "deep");
}

#[test]
fn slow_a_job_cannot_damage_the_sources_submodules() {
    let world = cloned(World::new(), SUBMODULES, "git clone -q --recursive $url app");
    let script = "for file in $(find $(git -C lib rev-parse --absolute-git-dir) -path '*/objects/*' -type f); do
        chmod u+w $file; echo damaged > $file; done";
    world.job("job", "", script).ok();
    world.sh("git submodule -q foreach --recursive git fsck");
}

#[test]
fn slow_a_source_that_is_a_submodule() {
    let clone = "git init -q .; git -c protocol.file.allow=always submodule -q add $url app";
    work_in(&cloned(World::new(), "", clone), "", "");
}

#[test]
fn slow_a_worktree_that_a_job_adds_stays_with_its_tree() {
    let world = World::new();
    let result = world.job("job", "", &format!("place=sub; {ADD_WORKTREE}")).ok();
    result.says("the worktree sub, at").says("sub is a repository of its own");
    assert_eq!(world.sh("ls .git/worktrees; git diff --name-only HEAD withy/job"), "job");
    assert_eq!(world.sh_in_tree("job", "git -C sub log -1 --format=%s"), "inside");
    round_trip(&world, "job");
    world.withy("restore job --as fork").ok();
    world.sh(GC);
    let see = format!("place=sub; {SEE_WORKTREE}");
    later(&world, "fork", &format!("({see}); git worktree remove --force sub"));
    later(&world, "job", &see);
    assert_eq!(world.sh("ls .git/worktrees/fork/withy | grep -c worktrees || true"), "0");
}

#[test]
#[ignore = "needs the pinned git"]
fn slow_so_does_one_elsewhere_with_relative_paths() {
    let mut world = World::new();
    world.use_pinned("git");
    world.sh("git config --global worktree.useRelativePaths true");
    world.job("job", "--no-fence", &format!("place=$WORLD/sub; {ADD_WORKTREE}")).ok();
    assert_eq!(world.sh_in("sub", "git log -1 --format=%s"), "inside");
    round_trip(&world, "job");
    later(&world, "job", &format!("place=$WORLD/sub; {SEE_WORKTREE}"));
}

#[test]
fn a_checkout_inside_the_git_directory_is_set_aside() {
    let world = World::new();
    let script = format!("place=$(git rev-parse --git-common-dir)/wt/sub; {ADD_WORKTREE}");
    world.job("job", "", &script).ok().says("the checkout wt/sub was made in its git directory");
    assert_eq!(world.sh("find ../home -path '*/wt/sub/file' -exec cat {} +"), "edited");
}
