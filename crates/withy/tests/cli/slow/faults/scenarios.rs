//! The operations that get faults, and what must be true of each afterwards.

pub(super) use super::land::{LAND, LAND_UNDO};
pub(super) use super::private_git::CHECK;
use super::scene::{Before, Scene, WORK};

pub(super) struct Scenario {
    /// Prepares the scene, and returns the arguments of the command under test.
    pub(super) prepare: fn(&Scene) -> String,
    /// Checks the outcome. The flag says whether a fault was injected at all.
    pub(super) check: fn(&Scene, &Before, bool),
    /// Keeps a sweep from passing because its crash points were removed.
    pub(super) min_points: usize,
}

pub(super) const NEW: Scenario = Scenario {
    prepare: |_| "new work".into(),
    check: |scene, before, was_injected| {
        match scene.state("work").as_deref() {
            Some("ready") => assert_eq!(scene.world.states("work"), "ready unchanged"),
            Some("incomplete") if was_injected => _ = scene.world.withy("rm work").ok(),
            other => panic!("{other:?}"),
        }
        scene.world.withy("new other").ok();
        assert_eq!(scene.source(), before.source);
    },
    min_points: 7,
};

pub(super) const NEW_FROM_A_SPARE: Scenario = Scenario {
    prepare: |scene| {
        scene.world.sh("echo .env > .worktreeinclude; echo secret > .env; withy warm; git commit -q --allow-empty -m later");
        "new work".into()
    },
    check: |scene, before, was_injected| {
        (NEW.check)(scene, before, was_injected);
        turn_spares_off(scene);
    },
    min_points: 10,
};

pub(super) const ADOPT: Scenario = Scenario {
    prepare: |scene| {
        scene.world.sh("git worktree add -q -b withy/work ../work");
        scene.world.sh_in("work", WORK);
        scene.world.write("portrait", scene.world.sh(ADOPTED));
        "adopt ../work".into()
    },
    check: |scene, before, was_injected| {
        let world = &scene.world;
        if scene.state("work").is_none() && was_injected {
            assert_eq!(world.sh(ADOPTED), world.read("portrait"));
            world.withy("adopt ../work").ok();
        }
        assert_eq!(world.states("work"), "ready changed");
        assert_eq!(scene.source(), before.source);
    },
    min_points: 6,
};

/// Describes everything that an adoption adds to.
const ADOPTED: &str = "ls -A .git/worktrees/work; git for-each-ref; git -C ../work status --short";

pub(super) const WARM: Scenario = Scenario {
    prepare: |_| "warm".into(),
    check: |scene, before, _| {
        scene.world.tree("work", "diff -r . $WORLD/app -x .git");
        turn_spares_off(scene);
        assert_eq!(scene.source(), before.source);
    },
    min_points: 3,
};

pub(super) const SNAPSHOT: Scenario = Scenario {
    prepare: |scene| with_work(scene, "snapshot work"),
    check: |scene, before, was_injected| {
        assert_eq!(scene.state("work").as_deref(), Some("ready"));
        work_is_whole(scene, before, was_injected);
        // One that is listed must be whole.
        if let Some(id) = snapshot_ids(scene).pop() {
            scene.world.withy(&format!("restore work --snapshot {id}")).ok();
            scene.assert_whole("work", "portrait");
        }
    },
    min_points: 4,
};

pub(super) const DISCARD: Scenario = Scenario {
    prepare: |scene| with_work(scene, "discard work"),
    check: |scene, before, was_injected| {
        let has_branch = !scene.world.sh("git branch --list withy/work").is_empty();
        assert_eq!(
            scene.state("work").as_deref(),
            Some(if has_branch { "ready" } else { "removed" })
        );
        work_is_whole(scene, before, was_injected);
    },
    min_points: 8,
};

pub(super) const RESTORE: Scenario = Scenario {
    prepare: |scene| {
        scene.world.withy(&with_work(scene, "discard work")).ok();
        "restore work".into()
    },
    check: work_is_whole,
    min_points: 10,
};

