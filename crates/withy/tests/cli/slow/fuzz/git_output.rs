//! A stand-in for git first records what the real one prints, and then prints that garbled.

use std::fs;

use withy_git::{Git, Oid, Result};
use withy_os::Cancel;

use super::{garbled, generators};
use crate::world::World;

const ROUNDS: usize = 40;
const STAND_IN: &str = r#"#!/bin/sh
PATH=${PATH#*:}
if test -e "$WORLD/garbled"; then exec cat "$WORLD/garbled"; fi
git "$@" > "$WORLD/last"; code=$?
tee -a "$WORLD/printed" < "$WORLD/last"
exit $code"#;
const SCENE: &str = "
    git switch -qc other; echo a > README.md; git mv src/lib.txt 'src/mo ved'; git commit -qam a
    git switch -q main; echo b > README.md; printf '\\0' > binary; git add .; git commit -qm b
    echo stashed > binary; git stash -q; git merge -q other || true
    echo new > new; echo changed > binary; git update-index --assume-unchanged .gitignore
    git config -f .gitmodules submodule.a.path a; git config -f .gitmodules submodule.a.url ./a";

type Query = fn(&Git, &Oid, &Oid) -> Result<()>;

macro_rules! queries {
    (|$git:ident, $ours:ident, $theirs:ident| $($query:expr,)*) => {
        [$((stringify!($query), (|$git, $ours, $theirs| {
            let _ = ($ours, $theirs);
            $query.map(drop)
        }) as Query)),*]
    };
}

#[test]
fn no_output_of_git_causes_a_panic() {
    let mut world = World::new();
    world.sh(SCENE);
    let commit = |name| Oid::parse(world.sh(&format!("git rev-parse {name}")).as_bytes()).unwrap();
    let (ours, theirs) = (commit("main"), commit("other"));
    world.program("stand-in/git", STAND_IN);
    world.prepend_path(&world.path("stand-in"));
    let environment = world.environment.iter().map(|(name, it)| (name.into(), it.into())).collect();
    let fresh = || Git::new(&environment, Cancel::default()).in_dir(&world.path("app"));

    let mut refused = 0;
    for (name, query) in queries! { |git, ours, theirs|
        git.changes(ours, theirs),
        git.check_version(),
        git.config(),
        git.diffstat(ours, theirs),
        git.file_changes(ours, theirs),
        git.file_in(ours, "README.md"),
        git.hidden_entries(),
        git.identity(),
        git.index_entries(),
        git.index_rows(),
        git.list_tree(ours),
        git.look_up(&[ours.as_str(), "nothing"]),
        git.merge_commits(ours, theirs),
        git.merge_with_markers("main", "other"),
        git.paths_written(ours, theirs),
        git.refs("refs/"),
        git.small_blobs(&[ours, theirs], 1000),
        git.stashes(),
        git.status(),
        git.subjects(ours, theirs),
        git.submodules(".gitmodules".as_ref()),
        git.try_merges(&[(ours, theirs), (ours, ours)]),
        git.unfiltered_files(),
        git.worktrees_on(b"refs/heads/main"),
    } {
        println!("{name}");
        world.sh("rm -f ../garbled ../printed");
        query(&fresh(), &ours, &theirs).unwrap();
        let printed = fs::read(world.path("printed")).unwrap();
        assert!(!printed.is_empty());
        for mut random in generators() {
            for _ in 0..ROUNDS {
                world.write("garbled", garbled(&printed, &mut random));
                refused += usize::from(query(&fresh(), &ours, &theirs).is_err());
            }
        }
    }
    assert!(refused > 100, "only {refused} were refused");
}
