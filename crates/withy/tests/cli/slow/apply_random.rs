//! Random chains of `apply`, `--path`, `sync`, `--undo` and `--carry`, over several trees and two
//! branches. What an apply brings is what `diff` showed, no more and no less.
//!
//! Each edit sets a slot: a line `slotN=VALUE`, in a common file or in one of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use fastrand::Rng;

use crate::world::{World, seeds};

const CASES: u64 = 3;
const STEPS: usize = 45;

/// The value of each slot that has one.
type Slots = BTreeMap<usize, String>;

struct Tree {
    name: String,
    path: PathBuf,
    /// The slots that it has edited, with their last values.
    edits: BTreeMap<usize, Option<String>>,
    /// The slots that its applies have brought.
    brought: BTreeSet<usize>,
}

struct Model {
    world: World,
    rng: Rng,
    trees: Vec<Tree>,
    slots: usize,
    step: usize,
    /// The slots that were edited twice, and those in the diff of a tree that did not edit them.
    rewritten: BTreeSet<usize>,
    borrowed: BTreeSet<usize>,
}

#[test]
fn an_apply_brings_what_the_diff_showed() {
    for seed in seeds(CASES) {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        for step in 0..STEPS {
            model.step = step;
            model.take_step();
        }
        for tree in 0..model.trees.len() {
            model.apply(tree, "", None);
        }
        assert_eq!(model.world.sh("git log -p main other | grep -c hunter2 || true"), "0");
    }
}

impl Model {
    fn new(seed: u64) -> Self {
        let world = World::new();
        let lines: String = (0..STEPS).map(|slot| format!("slot{slot}=\n{slot}\n-\n")).collect();
        world.write("app/lines", lines);
        world.sh("echo none > conf; git add .; git commit -qm slots; git branch other");
        world.sh("echo hunter2 > conf");
        let (rewritten, borrowed) = Default::default();
        let rng = Rng::with_seed(seed);
        Self { world, rng, trees: Vec::new(), slots: 0, step: 0, rewritten, borrowed }
    }

    fn take_step(&mut self) {
        let count = self.trees.len();
        if count == 0 || (count < 3 && self.rng.usize(..6) == 0) {
            return self.new_tree();
        }
        let tree = self.rng.usize(..count);
        match self.rng.usize(..24) {
            0..5 => self.edit_tree(tree),
            5..10 => {
                let mode = ["", "", "--commit", "--commit", "--merge"][self.rng.usize(..5)];
                self.apply(tree, mode, None);
            }
            20.. => {
                let mode = if self.rng.bool() { "" } else { "--commit" };
                let shown = self.diff(tree);
                let slot = self.rng.choice(shown.into_keys());
                self.apply(tree, mode, slot.map(file_of).as_deref());
            }
            10..13 => self.sync(tree),
            13..15 => self.undo(tree),
            15 => {
                let edit = self.edit(None).2;
                self.as_user(&edit);
            }
            16 => self.as_user("git add -A -- . :!conf; git commit -qm mine || true"),
            17 | 18 => self.as_user("git switch -q - || git switch -q other || true"),
            _ if self.rng.bool() => self.as_user("git reflog expire --expire=now --all; git prune"),
            _ => self.as_user("git reset -q --hard; git clean -fq; echo hunter2 > conf"),
        }
    }

    fn as_user(&self, script: &str) {
        println!("{script}");
        self.world.sh(script);
    }

    fn new_tree(&mut self) {
        let name = format!("t{}", self.trees.len());
        let options = match self.rng.usize(..3) {
            0 => "--carry",
            1 if !self.trees.is_empty() => "--base withy/t0",
            _ => "",
        };
        println!("withy new {name} {options}");
        let path = self.world.withy(&format!("new {name} {options}")).ok().stdout.trim_end().into();
        self.trees.push(Tree { name, path, edits: BTreeMap::new(), brought: BTreeSet::new() });
        self.edit_tree(self.trees.len() - 1);
    }

