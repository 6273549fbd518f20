//! Settings and formats of git, the newest too, that change what its commands do.

use crate::world::World;

#[test]
#[ignore = "needs git 2.55"]
fn hooks_in_the_config_run_only_for_the_users_commits() {
    let mut world = World::new();
    world.use_pinned("git");
    world.sh("for event in reference-transaction post-index-change post-checkout pre-commit; do
                  git config hook.on-$event.event $event
                  git config hook.on-$event.command \"echo $event >> $WORLD/ran #\"
              done");
    world.tree("work", "echo new > README.md");
    world.sh("withy checkpoint work; withy rm work; withy restore work; test ! -e ../ran");
    world.sh("withy apply work --commit; grep pre-commit ../ran");
}

#[test]
#[ignore = "needs git 2.48"]
fn a_tree_comes_back_after_the_ref_format_has_changed() {
    for (from, to, hash) in [("files", "reftable", "sha1"), ("reftable", "files", "sha256")] {
        let mut world = World::empty();
        world.use_pinned("git");
        world.sh(&format!(
            "git init -q --ref-format={from} --object-format={hash}; git commit -qm base --allow-empty"
        ));
        let path = world.tree(
            "work",
            "git commit -qm abandoned --allow-empty; git update-ref refs/worktree/mine HEAD
             git reset -q HEAD~; echo staged > file; git add file; git worktree add -q inner",
        );
        let ask = "git status -sb; git reflog HEAD; git rev-parse ORIG_HEAD refs/worktree/mine
                   git -C inner status -sb";
        let before = world.sh_in(&path, ask);
        world.withy("rm work").ok();
        world.await_quiet();
        world.sh(&format!("git worktree prune; git refs migrate --ref-format={to}"));
        world.sh("withy restore work; withy restore work --as copy; git fsck");
        assert_eq!(world.sh_in(&path, ask), before);
        assert_eq!(world.sh_in_tree("copy", "git branch --show-current"), "withy/copy");
    }
}

#[test]
#[ignore = "needs git 2.54"]
fn refs_outside_the_git_directory_are_refused() {
    for format in ["files", "reftable"] {
        let mut world = World::empty();
        world.use_pinned("git");
        world.sh(&format!(
            "mkdir ../refs; GIT_REFERENCE_BACKEND={format}://$WORLD/refs git init -q
             git commit -qm base --allow-empty"
        ));
        world.withy("new work").exits(3).says("keeps its refs in");
    }
}

#[test]
fn a_bare_layout_works_where_bare_repositories_must_be_named() {
    let world = World::new();
    world.sh("git clone -q --bare . ../top/.bare; echo 'gitdir: .bare' > ../top/.git
              git clone -q --bare . planted.git; git config --global safe.bareRepository explicit");
    world.sh_in(
        "top",
        "withy run --name job -- touch new; withy rm job; withy restore job; withy run --from job",
    );
    assert_eq!(world.sh_in_tree("job", "ls new"), "new");
    world.sh_in("app/planted.git", "withy new work 2>&1 | grep safe.bareRepository");
}

#[test]
fn a_shallow_submodule_is_copied_where_shallow_clones_are_rejected() {
    let world = World::new();
    world.sh("git clone -q . ../lib; git -C ../lib commit -qm second --allow-empty
              git submodule -q add --depth 1 file://$WORLD/lib lib; git commit -qm lib
              git config --global clone.rejectShallow true");
    world.tree("work", "test -e lib/README.md");
}

#[test]
fn messages_keep_their_letters_under_another_commit_encoding() {
    let world = World::new();
    world.sh("git config i18n.commitEncoding ISO-8859-1");
    world.tree("work", "echo new > README.md");
    world.sh("withy apply work --commit -m Grüße");
    assert_eq!(world.sh("git log -1 --encoding=UTF-8 --format=%s"), "Grüße");
}

#[test]
fn relative_links_survive_a_removal_and_a_fork() {
    let world = World::new();
    world.sh("git config --global worktree.useRelativePaths true");
    let config = world.read("app/.git/config");
    world.tree("work", "touch new");
    assert_eq!(world.read("app/.git/config"), config);
    world
        .sh("git worktree repair; withy rm work; withy restore work; withy restore work --as copy");
    for name in ["work", "copy"] {
        assert_eq!(world.sh_in_tree(name, "git status -sb"), format!("## withy/{name}\n?? new"));
    }
    world.withy("doctor").ok();
}
