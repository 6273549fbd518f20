//! A disk that is really full: a small tmpfs, in a mount namespace that ends with the test.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::process::Stdio;

use super::scene::Scene;
use crate::world::{World, on_a_small_disk, outside, until};

/// Fills all but `spare` bytes of the disk.
fn take_up_space(world: &World, spare: u64) {
    let mut filler = File::options().create(true).append(true).open(world.path("filler")).unwrap();
    assert_eq!(filler.write_all(&vec![0; 64 << 20]).unwrap_err().kind(), ErrorKind::StorageFull);
    filler.set_len(filler.metadata().unwrap().len() - spare).unwrap();
}

/// Fills the disk when `command` is at `point`, runs the next command on the full disk too, and
/// then frees the space.
pub(super) fn fill(scene: &Scene, command: &str, point: usize) -> bool {
    let world = &scene.world;
    let pause = outside().join("paused");
    let mut struck = world.withy_command(command);
    struck.env("WITHY_PAUSE", format!("{point}:{}", pause.display()));
    let mut child = struck.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until("it pauses or ends", || pause.exists() || child.try_wait().unwrap().is_some());
    let was_injected = pause.exists();
    if was_injected {
        take_up_space(world, 0);
        fs::remove_file(&pause).unwrap();
    }
    let output = child.wait_with_output().unwrap();
    println!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(
        output.status.code() == Some(super::usual_code(command))
            || (was_injected && matches!(output.status.code(), Some(1 | 3))),
        "{output:?}"
    );
    if was_injected {
        world.await_quiet();
        // With the ballast gone too, the recovery really has no room.
        let _ = fs::remove_file(world.path("home/ballast"));
        take_up_space(world, 0);
        assert!(matches!(world.withy("ls").code, Some(0 | 1)));
        fs::remove_file(world.path("filler")).unwrap();
    }
    was_injected
}

#[test]
fn removal_frees_a_disk_that_has_no_room_for_a_copy() {
    on_a_small_disk(|| {
        for spare in [0, 2 << 20] {
            let world = World::new();
            let path = world.tree(
                "big",
                "head -c 8M /dev/urandom > data; mkdir sealed; head -c 3M /dev/urandom > sealed/x.log
                 chmod 0 sealed/x.log; chmod 500 sealed; touch Cargo.toml; echo target >> .gitignore",
            );
            let before = world.describe_tree(&path);
            world.sh_in(&path, "mkdir target; head -c 30M /dev/zero > target/cache");
            take_up_space(&world, spare);

            world.withy("rm big").ok().says("Restorable until");
            world.collect_garbage();
            assert_eq!(world.sh("ls -A ../home/trees/*"), "");
            // The space of the cache is enough for a restore, which asks for twice its size.
            world.withy("restore big").ok();
            assert_eq!(world.describe_tree(&path), before);
        }
    });
}

#[test]
fn a_job_that_fills_the_disk_keeps_its_work() {
    on_a_small_disk(|| {
        let world = World::new();
        world.job("flood", "", "echo work > new; cat /dev/zero > $WORLD/filler").exits(1);
        world.await_quiet();
        fs::remove_file(world.path("filler")).unwrap();
        assert_eq!(world.states("flood"), "failed ready changed");
        world.withy("diff flood").ok().says("+work");
    });
}
