//! Reviewing in parts: one turn, the time since a snapshot, some paths, and a removed tree.

use serde_json::json;

use crate::world::{McpClient, World, until};

const PRUNE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

/// The paths in `withy diff ARGS`, or else the code of its error.
#[track_caller]
fn files(world: &World, args: &str) -> String {
    let json = world.withy(&format!("diff {args} --stat --json")).json();
    let Some(files) = json["diffstat"]["files"].as_array() else {
        return json["error"]["code"].as_str().unwrap().into();
    };
    Vec::from_iter(files.iter().map(|file| file["path"].as_str().unwrap())).join(" ")
}

/// The lines that `withy diff ARGS` removes and adds.
#[track_caller]
fn lines(world: &World, args: &str) -> String {
    let patch = world.withy(&format!("diff {args}")).ok().stdout;
    let is_change =
        |line: &&str| line.starts_with(['+', '-']) && !line[1..].starts_with(['+', '-']);
    Vec::from_iter(patch.lines().filter(is_change)).join(" ")
}

#[test]
fn slow_a_turn_has_only_its_own_changes_whatever_happens_around_it() {
    let (world, _model) = World::with_agents();
    world.sh("echo hunter2 > carried");
    let run = "run --name job --agent claude --allow shell --carry --no-branch";
    world.tell(run, "RUN: echo one > README.md; echo one > first; touch a.log").ok();
    world.sh("echo source > theirs; git add theirs; git commit -qm theirs");
    world.withy("sync job").ok();
    world.sh_in_tree("job", "echo mine > README.md; echo mine > mine");
    // Content that is only staged keeps the checkpoint away.
    let second = "RUN: echo staged > README.md; git add README.md; echo two > README.md; hold two";
    world.tell("send -d job", second).ok();
    world.held_at("two");
    assert_eq!(lines(&world, "job --turn 2"), "-mine +two");
    world.open_gate("two");
    world.withy("wait job").ok().says("no checkpoint");
    world.sh_in_tree("job", "git add .; git commit -qm mine");
    world.tell("send job", "RUN: git reset -q --hard HEAD~; echo three > mine").ok();
    world.sh_in_tree("job", "echo later > first");

    let assert_turns = || {
        world.sh(PRUNE);
        assert_eq!(lines(&world, "job --turn 1"), "-old +one +one");
        assert_eq!(lines(&world, "job --turn 1 --path first"), "+one");
        assert_eq!(lines(&world, "job --turn 2"), "-mine +two");
        assert_eq!(lines(&world, "job --turn 3"), "-two +one -mine +three");
    };
    assert_turns();
    world.withy("rm job").ok();
    world.await_quiet();
    assert_turns();
    let reachable = "git log -p --glob=refs/withy | grep -c hunter2 || true";
    assert_eq!(world.sh(reachable), "0");
    world.withy("restore job").ok();
    assert_turns();

    world.withy("diff job --turn 4").exits(2).says("no turn 4: it has had turns 1 to 3");
    assert_eq!(files(&world, "job --turn 0"), "unknown-turn");
    // An earlier release has left no record.
    world.sh("rm ../home/data/*/turns/1.json");
    world.withy("diff job --turn 1").exits(1).says("not recorded").says("earlier release");
}

#[test]
fn the_first_turn_starts_after_the_setup_script_and_ends_before_the_check() {
    let world = World::new();
    world.program("app/.withy/setup.sh", "#!/bin/sh\necho setup > README.md\n");
    world.sh("git add .; git commit -qm setup; withy trust");
    world.job("job", "--check 'echo check > README.md'", "echo turn > README.md");
    assert_eq!(lines(&world, "job --turn 1"), "-setup +turn");
}

#[test]
fn a_lost_turn_says_that_its_end_is_unknown() {
    let world = World::with_gates();
    world.job("job", "-d", "echo turn > new; hold job").ok();
    world.held_at("job").parent("__runner").kill();
    world.await_status("job", "lost");
    world.withy("stop job");
    world.withy("diff job --turn 1").ok().says("+turn").says("was not saved");
}

#[test]
fn slow_a_direct_job_has_turns_and_a_diff_after_its_removal() {
    let (world, _model) = World::with_agents();
    let run = "run --name job --agent claude --allow shell --direct";
    world.tell(run, "RUN: echo one > first; echo one > README.md; git commit -qam one").ok();
    let first = world.entry("job")["job"]["snapshot"].as_str().unwrap().to_owned();
    world.sh("echo mine > mine");
    world.tell("send -d job", "RUN: echo two > first; hold two").ok();
    world.held_at("two");
    assert_eq!(lines(&world, "job --turn 2"), "-one +two");
    world.open_gate("two");
    world.withy("wait job").ok();
    world.changes_nothing("apply job --path first", 3);
    world.withy("rm job").ok();
    world.sh(&format!("git reset -q --hard HEAD~; {PRUNE}"));

    world.withy("diff job --turn 1").ok().says("# committed:").says("+one");
    world.withy("diff job --turn 1 --path first").ok().says("+one").never_says("# committed:");
    assert_eq!(lines(&world, "job --turn 2"), "-one +two");
    assert_eq!(files(&world, &format!("job --since {first}")), "first mine");
    assert_eq!(files(&world, "job"), "README.md first");
    assert_eq!(world.entry("job")["diffstat"]["files_changed"], 2);
}

