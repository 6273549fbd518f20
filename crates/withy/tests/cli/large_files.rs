//! A large untracked file stays out of git, and the snapshot holds it.

use crate::world::World;

const DUMP: &str = "yes dump | head -c 11M > dump.dat; echo new > README.md";

#[track_caller]
fn assert_not_in_git(world: &World) {
    world.sh("! git cat-file -e $(yes dump | head -c 11M | git hash-object --stdin)");
}

#[test]
fn it_is_named_and_left_out_by_all_that_writes_to_the_repository() {
    let world = World::new();
    world.job("job", "--check true", DUMP).ok().says("over 10.0 MiB: dump.dat");
    world.job("other", "", "touch other").ok();
    world.sh("echo more >> src/lib.txt; git commit -qam more
        withy sync job; withy compare job other; withy checkpoint job");
    let diff = world.withy("diff job --stat").ok();
    assert!(!diff.stdout.contains("dump.dat") && diff.stderr.contains("dump.dat"), "{diff}");
    world.withy("apply job").ok().says("dump.dat");
    assert_eq!(world.dirt(), " M README.md");

    world.take_away("discard", "job");
    world.withy("restore job").ok();
    world.sh_in_tree("job", "yes dump | head -c 11M | cmp - dump.dat");
    assert_not_in_git(&world);
}

#[test]
fn a_job_without_a_checkpoint_names_it_too() {
    let world = World::new();
    world.job("job", "--no-branch", DUMP).ok().says("over 10.0 MiB: dump.dat");
    world.withy("apply job --merge").ok().says("dump.dat");
    assert_not_in_git(&world);
}

#[test]
fn it_is_included_once_it_is_added_or_if_lfs_tracks_it() {
    let world = World::new();
    world.sh("git lfs install --local; git lfs track '*.bin'; git add .; git commit -qm lfs");
    let script = format!("{DUMP}; git add -N dump.dat; cp dump.dat model.bin");
    world.job("job", "", &script).ok().never_says("left out");
    world.withy("apply job").ok();
    assert_eq!(world.dirt(), " M README.md,?? dump.dat,?? model.bin");
}
