//! The power fails in the middle of a removal. A copy of the disk's image has only what had left
//! the kernel's caches by then, and recovery starts from that copy.

use std::fs::File;
use std::process::Command;

use super::scene::WORK;
use crate::world::{World, on_a_disk_image, outside};

/// With the journal committed, names and deletions are on the disk, but content may not be.
const CUT: &str = r#"cd "$0"; touch "$TMPDIR/other"; test "$1" = false || sync "$TMPDIR/other"
    cp --sparse=always image copy"#;
const REBOOT: &str =
    r#"cd "$0"; umount --lazy "$TMPDIR"; mv copy image; mount -o loop,commit=600 image "$TMPDIR""#;
/// The crash points of the command, then those of the keeper, which empties the trash.
const POINTS: [&str; 11] = [
    "remove.intent",
    "remove.moved",
    "snapshot.copied",
    "snapshot.sealed",
    "snapshot.written",
    "remove.decided",
    "remove.unregistered",
    "remove.branch-deleted",
    "trash.verified",
    "trash.adopted",
    "trash.deleted",
];

#[test]
fn a_removal_loses_nothing_as_root() {
    on_a_disk_image(|| {
        for point in POINTS {
            for journal_is_committed in [false, true] {
                println!("at {point}, with the journal committed: {journal_is_committed}");
                cut_at(point, journal_is_committed);
            }
        }
    });
}

fn cut_at(point: &str, journal_is_committed: bool) {
    let world = World::new();
    let path = world.tree("work", "true");
    world.await_quiet();
    let sync = || rustix::fs::syncfs(File::open(world.path("")).unwrap()).unwrap();
    sync();
    world.sh_in(&path, WORK);
    // Until the trash is deleted, Withy need only keep what the user had synced to the disk.
    if !point.starts_with("trash.") {
        sync();
    }
    let portrait = world.describe_tree(&path);

    let discard =
        world.interleave("discard work", point, || on_the_image(CUT, journal_is_committed));
    discard.finish().ok();
    world.await_quiet();
    on_the_image(REBOOT, false);

    world.withy("ls").ok().never_says("warning");
    world.withy("doctor --yes").ok();
    if world.entry("work")["tree"] != "ready" {
        world.collect_garbage();
        world.withy("restore work").ok();
    }
    world.assert_unchanged_tree(&path, &portrait);
    world.sh("git fsck --no-dangling");
}

fn on_the_image(script: &str, flag: bool) {
    let mut command = Command::new("sh");
    let output = command.args(["-ec", script]).arg(outside()).arg(flag.to_string()).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}
