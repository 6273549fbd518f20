//! Where trees go, and the room that they need there.

use std::fs::File;

use crate::world::World;

const TOO_MUCH: &str = "[disk]\nreserve = '1000TiB'\n";

/// Fills the volume without writing a byte, as the claim of another creation does.
fn claim_all(world: &World) -> File {
    let name = world.sh("withy ls >&2; echo home/claims/$(stat -c %d .)-1000000000000000-other");
    let claim = File::create(world.path(name)).unwrap();
    claim.lock().unwrap();
    claim
}

#[test]
fn the_default_reserve_is_a_tenth_of_the_volume_within_bounds() {
    let world = World::new();
    world.write("home/config.toml", "");
    let total: u64 = world.sh("echo $(( $(stat -fc '%b * %S' .) ))").parse().unwrap();
    let gib = (total / 10).clamp(4 << 30, 16 << 30) as f64 / f64::from(1 << 30);
    let _claim = claim_all(&world);
    world.withy("new work").exits(3).says(&format!(" {gib:.1} GiB is its reserve"));
}

#[test]
fn without_room_nothing_is_made_and_the_refusal_has_the_numbers() {
    let world = World::new();
    world.job("idle", "", "head -c 3000000 /dev/zero > big").ok();
    world.sh("withy new gone; withy rm gone");
    world.await_quiet();
    world.write("home/config.toml", format!("{TOO_MUCH}[gc]\nidle = '0s'\n"));
    world
        .changes_nothing("new work", 3)
        .says("1000.0 TiB is its reserve")
        .says("twice 12.0 KiB is for this tree")
        .says("`withy gc --yes` would free about 2.9 MiB");
    world.changes_nothing("run -- true", 3).says("reserve");
    world.changes_nothing("restore gone", 3).says("reserve");
    assert_eq!(world.withy("ls --all --json").json().as_array().unwrap().len(), 2);
    assert_eq!(world.sh("ls ../home/trees/*"), "idle");
}

#[test]
fn copies_and_creations_under_way_count() {
    let world = World::new();
    world.sh("truncate -s 1M big.log; echo big.log > .worktreeinclude");
    let meanwhile = || {
        world.write("home/config.toml", TOO_MUCH);
        let refusal = world.withy("new second").exits(3);
        refusal.says("twice 1.0 MiB is for this tree").says("twice 1.0 MiB is for other trees");
    };
    world.interleave("new first", "create.registered", meanwhile).finish().ok();
    world.withy("new third").exits(3).says("twice 0 B is for other trees");
}

#[test]
fn room_is_checked_again_before_the_copies_and_before_the_script() {
    for point in ["create.stat-cached", "create.provided"] {
        let world = World::new();
        world.program("app/.withy/setup.sh", "#!/bin/sh\ntouch $WITHY_SOURCE_TREE_PATH/../ran\n");
        world.sh("touch .env; echo .env > .worktreeinclude; withy trust");
        let mut claim = None;
        let fill = || drop(claim.replace(claim_all(&world)));
        world.interleave("new work", point, fill).finish().exits(1).says("for other trees");
        assert!(!world.path("ran").exists());
        assert_eq!(world.entry("work")["tree"], "removed");
    }
}

#[test]
fn the_root_is_absolute_or_below_the_users_home_and_outside_the_source() {
    let world = World::new();
    let set = |root: &str| world.configure(&format!("[trees]\nroot = '{root}'"));
    set("~/my trees");
    let first = world.tree("first", "");
    assert!(first.starts_with(world.path("user/my trees")));
    set(world.path("elsewhere/deep").to_str().unwrap());
    assert!(world.tree("second", "").starts_with(world.path("elsewhere/deep")));
    world.sh("withy rm first; ln -s app/src ../link");
    for inside in ["app/trees", "link/trees", "none/../app/trees"] {
        set(world.path(inside).to_str().unwrap());
        world.changes_nothing("new third", 2).says("inside the source");
    }
    set("trees");
    world.withy("new third").exits(2).says("line 2");
    world.configure("");
    world.withy("restore first").ok();
    assert_eq!(world.tree_path("first"), first);
}
