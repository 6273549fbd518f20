//! What `rm` and `discard` save, drop and say.

use crate::world::{McpClient, World};

const OVER_BUDGET: &str =
    "mkdir data.log; head -c 9000 /dev/zero > data.log/dump; echo secret > .env
    head -c 9000 /dev/zero > work";

fn with_small_budget() -> World {
    let world = World::new();
    world.configure("[snapshots]\nignored-budget = \"4KiB\"\n");
    world
}

#[test]
fn ignored_files_over_the_budget_are_given_up_only_on_request() {
    let world = with_small_budget();
    let path = world.tree("work", OVER_BUDGET);
    let before = world.describe_tree(&path);
    insta::assert_snapshot!(world.withy("rm work").normalized(), @r"
    exit 3
    --- stdout
    --- stderr
    error: work was not removed: 8.8 KiB of ignored files exceed the 4.0 KiB snapshot budget
      8.8 KiB  data.log/dump
      7 B  .env
    Nothing was changed.
    hint: run `withy rm work --drop-ignored` to give up all ignored files, or `--force` for only what does not fit
    ");
    world.withy("rm work --dry-run").exits(3).says("data.log/dump");
    world.withy("snapshot work").exits(3).says("--drop-ignored");
    world.assert_unchanged_tree(&path, &before);
    assert_eq!(world.sh("git for-each-ref refs/withy/snapshots"), "");

    world.withy("rm work --drop-ignored").ok().says("data.log (ignored").says(".env (ignored");
    world.collect_garbage();
    world.withy("restore work").ok().says(".env (ignored");
    assert_eq!(world.sh_in(&path, "git status -s --ignored"), "?? work");
}

#[test]
fn force_over_the_budget_gives_up_only_the_ignored_files_that_do_not_fit() {
    let world = with_small_budget();
    let path = world.tree("work", OVER_BUDGET);
    world.remove_and_collect("rm --force", "work");
    world.withy("restore work").ok().says("data.log (ignored");
    assert_eq!(world.sh_in(&path, "git status -s --ignored"), "?? work\n!! .env");
}

#[test]
fn a_turn_over_the_budget_saves_the_smallest_files_and_names_the_others() {
    let world = with_small_budget();
    let script = "mkdir -p mixed.log/empty large.log; echo secret > .env
        make() { head -c $1 /dev/urandom > $2; }
        make 3000 a.log; make 2000 b.log; make 1500 mixed.log/small; make 5000 mixed.log/big
        make 5000 large.log/one; make 5000 large.log/two";
    world.job("job", "", script).ok().says("is without a.log, large.log, mixed.log/big");
    world.withy("restore job --as copy").ok().says("large.log (ignored, 9.8 KiB)");
    assert_eq!(
        world.sh_in_tree("copy", "echo .env *.log mixed.log/*; cat .env"),
        ".env b.log mixed.log mixed.log/empty mixed.log/small\nsecret"
    );
}

#[test]
fn caches_are_dropped_and_listed_but_what_only_looks_like_one_is_work() {
    let world = World::new();
    let path = world.tree(
        "work",
        r"printf 'node_modules\ntarget\n' >> .gitignore; touch package.json requirements.txt
          mkdir -p target .venv lib/node_modules node_modules/mine pinned/target false.log
          touch pinned/Cargo.toml; echo no signature > false.log/CACHEDIR.TAG
          echo work | tee {target,.venv,lib/node_modules,node_modules/mine,pinned/target}/file
          git add -f pinned; git init -q node_modules/mine",
    );
    let before = world.describe_tree(&path);
    world.sh_in(
        &path,
        "mkdir node_modules/.cache tagged; echo cached | tee node_modules/.cache/file tagged/file
         echo '*' > tagged/.gitignore; echo Signature: 8a477f597d28d172789f06886806bc55 > tagged/CACHEDIR.TAG",
    );
    let removal = &world.withy("rm work --json").ok().json()[0]["removal"];
    let dropped = removal["dropped"].as_array().unwrap().iter();
    let dropped: Vec<_> = dropped.map(|one| format!("{} {}", one["path"], one["kind"])).collect();
    assert_eq!(dropped, [r#""node_modules" "cache""#, r#""tagged" "cache""#]);
    world.collect_garbage();
    world.withy("restore work").ok().says("node_modules (a cache, 7 B)");
    world.assert_unchanged_tree(&path, &before);
}

#[test]
fn slow_equal_content_is_stored_once_and_unchanged_files_not_at_all() {
    let world = World::new();
    world.sh("head -c 1M /dev/urandom > tracked; git add .; git commit -qm large; head -c 1M /dev/urandom > ../data");
    world.sh(
        "git init -q --bare ../origin; git remote add origin ../origin; git push -q origin main",
    );
    for name in ["one", "two"] {
        world.tree(name, "cp $WORLD/data a; cp a b.log; withy snapshot");
        world.remove_and_collect("rm", name);
    }
    assert_eq!(world.sh("find ../home/objects -size +500k | wc -l"), "1");
    world.sh(
        "cd $(withy restore two); cmp a $WORLD/data; cmp b.log a; cmp tracked $WORLD/app/tracked",
    );
}

#[test]
fn slow_a_large_file_is_streamed() {
    let world = World::new();
    // An entry of size zero makes git read the file when it refreshes the index.
    let path =
        world.tree("work", "touch large; git add large; truncate -s 192M large; echo end >> large");
    let peak = "import resource as r, subprocess as s, sys
s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)";
    let assert_small = |command| {
        let kibibytes: u32 =
            world.sh(&format!("python3 -c '{peak}' withy {command} work")).parse().unwrap();
        assert!(kibibytes < 96 << 10, "{command} took {kibibytes} KiB");
        world.await_quiet();
    };
    ["diff --stat", "rm", "restore"].into_iter().for_each(assert_small);
    // Only what does not compress makes a large pack.
    world
        .sh_in(&path, "git rm -qf --cached large; head -c 100M /dev/urandom > noise; git add -N .");
    ["checkpoint", "apply"].into_iter().for_each(assert_small);
    let ending = "stat -c %s large; tail -c 4 large";
    assert_eq!([world.sh_in(&path, ending), world.sh(ending)], ["201326596\nend"; 2]);
}

#[test]
fn a_dry_run_says_what_the_removal_then_does() {
    let world = World::new();
    let path = world.tree(
        "work",
        "echo new > README.md; echo secret > .env; mkdir -p a.log/__pycache__; echo x > a.log/__pycache__/x",
    );
    let before = world.describe_tree(&path);
    let normalized = |args| {
        let freed = regex::Regex::new(r"[\d.]+ [KM]iB").unwrap();
        freed.replace(&world.withy(args).normalized(), "SIZE").into_owned()
    };
    insta::assert_snapshot!(normalized("discard work --dry-run"), @r"
    exit 0
    --- stdout
    Removing work:
      would save 2 changed files (11 B), with the index, HEAD and history
      would drop a.log/__pycache__ (a cache, 2 B)
      would free SIZE
    The branch withy/work would be deleted.
    --- stderr
    ");
    world.assert_unchanged_tree(&path, &before);
    assert_eq!(world.withy("snapshots work --json").ok().stdout.trim(), "[]");
    insta::assert_snapshot!(normalized("discard work"), @r"
    exit 0
    --- stdout
    Removed work.
      saved      2 changed files (11 B), with the index, HEAD and history
      dropped    a.log/__pycache__ (a cache, 2 B)
      freed      SIZE
    The branch withy/work is deleted.
    Restorable until TIME, with withy restore work
    --- stderr
    ");
    insta::assert_snapshot!(normalized("rm work"), @r"
    exit 3
    --- stdout
    --- stderr
    error: work has been removed
    Nothing was changed.
    hint: run `withy restore work` to bring it back
    ");
}

#[test]
fn all_takes_what_is_neither_held_nor_running_and_gives_nothing_up() {
    let world = World::with_gates();
    world.tree("work", "echo secret > .env");
    world.sh("withy new held; withy hold held; withy run --name done -- touch new");
    world.job("busy", "-d", "exec hold busy").ok();
    world.held_at("busy");
    world.withy("rm --all --force").exits(2);
    let partly = world.withy("rm --all").exits(1).says("busy is still running");
    partly.says("done; not busy").never_says("Nothing was changed");
    let states = ["work", "done", "held", "busy"].map(|name| world.entry(name)["tree"].clone());
    assert_eq!(states, ["removed", "removed", "ready", "ready"]);
    world.withy("restore work").ok();
    assert_eq!(world.sh_in_tree("work", "cat .env"), "secret");
    world.withy("stop busy").ok();
}

#[test]
fn discard_deletes_the_branch_and_rm_keeps_it() {
    let world = World::new();
    let path = world.tree("work", "git commit -q --allow-empty -m work");
    let before = world.describe_tree(&path);
    world.remove_and_collect("rm", "work");
    assert_eq!(world.sh("git log -1 --format=%s withy/work"), "work");
    world.withy("discard work").ok().says("The branch withy/work is deleted");
    assert_eq!(world.sh("git branch --list 'withy/*'"), "");
    world.collect_garbage();
    world.withy("restore work").ok();
    world.assert_unchanged_tree(&path, &before);
}

#[test]
fn discard_leaves_a_branch_that_has_moved_or_is_in_use() {
    let world = World::new();
    world.tree("moved", "");
    let commit = "git update-ref refs/heads/withy/moved $(git commit-tree -m late HEAD^{tree})";
    let discard = world.interleave("discard moved", "remove.decided", || drop(world.sh(commit)));
    discard.finish().ok().says("was left alone");
    world.withy("discard moved").ok().says("was left alone");
    assert_eq!(world.sh("git log -1 --format=%s withy/moved"), "late");

    world.tree("used", "git switch -q --detach; git -C $WORLD/app switch -q withy/used");
    world.withy("discard used").ok().says("was left alone");
    world.sh("git rev-parse --verify withy/used");
}

#[test]
fn an_incomplete_tree_is_saved_as_it_is() {
    let world = World::new();
    world.sh("echo 'src/* filter=f' > .git/info/attributes; git config filter.f.required true
         git config filter.f.smudge false; git config filter.f.clean cat");
    world.withy("new work").exits(1);
    let path = world.tree_path("work");
    world.sh_in(&path, "echo mine > notes");
    let before = world.describe_tree(&path);
    world.remove_and_collect("discard", "work");
    world.withy("restore work").ok();
    world.assert_unchanged_tree(&path, &before);
    assert_eq!(world.states("work"), "incomplete unknown");
}

#[test]
fn a_tree_that_was_removed_without_a_snapshot_can_be_forgotten() {
    let world = World::new();
    world.tree(
        "work",
        "git commit -q --allow-empty -m work; echo damage > $(git rev-parse --git-path index)",
    );
    world.withy("discard work --force").ok().says("There is no snapshot").says("was left alone");
    world.await_quiet();
    world.assert_no_leftovers();
    world.withy("restore work").exits(1).says("without a snapshot").says("--base withy/work");
    world.changes_nothing("forget work", 0);
    world.withy("show work").exits(2);
    assert_eq!(world.sh("git log -1 --format=%s withy/work"), "work");
}

#[test]
fn the_hint_to_give_files_up_never_means_a_namesake() {
    let world = with_small_budget();
    world.tree("work", OVER_BUDGET);
    let id = world.entry("work")["id"].as_str().unwrap().to_owned();
    world.sh("git clone -q . ../other; cd ../other; withy new work");
    let error = McpClient::new(&world).call("discard", serde_json::json!({ "job": id }));
    let hint = error["error"]["hint"].as_str().unwrap();
    assert!(hint.contains(&format!("`withy discard {id} --drop-ignored`")), "{error}");
}
