//! Committing a tree's changes, and knowing when not to.

use crate::world::World;

const CONFLICT: &str = "git switch -qc side; echo side > README.md; git commit -qam side; \
                        git switch -q -; echo ours > README.md; git commit -qam ours";

/// Asserts that the tree in which `script` ran gets no checkpoint, and stays as it is.
#[track_caller]
fn assert_skipped(world: &World, script: &str, reason: &str) {
    let look = "git status --porcelain=v2; git ls-files -sv; git rev-parse HEAD main withy/one";
    let job = world.job("one", "", &format!("{script}; ({look}) > $WORLD/before"));
    job.ok().says("no checkpoint was made").says(reason);
    world.withy("checkpoint one").exits(3).says(reason);
    assert_eq!(world.sh_in_tree("one", look), world.read("before").trim_end());
}

#[test]
fn the_commit_has_the_fixed_message_the_checkouts_identity_and_no_signature() {
    let mut world = World::new();
    world.sh("git config user.name Local; git config user.email local@example.invalid
              git config author.name Author; git config commit.gpgSign true
              git config gpg.program false; git config trailer.x.key Signed-off-by");
    world.hook("prepare-commit-msg", "echo trailer >> $1");
    for role in ["AUTHOR", "COMMITTER"] {
        for (part, value) in [("NAME", "Other"), ("EMAIL", "o@x"), ("DATE", "1000000000 +0000")] {
            world.environment.push((format!("GIT_{role}_{part}"), value.into()));
        }
    }
    world.job("one", "", "echo new > README.md; rm src/lib.txt; touch added .env").ok();

    let commit = world.sh("git cat-file commit withy/one");
    let person = r"Local <local@example.invalid> \d+ [+-]\d+";
    let pattern = format!(
        "^tree \\w+\nparent \\w+\nauthor {person}\ncommitter {person}\n\nSave worktree changes$"
    );
    assert!(regex::Regex::new(&pattern).unwrap().is_match(&commit), "{commit}");
    assert!(!commit.contains(" 1000000000 "));
    let files = world.sh("git diff --name-status --no-renames main withy/one");
    assert_eq!(files, "M\tREADME.md\nA\tadded\nD\tsrc/lib.txt");
    assert_eq!(world.sh_in_tree("one", "git status --short --ignored"), "!! .env");
}

#[test]
fn without_news_or_with_no_checkpoint_there_is_no_commit() {
    let world = World::new();
    world.job("idle", "", "touch README.md build.log").ok();
    world.withy("checkpoint idle").ok().says("nothing to commit");
    world.job("one", "--no-checkpoint", "touch new").ok();
    assert_eq!(world.sh("git rev-list --count --branches"), "1");
    let commit = world.withy("checkpoint one --json").ok().json()["commit"].take();
    assert_eq!(commit, world.sh("git rev-parse withy/one"));
    assert_eq!(world.sh("git rev-list --count --branches"), "2");
}

#[test]
fn a_detached_head_moves_alone() {
    let world = World::new();
    world.job("one", "--no-branch", "touch new").ok();
    assert_eq!(world.sh_in_tree("one", "git log --format=%s"), "Save worktree changes\nbase");
    assert_eq!(world.sh("git rev-list --count --branches"), "1");
}

#[test]
fn never_on_another_branch() {
    let script = "git switch -qc theirs; touch new";
    assert_skipped(&World::new(), script, "on the branch theirs, which is not its own");

    let world = World::new();
    world.tree("manual", script);
    world.withy("checkpoint manual").exits(3).says("on the branch theirs, which is not its own");
    assert_eq!(world.sh("git log --format=%s theirs"), "base");
}

#[test]
fn a_job_that_has_left_its_branch_is_brought_back_as_the_result_says() {
    let world = World::new();
    let script = "git switch -qc idea; git commit -q --allow-empty -m idea; touch new";
    world.job("one", "", script).ok().says("`git switch -C withy/one`");
    world.sh_in_tree("one", "git switch -qC withy/one");
    world.withy("checkpoint one").ok();
    assert_eq!(world.sh("git log --format=%s withy/one"), "Save worktree changes\nidea\nbase");
}

#[test]
fn a_running_git_gc_cannot_prune_it() {
    let world = World::new();
    world.tree("one", "mkdir dir; echo work > dir/new");
    // This is what a prune deletes that has begun before the checkpoint, and ends after it.
    let prune = "for file in $(find .git/objects/?? -type f -newer .git/gc.pid); do rm $file; done";
    world.sh("git gc -q; mkdir .git/objects/00; touch -d '1 hour ago' .git/gc.pid");
    world.withy("checkpoint one").ok();
    world.sh(prune);
    assert_eq!(world.sh("git fsck --no-dangling; git show withy/one:dir/new"), "work");
    assert_eq!(world.sh("find .git/objects -name '*.keep'"), "");
}

#[test]
fn not_without_an_identity_whatever_the_environment_offers() {
    let mut world = World::new();
    world.sh("git config --global --unset user.email");
    for name in ["EMAIL", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"] {
        world.environment.push((name.into(), "inherited@example.invalid".into()));
    }
    assert_skipped(&world, "touch new", "user.name and user.email");
    world.withy("apply one").ok();
    assert_eq!(world.source_status(), "?? new");
}

#[test]
fn not_in_the_middle_of_a_merge_rebase_or_cherry_pick() {
    for operation in ["merge", "rebase", "cherry-pick"] {
        let script = format!("{CONFLICT}; git {operation} side || git add README.md");
        assert_skipped(&World::new(), &script, &format!("in the middle of a {operation}"));
    }
}

#[test]
fn not_with_unresolved_conflicts() {
    let script = format!("{CONFLICT}; git merge --squash side || true");
    assert_skipped(&World::new(), &script, "unresolved conflicts in README.md");
}

#[test]
fn not_where_content_is_only_staged() {
    for script in [
        "echo staged > README.md; git add .; echo later > README.md",
        "echo staged > README.md; git add .; echo old > README.md",
        "echo staged > new; git add .; rm new",
    ] {
        assert_skipped(&World::new(), script, "content that is only staged");
    }
}

#[test]
fn staged_work_that_the_files_hold_too_is_saved() {
    let world = World::new();
    let script = "git mv README.md moved; echo more >> moved; touch a b; git add a; git add -N b";
    world.job("one", "", script).ok().never_says("no checkpoint");
    assert_eq!(world.sh("git show withy/one:moved withy/one:a withy/one:b"), "old\nmore");
}

#[test]
fn a_nested_repository_is_named_and_stays_in_the_tree() {
    let world = World::new();
    let script = "touch new; git clone -q . full; git init -q empty; touch empty/work";
    world.job("one", "", script).ok().says("full is a repository of its own").says("empty is a");
    assert_eq!(world.sh("git diff --name-only main withy/one"), "new");
    world.withy("apply one").ok().says("left out, and still in the tree: full");
    assert!(world.tree_path("one").join("empty/work").exists());
}

#[test]
fn a_checkpoint_that_git_cannot_make_costs_neither_the_job_nor_its_work() {
    for (obstacle, words) in
        [("chmod 0 new", "new"), ("touch $WORLD/app/.git/worktrees/one/index.lock", "index.lock")]
    {
        let world = World::new();
        let job = world.job("one", "--no-fence", &format!("echo work > new; {obstacle}"));
        job.ok().says("no checkpoint was made").says(words);
        assert_eq!(world.states("one"), "succeeded ready changed");
        assert_eq!(world.sh_in_tree("one", "chmod u+r new; cat new"), "work");
    }
}
