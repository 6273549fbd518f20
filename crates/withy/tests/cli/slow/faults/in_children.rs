//! Withy is killed while git runs a hook or a filter, which in your checkout survive it.

use std::fs::{self, File};

use super::scenarios::{self, Scenario};
use super::scene::Scene;
use super::{sweep, usual_code};
use crate::world::{World, until};

/// A hook that counts its calls. Call number `STRIKE` waits, then looks for the files that git was
/// given.
const PAUSE: &str = r#"#!/bin/sh
[ -n "$STRIKE" ] || exit 0
call=0; until mkdir "$WORLD/calls/$call" 2>/dev/null; do call=$((call + 1)); done
[ $call = "$STRIKE" ] || exit 0
given() { ls -d "$PWD" "${GIT_INDEX_FILE%/*}" "$GIT_OBJECT_DIRECTORY" "$GIT_DIR" 2>/dev/null; }
before=$(given)
# In a trial tree, it is ended with Withy.
[ -z "$WITHY_NAME" ] || touch "$WORLD/resumed"
touch "$WORLD/paused"
while [ -e "$WORLD/paused" ]; do sleep 0.02; done
[ "$(given)" = "$before" ] || echo "$before" > "$WORLD/cleared"
touch "$WORLD/resumed"
"#;

const INSTALL: &str = r#"
    rm -rf ../calls ../resumed; mkdir ../calls
    for hook in pre-merge-commit pre-commit commit-msg post-commit post-merge; do
        ln -sf "$WORLD/pause" .git/hooks/$hook
    done
    for way in clean smudge; do git config --global filter.pause.$way '"$WORLD/pause"; cat'; done
    echo 'README.md filter=pause' > .git/info/attributes"#;

/// Kills `command` at that call of a hook or filter, and has other commands try to clean up
/// meanwhile.
fn kill_in_child(scene: &Scene, command: &str, call: usize) -> bool {
    let world = &scene.world;
    world.program("pause", PAUSE);
    world.sh(INSTALL);
    let started = world.start_command(world.withy_command(command).env("STRIKE", call.to_string()));
    let is_paused = || world.path("paused").exists();
    until("it is paused or has ended", || is_paused() || !started.process().is_alive());
    if !is_paused() {
        started.finish().exits(usual_code(command));
        return false;
    }
    started.process().kill();
    world.withy("ls").ok();
    world.withy("gc --yes");
    fs::remove_file(world.path("paused")).unwrap();
    until("git has ended", || world.path("resumed").exists() && is_unlocked(world));
    assert!(!world.path("cleared").exists(), "cleared: {}", world.read("cleared"));
    true
}

fn is_unlocked(world: &World) -> bool {
    let locks = fs::read_dir(world.path("home/locks")).unwrap().map(|entry| entry.unwrap().path());
    let mut locks = locks.filter(|lock| !lock.ends_with("chores") && !lock.ends_with("keeper"));
    locks.all(|lock| File::open(lock).map_or(true, |lock| lock.try_lock().is_ok()))
}

#[test]
fn apply_as_a_merge() {
    sweep(&Scenario { min_points: 5, ..scenarios::MERGE }, kill_in_child);
}

#[test]
fn sync() {
    sweep(&Scenario { min_points: 2, ..scenarios::SYNC }, kill_in_child);
}

#[test]
fn conclude() {
    sweep(&Scenario { min_points: 1, ..scenarios::CONCLUDE }, kill_in_child);
}

#[test]
fn new() {
    sweep(&Scenario { min_points: 1, ..scenarios::NEW }, kill_in_child);
}
