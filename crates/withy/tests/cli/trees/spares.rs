//! Spares: when they are made, taken, passed over and given up.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::world::{World, on_a_small_disk, on_file_system};

/// An ignored directory that is large enough for a spare to hold, and a secret, which is not.
pub(crate) const DEPENDENCIES: &str = "
    echo node_modules >> .gitignore; touch package.json; git add .; git commit -qm node
    printf 'node_modules\n.env\n' > .worktreeinclude; echo secret > .env
    mkdir -p node_modules/.bin node_modules/{a,b}; ln -s ../a/1 node_modules/.bin/tool
    for n in $(seq 60); do echo $n > node_modules/a/$n; echo $n > node_modules/b/$n; done";

impl World {
    /// The hidden directories among the trees, whose names start with `kind`.
    pub(crate) fn hidden(&self, kind: &str) -> Vec<PathBuf> {
        let found = self.sh(&format!(
            "find $WORLD/home/trees -maxdepth 2 -name '.{kind}*' 2>/dev/null || true"
        ));
        found.lines().map(PathBuf::from).collect()
    }

    /// Keeps all background work away, refills too, for as long as the result lives.
    pub(crate) fn block_chores(&self) -> File {
        self.await_quiet();
        self.write("home/locks/chores", "");
        let lock = File::open(self.path("home/locks/chores")).unwrap();
        lock.lock().unwrap();
        lock
    }

    /// Runs `withy ARGS`, which prints a tree's path, and says whether its `file` is older than that.
    #[track_caller]
    pub(crate) fn create_and_check_spare(&self, args: &str, file: &str) -> (PathBuf, bool) {
        self.write("started", "now");
        let path = PathBuf::from(self.withy(args).ok().stdout.trim_end());
        let time = |path: &Path| path.metadata().unwrap().modified().unwrap();
        let is_older = time(&path.join(file)) < time(&self.path("started"));
        (path, is_older)
    }
}

fn inode(path: &Path) -> u64 {
    path.metadata().unwrap().ino()
}

#[test]
fn a_spare_is_hidden_from_git_taken_whole_and_refilled() {
    let world = World::new();
    world.sh(DEPENDENCIES);
    let known_to_git =
        || world.sh("git worktree list; git for-each-ref; ls -A .git; cat .git/config");
    let before = known_to_git();
    assert_eq!(world.withy("warm --json").ok().json()["spares"], 1);
    assert_eq!(known_to_git(), before);
    world.withy("doctor").ok().never_says("orphaned");
    let [spare] = &world.hidden("spare")[..] else { panic!() };
    assert_eq!(
        world.sh_in(spare, "ls -A"),
        ".gitignore\nREADME.md\nnode_modules\npackage.json\nsrc"
    );

    let inodes =
        |root: &Path| ["README.md", "node_modules/a/1"].map(|file| inode(&root.join(file)));
    let ready_made = inodes(spare);
    let path = world.tree("work", "git diff-files --quiet; test -f .env");
    assert_eq!(inodes(&path), ready_made);
    assert_eq!(world.states("work"), "ready unchanged");

    world.await_quiet();
    let [refilled] = &world.hidden("spare")[..] else { panic!() };
    let ready_made = inodes(refilled);
    world.job("job", "", "echo new > README.md").ok();
    assert_eq!(inodes(&world.tree_path("job")), ready_made);
    world.await_quiet();
    assert_eq!(world.hidden("spare").len(), 1);
}

#[test]
fn slow_only_a_large_repository_gets_spares_by_itself_and_only_if_they_are_on() {
    let world = World::new();
    world.tree("small", "");
    world.await_quiet();
    assert_eq!(world.hidden("spare").len(), 0);

    world.sh("mkdir many; cd many; touch $(seq 2000); git add .; git commit -qm many");
    world.configure("[trees]\nspares = 2");
    world.tree("large", "");
    world.await_quiet();
    assert_eq!(world.hidden("spare").len(), 2);

    world.configure("[trees]\nspares = 0");
    assert!(!world.create_and_check_spare("new plain", "README.md").1);
    world.withy("warm").exits(2).says("spares are turned off");
    world.withy("gc --yes").ok();
    assert_eq!(world.hidden("").len(), 0);
}

#[test]
fn slow_parallel_creations_each_get_a_whole_tree() {
    let world = World::new();
    world.sh(DEPENDENCIES);
    world.configure("[trees]\nspares = 3");
    world.withy("warm").ok().says("3 spares");
    let started: Vec<_> = (0..8).map(|n| world.start(&format!("new t{n}"))).collect();
    for started in started {
        let path = started.finish().ok().stdout;
        let differences = "git status --short; diff -r . $WORLD/app -x .git -x .worktreeinclude";
        assert_eq!(world.sh_in(path.trim_end(), differences), "");
    }
    world.await_quiet();
    assert_eq!(world.hidden("spare").len(), 3);
}