pub(super) const REWIND: Scenario = Scenario {
    prepare: |scene| {
        let earlier = scene.world.withy(&with_work(scene, "snapshot work")).ok().stdout;
        scene.world.sh_in_tree("work", "git commit -qam later; echo later > later");
        format!("restore work --snapshot {earlier}")
    },
    check: |scene, before, was_injected| {
        let world = &scene.world;
        let files = || {
            world.sh_in_tree(
                "work",
                "git log -1 --format=%s; git status --short; cat README.md .env",
            )
        };
        if !world.tree_path("work").join("later").exists() {
            assert_eq!(files(), "kept\nMM README.md\n?? new/\n?? out\nunstaged\nsecret");
            world.collect_garbage();
            world.withy(&format!("restore work --snapshot {}", snapshot_ids(scene)[1])).ok();
        } else {
            assert!(was_injected);
        }
        assert_eq!(files(), "later\n?? later\n?? new/\n?? out\nunstaged\nsecret");
        assert_eq!(scene.source(), before.source);
    },
    min_points: 12,
};

pub(super) const FORK: Scenario = Scenario {
    prepare: |scene| {
        scene.world.withy(&with_work(scene, "snapshot work")).ok();
        "restore work --as fork".into()
    },
    check: |scene, before, was_injected| {
        if was_injected && scene.state("fork").is_none() {
            scene.world.withy("restore work --as fork").ok();
        }
        let status = scene.world.sh_in_tree("fork", "git status --short --branch; cat .env");
        assert_eq!(status, "## withy/fork\nMM README.md\n?? new/\n?? out\nsecret");
        work_is_whole(scene, before, was_injected);
    },
    min_points: 7,
};

pub(super) const APPLY: Scenario = Scenario {
    prepare: |scene| with_changes(scene, "apply work"),
    check: |scene, before, was_injected| {
        again_if_undone(scene, before, was_injected, "apply work");
        assert_eq!(
            scene.world.source_status(),
            " D README.md, M src/lib.txt,?? README.md/new,?? mine"
        );
        takes_back_exactly(scene, &before.source);
    },
    min_points: 7,
};

pub(super) const MERGE: Scenario = Scenario {
    prepare: |scene| with_changes(scene, "apply work --merge"),
    check: |scene, before, was_injected| {
        again_if_undone(scene, before, was_injected, "apply work --merge");
        assert_eq!(scene.world.source_status(), " M src/lib.txt,?? mine");
        let log = scene.world.sh("git log --format=%s --first-parent");
        assert_eq!(log, "add README.md/new and update 2 more files\nbase");
        takes_back_exactly(scene, &before.source);
    },
    min_points: 9,
};

pub(super) const UNDO: Scenario = Scenario {
    prepare: |scene| {
        let apply = with_changes(scene, "apply work --commit");
        scene.world.write("unapplied", scene.source());
        scene.world.withy(&apply).ok();
        "apply work --undo".into()
    },
    check: |scene, before, was_injected| {
        again_if_undone(scene, before, was_injected, "apply work --undo");
        assert_eq!(scene.source(), scene.world.read("unapplied"));
    },
    min_points: 7,
};

pub(super) const SYNC: Scenario = Scenario {
    prepare: |scene| {
        with_conflict(scene);
        scene.world.write("unsynced", states(scene));
        "sync work --by-hand".into()
    },
    check: |scene, before, was_injected| {
        if was_injected && states(scene) == scene.world.read("unsynced") {
            scene.world.withy("sync work --by-hand").exits(1);
        }
        let status = scene.world.sh_in_tree("work", "git status --short; echo both > README.md");
        assert_eq!(status, "UU README.md\nA  theirs");
        (CONCLUDE.check)(scene, before, true);
    },
    min_points: 12,
};

pub(super) const CONCLUDE: Scenario = Scenario {
    prepare: |scene| {
        with_conflict(scene);
        scene.world.withy("sync work --by-hand").exits(1);
        scene.world.sh_in_tree("work", "echo both > README.md");
        "checkpoint work".into()
    },
    check: |scene, before, was_injected| {
        if was_injected {
            scene.world.withy("checkpoint work").ok();
        }
        let main = scene.world.sh("git rev-parse HEAD");
        assert_eq!(states(scene), format!("{main}\nMerge branch 'main'\nboth"));
        assert_eq!(scene.world.sh_in_tree("work", "git rev-parse HEAD^2"), main);
        assert_eq!(scene.source(), before.source);
    },
    min_points: 6,
};

