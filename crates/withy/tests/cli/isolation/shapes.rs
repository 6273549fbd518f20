//! A job does real work in every kind of repository, and the source gets only its branch.

use crate::world::World;

/// Everyday work, in a repository that has `README.md` and the remote `origin`.
const WORK: &str = "
    echo one > one; git add one; git commit -qm one
    echo stashed > README.md; git stash -q
    git fetch -q origin; git rebase -q origin/main; git gc -q --prune=now; git fsck --no-dangling";
const LATER: &str = "git fsck --no-dangling; test $(git show stash:README.md) = stashed
    test -z \"$(git status --short)\"; test -f news; git commit -q --allow-empty -m later";
const SOURCE: &str = "git -c advice.sparseIndexExpanded=false fsck --no-dangling --no-progress 2>&1
    git config --list; git for-each-ref | grep -v /withy/";
pub(super) const GC: &str = "git reflog expire --expire=now --all; git gc -q --prune=now
    git fsck --no-dangling --no-progress";

/// Runs `script` in a later turn of `name`, or rather as its check, which gets the same.
#[track_caller]
pub(super) fn later(world: &World, name: &str, script: &str) {
    world.tell(&format!("check {name} -- bash -euxc"), script).ok();
}

/// Removes and restores `name`, with the user's `git gc` before each step.
#[track_caller]
pub(super) fn round_trip(world: &World, name: &str) {
    for verb in ["rm", "restore"] {
        world.await_quiet();
        world.sh(GC);
        world.withy(&format!("{verb} {name}")).ok();
    }
}

