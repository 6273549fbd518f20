//! Removing a tree, and bringing it back exactly: the repositories and worktrees inside it.

use crate::world::World;

const SUBMODULE_WORK: &str = "git submodule -q update --init --recursive; cd sub
    git commit -q --allow-empty -m unpushed; echo stashed > file; git stash -q
    echo staged > file; git add file; echo dirty > file; echo ignored > a.log; echo deep > inner/file";
const GUEST: &str = "git worktree add -q -b guest inside; cd inside
    git commit -q --allow-empty -m guest; echo staged > new; git add new; echo dirty > new";

/// A world whose source has the submodule `sub`, which has the submodule `inner`.
fn with_submodules() -> World {
    let world = World::new();
    world.sh_in(
        "",
        "for name in inner sub; do git init -q $name; echo old > $name/file; git -C $name add .; git -C $name commit -qm $name; done
         cd sub; git submodule -q add $WORLD/inner; git commit -qm inner
         cd ../app; git submodule -q add $WORLD/sub; git commit -qm sub",
    );
    world
}

#[test]
fn slow_dirty_and_unpushed_submodules_come_back() {
    let world = with_submodules();
    let path = world.round_trip(SUBMODULE_WORK);
    let ask = "git fsck --no-dangling; git log -1 --format=%s; git show :file stash:file";
    assert_eq!(world.sh_in(path.join("sub"), ask), "unpushed\nstaged\nstashed");
}

#[test]
fn a_tree_stays_while_it_holds_the_repository_of_another() {
    let world = with_submodules();
    world.tree("work", "git clone -q . clone");
    for directory in ["clone", "sub"] {
        world.sh_in_tree("work", &format!("cd {directory}; withy new inner"));
        world.withy("rm work --force").exits(3).says("the repository of other trees").says("inner");
        world.sh_in_tree("work", &format!("cd {directory}; withy rm inner"));
    }
    // Emptying the trash of the last one writes to the submodule's repository.
    world.await_quiet();
    world.withy("rm work").ok();
}

#[test]
fn files_in_an_uninitialised_submodule_come_back() {
    with_submodules().round_trip("mkdir sub/deep; echo work | tee sub/file sub/deep/a.log");
}

#[test]
fn the_submodules_of_a_fork_are_its_own() {
    let world = with_submodules();
    let path = world.tree("work", &format!("{SUBMODULE_WORK}; chmod 555 . .."));
    let before = world.describe_tree(&path);
    world.sh("withy snapshot work; withy restore work --as copy");
    let ask = "stat -c %a . sub; git -C sub commit -qam copy; git -C sub/inner commit -qam copy; git -C sub show HEAD:file";
    assert_eq!(world.sh_in_tree("copy", ask), "555\n555\ndirty");
    world.assert_unchanged_tree(&path, &before);
}

#[test]
fn a_tree_comes_back_when_another_worktree_has_taken_its_registration() {
    let world = with_submodules();
    let path = world.tree("work", SUBMODULE_WORK);
    let ask = "git status -sb; git -C sub status -s; git -C sub/inner status -s";
    let status = world.sh_in(&path, ask);
    world.remove_and_collect("rm", "work");
    world.sh("git worktree add -q --detach ../work");
    let other = world.describe_tree(&world.path("work"));
    world.withy("restore work").ok();
    assert_eq!(world.sh_in(&path, ask), status);
    world.assert_unchanged_tree(&world.path("work"), &other);
    assert_eq!(world.states("work"), "ready changed");
}

#[test]
fn nested_repositories_come_back_even_without_the_ignored_files() {
    World::new().round_trip_by(
        "rm --drop-ignored",
        "git init -q unborn; echo new > unborn/a.log; git init -q --bare bare.log
         git clone -q . in.log/clone; cd in.log/clone; echo new > .env; git add -f .env
         git commit -qm nested; git push -q ../../bare.log HEAD:refs/heads/main",
        "",
    );
}

#[test]
fn a_tree_that_was_made_a_repository_of_its_own_comes_back_and_forks() {
    let world = World::new();
    let path = world.round_trip_by(
        "rm --drop-ignored",
        "rm .git; git init -q -b a.log; git add .; git commit -qm own",
        "",
    );
    world.sh_in(&path, "withy restore work --as copy");
    assert_eq!(world.sh_in_tree("copy", "git log --format=%s"), "own");
}

#[test]
fn a_worktree_inside_the_tree_comes_back_after_git_has_pruned_it() {
    let world = World::new();
    let path =
        world.tree("work", &format!("{GUEST}; git switch -q --detach; git branch -qD guest"));
    let before = [&path, &path.join("inside")].map(|path| world.describe_tree(path));
    world.withy("rm work").ok();
    world.sh("git worktree prune; test ! -e .git/worktrees/inside");
    world.collect_garbage();
    world.withy("restore work").ok();
    world.assert_unchanged_tree(&path, &before[0]);
    world.assert_unchanged_tree(&path.join("inside"), &before[1]);
    world.sh_in(path.join("inside"), "git fsck --no-dangling");
}

#[test]
fn a_worktree_inside_the_tree_never_shares_a_registration() {
    let world = World::new();
    let path = world.tree("work", GUEST);
    world.withy("rm work").ok();
    world.sh("git worktree prune; git worktree add -q --detach ../inside");
    world.sh("withy restore work; withy restore work --as copy");
    let others = [world.path("inside"), path.join("inside")];
    let before = others.each_ref().map(|path| world.describe_tree(path));

    let ask = "cd inside; git show :new; git commit -qam copy";
    assert_eq!(world.sh_in_tree("copy", ask), "staged");
    world.assert_unchanged_tree(&others[0], &before[0]);
    world.assert_unchanged_tree(&others[1], &before[1]);
    assert_eq!(world.sh_in(&others[1], "git status -sb"), "## guest\nAM new");
}

#[test]
fn what_a_nested_clone_borrows_outlives_the_branch_that_had_it() {
    let world = World::new();
    world.sh(
        "git switch -qc side; echo side > new; git add .; git commit -qm side; git switch -q -",
    );
    let path = world.tree("work", "git clone -q --shared -b side $WORLD/app inner");
    world.withy("rm work").ok();
    world.await_quiet();
    world.sh("git branch -qD side");
    world.collect_garbage();
    world.withy("restore work").ok();
    assert_eq!(world.sh_in(path.join("inner"), "git show HEAD:new"), "side");
}
