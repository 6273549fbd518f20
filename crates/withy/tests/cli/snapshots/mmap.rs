//! Writes through a shared mapping, which may change no timestamp.

use std::io::Read;
use std::process::Stdio;

use crate::world::{World, on_a_small_disk};

/// Reading first maps the page writable, so that tmpfs does not notice the write.
fn edit(file: &str) -> String {
    format!(
        "python3 -c \"import mmap; f = open('{file}', 'r+b'); m = mmap.mmap(f.fileno(), 0)
m[0:3] = m[0:3].upper()\""
    )
}

/// Git reads a file from the second of its index whatever the stat says.
const AGE_THE_INDEX: &str = "touch -d '+1 minute' $(git rev-parse --git-path index)";

#[test]
fn on_tmpfs_an_edit_is_shown_saved_and_committed() {
    on_a_small_disk(|| {
        let world = World::new();
        let path = world.tree("work", &format!("{AGE_THE_INDEX}; {}", edit("README.md")));
        assert_eq!(world.sh_in(&path, "git --no-optional-locks status -s"), "");
        assert_eq!(world.states("work"), "ready changed");
        world.withy("diff work").ok().says("+OLD");
        world.withy("checkpoint work").ok();
        assert_eq!(world.sh("git show withy/work:README.md"), "OLD");
        world.remove_and_collect("rm", "work");
        world.withy("restore work").ok();
        assert_eq!(world.read(path.join("README.md")), "OLD\n");
    });
}

#[test]
fn on_tmpfs_an_edit_after_the_snapshot_puts_the_tree_back() {
    on_a_small_disk(|| {
        let world = World::new();
        let path = world.tree("work", "");
        let late = format!("cd ../home/trees/*/.trash-*; {}", edit("README.md"));
        world.interleave("rm work", "remove.decided", || _ = world.sh(&late)).finish().ok();
        world.await_quiet();
        assert_eq!(world.read(path.join("README.md")), "OLD\n");
    });
}

#[test]
fn on_tmpfs_an_edited_spare_is_not_restored_into() {
    on_a_small_disk(|| {
        let world = World::new();
        let path = world.tree("work", "");
        world.remove_and_collect("rm", "work");
        world.sh(&format!("withy warm; cd ../home/trees/*/.spare-*; {}", edit("README.md")));
        world.withy("restore work").ok();
        assert_eq!(world.read(path.join("README.md")), "old\n");
    });
}

#[test]
fn an_edit_of_a_page_that_was_dirty_before_the_tree_was_adopted_comes_back() {
    let world = World::new();
    world.sh("git worktree add -q -b work ../work
        python3 -c \"import mmap, os; f = open('../work/README.md', 'r+b'); m = mmap.mmap(f.fileno(), 0)
m[0:3] = b'old'; assert os.system('withy adopt ../work') == 0; m[0:3] = b'new'\"");
    world.withy("rm work").ok();
    world.collect_garbage();
    world.withy("restore work").ok();
    assert_eq!(world.read("work/README.md"), "new\n");
}

#[test]
fn the_undo_of_a_direct_job_brings_back_an_edit_that_the_index_has_missed() {
    let world = World::new();
    world.sh(&format!(
        "python3 -c \"import mmap, os; f = open('README.md', 'r+b'); m = mmap.mmap(f.fileno(), 0)
m[0:3] = b'old'; assert os.system('git add README.md') == 0; m[0:3] = b'new'\"; {AGE_THE_INDEX}"
    ));
    world.job("here", "--direct --yes", "echo theirs > README.md").ok();
    world.withy("apply here --undo").ok();
    assert_eq!(world.read("app/README.md"), "new\n");
}

#[test]
fn a_mapping_without_a_descriptor_keeps_the_tree() {
    let world = World::new();
    let path = world.tree("work", "");
    let script = "import ctypes as c, mmap, os, subprocess, sys
file = os.open(sys.argv[1], os.O_RDWR)
c.CDLL(None).mmap(None, c.c_size_t(4), mmap.PROT_WRITE, mmap.MAP_SHARED, file, c.c_long(0))
os.close(file); print(flush=True); sys.stdin.read()";
    let mut mapper = world.command("python3");
    mapper.args(["-c", script]).arg(path.join("README.md"));
    let mut mapper = mapper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    mapper.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    world.withy("rm work").exits(3).says("python");
    assert!(mapper.wait().unwrap().success());
    world.withy("rm work").ok();
}
