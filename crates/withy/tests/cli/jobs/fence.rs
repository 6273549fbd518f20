//! What a job cannot write to, and what it is seen to have changed.

use crate::world::World;

const WRITE_TO_SOURCE: &str = "echo stray > $WITHY_SOURCE_TREE_PATH/README.md";

#[test]
fn a_command_writes_its_tree_and_the_shared_git_data_and_nothing_else_of_the_source() {
    let world = World::new();
    world.configure(&format!("[trees]\nroot = '{}'", world.path("trees").display()));
    let other = world.tree("other", "");
    world.sh("git worktree add -q ../linked; rm -r .git/hooks");
    let script = format!(
        "for folder in $WORLD/app $WORLD/app/src $WORLD/app/.git/hooks $WORLD/linked $WITHY_HOME {}; do
             if mkdir -p $folder/stray 2> /dev/null; then echo wrote $folder; fi
         done
         touch $WORLD/outside; echo new > README.md; git commit -qam new; git rebase -qf main
         git branch side; git branch -D side > /dev/null",
        other.display()
    );
    let mut run = world.withy_command("run --name job --repo ../linked -- bash -euc");
    world.run(run.arg(script)).ok().never_says("wrote").never_says("note:");
    assert_eq!(
        world.sh("git log -1 --format=%s withy/job; git for-each-ref refs/withy/trees/*/before*"),
        "new"
    );
    assert!(world.path("outside").exists());
}

#[test]
fn hooks_are_closed_wherever_the_repository_keeps_them() {
    let world = World::new();
    for (name, directory) in [("inside", ".git/ours"), ("outside", "../hooks")] {
        world.sh(&format!("mkdir {directory}; git config core.hooksPath {directory}"));
        let script = format!("touch $WORLD/app/{directory}/pre-commit");
        world.job(name, "", &script).exits(1).says("Read-only file system");
    }
    world.sh("git config core.hooksPath src");
    world.job("direct", "--direct", "touch src/pre-commit").ok();
}

#[test]
fn a_direct_job_collects_garbage_beside_other_worktrees() {
    let world = World::new();
    world.sh("git worktree add -q ../other");
    world.job("gc", "--direct", "git gc").ok().never_says("error");
    let added = world.job("add", "--direct", "git worktree add $WORLD/new").exits(1);
    added.says("no setting opens it");
}

#[test]
fn a_direct_job_installs_hooks_in_a_copy_unless_the_users_are_listed() {
    let world = World::new();
    world.program("app/.git/hooks/pre-commit", "#!/bin/sh\necho my hook ran\n");
    let commit = "git commit -q --allow-empty -m new";
    world.job("plain", "--direct", commit).ok().says("my hook ran").never_says("note:");
    let install = format!("sed -i s/my/its/ .git/hooks/pre-commit; touch .git/hooks/new; {commit}");
    world.job("copy", "--direct", &install).ok().says("its hook ran").says("only a copy");
    world.sh("grep -q my .git/hooks/pre-commit; test ! -e .git/hooks/new");

    world.configure(&format!("[fence]\nwritable = ['{}']", world.path("app/.git/hooks").display()));
    world.job("listed", "--direct", &install).ok().never_says("only a copy");
    world.sh("grep -q its .git/hooks/pre-commit; test -e .git/hooks/new");
}

#[test]
fn read_access_makes_the_tree_read_only() {
    let world = World::new();
    world
        .job("job", "--access read", "cat README.md; touch new")
        .exits(1)
        .says("old")
        .says("Read-only file system");
    world.job("free", "--access read --no-fence", "true").exits(2).says("read access");
}

#[test]
fn without_a_fence_the_job_says_so_and_names_what_changed() {
    let world = World::with_gates();
    world
        .job("lifted", "--no-fence", WRITE_TO_SOURCE)
        .ok()
        .says("source changed during the turn: README.md");
    world.program(
        "bin/bwrap",
        "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1\n",
    );
    let unfenced = world.job("unfenced", "", WRITE_TO_SOURCE).ok();
    unfenced
        .says("note: no fence keeps this job")
        .says("No permissions")
        .says("during the turn: README.md");
    world.job("reader", "--access read", "touch $WORLD/ran").exits(1).says("needs the fence");

    world.configure("[fence]\nrequired = true");
    world.job("required", "", "touch $WORLD/ran").exits(1).says("needs the fence");
    world.job("insists", "--no-fence", "touch $WORLD/ran").exits(2).says("`[fence] required`");
    assert!(!world.path("ran").exists());
}

#[test]
fn without_a_fence_changes_to_the_sources_git_data_are_named_and_can_be_put_back() {
    let world = World::new();
    world.sh("git switch -qc withy-mine; git commit -q --allow-empty -m mine; git switch -q main
              echo stashed > README.md; git stash -q; echo staged > README.md; git add .; echo old > README.md");
    let script = "cd $WITHY_SOURCE_TREE_PATH
        git branch -qD withy-mine; git stash drop -q; git config user.name Other; git branch new
        git update-ref refs/heads/main $(git commit-tree -m other HEAD^{tree})
        git read-tree --empty; git symbolic-ref HEAD refs/heads/new
        git reflog expire --expire=now --all; git gc -q --prune=now";
    let mut result = world.job("job", "--no-fence", script).ok();
    for change in [
        "mine was deleted",
        "main moved from",
        "new is new",
        "stash entry",
        "config was edited",
        "index was changed",
        "HEAD left refs/heads/main",
    ] {
        result = result.says(change);
    }
    let put_back = "kept=$(echo ../home/data/*/before-*); cp $kept/index $kept/config .git/
        git show :README.md; git config user.name
        git log -1 --format=%s $(awk '/heads.withy-mine/ {print $1}' $kept/refs)
        git show $(awk '/stash/ {print $1}' $kept/refs):README.md";
    assert_eq!(world.sh(put_back), "staged\nTest\nmine\nstashed");
}

#[test]
fn a_source_that_has_only_the_base_is_watched_too() {
    let world = World::new();
    let base = world.sh("git rev-parse HEAD");
    let script = "cd $WITHY_SOURCE_TREE_PATH
        git update-ref refs/heads/main $(git commit-tree -m other HEAD^{tree}); git pack-refs --all";
    world.job("job", "--no-fence", script).ok().says("main moved from");
    // The record has what main has lost, with no help from the repository.
    world.sh(
        "git init -q ../new; git -C ../new bundle unbundle $WITHY_HOME/data/*/before-*/commits*",
    );
    assert_eq!(world.sh_in("new", &format!("git show {base}:README.md")), "old");
}

#[test]
fn what_is_staged_in_the_middle_of_a_merge_can_be_put_back() {
    let world = World::new();
    world.sh("git switch -qc side; echo side > README.md; git commit -qam side; git switch -q main
              echo main > README.md; git commit -qam main; git merge -q side || true
              echo staged > only; git add only; rm only");
    let script = "cd $WITHY_SOURCE_TREE_PATH; git read-tree HEAD; git gc -q --prune=now";
    world.job("job", "--no-fence", script).ok().says("index was changed");
    assert_eq!(world.sh("cp ../home/data/*/before-*/index .git/; git show :only"), "staged");
}
