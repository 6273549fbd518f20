//! Faults at each step of making a private git directory and of bringing it back.

use super::scenarios::Scenario;
use super::scene::{Before, Scene};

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
