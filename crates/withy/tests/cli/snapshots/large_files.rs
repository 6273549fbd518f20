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
    assert_eq!(world.source_status(), " M README.md");

    world.remove_and_collect("discard", "job");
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
    assert_eq!(world.source_status(), " M README.md,?? dump.dat,?? model.bin");
}

#[test]
fn one_that_was_applied_while_it_was_small_is_not_deleted() {
    let world = World::new();
    world.tree("work", "echo small > dump.dat");
    world.withy("apply work").ok();
    world.sh_in_tree("work", DUMP);
    for command in ["apply work", "apply work --commit"] {
        world.withy(command).ok().says("over 10.0 MiB: dump.dat");
        assert_eq!(world.sh("cat dump.dat README.md"), "small\nnew");
    }
    assert_not_in_git(&world);

    // Now the base has it, so it is a tracked file that has grown.
    world.sh("withy sync work; withy apply work; yes dump | head -c 11M | cmp - dump.dat");
}

#[test]
fn a_tree_with_one_has_not_landed_and_is_like_no_other() {
    let world = World::new();
    world.job("job", "--attempts 2", DUMP).ok();
    world.withy("apply job-1 --commit").ok();
    for tree in world.withy("compare --json").ok().json().as_array().unwrap() {
        assert!(tree["landed"] == false && tree["identical"][0].is_null(), "{tree:#}");
    }
}

#[test]
fn it_is_not_carried() {
    let world = World::new();
    world.sh(DUMP);
    world.withy("new work --carry").ok().says("not carried").says("dump.dat");
    assert_eq!(world.sh_in_tree("work", "test ! -e dump.dat; cat README.md"), "new");
    assert_not_in_git(&world);
}
