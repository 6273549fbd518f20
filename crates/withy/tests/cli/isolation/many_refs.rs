//! With many refs, a job still sees each as it is, and the user's `git gc` takes none away.

use crate::world::{World, until};

/// Adds loose refs, each at a commit of its own: 300 branches and 300 annotated tags. Then a tag of
/// a tag, a tag of a blob, a ref to a tree, and a symbolic ref.
const FILL: &str = r#"
    for n in $(seq 300); do
        by="A <a@example.invalid> $n +0000"
        printf 'commit refs/heads/b%s\ncommitter %s\ndata 1\nb\n' $n "$by"
        printf 'reset refs/heads/draft\ncommit refs/heads/draft\nmark :1\ncommitter %s\ndata 1\nt\n' "$by"
        printf 'tag t%s\nfrom :1\ntagger %s\ndata 0\n' $n "$by"
    done | git -c core.fsync=none fast-import --quiet
    git -c advice.nestedTag=false tag -m nested nested t1; git tag -d t1
    git tag -m blob blob $(echo blob | git hash-object -w --stdin)
    git update-ref refs/odd/tree $(printf '100644 blob %s\tx\n' $(echo x | git hash-object -w --stdin) | git mktree)
    git symbolic-ref refs/odd/link refs/heads/b9"#;

const LIST: &str = "git for-each-ref --format='%(refname) %(objectname) %(*objectname) %(symref)' \
                    refs/heads refs/tags refs/odd";
const PINS: &str =
    "git for-each-ref 'refs/withy/trees/*/private/*' 'refs/withy/trees/*/before-*/*'";

fn crowded(convert: &str) -> World {
    let world = World::new();
    world.sh(FILL);
    world.sh(convert);
    world.withy("new work").ok();
    world
}

#[track_caller]
fn assert_a_check_sees_them(world: &World, after: &str) {
    world
        .tell("check work -- sh -ec", &format!("{LIST} > $WORLD/seen"))
        .ok()
        .never_says("stay with");
    assert_eq!(world.read("seen").trim_end(), world.sh(LIST).trim_end(), "after {after}");
}

fn assert_changes_are_seen(world: &World) {
    for change in [
        ":",
        "git update-ref refs/heads/b1 b2; git update-ref refs/heads/b1 b3; git tag -f -m new t2 b2",
        "git branch -D b4; git tag -d t4; git branch b4/below b5; git symbolic-ref refs/odd/link refs/heads/b8",
        "git pack-refs --all; git update-ref refs/heads/b6 main",
        "git branch -D b7; git tag -d t7; git reflog expire --expire=now --all; git prune",
    ] {
        world.sh(change);
        assert_a_check_sees_them(world, change);
    }
}

#[test]
fn slow_each_change_to_a_ref_is_seen() {
    assert_changes_are_seen(&crowded(":"));
}

#[test]
fn slow_each_change_to_a_ref_table_is_seen() {
    // Git has had these since 2.46.
    let convert = "rm -rf .git/logs; git refs migrate --ref-format=reftable || git pack-refs --all";
    assert_changes_are_seen(&crowded(convert));
}

#[test]
fn slow_a_broken_or_old_cache_costs_nothing() {
    let world = crowded(":");
    assert_a_check_sees_them(&world, "the start");
    assert_eq!(world.sh("ls ../home/refs | cut -d. -f2"), "all\nloose");
    for harm in [
        "for file in ../home/refs/*; do LC_ALL=C tr 12 21 < $file > ../new; mv ../new $file; done",
        "for file in ../home/refs/*; do : > $file; done",
        "rm -r ../home/refs; touch ../home/refs",
        "rm ../home/refs",
    ] {
        world.sh(harm);
        assert_a_check_sees_them(&world, harm);
    }
    world.sh("touch -t 200001010000 ../home/refs/*.all");
    world.withy("gc --yes").ok();
    assert_eq!(world.sh("ls ../home/refs | cut -d. -f2"), "loose");
}

#[test]
fn slow_the_user_can_delete_and_prune_them_all_during_a_turn() {
    let world = crowded("git pack-refs --all");
    assert_a_check_sees_them(&world, "the start");
    // The cache now names objects that are gone, and lacks a tag.
    world.sh("git branch -D b1; git tag -d t2; git tag -m late late $(git commit-tree -m late main^{tree})");
    world.collect_garbage();
    let before = world.sh(LIST);
    let script = format!(
        "git gc -q; touch $WORLD/waiting; while [ -e $WORLD/waiting ]; do sleep 0.02; done
         git fsck --no-dangling; {LIST} | grep -v withy/job > $WORLD/seen; git reset -q --soft t3"
    );
    world.tell("run -d --no-fence --name job -- bash -euc", &script).ok();
    until("the job waits", || world.path("waiting").exists());
    assert!(world.sh(PINS).lines().count() < 10);
    world.sh("git for-each-ref --format='delete %(refname)' 'refs/heads/b*' refs/heads/draft refs/tags refs/odd |
                  git update-ref --no-deref --stdin
              git reflog expire --expire=now --all; git gc -q --prune=now; git fsck; rm ../waiting");
    world.withy("wait job").ok().says("was deleted, at");
    assert_eq!(world.read("seen").trim_end(), before.trim_end());
    world.collect_garbage();
    assert_eq!(world.sh(&format!("git fsck --no-dangling; {PINS}; find .git -name '*.keep'")), "");
    assert!(!world.sh("git log --all --format=%s").contains("Kept by Withy"));
}

#[test]
fn slow_later_turns_reuse_the_pack_that_holds_them() {
    let world = crowded("git pack-refs --all");
    let packs = "ls .git/objects/pack/*.pack";
    assert_a_check_sees_them(&world, "the start");
    let after_first = world.sh(packs);
    world.sh("git commit -q --allow-empty -m later");
    assert_a_check_sees_them(&world, "a commit");
    assert_eq!(world.sh(packs), after_first);

    world.collect_garbage();
    let fsck = "git -C $WORLD/app fsck --no-dangling";
    (0..2).for_each(|_| _ = world.tell("check work -- sh -ec", fsck).ok());
}

#[test]
fn a_turn_leaves_no_pack_behind_for_a_few_dozen_branches() {
    let world = World::new();
    world.sh("for n in $(seq 20); do git branch b$n $(git commit-tree -m $n main^{tree}); done");
    world.withy("new work").ok();
    let packs_after_a_check = || {
        assert_a_check_sees_them(&world, "the start");
        world.sh("ls .git/objects/pack/*.pack")
    };
    assert_eq!(packs_after_a_check(), packs_after_a_check());
}

#[test]
fn slow_turns_do_not_pile_up_packs() {
    let world = World::new();
    world.withy("new work").ok();
    for number in 0..10 {
        world
            .tell("check work -- sh -ec", &format!("git commit -q --allow-empty -m {number}"))
            .ok();
    }
    assert_eq!(world.sh("ls .git/objects/pack/*.pack").lines().count(), 3);
    assert_eq!(world.sh("git fsck --no-dangling; git rev-list --count main..withy/work"), "10");
}

#[test]
fn slow_no_git_reads_the_loose_tags_after_the_first_turn() {
    let world = crowded("git update-ref refs/remotes/origin/main main");
    world.job("first", "", "true").ok();
    world.sh("git commit -q --allow-empty -m user
         GIT_TRACE_REFS=$WORLD/trace withy run -- sh -ec 'echo more >> README.md; git commit -qam more'");
    let trace = world.read("trace");
    assert!(trace.contains("refs/withy/"), "Withy's own calls are not traced");
    assert_eq!(trace.lines().find(|line| line.contains("refs/tags/t2")), None);
}
