//! A world with things in it that are not Withy's, and what must hold after any recovery.

use std::collections::BTreeSet;
use std::fs::{self, File};

use crate::world::World;

/// Work of most kinds: committed, abandoned, staged, unstaged, new, ignored, and a link out.
pub(super) const WORK: &str = "
    echo gone > abandoned; git add .; git commit -qm abandoned; git reset -q --hard HEAD~
    echo committed > kept; git add .; git commit -qm kept
    echo staged > README.md; git add .; echo unstaged > README.md
    mkdir -p new/empty; echo new > new/file; echo secret > .env; ln -s $WORLD/outside out";

const FOREIGN: &str = "
    cksum .git/config ../outside/* ../foreign/*; ls -A ../outside ../foreign .git/worktrees/foreign
    git rev-parse foreign refs/stash; git -C ../foreign status --short";

pub(super) struct Scene {
    pub(super) world: World,
    /// Held, so that only the command under test does anything.
    _no_chores: File,
}

/// The state before the fault.
pub(super) struct Before {
    foreign: String,
    pub(super) source: String,
}

impl Scene {
    pub(super) fn new() -> Self {
        let world = World::new();
        world.sh("git worktree add -q ../foreign; echo theirs > ../foreign/file
                  mkdir ../outside; echo theirs > ../outside/file
                  echo stashed > README.md; git stash -q; mkdir -p ../home/locks");
        let no_chores = File::create(world.path("home/locks/chores")).unwrap();
        no_chores.lock().unwrap();
        Self { world, _no_chores: no_chores }
    }

    pub(super) fn record_before(&self) -> Before {
        self.world.withy("ls").ok();
        self.world.await_quiet();
        Before { foreign: self.world.sh(FOREIGN), source: self.source() }
    }

    /// The source's files, index and HEAD, without the branches of trees.
    pub(super) fn source(&self) -> String {
        let state = self.world.source_state();
        state
            .lines()
            .filter(|line| !line.contains("refs/heads/withy/"))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Stores the description of the tree `name` as `label`.
    pub(super) fn remember(&self, label: &str, name: &str) {
        self.world.write(label, self.describe_tree(name));
    }

    pub(super) fn describe_tree(&self, name: &str) -> String {
        self.world.describe_tree(&self.world.tree_path(name))
    }

    pub(super) fn state(&self, name: &str) -> Option<String> {
        let entries = self.world.withy("ls --all --json").ok().json();
        let entry = entries.as_array().unwrap().iter().find(|entry| entry["name"] == name)?;
        entry["tree"].as_str().map(str::to_owned)
    }

    /// Asserts that the tree `name` is as remembered, or is restored so after an aggressive `git
    /// gc`.
    #[track_caller]
    pub(super) fn assert_whole(&self, name: &str, label: &str) {
        if self.state(name).as_deref() != Some("ready") {
            self.world.withy("doctor --yes").ok();
            self.world.collect_garbage();
            self.world.withy(&format!("restore {name}")).ok();
        }
        assert_eq!(self.describe_tree(name), self.world.read(label));
    }

    #[track_caller]
    pub(super) fn assert_untouched(&self, before: &Before) {
        assert_eq!(self.world.sh(FOREIGN), before.foreign);
    }

    /// Asserts that nothing foreign has changed, and no process, lease, directory or ref is left
    /// over.
    #[track_caller]
    pub(super) fn assert_tidy(&self, before: &Before) {
        let world = &self.world;
        world.await_quiet();
        self.assert_untouched(before);
        for lock in
            fs::read_dir(world.path("home/locks")).unwrap().map(|entry| entry.unwrap().path())
        {
            assert!(
                lock.ends_with("chores") || File::open(&lock).unwrap().try_lock().is_ok(),
                "{lock:?} is held"
            );
        }
        let diagnosis = world.withy("doctor --yes --json").json();
        let findings = diagnosis["findings"].as_array().unwrap();
        assert!(findings.iter().all(|finding| finding["kind"] == "incomplete"), "{findings:#?}");
        let leftovers = "find ../home/trees -mindepth 2 -maxdepth 2 -name '.*' 2>/dev/null || true
            find .git/withy ../home/scratch -mindepth 1 2>/dev/null || true
            find . -name '.withy-*' -o -name '*.lock'";
        assert_eq!(world.sh(leftovers), "");

        let snapshots = world.withy("snapshots --json").ok().json();
        let snapshots: BTreeSet<_> =
            snapshots.as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap()).collect();
        let pins =
            world.sh("git for-each-ref --format='%(refname)' refs/withy/snapshots | cut -d/ -f4");
        assert_eq!(pins.lines().collect::<BTreeSet<_>>(), snapshots);
        world.sh("git fsck --no-dangling");
    }
}