#[test]
fn slow_a_remote_job_has_turns_without_its_host() {
    let (world, _model) = World::with_agents();
    let host = world.host();
    world.tell("run --name job --host big --agent claude --allow shell", "RUN: echo one > a").ok();
    world.sh_in_tree("job", "echo mine > a");
    world.tell("send -d job", "RUN: echo two > a; hold two").ok();
    world.held_at("two");
    until("the turn is known", || files(&world, "job --turn 2") == "a");
    world.open_gate("two");
    world.withy("wait job").ok();
    host.disconnect();
    world.sh(PRUNE);
    assert_eq!(lines(&world, "job --turn 1"), "+one");
    assert_eq!(lines(&world, "job --turn 2"), "-mine +two");
}

#[test]
fn slow_a_snapshot_is_read_as_diff_showed_its_tree() {
    let every_kind = r"
        echo committed > committed; git add .; git commit -qm one
        echo staged | tee only-staged both; git add .; rm only-staged; echo later > both
        git update-index --assume-unchanged README.md; echo hidden > README.md
        git rm -q --cached src/lib.txt; chmod +x .gitignore; ln -s README.md link
        echo '*.txt text' > .gitattributes; printf 'a\r\n' > crlf.txt; printf '\0\1' > $'odd\n\xff'
        mkdir -p build deep/er; echo /build/ >> .gitignore; touch build/out a.log; mkfifo fifo
        echo '*' > deep/er/.gitignore; echo x > deep/er/hidden; echo x > deep/shown
        head -c 11000000 /dev/zero > large; truncate -s 11M holes; git init -q nested; touch nested/x";
    let conflict = "git switch -qc side; echo a > README.md; git commit -qam a; git switch -q -
        echo b > README.md; git commit -qam b; ! git merge side; rm -r src; echo file > src";
    let submodule = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m one
        git submodule -q add ../lib lib; git commit -qm lib";
    let filter = r"printf '#!/bin/sh\ntr a-z A-Z\n' > up; chmod +x up; git config filter.up.clean ./up
        echo '*.up filter=up' > .gitattributes; git add .; git commit -qm filter";
    for (source, script) in [
        ("", every_kind),
        ("git config core.splitIndex true", conflict),
        ("", "git sparse-checkout set --sparse-index other; mkdir other; echo x > other/x"),
        (submodule, "git submodule -q update --init; git -C lib commit -q --allow-empty -m two"),
        (filter, "echo text > new.up"),
    ] {
        let world = World::new();
        world.sh(source);
        world.tree("work", script);
        let live = world.withy("diff work --json").ok().json();
        assert_ne!(live["patch"], "");
        let snapshot = world.withy("snapshot work").ok().stdout;
        assert_eq!(files(&world, &format!("work --since {snapshot}")), "", "{script}");
        world.withy("discard work").ok();
        world.await_quiet();
        world.sh(PRUNE);

        let look = "find .git -type f -exec cksum {} + | sort";
        let before = world.sh(look);
        let removed = world.withy("diff work --json").ok().json();
        assert_eq!(removed["patch"], live["patch"], "{script}");
        let count = |diff: &serde_json::Value| diff["notes"].as_array().unwrap().len();
        assert_eq!(count(&removed), count(&live), "{removed}");
        assert_eq!(world.entry("work")["diffstat"], live["diffstat"]);
        assert_eq!(world.sh(look), before);
    }
}

#[test]
fn a_removed_job_keeps_its_diffstat_even_after_its_snapshot() {
    let world = World::new();
    world.job("job", "", "echo new > README.md").ok();
    let snapshot = world.entry("job")["job"]["snapshot"].as_str().unwrap().to_owned();
    world.sh_in_tree("job", "echo mine > mine; touch a.log");
    assert_eq!(files(&world, &format!("job --since {snapshot}")), "mine");
    assert_eq!(files(&world, "job --since 00000000"), "unknown-snapshot");
    world.withy("rm job").ok();
    assert_eq!(files(&world, &format!("job --since {snapshot}")), "mine");
    assert_eq!(lines(&world, "job --path README.md"), "-old +new");

    world.await_quiet();
    world.configure("[snapshots]\nkeep = '0s'");
    world.withy("gc --yes").ok();
    world.withy("ls -a").ok().says("2 files, +2 -1");
    world.withy("show job").ok().says("with changes").says("mine      | +1 -0");
    for form in ["", "--turn 1"] {
        world.withy(&format!("diff job {form}")).exits(1).says("its snapshot has expired");
    }
}