/// Returns a world whose `app` is made by `clone`, from an `origin` with some history that has one
/// more commit afterwards. `prepare` runs in `origin` first.
pub(super) fn cloned(mut world: World, prepare: &str, clone: &str) -> World {
    if clone.contains("reftable") {
        world.use_pinned("git");
    }
    world.sh(prepare);
    world.sh("for n in 1 2; do echo $n > src/lib.txt; git commit -qam $n; done
              git config uploadpack.allowFilter true; cd ..; mv app origin");
    world.sh_in("", &format!("url=file://$WORLD/origin; {clone}"));
    world.sh_in(
        "origin",
        "mkdir far; for n in 1 2; do echo new$n | tee news > far/file; git add .; git commit -qm news$n; done",
    );
    world
}

/// Runs [`WORK`] and `more` as a fenced and as an unfenced job, then `check` in later turns.
#[track_caller]
pub(super) fn work_without_landing(world: &World, more: &str, check: &str) {
    let before = world.sh(SOURCE);
    for (name, options) in [("fenced", ""), ("free", "--no-fence")] {
        let result = world.job(name, options, &format!("set -x; {WORK}\n{more}")).ok();
        result.never_says("its git directory is now");
        world.sh(GC);
    }
    later(world, "free", &format!("{LATER}\n{check}"));
    round_trip(world, "fenced");
    later(world, "fenced", &format!("{LATER}\n{check}"));
    assert_eq!(world.sh(SOURCE), before);
}

/// Like [`work_without_landing`], and applies the fenced job's work.
#[track_caller]
pub(super) fn work_in(world: &World, more: &str, check: &str) {
    work_without_landing(world, more, check);
    world.withy("apply fenced").ok();
    assert_eq!(world.sh("cat one news"), "one\nnew2");
}

fn work_in_clone(clone: &str, more: &str, check: &str) {
    work_in(&cloned(World::new(), "", clone), more, check);
}

#[test]
fn slow_a_partial_and_sparse_clone() {
    let clone = "git clone -q --filter=blob:none --sparse $url app";
    work_in_clone(clone, "test ! -e far; git show HEAD~3:src/lib.txt", "test ! -e far");
}

#[test]
fn slow_a_shallow_clone_that_a_job_deepens() {
    let deepen = "git fetch -q --deepen 1; git branch deep origin/main~3; git fetch -q --unshallow";
    let world = cloned(World::new(), "", "git clone -q --depth 1 $url app");
    work_in(&world, deepen, "test $(git show deep:src/lib.txt) = 1");
    assert_eq!(world.sh("git rev-list --count HEAD"), "1");
}

#[test]
fn slow_work_on_a_shallow_fetch_never_cuts_the_history_of_a_shallow_clone() {
    let world = cloned(World::new(), "", "git clone -q --depth 1 $url app");
    let before = world.read("app/.git/shallow");
    let script = "git fetch -q --depth 1; git reset -q --hard origin/main
        echo one > one; git add .; git commit -qm one";
    world.job("job", "", script).ok().says("never fetched").says("its git directory is now");
    assert_eq!(world.read("app/.git/shallow"), before);
    assert_eq!(world.sh("git show withy/job:one withy/job:news"), "one\nnew2");
    assert_eq!(world.sh("git -C ../home/data/*/git-* log --format=%s"), "one\nnews2");
    assert_eq!(world.sh("git pull -q --ff-only; git log --format=%s"), "news2\nnews1\n2");

    world.sh_in("origin", "git commit -q --allow-empty -m next");
    world.job("next", "", &script.replace("echo one", "echo two")).ok().never_says("note:");
    assert_eq!(world.read("app/.git/shallow"), before);
    assert_eq!(world.sh("git log -3 --format=%s withy/next"), "one\nnext\nnews2");
}

#[test]
fn slow_a_clone_with_alternates_and_a_separate_git_directory() {
    work_in_clone("git clone -q --reference origin --separate-git-dir app.git $url app", "", "");
}

#[test]
fn slow_a_linked_worktree_with_a_split_index() {
    let clone =
        "git clone -q -c core.splitIndex=true $url main; git -C main worktree add -q ../app";
    work_in_clone(clone, "", "");
}

#[test]
fn slow_a_bare_repository() {
    let clone =
        "git clone -q --bare -c remote.origin.fetch=+refs/heads/*:refs/remotes/origin/* $url app";
    let world = cloned(World::new(), "", clone);
    work_without_landing(&world, "git -c safe.bareRepository=explicit status", "");
}

#[test]
fn slow_a_jobs_own_sparse_index() {
    let world = cloned(World::new(), "", "git clone -q $url app");
    work_in(&world, "git sparse-checkout set --sparse-index far", "test -e far -a ! -e src");
    assert_eq!(world.sh("cat src/lib.txt"), "2");
}

#[test]
fn slow_conditional_and_relative_includes_and_signing() {
    let clone = r#"git clone -q $url app; ssh-keygen -q -t ed25519 -N '' -f user/key
        git config -f user/work user.signingKey $WORLD/user/key; git config -f user/work gpg.format ssh
        git config --global includeIf.gitdir:$PWD/app/.path work
        git config -f user/remote commit.gpgSign true
        git config --global 'includeIf.hasconfig:remote.*.url:'$url.path remote
        cd app; git config -f .git/near my.near yes; git config include.path near
        git config -f .git/on my.branch yes; git config includeIf.onbranch:withy/.path on"#;
    let world = cloned(World::new(), "git config commit.gpgSign false", clone);
    let check = "git config my.near; git config my.branch; git cat-file -p HEAD | grep -q gpgsig";
    work_in(&world, check, check);
}

#[test]
#[ignore = "needs the pinned git"]
fn slow_reftable_with_sha256() {
    let world = World::empty();
    let prepare =
        "git init -q --object-format=sha256; mkdir src; echo old | tee README.md > src/lib.txt
        git add .; git commit -qm base";
    let world = cloned(world, prepare, "git clone -q --ref-format=reftable $url app");
    work_in(&world, "", "");

    let stop = "git commit -q --allow-empty -m dropped; git reset -q --hard HEAD^
        git update-ref refs/worktree/mark HEAD; git cherry-pick HEAD^ || true";
    world.job("pick", "", stop).ok().says("a cherry-pick");
    world.sh("git gc -q --prune=now");
    let view = "git log -1 --format=%s CHERRY_PICK_HEAD; git log -1 --format=%s ORIG_HEAD
        git log -1 --format=%s refs/worktree/mark; git reflog | grep -c 'commit: dropped'
        git branch --show-current";
    let seen = "1\ndropped\n2\n1\nwithy/pick";
    assert_eq!(world.sh_in_tree("pick", view), seen);
    assert_eq!(world.sh("ls .git/worktrees/pick | grep -x 'logs\\|.*_HEAD' || true"), "");
    later(&world, "pick", &format!("test \"$({view})\" = '{seen}'; git cherry-pick --quit"));
    world.sh_in_tree("pick", "test -z $(git rev-parse -q --verify CHERRY_PICK_HEAD)");
}

/// Commits `a.bin` twice with LFS, and has the content only in the repository.
const LFS: &str = "git lfs install; git lfs track '*.bin'
    for n in first second; do echo $n > a.bin; git add .; git commit -qm $n; done";

#[test]
fn slow_lfs_content_passes_in_and_out() {
    for storage in ["", "git config lfs.storage $WORLD/user/large"] {
        let world = World::new();
        world.sh(&format!("{storage}\n{LFS}"));
        let script = "git lfs install; git checkout -q HEAD^ a.bin; grep first a.bin
            echo job > b.bin; git add .; git commit -qm job
            echo stashed > a.bin; git stash -q; git lfs prune
            echo late > c.bin; git add .; git commit -qm late";
        world.job("job", "", script).ok();
        world.sh("git lfs prune");
        round_trip(&world, "job");
        let pop = "git stash pop; grep stashed a.bin; git commit -qam popped";
        world.tell("check job -- bash -euc", pop).says("had passed");
        world.withy("apply job --commit").ok();
        assert_eq!(world.sh("git lfs fsck > /dev/null; cat *.bin"), "stashed\njob\nlate");
    }
}

#[test]
fn slow_lfs_content_from_before_a_turn_can_be_pushed_and_damaged_content_stays_out() {
    let world = World::new();
    world.sh(&format!("{LFS}; git init -q --bare ../far; git remote add far file://$WORLD/far"));
    let script = "git push -q far HEAD:refs/heads/main; echo new > b.bin; git add b.bin
        id=$(sha256sum b.bin | cut -c-64); git rm -qf b.bin
        echo damaged > $(find $(git rev-parse --git-dir)/lfs -name $id)";
    world.job("job", "--no-fence", script).ok();
    for storage in ["../far", ".git"] {
        let content = format!("find {storage}/lfs/objects -type f -exec cat {{}} + | sort");
        assert_eq!(world.sh(&content), "first\nsecond");
    }
}

pub(super) const CRYPT: &str =
    "git-crypt init; echo 'secret filter=git-crypt diff=git-crypt' > .gitattributes
    echo old > secret; git add .; git commit -qm crypt; git-crypt export-key ../key";

#[test]
fn slow_git_crypt() {
    let world =
        cloned(World::new(), CRYPT, "git clone -q $url app; cd app; git-crypt unlock ../key");
    let check = "grep job secret; git cat-file blob HEAD:secret | grep -qa GITCRYPT";
    work_in(&world, "echo job >> secret; git commit -qam secret", check);
}

#[test]
fn recorded_resolutions_pass_in() {
    let world = World::new();
    world.sh("mkdir .git/rr-cache; git switch -qc side; echo side > README.md; git commit -qam side
              git switch -q main; echo main > README.md; git commit -qam main
              git merge side || true; echo both > README.md; git commit -qam merged; git reset -q --hard HEAD^");
    world.job("job", "", "git merge side || true; grep -x both README.md").ok();
}
