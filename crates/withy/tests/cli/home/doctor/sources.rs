//! A repository that has been cloned again, restored from a backup or deleted under live trees.

use super::{WORK, findings, repairs, with_a_queued_job};
use crate::world::World;

const PUBLISH: &str = "git clone -q --bare . ../origin; git remote add origin ../origin";
const RECLONE: &str = "cd ..; rm -rf app; git clone -q origin app";

#[test]
fn slow_a_new_clone_gets_the_live_trees_even_if_the_repair_is_cut_short() {
    for point in ["doctor.registered", "doctor.indexed", "doctor.linked"] {
        let world = World::new();
        world.sh(PUBLISH);
        world.tree("work", "echo one > one; git add .; git commit -qm one; echo two > two");
        world.sh(RECLONE);
        world.withy("diff work").exits(3).says("withy doctor");
        world.run(world.withy_command("doctor --yes").env("WITHY_CRASH", point)).exits(99);
        repairs(&world, "app", "unregistered");
        assert_eq!(world.sh_in_tree("work", "git branch --show-current"), "withy/work");
        assert_eq!(world.sh("git worktree list | wc -l"), "2");
        world.sh("withy rm work; withy restore work; withy apply work");
        assert_eq!(world.source_status(), "?? one,?? two");
    }
}

#[test]
fn a_tree_whose_base_is_lost_takes_back_nothing_that_came_since() {
    let world = World::new();
    world.sh(&format!(
        "{PUBLISH}; git clone -q ../origin ../theirs
         (cd ../theirs; echo theirs > src/lib.txt; git commit -qam theirs; git push -q)
         echo unpushed > unpushed; git add .; git commit -qm unpushed"
    ));
    world.tree("work", WORK);
    world.sh(RECLONE);
    repairs(&world, "app", "unregistered");
    world.withy("apply work").ok();
    assert_eq!(world.source_status(), " M README.md,?? unpushed");
}

#[test]
fn a_sparse_tree_and_one_with_a_submodule_lose_and_delete_nothing() {
    let world = World::new();
    world.sh(&format!(
        "mkdir docs; echo page > docs/page; git add .; git commit -qm docs; {PUBLISH}"
    ));
    world.sh("withy new sparse --sparse docs");
    world.sh_in_tree("sparse", WORK);
    world.tree("nested", super::SUBMODULE);
    world.sh(RECLONE);
    assert_eq!(findings(&world, "app", "--yes"), "unregistered! unregistered!");
    world.withy("apply sparse").ok();
    assert_eq!(world.source_status(), " M README.md");
    assert_eq!(world.sh_in_tree("nested", "git status >/dev/null; cat sub/README.md"), "work");
}

#[test]
fn an_older_source_gets_later_trees_and_lets_removed_ones_go() {
    let world = World::new();
    world.tree("removed", "");
    world.sh("cp -a . ../backup; withy rm removed");
    world.tree("later", WORK);
    world.await_quiet();
    world.sh("cd ..; rm -rf app; mv backup app");
    world.sh("withy doctor --yes; withy doctor; withy restore removed; withy apply later");
    assert_eq!(world.source_status(), " M README.md");
}

#[test]
fn queued_jobs_and_groups_follow_a_source_that_is_moved_or_cloned_elsewhere() {
    for how in ["mv app new", "git clone -q app new; rm -rf app"] {
        let world = with_a_queued_job();
        world.sh(&format!("withy group add all .; cd ..; {how}; mkdir app"));
        world.sh_in("new", "withy doctor --yes; withy wait queued; withy apply queued; cat result");
        assert_eq!(world.entry("queued")["repo"], world.path("new").to_str().unwrap());
        world.withy("group ls --json").ok().says(world.path("new").to_str().unwrap());
    }
}

#[test]
fn without_a_repository_force_sets_the_files_aside() {
    let world = World::new();
    world.tree("work", WORK);
    world.sh("cd ..; rm -rf app; mkdir app");
    world.withy("doctor --yes").exits(1).says("withy rm work --force");
    world.withy("rm work --force").ok().says("lost+found");
    world.withy("forget work").ok();
    assert_eq!(findings(&world, "app", ""), "");
    assert_eq!(world.sh("cat ../home/lost+found/work-*/README.md"), "work");
}

#[test]
fn force_gives_up_interrupted_work_that_cannot_be_settled() {
    let world = World::new();
    world.sh("git worktree add -q ../side; cd ../side; withy new work");
    world.sh_in_tree("work", WORK);
    world.run(world.withy_command("apply work").env("WITHY_CRASH", "apply.intent")).exits(99);
    world.sh("rm -r ../side");
    world.withy("doctor --yes").exits(1).says("withy rm work --force");
    world.withy("rm work --force").ok().says("half done");
    world.withy("restore work").ok();
    assert_eq!(world.sh_in_tree("work", "cat README.md"), "work");
    assert_eq!(findings(&world, "app", ""), "");
}
