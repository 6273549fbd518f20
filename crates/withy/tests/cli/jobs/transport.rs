//! The host protocol over a transport other than ssh: a child process with a home of its own.

use crate::world::{World, until};

/// A world whose host `near` has its home and its clone in `far`. Any use of `ssh` fails.
fn with_local_host() -> World {
    let world = World::with_gates();
    world.program("bin/ssh", "#!/bin/sh\nexit 255\n");
    world.sh("git clone -q . ../far/app");
    world.write("far/home/config.toml", "[disk]\nreserve = 0\n");
    let [home, here, there] = ["far/home", "app", "far/app"].map(|path| world.path(path));
    world.configure(&format!("[hosts.near]\nlocal = {home:?}\nrepos = {{ {here:?} = {there:?} }}"));
    world
}

fn await_quiet_host(world: &World) {
    world.await_no_host_sync();
    let lock = std::fs::File::open(world.path("far/home/locks/keeper")).unwrap();
    until("the host's keeper has exited", || lock.try_lock_shared().is_ok());
}

#[test]
fn a_job_is_sent_watched_and_fetched() {
    let world = with_local_host();
    world.sh("echo unpushed > README.md && git commit -qam unpushed");
    let script = "cat README.md; echo new > result; hold job";
    world.job("job", "-d --host near --check 'test -s result'", script).ok();
    world.held_at("job");
    world.await_status("job", "running");
    world.withy("diff job").ok().says("+new");
    let path = world.entry("job")["job"]["remote"]["path"].take();
    assert!(path.as_str().unwrap().contains("/far/home/"), "{path}");

    world.open_gate("job");
    assert_eq!(world.withy("wait job --json").ok().column("/check/state"), "passed");
    assert_eq!(world.withy("logs job --raw").ok().stdout, "unpushed\n");
    world.withy("apply job").ok();
    assert_eq!(world.read("app/result"), "new\n");
    await_quiet_host(&world);
}

#[test]
fn a_stop_reaches_the_host() {
    let world = with_local_host();
    world.job("job", "-d --host near", "hold job").ok();
    let held = world.held_at("job");
    world.withy("stop job").ok();
    assert_eq!(world.entry("job")["job"]["status"], "cancelled");
    assert!(!held.is_alive());
    await_quiet_host(&world);
}

#[test]
fn the_transport_explains_its_own_failure() {
    let world = with_local_host();
    world.write("far/home/config.toml", "broken");
    let run = world.withy("run --host near -- true").exits(1);
    run.says("near cannot be reached").says("`local` must name").never_says("ssh");
}
