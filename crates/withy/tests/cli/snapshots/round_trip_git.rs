//! Removing a tree, and bringing it back exactly: what git knows about it.

use crate::world::World;

/// Three commits of the tree's own, the first of which conflicts with the branch `other`.
const DIVERGE: &str = "export GIT_EDITOR=true
    git switch -qc other; echo theirs > README.md; git commit -qam theirs; git switch -q -
    for text in one two three; do echo $text > $text; echo ours > README.md; git add .; git commit -qm $text; done";
const RESOLVE: &str = "export GIT_EDITOR=true; echo both > README.md; git add README.md";

/// Stops `operation`, and has all the commits that it needs unreachable while the tree is away.
fn stopped(operation: &str, then: &str) -> String {
    let world = World::new();
    let script = format!("{DIVERGE}\n{operation}");
    let meanwhile =
        "git branch -qD other; git reflog expire --expire=now --all; git gc -q --prune=now";
    let path = world.round_trip_by("discard", &script, meanwhile);
    world.sh_in(&path, &format!("{{ {then}; }} > /dev/null; git log --format=%s | xargs"))
}

#[test]
fn a_stopped_merge_goes_on_and_gives_its_autostash_back() {
    let log = stopped(
        "echo dirty > one; git merge --autostash other && exit 1; git ls-files -u | grep -q .",
        &format!("{RESOLVE}; git merge --continue; grep dirty one"),
    );
    assert!(log.starts_with("Merge branch other") && log.contains("theirs"), "{log}");
}

#[test]
fn a_resolved_conflict_can_be_made_again() {
    let log = stopped(
        &format!("git merge other && exit 1; {RESOLVE}"),
        "git checkout -m README.md; grep theirs README.md",
    );
    assert_eq!(log, "three two one base");
}

#[test]
fn slow_a_stopped_rebase_goes_on() {
    for backend in ["--interactive", "--apply"] {
        let log = stopped(
            &format!("! git rebase {backend} other"),
            &format!("{RESOLVE}; git rebase --continue; git symbolic-ref HEAD"),
        );
        assert_eq!(log, "three two one theirs base");
    }
}

#[test]
fn a_stopped_cherry_pick_goes_on_with_commits_that_only_its_list_names() {
    let log = stopped(
        "extra=$(git commit-tree -p other -m extra $(git rev-parse other:src))
         ! git cherry-pick other $extra",
        &format!("{RESOLVE}; git cherry-pick --continue || git commit -am extra"),
    );
    assert!(log.starts_with("extra theirs three"), "{log}");
}

#[test]
fn a_stopped_am_goes_on() {
    let log = stopped(
        "! git format-patch -1 --stdout other | git am -3",
        &format!("{RESOLVE}; git am --continue"),
    );
    assert_eq!(log, "theirs three two one base");
}

#[test]
fn a_bisection_goes_on() {
    let log = stopped(
        "git bisect start HEAD main",
        "git bisect run test ! -e two | grep 'is the first .*bad'; git bisect reset",
    );
    assert_eq!(log, "three two one base");
}

#[test]
fn what_only_the_worktree_holds_comes_back() {
    let world = World::new();
    let path = world.round_trip(
        "git commit -q --allow-empty -m abandoned; git reset -q --hard HEAD~
         git update-ref refs/worktree/mine $(git commit-tree -m private HEAD^{tree})
         git update-ref refs/worktree/blob $(echo loose | git hash-object -w --stdin)
         git tag -am note tag; git update-ref refs/worktree/tag tag; git tag -d tag
         git config extensions.worktreeConfig true; git config --worktree my.key value
         git switch -q --detach; git commit -q --allow-empty -m detached",
    );
    let ask = "git log --no-walk=unsorted --format=%s HEAD withy/work@{1} refs/worktree/mine
        git cat-file -p refs/worktree/blob; git cat-file -t refs/worktree/tag; git config my.key";
    assert_eq!(world.sh_in(&path, ask), "detached\nabandoned\nprivate\nloose\ntag\nvalue");
}

#[test]
fn another_branch_comes_back_even_if_it_was_deleted() {
    World::new().round_trip_by(
        "rm",
        "git switch -qc feature; echo new > new; git add .; git commit -qm new",
        "git branch -qD feature withy/work; git gc -q --prune=now",
    );
}

#[test]
fn a_branch_without_commits_comes_back() {
    World::new().round_trip("git checkout -q --orphan fresh; echo new > new; git add new; rm new");
}

#[test]
fn slow_every_form_of_index_comes_back() {
    for form in
        ["--split-index", "--index-version 4", "--index-version 4 --split-index --untracked-cache"]
    {
        let world = World::new();
        let path = world.round_trip(&format!(
            "echo shared > src/early; git add .; git update-index {form}
             echo staged | tee src/late README.md; git -c splitIndex.maxPercentChange=100 add .
             rm src/early src/late"
        ));
        assert_eq!(world.sh_in(&path, "git show :src/early :src/late"), "shared\nstaged");
    }
}

