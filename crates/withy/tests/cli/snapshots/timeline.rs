//! `snapshot` and `snapshots`; rewinding, forking, and what a restore refuses.

use crate::world::{World, until};

/// A field of each snapshot of the tree `name`, oldest first.
fn timeline(world: &World, name: &str, field: &str) -> Vec<String> {
    let list = world.withy(&format!("snapshots {name} --json")).ok().json();
    list.as_array().unwrap().iter().map(|one| one[field].as_str().unwrap().into()).collect()
}

#[test]
fn a_turn_is_saved_before_its_checkpoint() {
    let world = World::new();
    world.job("job", "", "echo new > README.md; echo new > new; echo x > .env").ok();
    assert_eq!(timeline(&world, "job", "reason"), ["turn"]);
    assert_eq!(world.sh_in_tree("job", "git status -s"), "");
    let id = &timeline(&world, "job", "id")[0];
    world.withy("snapshots").ok().says(id);
    world.withy(&format!("restore job --snapshot {id}")).ok();
    assert_eq!(world.sh_in_tree("job", "git status -s --ignored"), " M README.md\n?? new\n!! .env");
}

#[test]
fn slow_a_rewind_saves_the_present_and_keeps_its_caches() {
    let world = World::new();
    let path = world.tree("work", "echo early > new; echo __pycache__ >> .gitignore");
    let early = world.describe_tree(&path);
    let id = world.withy("snapshot work").ok().stdout;
    world.assert_unchanged_tree(&path, &early);
    world.sh_in(
        &path,
        "git add .; git commit -qm late; echo late > .env; mkdir __pycache__; touch __pycache__/x",
    );
    let state = "git log --format=%s; git status -sb --ignored; cat new";
    let late = world.sh_in(&path, state);

    world.withy("restore work").exits(3).says("--snapshot ID");
    world.withy("restore work --snapshot 22222222").exits(2).says("withy snapshots work");
    let rewind = world.withy(&format!("restore work --snapshot {id}")).ok();
    assert_eq!(timeline(&world, "work", "reason"), ["manual", "rewind"]);
    let back = format!("restore work --snapshot {}", timeline(&world, "work", "id")[1]);
    rewind.says(&back);
    assert_eq!(
        world.sh_in(&path, state),
        "base\n## withy/work\n M .gitignore\n?? new\n!! __pycache__/\nearly"
    );
    world.collect_garbage();
    world.assert_no_leftovers();
    world.withy(&back).ok();
    assert_eq!(world.sh_in(&path, state), late);
}

#[test]
fn slow_a_rewind_names_the_ignored_files_that_it_lacks_or_cannot_save() {
    let world = World::new();
    world.configure("[snapshots]\nignored-budget = \"1KiB\"\n");
    world.job("job", "", "seq 1000 > big.log").ok();
    let rewind = format!("restore job --snapshot {}", timeline(&world, "job", "id")[0]);
    world.withy(&rewind).exits(3).says("big.log").says("--as NEW");
    world.assert_no_leftovers();
    world.sh_in_tree("job", "rm big.log");
    world.withy(&rewind).ok().says("big.log (ignored");
}

#[test]
fn slow_a_removed_tree_comes_back_as_of_an_earlier_snapshot() {
    let world = World::new();
    let path = world.tree("work", "withy snapshot; git commit -q --allow-empty -m late");
    world.remove_and_collect("rm", "work");
    for (id, log) in timeline(&world, "work", "id").iter().zip(["base", "late\nbase"]) {
        world.withy(&format!("restore work --snapshot {id}")).ok();
        assert_eq!(world.sh_in(&path, "git log --format=%s"), log);
        world.collect_garbage();
    }
}

#[test]
fn a_fork_finishes_a_rebase_on_its_own_branch() {
    let world = World::new();
    let path = world.tree("work", "echo ours > README.md; git commit -qam ours; echo x > .env");
    world.withy("restore work --as copy").exits(2).says("has no snapshot");
    world.sh("echo theirs > README.md; git commit -qam theirs");
    world.sh_in(&path, "git rebase main || withy snapshot");
    let (before, tip) = (world.describe_tree(&path), world.sh("git rev-parse withy/work"));

    world.withy("restore work --as work").exits(3);
    world.withy("restore work --as copy").ok();
    world.sh_in_tree(
        "copy",
        "grep x .env; echo both > README.md; GIT_EDITOR=true; export GIT_EDITOR
         git add .; git rebase --continue",
    );
    assert_eq!(world.sh("git log --format=%s withy/copy"), "ours\ntheirs\nbase");
    world.assert_unchanged_tree(&path, &before);
    world.remove_and_collect("discard", "copy");
    assert_eq!(world.sh("git rev-parse withy/work"), tip);
}

#[test]
fn slow_a_restore_overwrites_nothing_and_a_fork_is_the_way_out() {
    for (obstacle, words, intact) in [
        ("mkdir $tree; echo mine > $tree/file", "something else is at", "grep mine $tree/file"),
        ("ln -s nowhere $tree", "something else is at", "test -L $tree"),
        ("git branch withy/work main", "has moved", "git diff --quiet main withy/work"),
        (
            "withy restore work --as aside; git switch -qc withy/work $tip",
            "is checked out in",
            "test -z \"$(git status -s)\"",
        ),
        ("git branch withy/work/more", "cannot exist beside", "git rev-parse withy/work/more"),
        ("withy new work", "has its name now", "test ! -e $tree/new"),
    ] {
        let world = World::new();
        let path =
            world.tree("work", "echo ours > README.md; git commit -qam ours; echo new > new");
        let id = world.entry("work")["id"].as_str().unwrap().to_owned();
        let names = format!("tree={} tip={}", path.display(), world.sh("git rev-parse withy/work"));
        world.remove_and_collect("discard", "work");
        world.sh(&format!("{names}; {obstacle}"));
        world.changes_nothing(&format!("restore {id}"), 3).says(words).says("--as NEW");
        world.withy(&format!("restore {id} --as copy")).ok();
        assert_eq!(world.sh_in_tree("copy", "git show HEAD:README.md; cat new"), "ours\nnew");
        world.sh(&format!("{names}; {intact}"));
    }
}