#[test]
fn stale_provisions_are_replaced_and_none_looks_newer_than_the_sources() {
    let world = World::new();
    world.sh(DEPENDENCIES);
    world.withy("warm").ok();
    let untouched = inode(&world.hidden("spare")[0].join("node_modules/a/3"));
    world.sh("cd node_modules; touch -r a/1 ../../time; echo 9 > a/1; touch -r ../../time a/1
              rm -r b a/2; echo file > b; mkdir c; echo new > c/new; ln -sf ../a/3 .bin/tool");
    let path = world.tree("work", "diff -r --no-dereference node_modules $WORLD/app/node_modules");
    assert_eq!(inode(&path.join("node_modules/a/3")), untouched);
    assert_eq!(world.sh_in(&path, "find node_modules .env -type f -newer README.md"), "");
}

#[test]
fn files_that_differ_from_the_spare_are_fresh_and_survive_its_commit() {
    let world = World::new();
    world.sh("echo abandoned > README.md; git commit -qam abandoned");
    world.withy("warm").ok();
    let _no_chores = world.block_chores();
    world.sh("git reset -q --hard HEAD~");
    let (path, is_ready_made) = world.create_and_check_spare("new work", "src/lib.txt");
    assert!(is_ready_made);
    world.sh_in(
        &path,
        "test README.md -nt src/lib.txt; echo abandoned > staged; git add staged; rm staged",
    );
    for _ in 0..2 {
        world.collect_garbage();
        let before = world.describe_tree(&path);
        world.withy("rm work").ok();
        world.withy("gc --yes").ok();
        world.collect_garbage();
        world.withy("restore work").ok();
        assert_eq!(world.describe_tree(&path), before);
        assert_eq!(world.sh_in(&path, "git show :staged"), "abandoned");
    }
}

#[test]
fn slow_a_spare_is_passed_over_when_a_checkout_would_now_differ() {
    for (change, options) in [
        ("echo '* eol=crlf' > src/.gitattributes; git add .; git commit -qm crlf", ""),
        ("echo '* eol=crlf' > .git/info/attributes", ""),
        ("mkdir -p ~/.config/git; echo '* eol=crlf' > ~/.config/git/attributes", ""),
        ("git config core.autocrlf true", ""),
        (
            "printf '[core]\nautocrlf = true' > ~/crlf; git config includeIf.onbranch:withy/.path ~/crlf",
            "",
        ),
        ("git sparse-checkout set none", ""),
        ("true", "--sparse src"),
    ] {
        let world = World::new();
        world.withy("warm").ok();
        let _no_chores = world.block_chores();
        world.sh(change);
        assert!(
            !world.create_and_check_spare(&format!("new work {options}"), "README.md").1,
            "{change}"
        );
    }
    let world = World::new();
    world.withy("warm").ok();
    assert_eq!(world.sh("umask 077; stat -c %a $(withy new)/README.md"), "600");
    // The refill is for the umask that the last tree had.
    world.await_quiet();
    assert_eq!(world.sh("stat -c %a ../home/trees/*/.spare-*/README.md"), "600");
}

#[test]
fn slow_a_filter_that_may_differ_between_trees_rules_spares_out() {
    let world = World::new();
    world.sh("echo 'README.md filter=place' > .gitattributes; git add .; git commit -qm filter
              git config filter.place.smudge pwd");
    world.withy("warm").exits(3).says("README.md has a filter");
    assert_eq!(world.hidden("").len(), 0);

    // Also if its first file comes after the spare was made.
    world.sh("echo 'later filter=place' > .gitattributes; git commit -qam unused; withy warm
              echo later > later; git add .; git commit -qm later");
    let path = world.tree("work", "");
    assert_eq!(world.read(path.join("later")).trim_end(), path.to_str().unwrap());
}

#[test]
fn provisions_that_a_cleaner_has_taken_from_a_spare_are_copied_again() {
    let world = World::new();
    world.sh(DEPENDENCIES);
    world.withy("warm").ok();
    world.sh_in(&world.hidden("spare")[0], "rm node_modules/a/1");
    world.tree("work", "diff -r node_modules $WORLD/app/node_modules");
}

#[test]
fn what_a_spare_lacks_counts_in_admission() {
    on_a_small_disk(|| {
        let world = World::new();
        world
            .sh("withy warm; yes | head -c 12M > large; git add .; git commit -qm large; rm large");
        world.write("home/config.toml", "[disk]\nreserve = '45MiB'");
        world.withy("new work").exits(3).says("is for this tree");
        assert_eq!(world.withy("ls --all --json").json(), serde_json::json!([]));
    });
}

#[test]
fn slow_lfs_and_git_crypt_files_come_from_a_spare() {
    let world = World::new();
    world.sh("git lfs install --local; git-crypt init; echo large > large; echo secret > secret
              printf 'large filter=lfs\nsecret filter=git-crypt\n' > .gitattributes
              git add .; git commit -qm filters");
    world.withy("warm").ok();
    let (path, is_ready_made) = world.create_and_check_spare("new work", "large");
    assert!(is_ready_made);
    assert_eq!(
        world.sh_in(path, "cat large secret; touch large secret; git status --short"),
        "large\nsecret"
    );
}

#[test]
fn the_hourly_chores_advance_a_spare_replace_a_damaged_one_and_expire_an_unused_one() {
    let world = World::new();
    world.withy("warm").ok();
    let spare = world.hidden("spare");
    let hourly = || {
        world.make_due("gc");
        world.withy("ls").ok();
        world.await_quiet();
        world.hidden("spare")
    };
    world.sh("echo new > README.md; git commit -qam new");
    assert_eq!(hourly(), spare);
    assert_eq!(world.read(spare[0].join("README.md")), "new\n");

    world.sh_in(&spare[0], "echo junk > src/junk");
    let replaced = hourly();
    assert!(replaced != spare && !replaced[0].join("src/junk").exists());

    world.configure("[gc]\nidle = '0s'");
    assert_eq!(hourly().len(), 0);
    assert_eq!(world.sh("ls ../home/spares"), "");
}

#[test]
fn a_directory_in_the_place_of_a_spare_is_neither_taken_nor_deleted() {
    let world = World::new();
    world.withy("warm").ok();
    let spare = world.hidden("spare").remove(0);
    world.sh(&format!("mv {0} ../moved; mkdir {0}; echo mine > {0}/mine", spare.display()));
    world.tree("work", "test ! -e mine; test -f README.md");
    world.withy("warm").ok();
    assert_eq!(world.read(spare.join("mine")), "mine\n");
}

#[test]
fn spares_are_given_up_first_when_space_is_short() {
    on_a_small_disk(|| {
        let world = World::new();
        world.sh("git init -q ../other; cd ../other; yes | head -c 12M > large; git add .; git commit -qm large
                  withy warm; rm large");
        world.write("home/config.toml", "[disk]\nreserve = '55MiB'");
        world.withy("new work").ok();
        assert_eq!(world.hidden("spare").len(), 0);
        world.sh_in("other", "withy warm 2>&1 | grep 'is its reserve'");
    });
}

#[test]
fn slow_a_restore_takes_a_spare_and_does_not_trust_a_changed_one() {
    let world = World::new();
    world.sh(DEPENDENCIES);
    world.sh("for n in $(seq 9); do echo $n > src/$n; done; git add src; git commit -qm more");
    let path = world.tree("work", "echo new > README.md; rm src/1; mkdir src/1; chmod 500 src");
    let before = world.describe_tree(&path);
    world.sh(
        "echo 0 > src/2; mkdir later; touch later/file; git add src later; git commit -qm later",
    );

    for is_changed in [false, true] {
        world.withy("rm work").ok().says("node_modules");
        world.await_quiet();
        world.withy("warm").ok();
        let spare = world.hidden("spare").remove(0);
        let inodes = |root: &Path| {
            ["src/3", "node_modules/a/1"]
                .map(|file| root.join(file).metadata().unwrap().created().unwrap())
        };
        let ready_made = inodes(&spare);
        if is_changed {
            world.sh_in(&spare, "echo 0 > src/4");
        }
        world.withy("restore work").ok();
        assert_eq!(world.describe_tree(&path), before);
        assert_eq!(inodes(&path) == ready_made, !is_changed);
    }
}

#[test]
fn a_template_on_xfs_is_cloned_as_root() {
    on_file_system("xfs", || template_serves_when_spares_are_used_up("clone"));
}

#[test]
fn a_template_on_btrfs_is_snapshotted_as_root() {
    on_file_system("btrfs", || template_serves_when_spares_are_used_up("snapshot"));
}

fn template_serves_when_spares_are_used_up(method: &str) {
    let world = World::new();
    world.sh(DEPENDENCIES);
    assert_eq!(world.withy("warm --json").ok().json()["method"], method);
    let _no_chores = world.block_chores();
    let [one, two, three] = ["one", "two", "three"].map(|name| {
        let (path, is_ready_made) = world.create_and_check_spare(&format!("new {name}"), "README.md");
        assert!(is_ready_made, "{name}");
        world.sh_in(&path, &format!("git diff-files --quiet; git fsck; echo {name} >> README.md; echo {name} >> node_modules/a/1"));
        path
    });
    assert_eq!(world.sh_in(&three, "cat README.md node_modules/a/1"), "old\nthree\n1\nthree");
    // Only what was changed differs from its stat cache: the two edits, and the copy of the secret.
    assert_eq!(
        world.withy("rm three --dry-run --json").ok().json()[0]["removal"]["saved_files"],
        3
    );

    // Copies of one template must not pass for each other.
    let swap = format!("mv {0} {0}.x; mv {1} {0}; mv {0}.x {1}", one.display(), two.display());
    world.sh(&swap);
    world.withy("rm two").exits(3).says("is not the directory that Withy created");
    world.sh(&swap);

    world.withy("rm one two three").ok();
    world.withy("gc --yes").ok();
    assert!(world.create_and_check_spare("restore two", "src/lib.txt").1);
    assert_eq!(
        world.sh_in(&two, "git status --short; cat node_modules/a/1"),
        " M README.md\n1\ntwo"
    );
    world.configure("[trees]\nspares = 0");
    world.withy("gc --yes").ok();
    assert_eq!(world.sh("ls -A ../home/trees/*"), "two");
}
