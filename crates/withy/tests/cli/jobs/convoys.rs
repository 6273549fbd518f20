//! Launching one task over many repositories, and launching it again.

use insta::assert_snapshot;
use rustix::process::Signal;

use crate::world::World;

#[test]
fn a_convoy_shows_its_bases_runs_everywhere_and_is_summed_up() {
    let world = World::new();
    world.repositories("lib");
    world.sh("echo dirty > ../lib/README.md; git init -q ../empty; git worktree add -q ../linked");
    let repos = "--repo . --repo src --repo ../linked --repo ../lib --repo ../empty --repo ../gone";
    let run = world.job("fix", &format!("{repos} --attempts 2 --limit 1"), "cat README.md > copy");
    let run = run.exits(1);
    let convoy = world.withy("ls --json").json()[0]["job"]["convoy"].as_str().unwrap().to_owned();
    let plan: Vec<_> = run
        .normalized()
        .lines()
        .skip_while(|line| !line.contains("the convoy"))
        .take(6)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_snapshot!(plan.join("\n").replace(&convoy, "CONVOY"), @"
    withy: the convoy CONVOY has 8 jobs
    REPO BASE NOTE
    $WORLD/app COMMIT
    $WORLD/lib COMMIT uncommitted changes (1 file) stay out
    $WORLD/empty none $WORLD/empty has no commits yet
    $WORLD/app/../gone none $WORLD/app/../gone is not a directory
    ");
    let run = run.says("fix-2 in lib succeeded (8 of 8 have ended)").says("1 file, +1 -0");
    let shown = world.withy(&format!("show {convoy}")).ok();
    assert!(shown.stdout.ends_with(&run.stdout), "{shown}");
    shown.says(&format!("convoy {convoy}: 4 succeeded, 4 failed")).says("fix-1 in empty: ");

    let all = world.withy(&format!("wait {convoy} --json")).exits(1);
    assert_eq!(all.column("/name"), "fix-1 fix-1 fix-1 fix-1 fix-2 fix-2 fix-2 fix-2");
    assert_eq!(all.column("/tree"), ["ready ready incomplete incomplete"; 2].join(" "));
    let entries = all.json();
    assert_eq!(world.sh_in(entries[1]["path"].as_str().unwrap(), "cat copy"), "lib");
    assert!(entries[2]["base"].is_null());
    assert_eq!(world.entry(&convoy)["tally"], serde_json::json!({ "succeeded": 4, "failed": 4 }));

    // A job that never had a repository is no trouble later.
    world.withy("doctor").ok();
    for bad in [2, 3].map(|place| entries[place]["id"].as_str().unwrap()) {
        world.withy(&format!("diff {bad}")).exits(3).says("never finished");
        world.withy(&format!("rm {bad}")).ok();
        world.withy(&format!("forget {bad}")).ok();
    }
    assert_eq!(world.sh("ls -A ../empty; ls ../gone 2>/dev/null || true"), ".git");
}

#[test]
fn a_convoy_that_cannot_be_is_refused_before_anything_is_made() {
    let world = World::new();
    world.repositories("app/inner");
    world
        .withy("run --repo . --repo inner -- true")
        .exits(2)
        .says("app/inner is inside the repository");
    world.withy("run --attempts 10001 -- true").exits(2).says("at most 10000 jobs");
    world.withy("run --attempts 0 -- true").exits(2);
    world.withy("run --agent codex --agent nobody Task").exits(1).says("codex was not found");
    world.withy("run --group nothing -- true").exits(2);
    world.withy("run --from nothing").exits(2);
    world.sh("git branch withy/fix-2");
    world.job("fix", "--attempts 2", "true").exits(3).says("the branch withy/fix-2 exists");
    assert_eq!(world.withy("ls --all --json").ok().stdout, "[]\n");
}

#[test]
fn what_was_launched_is_frozen() {
    let (world, _model) = World::with_agents();
    world.repositories("lib");
    world.configure("[jobs]\nlimit = 1\nagent = 'codex'");
    world.convoy("", "hold slot");
    world.held_at("slot");
    world.withy("group add all . ../lib").ok();
    world.tell("template add copy", "RUN: cp README.md copy").ok();
    let launched = world.withy("run -d --json --group all --template copy").ok();
    assert_eq!(launched.column("/job/queued_for/reason"), "turn turn");

    world.sh("echo newer > README.md; git commit -qam newer");
    world.withy("group rm all ../lib").ok();
    world.withy("template rm copy").ok();
    world.configure("[jobs]\nlimit = 1\n[agents.codex]\nprogram = 'false'");
    world.open_gate("slot");
    let ended = world.withy(&format!("wait --json {}", launched.column("/id"))).ok().json();
    let copy = |place: usize| world.sh_in(ended[place]["path"].as_str().unwrap(), "cat copy");
    assert_eq!([copy(0), copy(1)], ["old", "lib"]);
}

#[test]
fn a_retry_starts_afresh_from_the_same_base_and_reuse_from_todays() {
    let world = World::new();
    world.repositories("lib");
    let old = world.sh("git rev-parse HEAD");
    let script = "test ! -e made; touch made; test -e $WORLD/mended -o ! -e src";
    let convoy = world.convoy("--repo . --repo ../lib --name fix --base main --no-branch", script);
    world.withy(&format!("wait {convoy}")).exits(1);
    let new = world.sh("touch ../mended; git commit -q --allow-empty -m new; git rev-parse HEAD");

    let retried = world.withy(&format!("retry {convoy} --json")).ok();
    assert_eq!(retried.column("/name"), "fix-2");
    assert_eq!((retried.column("/base"), retried.column("/job/convoy")), (old, convoy.clone()));
    assert_eq!(world.states("fix"), "failed ready changed");
    world.withy(&format!("retry {convoy}")).ok().says("nothing to retry");
    assert_eq!(world.withy("retry fix-2 -d").ok().stdout, "fix-3\n");

    world.sh("git switch -qc other; git commit -q --allow-empty -m other");
    let reused = world.withy(&format!("run --from {convoy} --json")).ok();
    assert_eq!(
        (reused.column("/name"), reused.column("/branch")),
        ("bash bash".into(), "null null".into())
    );
    assert_eq!(reused.json()[0]["base"], world.sh("git rev-parse HEAD"));
    assert_ne!(reused.json()[0]["job"]["convoy"], convoy);
    let changed = world.withy("run --from fix --repo . --base main --json -- echo other").ok();
    assert_eq!((changed.column("/base"), changed.column("/job/answer")), (new, "other".into()));
}

#[test]
fn a_retry_keeps_what_was_carried_and_finds_a_repaired_repository() {
    let world = World::new();
    world.sh("git init -q ../late; echo carried > README.md");
    let convoy = world.convoy("--repo . --repo ../late --carry --name fix", "cat README.md; false");
    world.withy(&format!("wait {convoy}")).exits(1);
    world.sh("echo since > README.md");
    world.repositories("late");
    let retried = world.withy(&format!("retry {convoy} --json")).exits(1);
    assert_eq!(retried.column("/job/answer"), "carried late");
}

#[test]
fn a_terminal_has_a_live_table_and_ctrl_c_stops_all() {
    let world = World::with_gates();
    let script = "exec withy run --name x --attempts 3 --limit 2 --check false -- sh -c 'echo at $WITHY_NAME; hold $WITHY_NAME'";
    let mut terminal = world.on_terminal(script);
    terminal.await_output("at x-2");
    terminal.await_output("waits for its turn");
    world.open_gate("x-1");
    terminal.await_output("1/3");
    terminal.await_output("CHECK");
    terminal.await_output("1 failed");
    let third = world.held_at("x-3");
    terminal.type_keys("\x03");
    terminal.finish().exits(1).says("withy retry");
    assert!(!third.is_alive());
    assert_eq!(world.withy("ls --json").column("/job/status"), "succeeded cancelled cancelled");

    let started = world.start("run --name y --attempts 3 --limit 1 --json -- hold y");
    world.held_at("y");
    started.process().signal(Signal::TERM);
    assert_eq!(started.finish().exits(1).column("/tree"), "ready incomplete incomplete");
}

#[test]
fn slow_codex_and_claude_go_over_five_repositories_from_launch_to_applied_changes() {
    let (world, _model) = World::with_agents();
    world.repositories("all/a all/b all/c all/d all/e");
    // Each agent gets some repositories wrong, and in `e` neither does well before it is told.
    let work = r#"#!/bin/sh
        case ${WITHY_SOURCE_TREE_PATH##*/}:$WITHY_NAME in
            [ab]:*-claude | [cd]:*-codex) echo wrong ;;
            e:*) echo almost ;;
            *) echo right; echo $WITHY_NAME > by ;;
        esac > api"#;
    let judge = r#"#!/bin/sh
        case $(cat api):$WITHY_NAME in
            right:*) exit 0 ;;
            almost:*-claude) echo 'RUN: echo right > api; printenv WITHY_NAME > by' ;;
            *) echo 'SAY: I give up' ;;
        esac; exit 1"#;
    world.program("bin/work", work);
    world.program("bin/judge", judge);
    world.withy("group add services --scan ../all").ok();

    let run = "run --group services --agent codex --agent claude --name api --allow shell";
    let run =
        world.tell(&format!("{run} --check judge --fix 1 --json"), "RUN: $WORLD/bin/work").exits(1);
    let convoy = run.json()[0]["job"]["convoy"].as_str().unwrap().to_owned();
    let withy = |command: &str| world.withy(&format!("{command} {convoy}"));
    withy("show").ok().says("10 succeeded; checks: 5 passed, 5 failed");
    assert_eq!(withy("compare --json").ok().column("/rank"), "1 1 1 1 1 2 2 2 2 2");
    withy("apply").exits(2).says("several attempts");
    withy("check --best").ok().says("5 of 5 trees passed");
    withy("apply --best --commit -m 'Move to the new API'").ok();

    let each = "for repo in a b c d e; do cd $WORLD/all/$repo
        echo $(git show HEAD:api HEAD:by; git rev-list --count HEAD; git status --short); done";
    assert_snapshot!(world.sh(each), @"
    right api-codex 2
    right api-codex 2
    right api-claude 2
    right api-claude 2
    right api-claude 2
    ");
    withy("discard --all").ok();
    assert_eq!(world.withy("ls --json").ok().stdout, "[]\n");
}

