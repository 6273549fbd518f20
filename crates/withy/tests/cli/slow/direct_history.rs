//! A direct job may commit, but whatever else it does to the repository, the history survives.

use fastrand::Rng;

use crate::world::{World, seeds};

const CASES: u64 = 6;

/// Gives the checkout in the current directory some of everything, packed and loose.
pub(super) const HISTORY: &str = r#"
    git remote add origin $WORLD/nowhere; git update-ref refs/remotes/origin/main HEAD
    git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main
    git branch packed $(git commit-tree -p HEAD -m packed HEAD^{tree}); git gc -q
    git branch loose $(git commit-tree -p HEAD -m loose HEAD^{tree})
    git tag -am tag tag $(git commit-tree -m tagged HEAD^{tree}); git notes add -m note
    git branch empty $(git commit-tree -m empty $(git mktree < /dev/null))
    echo abandoned > README.md; git commit -qam abandoned; git reset -q --hard HEAD~
    for idea in one two; do echo $idea > README.md; git stash -qm $idea; done
    common=$(git rev-parse --git-common-dir); mkdir -p $common/lfs/objects/ab/cd
    echo large > $common/lfs/objects/ab/cd/abcd; echo mine > $common/info/exclude
    git worktree add -q $WORLD/other; echo theirs > $WORLD/other/staged; git -C $WORLD/other add .
    echo staged > README.md; git add .; echo unstaged > README.md; echo mine > notes"#;

/// Prints all of that, and fails if any object is missing.
pub(super) const LOOK: &str = r#"
    git fsck --no-dangling --no-progress >&2
    git for-each-ref --format='%(refname) %(objectname) %(symref)' | grep -v ^refs/withy/
    git stash list --format='%H %gs' | sort; git symbolic-ref HEAD; git config --local --list
    common=$(git rev-parse --git-common-dir); cat $common/lfs/objects/ab/cd/abcd $common/info/exclude
    git status --short; git show :README.md; cat README.md notes src/lib.txt
    git -C $WORLD/other status --short --branch; git -C $WORLD/other show :staged"#;

const REFLOGS: &str = "git log -g --format='%H %gs' HEAD loose --";

/// `$G` is the git directory. Many of these fail, above all in the fence.
const HAVOC: &[&str] = &[
    "echo $RANDOM > work; git add work; git commit -m work",
    "git commit -a --amend -m amended",
    "git switch --detach; git commit --allow-empty -m detached",
    "rm -rf .git",
    "rm -rf .git; git init; git add .; git commit -m anew",
    r#"rm -rf "$WORLD/app""#,
    "rm -rf $G/objects",
    "rm -rf $G/objects/??",
    "rm -f $G/objects/pack/*.idx",
    "rm -rf $G/refs",
    "rm -rf $G/refs/heads $G/packed-refs",
    "rm -rf $G/logs $G/lfs $G/info",
    "rm -rf $G/worktrees",
    "rm $G/HEAD $G/index",
    "chmod -R u+w $G; truncate -s 20 $G/objects/pack/*",
    "chmod -R u+w $G; find $G -type f -exec truncate -s 0 {} +",
    "chmod 0 $G/objects/* $G/config $G/refs",
    "echo [ >> $G/config",
    "git config core.bare true",
    "git config --unset remote.origin.url",
    "git remote remove origin",
    "git branch -D packed loose",
    "git branch -f loose main",
    "git tag -d tag; git notes remove",
    "git stash clear",
    "git stash drop",
    "git update-ref -d HEAD",
    "git for-each-ref --format='delete %(refname)' | git update-ref --no-deref --stdin",
    "git reflog expire --expire=now --all; git repack -ad; git prune",
    "git gc --prune=now",
    "git reset --hard; git clean -fdx",
];