#[test]
fn a_path_that_is_taken_during_a_restore_is_left_alone() {
    let world = World::new();
    let path = world.tree("work", "echo new > new");
    world.remove_and_collect("rm", "work");
    let take = || world.write(path.join("file"), "mine");
    world.interleave("restore work", "restore.built", take).finish().exits(3);
    assert_eq!(world.sh_in(&path, "ls -A"), "file");
    world.assert_no_leftovers();
}

#[test]
fn slow_a_restore_does_not_list_the_worktrees_while_one_is_being_added() {
    let world = World::new();
    let path = world.tree("work", "echo new > new");
    world.remove_and_collect("rm", "work");
    let adding = world.take_locks(".repo");
    // As git has it for a moment: `commondir` is there, and still empty.
    world.sh("mkdir -p .git/worktrees/half; cd .git/worktrees/half; touch commondir; echo $WORLD/half/.git > gitdir");
    let restore = world.start("restore work");
    until("the restore holds the lease", || {
        let run = world.withy("snapshot work");
        run.stderr.contains("in use by another command") || !restore.process().is_alive()
    });
    world.sh("rm -r .git/worktrees/half");
    drop(adding);
    restore.finish().ok();
    assert_eq!(world.read(path.join("new")), "new\n");
}

/// Runs `command` on the one large object of the object store.
fn damage(world: &World, command: &str) {
    world.sh(&format!("file=$(find ../home/objects -size +50k); cp $file ../whole; echo $file > ../name; {command}"));
}

#[test]
fn slow_a_damaged_snapshot_restores_nothing() {
    let world = World::new();
    let path = world.tree("work", "head -c 64k /dev/urandom > data");
    let before = world.describe_tree(&path);
    world.remove_and_collect("rm", "work");
    for (command, words) in [
        ("printf XXXX | dd of=$file bs=1 seek=999 conv=notrunc", "is damaged"),
        ("truncate -s 100 $file", "is damaged"),
        ("rm $file", "is missing"),
    ] {
        damage(&world, command);
        world.changes_nothing("restore work", 1).says("data").says(words);
        world.changes_nothing("restore work --as copy", 1).says(words);
        assert!(!path.exists());
        world.assert_no_leftovers();
        world.sh("cp ../whole $(cat ../name)");
    }
    world.withy("restore work").ok();
    world.assert_unchanged_tree(&path, &before);
}

#[test]
fn a_damaged_or_lost_snapshot_file_is_named_and_hides_no_other() {
    let world = World::new();
    world.tree("work", "echo work > new");
    let earlier = world.withy("snapshot work").ok().stdout.trim().to_owned();
    world.remove_and_collect("rm", "work");
    let file = world.sh(&format!("ls ../home/data/*/snapshots/* | grep -v {earlier}"));
    world.sh(&format!("cp {file} ../whole"));
    for (command, words) in [
        (r#"sed -i 's/"created_at": "2/"created_at": "1/'"#, "its checksum is wrong"),
        ("truncate -s 0", "is damaged"),
        ("rm", "is missing"),
    ] {
        world.sh(&format!("{command} {file}"));
        world.withy("gc --yes").never_says("expired");
        world.withy("doctor").exits(1).says(words).says("backup");
        world.changes_nothing("restore work", 1).says(words);
        world.withy("snapshots work").says(&earlier);
        world.sh(&format!("cp ../whole {file}"));
    }
    world.sh(&format!(": > {file}"));
    world.withy(&format!("restore work --snapshot {earlier}")).ok();
    assert_eq!(world.sh_in_tree("work", "cat new"), "work");
}

#[test]
fn slow_a_tree_is_not_deleted_on_the_strength_of_a_damaged_object() {
    let world = World::new();
    let path = world.tree("work", "head -c 64k /dev/urandom > data; withy snapshot");
    let before = world.describe_tree(&path);
    damage(&world, "truncate -s 100 $file");
    world.withy("rm work").ok();
    world.await_quiet();
    world.assert_unchanged_tree(&path, &before);
    world.remove_and_collect("rm", "work");
    world.withy("restore work").ok();
    world.assert_unchanged_tree(&path, &before);
}

#[test]
fn a_snapshot_whose_refs_were_deleted_comes_back() {
    let world = World::new();
    world.tree("work", "git commit -q --allow-empty -m work");
    world.remove_and_collect("discard", "work");
    world.sh("git for-each-ref --format='delete %(refname)' refs/withy | git update-ref --stdin");
    world.collect_garbage();
    world.withy("restore work").ok();
    assert_eq!(world.sh_in_tree("work", "git log -1 --format=%s"), "work");
}

#[test]
fn a_snapshot_whose_published_base_is_gone_says_so() {
    let world = World::new();
    world.sh("git update-ref refs/remotes/origin/main main");
    world.tree("work", "git commit -q --allow-empty -m work");
    world.remove_and_collect("discard", "work");
    world.sh("rm -rf .git; git init -q; git commit -q --allow-empty -m other");
    world.changes_nothing("restore work", 1).says("no longer has").says("--to DIR");
    world.assert_no_leftovers();
}
