//! Withy's own reader of git's refs.

use withy_git::RefFiles;

use crate::world::World;

const PREFIXES: [&str; 2] = ["refs/heads", "refs/stash"];

/// The refs and HEAD of `app`, a line each.
fn read(world: &World) -> Option<String> {
    let git_dir = world.path("app/.git");
    let files = RefFiles::open(&git_dir, &git_dir)?;
    let (refs, head) = (files.refs_of(&PREFIXES)?, files.head()?);
    let refs: String = refs.iter().map(|(name, oid)| format!("{oid} {name}\n")).collect();
    let branch = head.branch.map(|branch| branch.to_string()).unwrap_or_default();
    let commit = head.commit.map(|commit| commit.to_string()).unwrap_or_default();
    Some(format!("{refs}{branch}@{commit}"))
}

#[test]
fn it_reads_what_git_lists() {
    let world = World::new();
    let ask = format!(
        "git for-each-ref --format='%(objectname) %(refname)' {}
         echo $(git symbolic-ref -q HEAD)@$(git rev-parse -q --verify HEAD)",
        PREFIXES.join(" ")
    );
    for change in [
        "git branch a/b/c; git branch ü; git tag -am tag v1; git update-ref refs/headsup HEAD",
        "git pack-refs --all",
        "git commit -q --allow-empty -m loose; echo new > README.md; git stash -q",
        "git branch -qD a/b/c; git branch a; touch .git/refs/heads/busy.lock",
        "git switch -q --detach",
        "git switch -q --orphan unborn",
    ] {
        world.sh(change);
        assert_eq!(read(&world), Some(world.sh(&ask)), "after {change}");
    }
}

#[test]
fn it_leaves_all_that_is_unusual_to_git() {
    for change in [
        "git symbolic-ref refs/heads/alias refs/heads/main",
        "ln -s main .git/refs/heads/link",
        "mkfifo .git/refs/heads/fifo",
        "touch .git/refs/heads/empty",
        "git pack-refs --all; truncate -s -1 .git/packed-refs",
        // As in a repository with ref tables.
        "echo 'ref: refs/heads/.invalid' > .git/HEAD",
    ] {
        let world = World::new();
        world.sh(change);
        assert_eq!(read(&world), None, "after {change}");
    }
}