    /// A script that sets a new slot, or changes or clears the slot `old`.
    fn edit(&mut self, old: Option<usize>) -> (usize, Option<String>, String) {
        let slot = old.unwrap_or(self.slots);
        self.slots += usize::from(old.is_none());
        self.rewritten.extend(old);
        let value = (old.is_none() || self.rng.bool()).then(|| format!("v{}", self.step));
        let line = format!("slot{slot}={}", value.as_deref().unwrap_or_default());
        let script = match (slot % 2, &value) {
            (0, _) => format!("sed -i 's/^slot{slot}=.*/{line}/' lines"),
            (_, Some(_)) => format!("echo {line} > file{slot}"),
            (_, None) => format!("rm -f file{slot}"),
        };
        (slot, value, script)
    }

    fn edit_tree(&mut self, index: usize) {
        let old = self.rng.choice(self.trees[index].edits.keys().copied());
        let old = if self.rng.usize(..3) == 0 { old } else { None };
        let (slot, value, mut script) = self.edit(old);
        if self.rng.bool() {
            script += "; git add -A; git commit -q --allow-empty -m work";
        }
        let tree = &mut self.trees[index];
        println!("in {}: {script}", tree.name);
        self.world.sh_in(&tree.path, &script);
        tree.edits.insert(slot, value);
    }

    fn apply(&mut self, index: usize, mode: &str, path: Option<&str>) {
        let mut shown = self.diff(index);
        let only = path.map(|path| format!("--path {path}")).unwrap_or_default();
        if path.is_some() {
            let part = self.shown(index, &only);
            // Git may pair two small files as a rename.
            assert!(part.iter().all(|(slot, value)| shown.get(slot) == Some(value)));
            assert!(
                shown.keys().all(|&slot| path != Some(&file_of(slot)) || part.contains_key(&slot))
            );
            shown = part;
        }
        let (working, committed) = (self.slots_of("--untracked ="), self.slots_of("= HEAD"));
        let tree = &self.trees[index];
        let run = self.world.withy(&format!("apply {} {mode} {only} --json", tree.name));
        println!("withy apply {} {mode} {only}: {:?}", tree.name, run.code);
        let after = (self.slots_of("--untracked ="), self.slots_of("= HEAD"));
        if run.code != Some(0) {
            let run = run.exits(3);
            let is_due = match run.json()["error"]["code"].as_str().unwrap() {
                "carried" | "other-base" if mode == "--merge" => true,
                _ => {
                    shown.keys().any(|slot| self.is_astray(tree, slot, [&working, &committed]))
                        || tree
                            .edits
                            .keys()
                            .chain(shown.keys())
                            .any(|slot| self.borrowed.contains(slot))
                }
            };
            assert!(is_due, "{run}");
            return assert_eq!(after, (working, committed));
        }
        let is_other = |slot: &usize| {
            path.is_some_and(|path| path != file_of(*slot)) && !shown.contains_key(slot)
        };
        for slot in (0..self.slots).filter(is_other) {
            let now = (after.0.get(&slot), after.1.get(&slot));
            assert_eq!(now, (working.get(&slot), committed.get(&slot)), "slot {slot} is elsewhere");
        }
        self.assert_brought(tree, &shown, &working, &after.0);
        if mode.is_empty() {
            assert_eq!(after.1, committed);
        } else {
            self.assert_brought(tree, &shown, &committed, &after.1);
        }
        self.trees[index].brought.extend(shown.keys());
    }

    #[track_caller]
    fn assert_brought(
        &self,
        tree: &Tree,
        shown: &BTreeMap<usize, Option<String>>,
        before: &Slots,
        after: &Slots,
    ) {
        for slot in (0..self.slots).filter(|slot| !self.is_contested(slot)) {
            let now = after.get(&slot);
            if let Some(value) = shown.get(&slot) {
                assert_eq!(now, value.as_ref(), "slot {slot} was shown");
            } else if now != before.get(&slot) {
                // Only its own earlier work may go, if the tree has dropped that.
                assert!(tree.brought.contains(&slot), "slot {slot} was not shown");
                assert_eq!(Some(now), tree.edits.get(&slot).map(Option::as_ref), "slot {slot}");
            }
        }
    }

