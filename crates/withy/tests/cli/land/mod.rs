//! `withy land`, the merge queue.

mod agents;
mod checkout;
mod checks;
mod front_ends;
mod queue;
mod undo;

use crate::world::World;

/// Fails if `uses` names something that `defines` lacks. Each run logs the files that it saw.
const TEST: &str = r#"#!/bin/sh
echo $(ls *.txt 2> /dev/null) >> "$WORLD/checked"
for name in $(cat uses* 2> /dev/null); do grep -qx "$name" defines || { echo "$name is undefined"; exit 1; }; done
"#;

/// Commits `./test`, and `defines` with the name `old`.
fn add_test(world: &World) {
    world.program("app/test", TEST);
    world.sh("echo old > defines; git add .; git commit -qm 'Add a test'; touch ../checked");
}

fn world() -> World {
    let world = World::with_gates();
    add_test(&world);
    world
}

/// Makes a manual tree for each of `names`, which commits `NAME.txt` with the subject `NAME`. Each has
/// one line more than the one before, so this is also the order in which they land.
fn trees(world: &World, names: &str) {
    for (lines, name) in (1..).zip(names.split(' ')) {
        world.tree(
            name,
            &format!(
                "seq {lines} | sed s/^/{name}/ > {name}.txt; git add .; git commit -qm {name}"
            ),
        );
    }
}

/// The subjects on `branch` since the test was added, oldest first.
fn log(world: &World, branch: &str) -> String {
    world.sh(&format!("git log --reverse --format=%s {branch} | tail -n +3 | paste -sd' '"))
}

/// The files that each run of the test has seen since the last call, sorted.
fn checked(world: &World) -> String {
    world.sh("sort ../checked | paste -sd,; : > ../checked")
}

#[track_caller]
fn assert_no_trial_tree(world: &World) {
    assert_eq!(world.sh("git worktree list | grep -c /trial || true; ls -d ../home/trees/*/trial* 2> /dev/null || true"), "0");
}
