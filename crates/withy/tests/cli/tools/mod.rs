//! Real package managers and build tools in a job. Each starts with a home that has no cache yet.

mod go;
mod home;
mod javascript;
mod jvm;
mod python;
mod registry;
mod rust;
mod variables;
mod writable;

use crate::world::World;

/// A world with the `pinned` programs on PATH.
fn world_with(pinned: &[&str]) -> World {
    let mut world = World::new();
    pinned.iter().for_each(|program| world.use_pinned(program));
    world
}

fn set(world: &mut World, name: &str, value: impl Into<String>) {
    world.environment.push((name.into(), value.into()));
}

fn commit(world: &World, ignored: &str) {
    world.sh(&format!("printf '%s\\n' {ignored} >> .gitignore; git add .; git commit -qm project"));
}

fn setup_script(world: &World, script: &str) {
    world.program("app/.withy/setup.sh", &format!("#!/bin/sh -e\n{script}\n"));
    world.withy("trust").ok();
}

/// Asserts that a job can neither change nor create the `files` in the user's home.
#[track_caller]
fn assert_closed(world: &World, files: &str) {
    let script = format!(
        "cd; for file in {files}; do
             if (mkdir -p $(dirname $file) && echo >> $file) 2> /dev/null; then echo wrote $file; fi
         done"
    );
    world.job("stray", "", &script).ok().never_says("wrote");
}