    /// Two trees have different ideas of it, so one of them will find an edit or a conflict.
    fn is_contested(&self, slot: &usize) -> bool {
        self.rewritten.contains(slot) && self.borrowed.contains(slot)
    }

    /// The tree's base has a value that is not the source's, as it has come from the other branch.
    fn is_astray<const N: usize>(&self, tree: &Tree, slot: &usize, source: [&Slots; N]) -> bool {
        let base = self.slots_of(&format!("= {}", self.world.entry(&tree.name)["base"]));
        base.contains_key(slot) && source.iter().any(|slots| slots.get(slot) != base.get(slot))
    }

    fn sync(&mut self, index: usize) {
        let run = self.world.withy(&format!("sync {} --onto HEAD", self.trees[index].name));
        println!("withy sync {}: {:?}", self.trees[index].name, run.code);
        if run.code != Some(0) {
            let (tree, committed) = (&self.trees[index], self.slots_of("= HEAD"));
            let is_due = |slot| self.is_contested(slot) || self.is_astray(tree, slot, [&committed]);
            assert!(self.rewritten.iter().any(is_due), "{run}");
        }
        self.diff(index);
    }

    fn undo(&mut self, index: usize) {
        let before = self.slots_of("--untracked =");
        let tree = &self.trees[index];
        let run = self.world.withy(&format!("apply {} --undo", tree.name));
        println!("withy apply {} --undo: {:?}", tree.name, run.code);
        assert!(
            matches!(run.code, Some(0 | 3)) || run.stderr.contains("no apply to undo"),
            "{run}"
        );
        let after = self.slots_of("--untracked =");
        for slot in (0..self.slots).filter(|slot| before.get(slot) != after.get(slot)) {
            assert!(run.code == Some(0) && tree.brought.contains(&slot), "slot {slot}");
        }
        self.diff(index);
    }

    /// The slots that `diff` shows, with their new values. Each edit of the tree must be among
    /// them, unless a branch has it.
    fn diff(&mut self, index: usize) -> BTreeMap<usize, Option<String>> {
        let shown = self.shown(index, "");
        let tree = &self.trees[index];
        self.borrowed.extend(shown.keys().filter(|slot| !tree.edits.contains_key(slot)));

        let branches = [self.slots_of("= main"), self.slots_of("= other")];
        for (slot, value) in tree.edits.iter().filter(|(slot, _)| !self.borrowed.contains(slot)) {
            let has_landed = branches.iter().any(|branch| branch.get(slot) == value.as_ref());
            let is_shown = shown.get(slot).map_or(value.is_none(), |shown| shown == value);
            assert!(is_shown || (has_landed && !shown.contains_key(slot)), "slot {slot} is lost");
        }
        shown
    }

    fn shown(&self, index: usize, options: &str) -> BTreeMap<usize, Option<String>> {
        let name = &self.trees[index].name;
        let patch = self.world.withy(&format!("diff {name} {options}")).ok().never_says("hunter2");
        let side = |sign| parse(patch.stdout.lines().filter_map(|line| line.strip_prefix(sign)));
        let removed = side('-').into_keys().map(|slot| (slot, None));
        removed.chain(side('+').into_iter().map(|(slot, it)| (slot, Some(it)))).collect()
    }

    fn slots_of(&self, place: &str) -> Slots {
        parse(self.world.sh(&format!("git grep -h {place}")).lines())
    }
}

fn file_of(slot: usize) -> String {
    if slot.is_multiple_of(2) { "lines".into() } else { format!("file{slot}") }
}

fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Slots {
    let slots = lines.filter_map(|line| line.strip_prefix("slot")?.split_once('='));
    let set = slots.filter(|(_, value)| !value.is_empty());
    set.map(|(slot, value)| (slot.parse().unwrap(), value.to_owned())).collect()
}