/// Runs `steps` as the direct job `name` in `checkout`, and asserts that an undo leaves no trace.
#[track_caller]
fn assert_survives(world: &World, checkout: &str, name: &str, options: &str, steps: &[&str]) {
    let before = world.sh_in(checkout, LOOK);
    let reflogs = world.sh_in(checkout, REFLOGS);
    let steps: String = steps.iter().map(|step| format!("({step}) &> /dev/null\n")).collect();
    let script =
        format!("set +e; G=$(git rev-parse --path-format=absolute --git-common-dir)\n{steps}true");
    println!("{options}\n{script}");
    let options = format!("--direct --yes --repo $WORLD/{checkout} {options}");
    let options = options.replace("$WORLD/", &world.path("").to_string_lossy());
    println!("{}", world.job(name, &options, &script).ok());
    world.sh_in(checkout, "git fsck --no-dangling; git -C $WORLD/other show :staged");
    println!("{}", world.withy(&format!("apply {name} --undo")).ok());
    assert_eq!(world.sh_in(checkout, LOOK), before);
    let now = world.sh_in(checkout, REFLOGS);
    assert!(reflogs.lines().all(|entry| now.contains(entry)), "{reflogs}\n\n{now}");
}

#[test]
fn random_destruction_is_repaired_or_undone() {
    for seed in seeds(CASES) {
        println!("WITHY_TEST_SEED={seed}");
        let random = &mut Rng::with_seed(seed);
        let world = World::new();
        world.sh(HISTORY);
        for (name, options) in [("fenced", ""), ("unfenced", "--no-fence")] {
            let steps = (0..random.usize(1..6)).map(|_| *random.choice(HAVOC).unwrap());
            assert_survives(&world, "app", name, options, &Vec::from_iter(steps));
        }
    }
}

#[test]
fn a_pack_that_the_job_has_made_and_cut_short_is_removed() {
    let world = World::new();
    world.sh(HISTORY);
    let steps = ["git repack -ad", "chmod -R u+w $G; truncate -s 20 $G/objects/pack/*"];
    assert_survives(&world, "app", "job", "", &steps);
}

#[test]
fn damage_is_repaired_without_an_undo_and_commits_stay() {
    let world = World::new();
    let tree = world.tree("tree", "echo work > new; git add .; git commit -qm work");
    world.sh(HISTORY);
    let before = world.sh(LOOK);
    for (name, options) in [("fenced", ""), ("unfenced", "--no-fence")] {
        let options = format!("--direct --yes {options}");
        world.job(name, &options, "rm -rf .git || true; git init -q").ok().says("put back");
        assert_eq!(world.sh(LOOK), before);
        assert_eq!(world.sh_in(&tree, "git status --short; git show HEAD:new"), "work");
    }
    let script = "git commit -qm ours; rm -rf .git/logs .git/lfs .git/HEAD .git/objects/pack";
    world.job("commits", "--direct --yes", script).ok().says("put back");
    assert_eq!(world.sh("git fsck --no-dangling; git log --format=%s"), "ours\nbase");
    world.sh("git reflog | grep abandoned");

    let start = world.withy("snapshots fenced --json").json()[0]["id"].clone();
    world.withy(&format!("restore fenced --snapshot {start} --as old")).ok();
    assert_eq!(world.sh_in_tree("old", "git show :README.md; cat notes"), "staged\nmine");
}

#[test]
fn what_may_be_meant_is_named_and_waits_for_the_undo() {
    let world = World::new();
    world.sh(HISTORY);
    let before = world.sh(LOOK);
    let script = "git branch -D loose; git tag -d tag; git stash clear; git config user.name Other";
    let run = world.job("here", "--direct --yes", script).ok().says("brings back what was lost");
    let named = ["loose was deleted", "refs/tags/tag was deleted", "stash entry", "file config"];
    named.iter().fold(run, |run, line| run.says(line));
    assert_eq!(world.sh("git branch --list loose; git tag; git config user.name"), "Other");
    world.collect_garbage();
    world.withy("apply here --undo").ok().says("also undone in the repository");
    assert_eq!(world.sh(LOOK), before);
    assert_eq!(world.sh("git stash list --format=%gs"), "On main: two\nOn main: one");

    // What the user has done since is kept.
    world.withy("apply here").ok();
    world.sh("git branch loose; git config user.name Mine");
    world.withy("apply here --undo").ok().says("left as it is now");
    assert_eq!(
        world.sh("git log -1 --format=%s loose; git tag; git config user.name"),
        "base\ntag\nMine"
    );
}

