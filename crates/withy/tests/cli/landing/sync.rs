//! `withy sync`: the merge, its conflicts, and the base afterwards.

use crate::world::World;

/// Asserts the tree's base, and the files in which it differs from that.
#[track_caller]
fn assert_stands(world: &World, name: &str, base: &str, files: &str) {
    assert_eq!(world.entry(name)["base"], world.sh(&format!("git rev-parse {base}")));
    assert_eq!(changed(world, name), files);
}

fn changed(world: &World, name: &str) -> String {
    let diff = world.withy(&format!("diff {name} --json")).ok().json();
    let files = diff["diffstat"]["files"].as_array().unwrap().iter();
    files.map(|file| file["path"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Syncs, and gives the snapshot that came first.
#[track_caller]
fn sync(world: &World, args: &str, code: i32) -> String {
    let run = world.withy(&format!("sync {args} --json")).exits(code);
    run.json()[0]["sync"]["snapshot"].as_str().unwrap().into()
}

fn commit(world: &World, script: &str) {
    world.sh(&format!("{script}; git add -A; git commit -qm source"));
}

#[test]
fn slow_uncommitted_work_stays_so_and_the_base_follows_every_restore() {
    let world = World::new();
    let work = "echo kept > kept; git add .; git commit -qm kept; echo secret > .env
                sed -i s/1/staged/ src/lib.txt; git add .; sed -i s/3/unstaged/ src/lib.txt; echo new > new";
    world.tree("work", work);
    world.withy("sync work").ok().says("up to date");
    commit(
        &world,
        "sed -i s/9/nine/ src/lib.txt; git rm -q README.md; echo theirs > .env; git add -f .env",
    );
    world.withy("sync work").exits(3).says("in the way");
    commit(&world, "git rm -q .env");

    let before = sync(&world, "work", 0);
    let state = "git status --short; git log -1 --format=%s; xargs < src/lib.txt; git show :src/lib.txt | xargs";
    let synced = "MM src/lib.txt\n?? new\nMerge branch 'main'\nstaged 2 unstaged 4 5 6 7 8 nine\nstaged 2 3 4 5 6 7 8 nine";
    assert_eq!(world.sh_in_tree("work", state), synced);
    assert_stands(&world, "work", "main", "kept new src/lib.txt");

    world.withy("rm work").ok();
    world.collect_garbage();
    world.sh(&format!("withy restore work; withy restore work --snapshot {before} --as fork"));
    assert_eq!(world.sh_in_tree("work", state), synced);
    assert_stands(&world, "work", "main", "kept new src/lib.txt");
    assert_stands(&world, "fork", "main~2", "kept new src/lib.txt");

    // The rewind takes the source's commits out of the tree, which is not the tree's work.
    world.sh(&format!("withy apply work; withy restore work --snapshot {before}"));
    assert_stands(&world, "work", "main~2", "kept new src/lib.txt");
    world.changes_nothing("apply work", 0).says("nothing new");
    world.withy("doctor").ok();
}

#[test]
fn slow_earlier_applies_and_carried_changes_are_not_taken_for_work() {
    for options in ["", "--commit", "--merge"] {
        let world = World::new();
        world.tree("work", "sed -i s/1/first/ src/lib.txt");
        world.withy(&format!("apply work {options}")).ok();
        world.sh_in_tree("work", "sed -i s/first/second/ src/lib.txt");
        world.sh("echo theirs > README.md; git commit -qm theirs README.md");
        sync(&world, "work", 0);
        assert_stands(&world, "work", "main", "src/lib.txt");
        world.sh(&format!(
            "echo later > README.md; git commit -qm later README.md; withy apply work {options}"
        ));
        assert_eq!(world.sh("head -qn1 README.md src/lib.txt"), "later\nsecond", "{options}");
    }

    let world = World::new();
    world.sh("echo private > notes; echo draft > README.md");
    world.job("work", "--carry", "sed -i s/1/one/ src/lib.txt").ok();
    world.sh("echo final > README.md; git commit -qam final");
    sync(&world, "work", 0);
    assert_eq!(changed(&world, "work"), "src/lib.txt");
    assert_eq!(world.sh_in_tree("work", "cat notes README.md"), "private\nfinal");
    world.withy("sync work").ok().says("up to date");
    world.withy("apply work --merge").exits(3).says("carried");
    world.withy("apply work --commit").ok();
    assert_eq!(world.source_status(), "?? notes");
}

#[test]
fn a_sparse_tree_stays_sparse_and_a_foreign_base_is_pointed_out() {
    let world = World::new();
    world.sh(
        "git switch -qc side; echo side > side; git add .; git commit -qm side; git switch -q main",
    );
    commit(&world, "mkdir docs; echo old > docs/page");
    world.sh("withy new sparse --sparse src; withy new other --base side~0");
    commit(&world, "echo new > docs/page; echo new > src/lib.txt");
    world.withy("sync sparse other").ok().says("does not count as its work");
    assert_eq!(
        world.sh_in_tree("sparse", "ls; cat src/lib.txt; git status --short"),
        "README.md\nsrc\nnew"
    );
    assert_eq!(world.sh("git rev-parse withy/sparse"), world.sh("git rev-parse main"));
    assert_stands(&world, "sparse", "main", "");
    assert_eq!(changed(&world, "other"), "");
    assert_eq!(world.sh_in_tree("other", "cat side docs/page"), "side\nnew");
}

#[test]
fn slow_without_an_agent_conflicts_are_refused_or_resolved_by_hand() {
    let world = World::new();
    world.job("work", "--no-checkpoint", "echo ours > README.md").ok();
    commit(&world, "echo theirs | tee README.md > theirs");
    let portrait = world.describe_tree(&world.tree_path("work"));
    world.withy("sync work").exits(3).says("\n  README.md\n").says("--by-hand");
    assert_eq!(world.describe_tree(&world.tree_path("work")), portrait);

    sync(&world, "work --by-hand", 1);
    assert_eq!(world.sh_in_tree("work", "git merge --abort; cat README.md"), "ours");
    assert_stands(&world, "work", "main~", "README.md");

    sync(&world, "work --by-hand", 1);
    world.sh("withy rm work; withy restore work");
    assert_stands(&world, "work", "main", "README.md");
    world.changes_nothing("apply work", 3).says("README.md (changed on both sides)");
    world.withy("checkpoint work").exits(3).says("conflict markers in README.md");
    world.sh_in_tree("work", "git commit -qa --no-edit");
    world.changes_nothing("apply work", 3).says("conflict markers");
    world.sh_in_tree("work", "echo both > README.md");
    world.withy("apply work").ok();
    assert_eq!(world.source_status(), " M README.md");
}

#[test]
fn slow_a_sandboxed_agent_resolves_conflicts_in_the_files() {
    let (world, _model) = World::with_agents();
    world
        .tell("run --name work --agent codex", "RUN: echo ours | tee README.md > src/lib.txt")
        .ok();
    commit(&world, "git rm -q src/lib.txt; echo theirs > README.md");

    world
        .tell("sync work -m", "SAY: done")
        .exits(1)
        .says("still has conflict markers in README.md");
    // A turn that fails concludes nothing, even if no marker is left.
    world.sh_in_tree("work", "echo half > README.md");
    world
        .tell("sync work -m", "FAIL: 400")
        .exits(1)
        .says("src/lib.txt (the source has no such file)");
    world.changes_nothing("apply work", 3).says("still open");

    world
        .tell("sync work -m", "RUN: echo both > README.md; rm src/lib.txt")
        .ok()
        .says("its agent resolved");
    assert_eq!(
        world.sh_in_tree("work", "git status --short; git rev-parse HEAD^2"),
        world.sh("git rev-parse main")
    );
    assert_stands(&world, "work", "main", "README.md");
    world.withy("apply work --merge").ok();
    assert_eq!(world.read("app/README.md"), "both\n");
}

#[test]
fn slow_a_marker_in_a_large_file_stops_an_apply_unless_the_base_has_it() {
    let world = World::new();
    let mark = "printf '\\n>>>>>>> refs/withy/trees/x\\n' >>";
    world.sh(&format!("truncate -s 65M large; {mark} large; git add large; git commit -qm large"));
    let path = world.tree("work", &format!("{mark} large; {mark} small"));
    world.withy("apply work").exits(3).says("conflict markers").says("large").says("small");
    world.sh_in(&path, "git checkout large; echo end >> large; rm small");
    world.withy("apply work").ok();
    assert_eq!(world.sh("tail -c 4 large"), "end");
}

/// A job and its source that have changed a binary file and a deleted one, which get no markers.
fn conflict_without_markers(world: &World) {
    commit(world, "printf 'old\\0' > logo");
    let work = "RUN: printf 'agent\\0' > logo; echo more >> README.md";
    world.tell("run --name work --agent codex --access full", work).ok();
    commit(world, "printf 'mine\\0' > logo; rm README.md");
}

#[test]
fn slow_a_conflict_without_markers_stays_open_until_somebody_resolves_it() {
    let (world, _model) = World::with_agents();
    conflict_without_markers(&world);
    sync(&world, "work --by-hand", 1);
    world.withy("checkpoint work").exits(3).says("nobody has resolved").says("README.md, logo");
    for unrelated in ["touch other logo README.md", "git add -A; git commit -qm all"] {
        world.tell("send work", &format!("RUN: {unrelated}")).ok().says("nobody has resolved");
        world.changes_nothing("apply work --commit", 3).says("still open");
    }
    world.sh_in_tree("work", "git checkout main logo");
    world.sh("withy checkpoint work; withy apply work --commit");
    assert_eq!(world.sh("tr -d '\\0' < logo; cat README.md"), "mineold\nmore");
}

#[test]
fn slow_an_agent_keeps_a_file_without_markers_by_touching_it() {
    let (world, _model) = World::with_agents();
    conflict_without_markers(&world);
    world.tell("sync work -m", "RUN: rm README.md").exits(1).says("the conflicts in logo;");
    world.tell("sync work -m", "RUN: touch logo").ok().says("its agent resolved");
    assert_stands(&world, "work", "main", "logo");
}

#[test]
fn slow_work_that_has_left_the_source_after_a_sync_shows_and_comes_again() {
    for options in ["", "--carry"] {
        for take_back in ["withy apply work --undo", "git reset -q --keep HEAD~; withy sync work"] {
            let world = World::new();
            world.sh("echo private > README.md");
            world.job("work", options, "echo work > work").ok();
            world.sh(&format!("withy apply work --commit; withy sync work; {take_back}"));
            assert_eq!(changed(&world, "work"), "work", "{options} {take_back}");
            world.sh("withy rm work; withy restore work; withy apply work --commit");
            assert_eq!(world.sh("git show --format= --name-only"), "work");
            assert_eq!(world.source_status(), " M README.md");
        }
    }
}

#[test]
fn slow_an_undo_waits_for_the_tree_whose_base_it_must_move() {
    let world = World::new();
    world.job("work", "", "echo work > work").ok();
    world.sh("withy apply work --commit; withy sync work; withy rm work");
    world.changes_nothing("apply work --undo", 3).says("withy restore work");
    world.sh("withy restore work; withy apply work --undo");
    assert_stands(&world, "work", "main", "work");
}

#[test]
fn undone_work_does_not_come_back_through_another_tree() {
    let world = World::new();
    world.tree("one", "touch one");
    world.tree("two", "touch two");
    world.sh("withy apply one --commit; withy sync two; withy apply one --undo");
    commit(&world, "touch later");
    sync(&world, "two", 0);
    assert_eq!(changed(&world, "two"), "two");
    world.withy("apply two").ok();
    assert_eq!(world.source_status(), "?? two");
}