#[test]
fn slow_landing_goes_on_past_a_conflict_and_its_hint_names_the_right_tree() {
    let world = World::new();
    world.repositories("lib");
    let options = "--repo ../lib --repo . --name fix --attempts 2";
    let convoy = world.convoy(options, "echo $WITHY_NAME > README.md");
    let withy = |command: &str, rest: &str| world.withy(&format!("{command} {convoy} {rest}"));
    let in_lib = withy("wait", "--json").ok().json()[2]["id"].as_str().unwrap().to_owned();
    withy("show", "").ok().says(&format!("withy apply --best {convoy}"));
    world.sh_in("lib", "echo moved > README.md; git commit -qam moved");

    withy("apply", "fix-2").exits(1).says("1 of 2 done").says(&format!("`withy sync {in_lib}`"));
    assert_eq!(world.sh("cat README.md ../lib/README.md"), "fix-2\nmoved");
    withy("discard", "").exits(2).says("several attempts");
    withy("discard", "--except fix-2").ok();
    assert_eq!(world.withy("ls --json").column("/name"), "fix-2 fix-2");
    withy("apply", "--undo").exits(1).says("no attempt has been applied");
    assert_eq!(world.source_status(), "");
}

#[test]
fn a_direct_convoy_is_taken_back_as_a_whole() {
    let world = World::new();
    world.repositories("lib");
    let convoy = world.convoy("--repo . --repo ../lib --direct", "echo new > README.md");
    world.withy(&format!("wait {convoy}")).ok();
    world.withy(&format!("show {convoy}")).ok().says(&format!("withy apply --undo {convoy}"));
    world.withy(&format!("apply --undo {convoy}")).ok();
    assert_eq!(world.sh("cat README.md ../lib/README.md"), "old\nlib");
    world.withy(&format!("apply {convoy}")).ok();
    assert_eq!(world.sh("cat README.md ../lib/README.md"), "new\nnew");
}