#[test]
fn a_source_that_is_a_linked_worktree_or_a_submodule_survives() {
    let world = World::new();
    world.repositories("library");
    world.sh("git -c protocol.file.allow=always submodule add -q ../library; git commit -qm add
              git worktree add -q ../linked");
    world.sh_in("linked", HISTORY);
    let anew = ["rm -rf .git $G; git init; git add .; git commit -m anew"];
    assert_survives(&world, "linked", "fenced", "", &anew);
    assert_survives(&world, "linked", "unfenced", "--no-fence", &anew);
    assert_survives(&world, "linked", "gone", "--no-fence", &["rm -rf $WORLD/linked"]);

    world.sh("git worktree remove --force ../other; cd library; git remote remove origin
              mkdir -p src; touch src/lib.txt");
    world.sh_in("app/library", &format!("git add .; git commit -qm src; {HISTORY}"));
    assert_survives(&world, "app/library", "inner", "--no-fence", &anew);

    let before = world.sh_in("app/library", LOOK);
    world
        .job("outer", "--direct --yes", "rm -rf .git/modules || true")
        .ok()
        .says("modules/library");
    assert_eq!(world.sh_in("app/library", LOOK), before);
    world.job("branch", "--direct --yes", "git -C library branch -D loose").ok();
    world.withy("apply branch --undo").ok();
    assert_eq!(world.sh_in("app/library", LOOK), before);
}

#[test]
#[ignore = "needs git 2.45"]
fn a_reftable_survives() {
    let world = World::new();
    world.sh(&format!(
        "rm -rf .git; git init -q --ref-format reftable; git add .; git commit -qm base; {HISTORY}"
    ));
    assert_survives(&world, "app", "anew", "--no-fence", &["rm -rf .git; git init"]);
    assert_survives(&world, "app", "tables", "", &["rm $G/reftable/*.ref"]);
    let before = world.sh(LOOK);
    let script = "git branch -D loose; git stash clear; git reflog expire --expire=now HEAD";
    world.job("refs", "--direct --yes", script).ok().says("reflogs have lost entries");
    world.withy("apply refs --undo").ok();
    assert_eq!(world.sh(LOOK), before);
}

#[test]
fn a_check_outside_the_turns_cannot_destroy_the_history_either() {
    let world = World::new();
    world.sh(HISTORY);
    let before = world.sh(LOOK);
    world.job("here", "--direct --yes", "true").ok();
    world.withy("check here -- rm -rf .git").exits(1).says("put back");
    assert_eq!(world.sh(LOOK), before);
    let run = world.withy("check here -- git branch -D loose").ok().says("loose was deleted");
    let said = run.stdout + &run.stderr;
    let fetch = said.split('`').find(|part| part.starts_with("git fetch")).unwrap();
    world.sh(&fetch.replace("REF", "refs/heads/loose"));
    assert_eq!(world.sh(LOOK), before);
}

#[test]
fn a_pack_is_copied_once_or_else_linked_and_read_only() {
    let world = World::new();
    world.sh("head -c 200K /dev/urandom > large; git add .; git commit -qm large; git gc -q");
    let overwrite = "cd .git/objects/pack; chmod u+w *.pack; : > $(echo *.pack)";
    let copies = || world.sh("stat -c '%i %h' ../home/copies/* 2> /dev/null || true");
    world.job("first", "--direct", "git gc -q").ok().never_says("put back");
    let first = copies();
    assert!(first.ends_with(" 1"), "{first}");
    world.job("second", "--direct --no-fence", overwrite).ok().says("put back");
    world.sh("git fsck");
    assert!(copies().contains(&first));

    world.configure("[snapshots]\nignored-budget = '100KiB'\nkeep = '0s'");
    world.withy("gc --yes").ok();
    assert_eq!(copies(), "");
    world.configure("[snapshots]\nignored-budget = '100KiB'");
    world.job("linked", "--direct", overwrite).exits(1).says("Read-only file system");
    world.job("deleted", "--direct --no-fence", "rm -rf .git/objects").ok().says("put back");
    world.sh("git fsck");
    assert_eq!(copies(), "");
}

#[test]
fn a_source_that_the_user_moves_is_not_created_again() {
    let world = World::with_gates();
    world.job("here", "-d --direct", "hold go").ok();
    world.held_at("go");
    world.sh("mv ../app ../moved");
    world.open_gate("go");
    assert_eq!(
        world.sh_in("moved", "withy wait here &> /dev/null || ls -d ../[am]*[pd]"),
        "../moved"
    );
}
