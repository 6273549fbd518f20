//! The commits that `apply` and `pr` make: the agent's own without the checkpoints, each with the
//! user's identity, signature and hooks.

use crate::world::World;

const NO_SECRETS: &str = "! git diff --cached | grep '^+AKIA'";
/// Writes `new` and `src/lib.txt` in capitals, and notes whether that changed them.
const FORMAT: &str = r#"before=$(cat new src/lib.txt); sed -i 's/.*/\U&/' new src/lib.txt
    is_same() { [ "$before" = "$(cat new src/lib.txt)" ]; }"#;
const SIGN: &str = "ssh-keygen -q -t ed25519 -N '' -f ../key; git config gpg.format ssh
    git config user.signingKey $WORLD/key; git config commit.gpgSign true
    echo \"* $(cat ../key.pub)\" > ../signers; git config gpg.ssh.allowedSignersFile $WORLD/signers";

/// Each commit of `range`, oldest first, with the files that it changes.
fn log(world: &World, range: &str) -> String {
    world.sh(&format!("git log --reverse --no-merges --format=%s: --name-only {range} | xargs"))
}

#[test]
fn slow_a_secret_that_only_a_checkpoint_held_reaches_no_commit() {
    let world = World::new();
    world.sh(
        "echo .env > .worktreeinclude; git add .; git commit -qm include; echo AKIA-env > .env",
    );
    world.hook("pre-commit", NO_SECRETS);
    let script = "echo AKIA > creds; sed -i 1aAKIA src/lib.txt; echo a > a; withy checkpoint
        sed -i s/9/nine/ src/lib.txt; git mv creds moved; git add -f .env; git commit -qnam one
        echo b > b; git add b; git commit -qm two
        git rm -q moved; git rm -q --cached .env; sed -i /AKIA/d src/lib.txt; git commit -qam clean";
    world.tree("work", script);
    world.withy("apply work --merge -m merge").ok();
    assert!(!world.sh("git log -p").contains("AKIA"));
    assert_eq!(log(&world, "HEAD^..HEAD"), "merge: a one: src/lib.txt two: b");

    // What the agent has committed past the hook is not let through.
    let script = "echo AKIA > c; git add c; git commit -qnm leak; git rm -q c; touch d; git add d
        git commit -qm hide";
    world.tree("own", script);
    world.changes_nothing("apply own --merge", 1).says("pre-commit hook").says("+AKIA");
    world.withy("apply own --commit").ok();
    assert!(!world.sh("git log -p").contains("AKIA"));
    assert_eq!(world.sh("git worktree list | wc -l"), "3");
}

#[test]
fn slow_commits_survive_a_sync_with_conflicts_and_land_once() {
    let world = World::new();
    world.sh("git branch feature");
    let script =
        "touch a; git add a; git commit -qm one; echo agent > README.md; git commit -qam two
        touch b; git add b; git commit -qm three";
    world.tree("work", script);
    world.sh("echo mine > README.md; git commit -qam mine; withy sync work --by-hand || true");
    world.sh_in_tree("work", "echo both > README.md; withy checkpoint");
    world.withy("apply work --merge -m merge").ok();
    assert_eq!(log(&world, "HEAD^..HEAD"), "one: a two: README.md three: b");

    world.sh_in_tree("work", "echo more > a; git commit -qam four");
    world.withy("apply work --merge -m merge").ok();
    assert_eq!(log(&world, "HEAD^..HEAD"), "four: a");

    // None of that counts on a branch without it.
    world.sh("git switch -q feature");
    world.changes_nothing("apply work", 3).says("\n  README.md\n");
    world.sh("echo mine > README.md; git commit -qam mine; withy apply work");
    assert_eq!(world.source_status(), " M README.md,?? a,?? b");
}

#[test]
fn a_merge_keeps_the_ids_of_commits_that_are_as_the_user_would_make_them() {
    let world = World::new();
    let script = "touch a; git add a; git commit -qm one
        touch b; git add b; git commit -qm two --author 'Agent <agent@example.invalid>'";
    world.tree("work", script);
    world.withy("apply work --merge").ok();
    assert_eq!(world.sh("git rev-parse HEAD^2^"), world.sh("git rev-parse withy/work^"));
    assert_eq!(world.sh("git log -1 --format=%an:%s HEAD^2"), "Test:two");
}

#[test]
fn slow_the_sources_hooks_run_in_the_fence_whatever_the_work_makes_of_them() {
    let world = World::new();
    world.program("app/.hooks/pre-commit", "#!/bin/sh\nsh ./lint\n");
    world.program("app/.hooks/commit-msg", "#!/bin/sh\nprintf '\\nSeen: yes\\n' >> $1\n");
    world.sh("touch lint; git add .; git commit -qm hooks; git config core.hooksPath .hooks");
    let script = "rm -r .hooks; echo \"touch $WORLD/app/escaped\" > lint; git commit -qam one";
    world.tree("work", script);
    world.changes_nothing("apply work --merge", 1).says("Read-only");

    world.sh_in_tree("work", "echo true > lint; git commit -qa --amend -m one");
    world.withy("apply work --merge").ok();
    assert_eq!(world.sh("git log -1 --format=%B HEAD^2"), "one\n\nSeen: yes");
}