pub(super) const CLOSE: Scenario = Scenario {
    prepare: |scene| {
        let world = &scene.world;
        world.sh("git init -q --bare ../origin; git remote add origin ../origin");
        world.configure("[close]\nenabled = true\n");
        world.tree("work", "git commit -q --allow-empty -m abandoned; git reset -q HEAD~; echo new > new; git add .; git commit -qm kept");
        scene.remember("portrait", "work");
        "close work --yes".into()
    },
    check: |scene, before, was_injected| {
        if !was_injected || scene.state("work").as_deref() != Some("ready") {
            assert_eq!(scene.state("work").as_deref(), Some("closed"));
            assert_eq!(
                scene.world.sh("git -C ../origin for-each-ref --format='%(subject)'"),
                "kept\nabandoned"
            );
        }
        work_is_whole(scene, before, was_injected);
    },
    min_points: 9,
};

pub(super) const GC: Scenario = Scenario {
    prepare: |scene| {
        let world = &scene.world;
        world.job("work", "--no-checkpoint", &format!("{WORK}; rm out")).ok();
        scene.remember("portrait", "work");
        // The snapshot of the turn is long expired, and shares its content with the next one.
        world.sh(r#"sed -i 's/"created_at": "[0-9]*/"created_at": "2001/; s/"checksum"/"unused"/' ../home/data/*/snapshots/*.json"#);
        world.configure("[gc]\nidle = \"0s\"\n");
        "gc --yes".into()
    },
    check: |scene, before, was_injected| {
        if !was_injected {
            assert_eq!(
                (scene.state("work").as_deref(), snapshot_ids(scene).len()),
                (Some("removed"), 1)
            );
        }
        work_is_whole(scene, before, was_injected);
    },
    min_points: 12,
};

pub(super) const PUT_BACK: Scenario = Scenario {
    prepare: |scene| {
        let world = &scene.world;
        with_work(scene, "");
        world.sh_in_tree("work", "echo late > late");
        scene.remember("portrait", "work");
        world.sh_in_tree("work", "rm late; withy discard work; echo late > late");
        "gc --yes".into()
    },
    check: |scene, before, was_injected| {
        scene.world.withy("gc --yes").ok();
        assert_eq!(scene.state("work").as_deref(), Some("ready"));
        work_is_whole(scene, before, was_injected);
    },
    min_points: 3,
};

/// After this, no spare and no debris of one may be left.
fn turn_spares_off(scene: &Scene) {
    scene.world.configure("[trees]\nspares = 0");
    scene.world.withy("gc --yes").ok();
    assert_eq!(scene.world.sh("ls -A ../home/spares"), "");
}

fn with_work(scene: &Scene, command: &str) -> String {
    scene.world.tree("work", WORK);
    scene.remember("portrait", "work");
    command.into()
}

fn work_is_whole(scene: &Scene, before: &Before, _: bool) {
    scene.assert_whole("work", "portrait");
    assert_eq!(scene.source(), before.source);
}

/// Creates a tree that edits a file which the user has edited too, and turns another into a
/// directory.
fn with_changes(scene: &Scene, command: &str) -> String {
    scene.world.tree(
        "work",
        "sed -i s/1/one/ src/lib.txt; rm README.md; mkdir README.md; echo new > README.md/new",
    );
    scene.world.sh("sed -i s/9/nine/ src/lib.txt; echo mine > mine");
    command.into()
}

fn with_conflict(scene: &Scene) {
    scene.world.tree("work", "echo ours > README.md");
    scene.world.sh("echo theirs | tee README.md > theirs; git add .; git commit -qm theirs");
}

/// The base of the tree `work`, its last commit, and what a sync changes in it.
fn states(scene: &Scene) -> String {
    let entry = scene.world.entry("work");
    let script = "git log -1 --format=%s; git status --short; cat README.md
                  git rev-parse -q --verify MERGE_HEAD || true";
    let facts = scene.world.sh_in(entry["path"].as_str().unwrap(), script);
    format!("{}\n{facts}", entry["base"].as_str().unwrap())
}

/// Repeats the command if the fault undid it. A fault leaves all of its effect or none.
fn again_if_undone(scene: &Scene, before: &Before, was_injected: bool, command: &str) {
    if was_injected && scene.source() == before.source {
        scene.world.withy(command).ok();
    }
}

fn takes_back_exactly(scene: &Scene, source: &str) {
    assert_eq!(scene.world.read("app/src/lib.txt"), "one\n2\n3\n4\n5\n6\n7\n8\nnine\n");
    scene.world.withy("apply work --undo").ok();
    assert_eq!(scene.source(), source);
}

fn snapshot_ids(scene: &Scene) -> Vec<String> {
    let snapshots = scene.world.withy("snapshots work --json").ok().json();
    snapshots.as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap().into()).collect()
}