#[test]
fn launching_a_delegated_job_again_gives_it_no_more_access() {
    let world = World::new();
    let denied = "Read-only file system";
    world.job("reader", "--access read", "withy run --name child -- touch new").exits(1);
    world.withy("retry child").exits(1).says(denied);
    world.withy("run --from child").exits(1).says(denied);
    world.withy("run --from child --access write").ok();
}

#[test]
fn reuse_takes_no_setting_that_cannot_go_with_the_new_work() {
    let world = World::new();
    world.configure("[agents.codex]\nprogram = 'false'\n[agents.claude]\nprogram = 'echo'");
    world.withy("run --name task --agent codex --model of-codex Task").exits(1);
    world.withy("run --from task --name other --agent claude").exits(1);
    world.withy("logs other --raw").ok().says("--print").never_says("of-codex");
    world.withy("run --from task --name command --attempts 2 -- true").ok().never_says("codex");
    world.withy("run --from command-1 --agent codex").exits(2).says("ran a command");
}

#[test]
fn landing_a_convoy_leaves_out_what_has_failed_its_check() {
    let world = World::new();
    world.repositories("lib");
    let convoy = world.convoy("--repo . --repo ../lib --name fix --check 'test -d src'", ": > new");
    world.withy(&format!("wait {convoy}")).exits(1);
    let partly = world.withy(&format!("apply {convoy}")).exits(1).says("its check has failed");
    partly.says("1 of 2 done").never_says("Nothing was changed");
    assert!(world.path("app/new").exists() && !world.path("lib/new").exists());
    let applied = world.withy(&format!("apply {convoy} --anyway")).ok();
    applied.says("/lib is `failed`").never_says("/app is `");
    assert!(world.path("lib/new").exists());
}
