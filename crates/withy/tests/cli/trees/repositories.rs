//! Every kind of repository, each made with the real tool.

use crate::world::World;

/// Runs a job from `source` that appends to `file`, then removes and restores its tree.
#[track_caller]
fn work_in(world: &World, source: &str, file: &str) {
    let config = "cat $(git rev-parse --git-common-dir)/config";
    let before = world.sh_in(source, config);
    world.sh_in(source, &format!("withy run --name work -- sh -c 'echo job >> {file}'"));
    let look = format!("cat {file}; git log -1 --format=%s; git status --short");
    let expected = "old\njob\nSave worktree changes";
    assert_eq!(world.sh_in_tree("work", &look), expected);
    world.withy("diff work --stat").ok().says(file);
    world.withy("rm work").ok();
    world.await_quiet();
    world.sh_in(source, "git gc --quiet --prune=now; withy restore work");
    assert_eq!(world.sh_in_tree("work", &look), expected);
    assert_eq!(world.sh_in(source, config), before);
}

/// Like [`work_in`], and lands the work.
#[track_caller]
fn land_in(world: &World, source: &str, file: &str) {
    work_in(world, source, file);
    world.withy("apply work --commit").ok();
    assert_eq!(world.sh_in(source, &format!("cat {file}; git status --short")), "old\njob");
}

#[test]
fn slow_lfs_files_arrive_whole_and_are_committed_as_pointers() {
    let world = World::new();
    world.sh(
        "git lfs install; git lfs track '*.bin'; echo old > a.bin; git add .; git commit -qm lfs",
    );
    land_in(&world, "app", "a.bin");
    assert!(world.sh("git show HEAD:a.bin").starts_with("version https://git-lfs"));
}

#[test]
fn git_crypt_files_arrive_decrypted_and_are_committed_encrypted() {
    let world = World::new();
    world.sh("git-crypt init; echo 'secret filter=git-crypt diff=git-crypt' > .gitattributes
              echo old > secret; git add .; git commit -qm crypt");
    land_in(&world, "app", "secret");
    for commit in ["HEAD", "withy/work"] {
        assert!(world.sh(&format!("git cat-file blob {commit}:secret")).starts_with("\0GITCRYPT"));
    }
    world.sh("! git cat-file -e $(git hash-object --no-filters secret)");
    world.sh_in_tree("work", "git-crypt lock");
    assert_eq!(world.sh("ls .git/git-crypt/keys; cat secret"), "default\nold\njob");
}

#[test]
fn a_shallow_clone() {
    let world = World::new();
    world.sh("git commit -q --allow-empty -m second; git clone -q --depth 1 file://$PWD ../clone");
    land_in(&world, "clone", "README.md");
}

#[test]
fn slow_a_partial_clone_fetches_what_the_base_needs() {
    let world = World::new();
    world.sh("git config uploadpack.allowFilter true
              for n in 1 2 3; do echo $n > src/lib.txt; git commit -qam $n; done
              git clone -q --filter=blob:none file://$PWD ../clone");
    assert_eq!(world.sh_in("clone", "cat $(withy new old --base HEAD^)/src/lib.txt"), "2");
    world.sh("git -C ../clone remote set-url origin $WORLD/gone");
    let new =
        world.run(world.withy_command("new older --base HEAD~2").current_dir(world.path("clone")));
    new.exits(1).says("older is incomplete");
    world.sh_in("clone", "withy rm older; git remote set-url origin file://$WORLD/app");
    land_in(&world, "clone", "README.md");
}

#[test]
fn a_bare_repository() {
    let world = World::new();
    world.sh("git clone -q --bare . ../bare.git");
    work_in(&world, "bare.git", "README.md");
    world.withy("apply work").exits(3).says("bare");
    world.withy("run --repo ../bare.git --carry -- true").exits(2).says("bare");
}

#[test]
fn slow_the_dot_bare_layout_from_its_top_and_from_a_worktree() {
    for source in ["top", "top/main"] {
        let world = World::new();
        world.sh("git clone -q --bare . ../top/.bare; cd ../top; echo 'gitdir: ./.bare' > .git
                  git worktree add -q main");
        if source == "top" {
            work_in(&world, source, "README.md")
        } else {
            land_in(&world, source, "README.md")
        }
    }
}

#[test]
fn a_linked_worktree_gives_its_own_head_and_files() {
    let world = World::new();
    world.sh(
        "git worktree add -q ../linked; cd ../linked; echo old > own; echo .env > .worktreeinclude
              git add .; git commit -qm own; echo linked > .env",
    );
    land_in(&world, "linked", "own");
    assert_eq!(
        (world.sh_in_tree("work", "cat .env"), world.source_status()),
        ("linked".into(), "".into())
    );
}

#[test]
fn slow_sha256_and_reftable() {
    for option in ["--object-format=sha256", "--ref-format=reftable"] {
        let world = World::empty();
        if option.contains("reftable") && !world.sh("git init -h || true").contains("ref-format") {
            continue;
        }
        world.sh(&format!("git init -q {option}; echo old > file; git add .; git commit -qm base"));
        land_in(&world, "app", "file");
    }
}

#[test]
fn a_branch_that_shares_a_prefix_is_avoided() {
    let world = World::new();
    world.sh("git branch withy/true/x");
    world.changes_nothing("new true", 3).says("withy/true/x");
    assert_eq!(world.withy("run --json -- true").ok().json()[0]["branch"], "withy/true-2");
    let world = World::new();
    world.sh("git branch withy");
    land_in(&world, "app", "README.md");
    assert_eq!(world.entry("work")["branch"], "withy-work");
}

#[test]
fn a_hooks_directory_that_the_tree_lacks_is_named() {
    let world = World::new();
    world.sh(
        "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; git config core.hooksPath .husky/_",
    );
    world.withy("new without").ok().says("the hooks directory .husky/_ is not in the tree");
    world.job("job", "", "true").ok().says("the hooks directory");
    world.sh("echo .husky/_ > .worktreeinclude");
    world.withy("new with").ok().never_says("hooks directory");
}
