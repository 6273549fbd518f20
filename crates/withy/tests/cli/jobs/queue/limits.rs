//! A job has the resource limits and priorities of its submitter, whoever has started the keeper.

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

use crate::world::{World, until};

/// Prints all that a process inherits, but for the mark.
const SHOW: &str = "#!/bin/sh
grep -v 'file locks' /proc/self/limits; grep Cpus_allowed_list /proc/self/status
nice; ionice; cat /proc/self/oom_score_adj; chrt -p $$ | cut -d: -f2
";

/// Shell code that sets limits for the command after it. Neither of the last two covers the other.
const PLAIN: &str = "";
const TIGHT: &str = "ulimit -f 20000 -n 64 -t 600; ulimit -Ss 4000
    echo 900 > /proc/self/oom_score_adj
    taskset -c $(taskset -cp $$ | grep -o '[0-9]*$') ionice -c 2 -n 7 chrt -b 0 nice -n 2";
const SMALL: &str = "ulimit -f 20000;";
const FEW: &str = "ulimit -n 64; nice -n 1";

/// A world whose processes cannot raise their limits, even as root.
fn unprivileged(world: World) -> World {
    for power in [CapabilitySet::SYS_NICE, CapabilitySet::SYS_RESOURCE] {
        let _ = remove_capability_from_bounding_set(power);
    }
    world.program("bin/show", SHOW);
    assert_eq!(world.sh("nice -n 2 nice -n -1 nice 2>/dev/null"), world.sh("nice -n 2 nice"));
    world
}

fn submit(world: &World, limits: &str, name: &str, script: &str) {
    world.sh(&format!("{limits} withy run -d --name {name} -- sh -c '{script}'"));
}

#[track_caller]
fn assert_has(world: &World, name: &str, limits: &str) {
    world.withy(&format!("wait {name}")).ok();
    assert_eq!(world.sh_in_tree(name, "cat seen"), world.sh(&format!("{limits} ../bin/show")));
}

#[test]
fn slow_queued_jobs_keep_theirs_whoever_comes_first() {
    for order in [[PLAIN, TIGHT, SMALL, FEW], [TIGHT, FEW, SMALL, PLAIN]] {
        let world = unprivileged(World::with_gates());
        world.configure("[jobs]\nlimit = 1");
        submit(&world, order[0], "first", "hold first");
        for (index, limits) in order.into_iter().enumerate() {
            submit(&world, limits, &format!("job-{index}"), "show > seen");
        }
        world.open_gate("first");
        for (index, limits) in order.into_iter().enumerate() {
            assert_has(&world, &format!("job-{index}"), limits);
        }
        world.await_quiet();
        until("the standbys have left", || world.sh("find ../home -type s").is_empty());
    }
}

#[test]
fn slow_a_job_that_the_keeper_does_not_cover_passes_its_own_on() {
    let world = unprivileged(World::with_gates());
    submit(&world, SMALL, "first", "hold first");
    let script = "hold parent; show > seen; withy run --name child -- sh -c \"show > seen\"";
    submit(&world, FEW, "parent", script);
    world.held_at("parent").parent("-c").parent("__runner").parent("__standby");
    world.open_gate("parent");
    assert_has(&world, "parent", FEW);
    assert_has(&world, "child", FEW);
}

#[test]
fn slow_they_hold_after_a_usage_limit_and_a_message_brings_the_senders() {
    let (world, _model) = World::with_agents();
    let world = unprivileged(world);
    submit(&world, "ulimit -f 400000;", "first", "hold first");
    world.write("limit", "");
    world.sh("ulimit -n 999; nice -n 1 withy run -d --agent codex --name job \
              \"LIMIT-WHILE: $WORLD/limit\nRUN: $WORLD/bin/show > seen\"");
    until("it waits", || world.entry("job")["job"]["queued_for"]["reason"] == "usage_limit");
    world.sh("rm ../limit");
    world.shorten_usage_limits();
    assert_has(&world, "job", "ulimit -n 999; nice -n 1");

    world.sh("ulimit -n 1500; withy send job 'RUN: $WORLD/bin/show > seen'");
    assert_has(&world, "job", "ulimit -n 1500;");
}

#[test]
fn slow_a_keeper_with_few_descriptors_hands_over_to_one_with_more() {
    let world = unprivileged(World::with_gates());
    submit(&world, "ulimit -n 40;", "first", "hold first");
    let old = world.held_at("first").parent("-c").parent("__runner").parent("__keeper");
    let convoy = world.convoy("--name many --attempts 2", "hold $WITHY_NAME");
    let new = world.held_at("many-1").parent("__runner").parent("__standby");

    // The old one has kept no part of the lock.
    new.kill();
    world.await_quiet();
    assert!(old.is_alive());
    ["first", "many-1", "many-2"].into_iter().for_each(|gate| world.open_gate(gate));
    world.withy(&format!("wait first {convoy}")).ok();
    until("the old keeper has left", || !old.is_alive());
}

#[test]
fn slow_the_chores_write_files_that_are_too_large_for_a_stranger() {
    let world = unprivileged(World::with_gates());
    world.repositories("large");
    world.sh_in("large", "head -c 21M /dev/zero > big; git add big; git commit -qm big");
    submit(&world, SMALL, "first", "hold first");
    world.held_at("first");
    world.sh_in("large", "withy warm; withy new");
    let spares = "find ../home -path '*spare*' -name big -size 21M 2>/dev/null || true";
    until("there is a spare again", || !world.sh(spares).is_empty());
}

#[test]
fn a_limit_on_the_size_of_files_ends_only_the_program_that_exceeds_it() {
    let world = World::new();
    let script = "head -c 5M /dev/zero > big; echo $?; rm big";
    world.sh(&format!("ulimit -f 4000; withy run --name job -- sh -c '{script}'"));
    assert_eq!(world.entry("job")["job"]["answer"], "153");
    assert_eq!(world.sh("find ../home -name ballast -empty"), "");
}

#[test]
fn no_signal_is_ignored_because_the_keepers_starter_did() {
    let world = World::new();
    world.sh("trap '' INT HUP RTMIN+3; withy run --name job -- grep SigIgn /proc/self/status");
    let answer = world.entry("job")["job"]["answer"].take();
    let ignored = answer.as_str().unwrap().strip_prefix("SigIgn:\t").unwrap();
    // glibc keeps signals 32 and 33 for itself, and its `posix_spawn` leaves them ignored.
    assert_eq!(u64::from_str_radix(ignored, 16).unwrap() & !(0b11 << 31), 0);
}