#[test]
fn slow_a_sparse_checkout_comes_back_with_edits_outside_its_cone() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let world = World::new();
        world
            .sh("mkdir far away; echo old | tee far/file away/file; git add .; git commit -qm far");
        let path = world.round_trip(&format!(
            "git sparse-checkout set --cone {index} src; mkdir far; echo edit | tee far/file far/new"
        ));
        assert!(!path.join("away").exists());
        assert_eq!(world.sh_in(&path, "git sparse-checkout list"), "src");
    }
}

#[test]
fn a_sha256_repository_comes_back() {
    let world = World::empty();
    world.sh("git init -q --object-format=sha256; echo old | tee README.md kept; git add .; git commit -qm base");
    world.round_trip_by(
        "discard",
        &format!("{DIVERGE}; git rebase other && exit 1; echo staged > new; git add new; rm new"),
        "",
    );
}

#[test]
#[ignore = "needs git 2.45"]
fn slow_a_reftable_repository_comes_back() {
    let mut world = World::empty();
    world.use_pinned("git");
    world.sh("git init -q --ref-format=reftable");
    world.sh("echo old | tee README.md kept; git add .; git commit -qm base");
    let path = world.round_trip_by(
        "discard",
        &format!(
            "{DIVERGE}; git commit -q --allow-empty -m abandoned; git reset -q HEAD~
             git update-ref refs/worktree/mine $(git commit-tree -m private HEAD^{{tree}})
             git switch -q --detach; ! git cherry-pick $(git commit-tree -p main -m picked other^{{tree}})"
        ),
        "",
    );
    let ask = "git log --no-walk=unsorted --format=%s CHERRY_PICK_HEAD HEAD@{2} refs/worktree/mine withy/work";
    assert_eq!(world.sh_in(&path, ask), "picked\nabandoned\nprivate\nthree");

    // Of a branch's reflog, only the commits are kept.
    world.sh_in(&path, "git cherry-pick --abort; git switch -q withy/work");
    let (ask, fork) = ("git status -sb; git reflog HEAD", "git status -sb; git log -1 --format=%s");
    let before = world.sh_in(&path, ask);
    world.remove_and_collect("discard", "work");
    world.sh("withy restore work; withy restore work --as copy");
    assert_eq!(world.sh_in(&path, ask), before);
    assert_eq!(world.sh_in_tree("copy", fork), "## withy/copy\nthree");
}

#[test]
fn lfs_content_comes_back_after_a_prune() {
    let world = World::new();
    world.sh("git lfs install --local; git lfs track '*.bin'; echo base > base.bin; git add .; git commit -qm lfs
         git init -q --bare ../origin; git remote add origin $WORLD/origin; git push -q origin main");
    let path = world.round_trip_by(
        "discard",
        "for text in first second; do echo $text > old.bin; git add .; git commit -qm $text; done
         echo staged > new.bin; git add .; echo unstaged > new.bin; echo untracked > other.bin",
        "git lfs prune; test $(find .git/lfs/objects -type f | wc -l) = 1",
    );
    let ask = "for name in HEAD~:old.bin HEAD:old.bin :new.bin; do git cat-file --filters $name; done; cat *.bin";
    assert_eq!(world.sh_in(&path, ask), "first\nsecond\nstaged\nbase\nunstaged\nsecond\nuntracked");
}

/// A world whose source is a clone, made with `options`, of a repository with two commits.
fn cloned(options: &str) -> World {
    let world = World::new();
    world.sh("mkdir far; echo far > far/file; git add .; git commit -qm far; git config uploadpack.allowFilter true");
    world.sh_in("", &format!("mv app origin; git clone -q {options} file://$WORLD/origin app"));
    world
}

#[test]
fn a_shallow_clone_comes_back() {
    cloned("--depth 1").round_trip_by("discard", "echo new > README.md; git commit -qam new", "");
}

#[test]
fn a_sparse_partial_clone_comes_back_without_its_remote() {
    let world = cloned("--filter=blob:none --sparse");
    world.sh_in("origin", "echo newer > far/file; git commit -qam newer");
    let path = world.round_trip(
        "git pull -q --ff-only origin main; git commit -q --allow-empty -m abandoned; git reset -q HEAD~
         echo staged > README.md; git add README.md; git write-tree; echo new > README.md
         mv $WORLD/origin $WORLD/away",
    );
    assert!(!path.join("far").exists());
    assert_eq!(
        world.sh_in(&path, "git show -s --format=%s :README.md HEAD@{1}"),
        "staged\nabandoned"
    );
}

#[test]
fn objects_that_a_shallow_or_partial_clone_has_lost_are_explained() {
    for options in ["--depth 1", "--filter=blob:none"] {
        let world = cloned(options);
        let path = world.tree("work", "echo new > new");
        let before = world.describe_tree(&path);
        world.remove_and_collect("rm", "work");
        world.sh("mv ../origin ../away; mkdir ../packs; mv .git/objects/pack/* ../packs
             for pack in ../packs/*.pack; do git unpack-objects -q < $pack; done
             rm -f .git/objects/$(git rev-parse HEAD:README.md | sed 's|..|&/|')");
        world.withy("restore work").exits(1).says("shallow or partial clone").says("git fetch");
        world.assert_no_leftovers();
        world.sh("mv ../packs/* .git/objects/pack");
        world.withy("restore work").ok();
        world.assert_unchanged_tree(&path, &before);
    }
}
