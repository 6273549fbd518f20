//! What Withy does with a tree while that has a private git directory.

mod delegation;
mod reading;
mod upkeep;

use crate::world::{World, until};

/// A commit, a stash entry and a staged file, all of them only in the private git directory.
const WORK: &str = "
    echo one > one; git add .; git commit -qm one
    echo stashed-by-job > README.md; git stash -q
    echo staged > two; git add two; rm two; echo loose > three";

/// Starts the job `job`, which runs `first`, and `then` once [`resume`] is called.
#[track_caller]
fn pause(world: &World, first: &str, then: &str) {
    let wait = "touch $WORLD/waiting; while [ -e $WORLD/waiting ]; do sleep 0.02; done";
    world.tell("run -d --name job -- bash -euc", &format!("{first}\n{wait}\n{then}")).ok();
    until("the job waits", || world.path("waiting").exists());
}

#[track_caller]
fn resume(world: &World) {
    world.sh("rm ../waiting");
    world.withy("wait job").ok();
}
