//! `--carry`: starting from the source's uncommitted changes.

use crate::world::World;

const UNCOMMITTED: &str = "sed -i s/1/mine/ src/lib.txt; echo staged > staged; git add staged
                    echo untracked > untracked; rm README.md; echo secret > .env";

#[test]
fn the_job_starts_from_them_and_only_its_own_work_comes_back() {
    let world = World::new();
    world.sh(UNCOMMITTED);
    let (before, uncommitted) = (world.source_state(), world.source_status());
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
    assert_eq!(world.source_status(), uncommitted);
    world.withy("apply work --undo").ok();
    assert_eq!(world.source_state(), before);
}

#[test]
fn a_commit_holds_none_of_them_and_a_merge_is_refused() {
    let world = World::new();
    world.sh(UNCOMMITTED);
    let uncommitted = world.source_status();
    world.job("work", "--carry", "sed -i s/9/job/ src/lib.txt").ok();
    world.changes_nothing("apply work --merge", 3).says("--commit");
    world.withy("apply work --commit").ok();
    assert_eq!(world.sh("git show --format= -U0 | grep '^[-+][^-+]' | xargs"), "-9 +job");
    assert_eq!(world.source_status(), uncommitted);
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
        (world.sh("git show HEAD:new | xargs"), world.source_status()),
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
        (world.sh("git show HEAD:README.md"), world.source_status()),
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
    assert_eq!(world.states("work"), "ready unchanged");
    world.sh_in_tree("work", "echo job >> new");
    world.withy("apply work").ok();
    assert_eq!(world.sh("cat README.md new | xargs"), "old mine job");
    world.sh("echo mine > README.md");
    world.changes_nothing("new clash --carry --base other", 3).says("README.md");
}

#[test]
fn a_second_apply_adds_to_one_that_was_committed_with_them() {
    for before in ["true", "withy sync work"] {
        let world = World::new();
        world.sh("sed -i s/1/mine/ src/lib.txt; withy new work --carry");
        world.sh_in_tree("work", "echo first >> src/lib.txt");
        world.sh("withy apply work; git commit -qam all");
        world.sh_in_tree("work", "echo second >> src/lib.txt");
        world.sh(&format!("{before}; withy apply work"));
        assert_eq!(world.sh("xargs < src/lib.txt"), "mine 2 3 4 5 6 7 8 9 first second");
    }
}

#[test]
fn slow_a_tree_that_is_stacked_on_them_never_commits_or_publishes_them() {
    let world = World::new();
    world.configure("[close]\nenabled = true");
    world.sh("git init -q --bare ../origin; git remote add origin ../origin");
    world.sh("git update-index --skip-worktree README.md; echo hunter2 > README.md");
    world.job("first", "--carry", "touch one").ok();
    world.job("second", "--base withy/first", "touch two").ok();
    for _ in ["before a sync", "after it"] {
        world.changes_nothing("apply second --merge", 3).says("carried");
        world.withy("close second --yes").exits(3).says("carried");
        world.sh("git commit -q --allow-empty -m later; withy sync second");
    }
    world.withy("diff second").ok().never_says("hunter2");
    world.withy("apply second --commit").ok();
    assert_eq!(world.sh("git diff --name-only HEAD~3 HEAD"), "two");
    world.withy("rm --all").ok();
}

#[test]
fn only_the_trees_branch_leads_to_uncommitted_changes() {
    let world = World::new();
    world.sh("echo hunter2 > README.md; withy new work --carry; withy new plain");
    world.sh_in_tree("plain", "touch plain");
    world.sh_in_tree("work", "touch work; git switch -q --detach main; git branch -qD withy/work");
    world.sh("withy apply plain; withy apply plain --commit");
    let reachable = "git rev-list --all --objects | cut -c-40 | git cat-file --batch";
    assert!(!world.sh(&format!("{reachable} | tr -cd '[:print:]'")).contains("hunter2"));
    assert_eq!(world.sh("git log --all --format=%s | sort -u | grep -c Withy || true"), "0");

    world.collect_garbage();
    world.withy("diff work").ok().says("-hunter2");
    world.sh("withy apply plain --undo; withy apply plain --undo");
    assert_eq!(world.source_status(), " M README.md");
}

#[test]
fn the_refs_that_an_earlier_version_made_are_replaced() {
    let world = World::new();
    world.sh("echo hunter2 > README.md; withy new work --carry");
    world.sh_in_tree("work", "touch work");
    world.sh(
        "withy apply work; rm ../home/data/*/landings/*/objects.bundle .git/objects/pack/*.keep
         ref() { git for-each-ref --format='%(refname)' refs/withy/trees | grep /$1$; }
         files=$(export GIT_INDEX_FILE=../index; git add -A; git write-tree)
         git update-ref $(ref head | sed s/head$/trees/) $(git commit-tree -m Kept $files)
         git update-ref $(ref base) withy/work",
    );
    world.sh_in_tree("work", "git add work; git commit -qm work");
    world.withy("new stacked --base withy/work").ok();
    let id = world.entry("stacked")["id"].clone();
    world.sh(&format!("git update-ref refs/withy/trees/{id}/base withy/work"));
    world.withy("gc --yes").ok();
    let pinned = "git log -p --glob=refs/withy | grep -c -e hunter2 -e Kept || true";
    assert_eq!(world.sh(pinned), "0");
    world.collect_garbage();
    world.withy("apply work --undo").ok();
    assert_eq!(world.source_status(), " M README.md");
}

#[track_caller]
fn assert_no_pin_reveals_them(world: &World) {
    assert_eq!(world.sh("git log -p --glob=refs/withy | grep -c hunter2 || true"), "0");
}

#[test]
fn slow_no_pin_of_a_stacked_tree_leads_to_them() {
    let world = World::new();
    world.sh("echo hunter2 > README.md");
    world.job("first", "--carry", "touch one").ok();
    world.job("second", "--base withy/first", "touch two").ok();
    world.withy("new third --base withy/second").ok();
    world.sh("withy apply second --commit; withy sync second");
    assert_no_pin_reveals_them(&world);

    // Nothing but what was kept for it holds the base of the third now.
    world.sh_in_tree("third", "git switch -q --detach main; git branch -qD withy/third");
    world.sh("withy apply second --undo; withy discard first second");
    world.collect_garbage();
    world.withy("diff third").ok().says("-hunter2");
    world.withy("restore second").ok();
    world.sh("git fsck --no-dangling --no-reflogs");
    assert_no_pin_reveals_them(&world);
}

#[test]
fn nor_does_one_of_a_direct_job_that_has_committed_them() {
    let world = World::new();
    world.sh("echo hunter2 > README.md");
    world.job("here", "--direct --yes", "touch made; git add .; git commit -qm all").ok();
    world.withy("apply here --undo").ok();
    assert_no_pin_reveals_them(&world);
    world.collect_garbage();
    world.withy("apply here").ok();
    assert_eq!(world.sh("git show HEAD:README.md"), "hunter2");
}
