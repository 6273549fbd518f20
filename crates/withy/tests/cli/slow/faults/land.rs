//! Faults in `land`: the target is always at a checked commit, and the command can be repeated.

use super::scenarios::Scenario;
use super::scene::Scene;
use crate::world::until;

const COMMAND: &str = "land work -m work --check 'git rev-parse HEAD >> $WORLD/checked'";

pub(super) const LAND: Scenario = Scenario {
    prepare: |scene| {
        with_work(scene);
        COMMAND.into()
    },
    check: |scene, before, _| {
        let world = &scene.world;
        if world.sh("git log -1 --format=%s") == "base" {
            assert_eq!(scene.source(), before.source);
        } else {
            world.sh("grep -q $(git rev-parse main) ../checked");
        }
        world.withy(COMMAND).ok();
        assert_eq!(
            world.sh("git log --format=%s | xargs; xargs < src/lib.txt"),
            "work base\nmine 2 3 4 5 6 7 8 nine"
        );
        assert_eq!(world.source_status(), " M src/lib.txt");
        // The children of a killed command have its trial tree for a moment longer.
        until("its trial tree is gone", || {
            world.sh("withy ls > /dev/null; git worktree list | wc -l") == "3"
        });
        world.withy("land --undo").ok();
        assert_eq!(scene.source(), before.source);
    },
    min_points: 20,
};

pub(super) const LAND_UNDO: Scenario = Scenario {
    prepare: |scene| {
        with_work(scene);
        scene.world.write("not-landed", scene.source());
        scene.world.withy("land work -m work --anyway").ok();
        "land --undo".into()
    },
    check: |scene, before, was_injected| {
        if was_injected && scene.source() == before.source {
            scene.world.withy("land --undo").ok();
        }
        assert_eq!(scene.source(), scene.world.read("not-landed"));
        scene.world.withy("land --undo").exits(1);
    },
    min_points: 6,
};

fn with_work(scene: &Scene) {
    scene.world.tree("work", "sed -i s/9/nine/ src/lib.txt; echo new > new");
    scene.world.sh("sed -i s/1/mine/ src/lib.txt");
}
