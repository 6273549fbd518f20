//! Faults at each step of making a private git directory and of bringing it back.

use super::scenarios::Scenario;
use super::scene::{Before, Scene};
use crate::world::World;

/// Work in each place from which it is brought back. It is done once, or not at all.
const WORK: &str = "test -e kept || echo committed > kept; git add .; git commit -qm kept
    echo stashed > new; git stash -qu; git tag mark; git config tool.ran yes
    echo staged > README.md; git add .; touch $WORLD/ran";

const VIEW: &str = "exec > $WORLD/seen
    git show HEAD:kept stash^3:new :README.md mark:kept; git config tool.ran";

pub(super) const CHECK: Scenario = Scenario {
    prepare: |scene| {
        scene.world.tree("work", "echo committed > kept");
        scene.world.write("script", WORK);
        format!("check work -- sh -e {}", scene.world.path("script").display())
    },
    check: |scene, before, _| assert_brought_back(scene, "work", before),
    min_points: 13,
};

#[track_caller]
fn assert_brought_back(scene: &Scene, name: &str, before: &Before) {
    let world = &scene.world;
    // Looking at a tree finds that its check has died, and the next command recovers it.
    world.withy("ls").ok();
    let common = world.sh_in_tree(name, "git rev-parse --git-common-dir");
    assert_eq!(common, world.path("app/.git").display().to_string());
    assert_eq!(
        world.sh_in_tree(
            name,
            "git status --short --untracked-files=all | grep -v -e README -e kept -e new || true"
        ),
        ""
    );
    assert_eq!(scene.source(), before.source);
    assert_eq!(world.sh("git tag; git for-each-ref 'refs/withy/trees/*/private/*' 'refs/withy/trees/*/private'; ls ../home/git 2> /dev/null || true"), "");
    assert_eq!(world.sh("find .git/objects -name '*.keep'"), "");
    if world.path("ran").exists() {
        assert_eq!(world.sh(&format!("git log -1 --format=%s withy/{name}")), "kept");
        world.sh("git gc -q --prune=now");
        world.tell(&format!("check {name} -- sh -ec"), VIEW).ok();
        assert_eq!(world.read("seen"), "committed\nstashed\nstaged\ncommitted\nyes\n");
    }
}

#[test]
fn a_runner_that_dies_at_any_of_them_loses_nothing() {
    let points = "intent pinned made marked linked imported kept moved copied pointed-back unlinked removing";
    for point in points.split(' ') {
        println!("at {point}");
        let scene = Scene::new();
        let before = scene.record_before();
        let world = &scene.world;
        let mut run = world.withy_command("run --name job -- sh -ec");
        world.run(run.arg(WORK).env("WITHY_CRASH", format!("private.{point}")));
        world.await_quiet();
        assert!(world.states("job").starts_with("lost "));
        assert_brought_back(&scene, "job", &before);
        scene.assert_tidy(&before);
    }
}

/// A partial clone with reftables, LFS and enough branches for a holder.
const ALL_SHAPES: &str = "
    git lfs install; git lfs track '*.bin'; echo older > README.md; git add .; git commit -qm lfs
    git config uploadpack.allowFilter true; cd ..; mv app origin
    git clone -q --filter=blob:none --ref-format=reftable file://$WORLD/origin app; cd app
    for n in $(seq 17); do git branch b$n $(git commit-tree -m $n HEAD^{tree}); done";

#[test]
#[ignore = "needs the pinned git"]
fn nor_does_one_in_the_steps_that_only_some_repositories_have() {
    let mut world = World::new();
    world.use_pinned("git");
    world.sh(ALL_SHAPES);
    let work = "git show HEAD^:README.md; pwd > a.bin; git add .; git commit -qm large
        git worktree add -q sub; git -C sub commit -q --allow-empty -m inside";
    let points = "promised lfs-imported worktree-copied tables worktree-pointed pinned";
    for point in points.split(' ') {
        let mut run = world.withy_command(&format!("run --name {point} -- sh -ec"));
        world.run(run.arg(work).env("WITHY_CRASH", format!("private.{point}")));
        world.await_quiet();
        assert!(world.states(point).starts_with("lost "), "{point}");
        world.withy("ls").ok().never_says("warning");
        let left = "git for-each-ref 'refs/withy/trees/*/private/*'; ls ../home/git
            find .git/objects -name '*.keep'; git gc -q --prune=now; git fsck --no-dangling";
        assert_eq!(world.sh(left), "", "{point}");
        if point != "pinned" {
            let view =
                "git lfs fsck; git reflog | grep 'commit: large'; git -C sub log -1 | grep inside";
            world.sh_in_tree(point, "git log -1 | grep large");
            world.tell(&format!("check {point} -- sh -ec"), view).ok();
        }
    }
}