#[test]
fn a_path_is_a_literal_name_from_where_it_is_typed() {
    let world = World::new();
    let script = "mkdir docs; git mv src/lib.txt docs/moved; rm README.md; mkdir README.md
        for name in README.md/a README.md/b 'src/*' src/x ':(top)' srcs; do echo $name > \"$name\"; done";
    let tree = world.tree("work", script);
    for (paths, expected) in [
        ("--path src/", "docs/moved src/* src/lib.txt src/x"),
        ("--path docs", "docs/moved src/lib.txt"),
        ("--path 'src/*' --path ':(top)'", ":(top) src/*"),
        ("--path README.md/a", "README.md README.md/a"),
        ("--path ../elsewhere", "bad-path"),
    ] {
        assert_eq!(files(&world, &format!("work {paths}")), expected);
    }
    world.withy("diff work --path docs").ok().says("rename from src/lib.txt");
    world
        .withy("diff work --path sr --path srcs")
        .ok()
        .says("no change matches sr\n")
        .says("b/srcs");
    world.sh("ln -s app ../link");
    for (dir, path) in [
        (world.path("app/src"), "x"),
        (tree.join("docs"), "../src/./x"),
        (world.path("user"), "src/x"),
        (world.path("user"), "$WORLD/link/src/x"),
    ] {
        let stat = world.sh_in(dir, &format!("withy diff work --stat --path {path}"));
        assert_eq!(stat, "  src/x | +1 -0\n  1 file changed, +1 -0");
    }
    world.withy("apply work --path README.md/a --path docs").ok();
    assert_eq!(world.source_status(), " D README.md, D src/lib.txt,?? README.md/a,?? docs/moved");
}

#[test]
fn an_apply_of_some_paths_leaves_the_rest_for_later() {
    let world = World::new();
    let tree = world.tree("work", "echo new | tee README.md a; echo b > b; echo c > c");
    world.changes_nothing("apply work --path a --path typo", 2).says("no change matches typo");
    world.changes_nothing("apply work --path a --merge", 2).says("--commit");
    world.withy("apply work --path a --path README.md").ok();
    world.withy("apply work --path a").ok().says("nothing new");

    // The commit has neither the earlier apply nor newer work on it.
    world.sh_in(&tree, "echo newer > a");
    world.withy("apply work --path b --commit -m b").ok();
    assert_eq!(world.sh("git show --format= --name-only; cat a"), "b\nnew");
    assert_eq!(world.source_status(), " M README.md,?? a");
    world.withy("apply work --undo").ok();
    assert_eq!(world.sh("git log --format=%s; ls"), "base\nREADME.md\na\nsrc");
    world.withy("apply work --path b --commit -m b").ok();
    assert_eq!(world.entry("work")["landed"], false);

    world.sh("git checkout -q README.md; rm a");
    world.withy("apply work --commit -m rest").ok();
    assert_eq!(world.sh("git show --format= --name-only; cat a"), "README.md\na\nc\nnewer");
    assert_eq!(world.source_status(), "");
}

#[test]
fn an_earlier_apply_is_committed_path_by_path() {
    let world = World::new();
    world.tree("work", "echo new | tee a b c");
    world.withy("apply work").ok();
    for (option, status) in [("--path b", "?? a,?? c"), ("--path a", "?? c"), ("", "")] {
        world.withy(&format!("apply work --commit -m part {option}")).ok();
        assert_eq!(world.source_status(), status);
        assert_eq!(world.entry("work")["landed"], status.is_empty());
    }
    assert_eq!(world.sh("git log -3 --format= --name-only"), "c\na\nb");
}

#[test]
fn the_api_and_mcp_review_and_apply_in_parts() {
    let world = World::new();
    world.job("job", "", "echo new | tee a 'b c' d").ok();
    let snapshot = world.entry("job")["job"]["snapshot"].take();
    world.sh_in_tree("job", "touch later");
    let dashboard = world.dashboard();
    let count = |query: &str| {
        dashboard.get(&format!("/trees/job/diff?{query}"))["diffstat"]["files_changed"].take()
    };
    assert_eq!(count("turn=1&path=a&path=b%20c&path=later&stat=true"), 2);
    assert_eq!(count(&format!("since={}", snapshot.as_str().unwrap())), 1);
    let merge = json!({ "mode": "merge", "paths": ["a"] });
    assert_eq!(dashboard.refuses("/trees/job/apply", merge), "400 usage");
    assert_eq!(dashboard.refuses("/trees/job/apply", json!({ "paths": [""] })), "400 bad-path");
    dashboard.post("/trees/job/apply", json!({ "paths": ["a"] }));

    let mut client = McpClient::new(&world);
    let diff = client.call("diff", json!({ "job": "job", "turn": 1, "paths": ["d", "later"] }));
    assert_eq!(diff["diffstat"]["files_changed"], 1);
    assert_eq!(diff["notes"], json!(["no change matches later"]));
    let both = client.call("diff", json!({ "job": "job", "turn": 1, "since": snapshot }));
    assert_eq!(both["error"]["code"], "usage");
    client.call("apply", json!({ "job": "job", "paths": ["d"] }));
    assert_eq!(world.source_status(), "?? a,?? d");
}
