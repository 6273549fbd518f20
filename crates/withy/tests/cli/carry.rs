//! `--carry`: starting from the source's uncommitted changes.

use crate::world::World;

const DIRT: &str = "sed -i s/1/mine/ src/lib.txt; echo staged > staged; git add staged
                    echo untracked > untracked; rm README.md; echo secret > .env";

#[test]
fn the_job_starts_from_them_and_only_its_own_work_comes_back() {
    let world = World::new();
    world.sh(DIRT);
    let (before, dirt) = (world.source_state(), world.dirt());
    let script = "grep -q mine src/lib.txt; test ! -e README.md -a ! -e .env -a -e staged
                  sed -i s/9/job/ src/lib.txt; echo job >> untracked";
    world.job("work", "--carry --no-branch", script).ok().never_says("stay out");
    assert_eq!(world.source_state(), before);
    world.withy("diff work").ok().says("+job").never_says("+mine").never_says("staged");
    world.withy("apply work").ok();
    assert_eq!(
        world.sh("cat untracked src/lib.txt | xargs"),
        "untracked job mine 2 3 4 5 6 7 8 job"
    );
    assert_eq!(world.dirt(), dirt);
    world.withy("apply work --undo").ok();
    assert_eq!(world.source_state(), before);
}

#[test]
fn a_commit_holds_none_of_them_and_a_merge_is_refused() {
    let world = World::new();
    world.sh(DIRT);
    let dirt = world.dirt();
    world.job("work", "--carry", "sed -i s/9/job/ src/lib.txt").ok();
    world.changes_nothing("apply work --merge", 3).says("--commit");
    world.withy("apply work --commit").ok();
    assert_eq!(world.sh("git show --format= -U0 | grep '^[-+][^-+]' | xargs"), "-9 +job");
    assert_eq!(world.dirt(), dirt);
}

#[test]
fn work_that_builds_on_them_is_committed_only_after_them() {
    let world = World::new();
    world.sh("echo mine > new");
    world.job("work", "--carry", "echo job >> new").ok();
    world.changes_nothing("apply work --commit", 3).says("builds on").never_says("withy sync");
    world.sh("git add new; git commit -qm mine");
    world.withy("apply work --commit").ok();
    assert_eq!(
        (world.sh("git show HEAD:new | xargs"), world.dirt()),
        ("mine job".into(), "".into())
    );
}

#[test]
fn a_conflict_that_is_resolved_in_the_tree_stays_resolved() {
    let world = World::new();
    world.sh("echo mine > README.md; echo mine > new");
    world.job("work", "--carry", "echo job > README.md").ok();
    world.sh("echo later > README.md");
    world.changes_nothing("apply work", 3).says("withy sync work");
    world.sh("git commit -qam later");
    world.sh_in_tree("work", "git merge -q main || echo both > README.md; git commit -qam merge");
    world.withy("apply work --commit").ok();
    assert_eq!(
        (world.sh("git show HEAD:README.md"), world.dirt()),
        ("both".into(), "?? new".into())
    );
}

#[test]
fn they_go_on_top_of_another_base_unless_they_conflict() {
    let world = World::new();
    world.withy("new clean --carry").ok().says("no uncommitted changes");
    world.sh(
        "git switch -qc other; echo other > README.md; git commit -qam other; git switch -q main
              echo mine > new",
    );
    world.withy("new work --carry --base other").ok();
    world.collect_garbage();
    assert_eq!(world.sh_in_tree("work", "cat README.md new | xargs"), "other mine");
    assert_eq!(world.standing("work"), "ready unchanged");
    world.sh_in_tree("work", "echo job >> new");
    world.withy("apply work").ok();
    assert_eq!(world.sh("cat README.md new | xargs"), "old mine job");
    world.sh("echo mine > README.md");
    world.changes_nothing("new clash --carry --base other", 3).says("README.md");
}