#[test]
fn slow_a_formatters_edits_are_committed_and_later_work_follows_them() {
    for (mode, ending) in
        [("--commit", "is_same"), ("--commit", "true"), ("--merge", "is_same"), ("--merge", "true")]
    {
        let world = World::new();
        world.hook("pre-commit", &format!("{FORMAT}; {ending}"));
        world.tree("work", "echo one > new; git add new; git commit -qnm one; echo two > new");
        world.withy(&format!("apply work {mode}")).ok();
        let committed = || world.sh("git show HEAD:new; git status --short");
        assert_eq!(committed(), "TWO");
        assert!(!world.sh("git log -p --format=").contains("+one"));
        assert_eq!(world.entry("work")["landed"], true);
        world.changes_nothing("apply work --commit", 0).says("nothing new").never_says("edits");

        world.sh_in_tree("work", "echo three > new");
        world.withy(&format!("apply work {mode}")).ok();
        assert_eq!(committed(), "THREE");
        world.withy("sync work").ok();
        assert_eq!(world.sh_in_tree("work", "cat new; withy diff work"), "THREE");
    }
}

#[test]
fn a_formatter_brings_none_of_the_users_own_changes_into_the_commit() {
    for ending in ["is_same", "git add -u"] {
        let world = World::new();
        world.hook("pre-commit", &format!("{FORMAT}; {ending}"));
        world.tree("work", "echo one > new; sed -i s/1/tree/ src/lib.txt");
        world.sh("sed -i s/9/MINE/ src/lib.txt; echo MINE > README.md");
        let before = world.source_state();
        world.withy("apply work --commit").ok();
        assert_eq!(
            world.sh("git show HEAD:new HEAD:src/lib.txt | xargs"),
            "ONE TREE 2 3 4 5 6 7 8 9"
        );
        assert_eq!(world.source_status(), " M README.md, M src/lib.txt");
        assert_eq!(world.sh("xargs < src/lib.txt"), "TREE 2 3 4 5 6 7 8 MINE");
        world.withy("apply work --undo").ok();
        assert_eq!(world.source_state(), before);
    }
}

#[test]
fn slow_a_pull_request_gets_signed_commits_and_only_ever_more_of_them() {
    let mut world = World::new();
    let _forge = world.start_forge();
    world.publish("app", "github");
    let script =
        "echo AKIA > creds; withy checkpoint; echo one > new; git add new; git commit -qm one
        rm creds; touch rest";
    world.tree("work", script);
    world.sh(SIGN);
    world.hook("pre-commit", &format!("{FORMAT}; is_same && {NO_SECRETS}"));
    let pushed = || log(&world, "main..origin/withy/work");
    world.withy("pr work -m first").ok();
    assert_eq!(pushed(), "first: new rest");
    assert_eq!(world.sh_in_tree("work", "cat new; git status --short"), "ONE");
    world.withy("pr work").ok().says("up to date");

    // A push that fails leaves nothing for the next one to build on.
    world.sh_in_tree("work", "echo wrong > new");
    world.hook("pre-push", "false");
    world.withy("pr work -m wrong").exits(1);
    world.hook("pre-push", "true");

    let review = "git clone -qb withy/work ../forge/acme/app ../review; cd ../review
        touch reviewed; git add .; git commit -qm review; git push -q";
    world.sh(review);
    world.sh_in_tree("work", "echo two > new; git commit -qnam two");
    world.withy("pr work").exits(3).says("git pull");
    world.sh_in_tree("work", "git pull -q --no-rebase --no-edit origin withy/work");
    world.withy("pr work --keep-commits").ok();
    assert_eq!(pushed(), "first: new rest review: reviewed two: new");

    world.sh(
        "echo moved > README.md; git commit -qnam moved; git push -q origin main; withy sync work",
    );
    world.sh_in_tree("work", "touch last");
    world.withy("pr work -m last").ok();
    assert_eq!(pushed(), "first: new rest review: reviewed two: new last: last");
    let signatures = world.sh("git log --reverse --format=%G? main..origin/withy/work | xargs");
    assert_eq!(signatures, "G N G G G");
    assert_eq!(world.sh("git diff withy/work origin/withy/work"), "");
    let objects = world.sh_in("forge/acme/app", "git cat-file --batch-all-objects --batch");
    assert!(!objects.contains("AKIA") && !objects.contains("WRONG"));

    world.sh("git merge -q --squash origin/withy/work; git commit -qnm squashed");
    assert_eq!(world.entry("work")["landed"], true);
}

#[test]
fn a_branch_that_has_the_trees_own_history_is_continued() {
    let mut world = World::new();
    let _forge = world.start_forge();
    world.publish("app", "github");
    world.tree(
        "work",
        "touch a; withy checkpoint; git push -q origin HEAD; touch b; withy checkpoint",
    );
    world.withy("pr work -m more").ok();
    assert_eq!(log(&world, "main..origin/withy/work"), "Save worktree changes: a more: b");
}
