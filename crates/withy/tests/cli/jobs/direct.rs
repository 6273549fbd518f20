//! `withy run --direct`: starting it, seeing its work, and what must never touch the checkout.

use serde_json::json;

use crate::world::{McpClient, World};

#[test]
fn slow_it_runs_in_a_dirty_source_only_with_a_yes_and_shows_only_its_own_work() {
    let world = World::new();
    let other = world.tree("other", "true");
    world.sh("echo mine >> README.md; echo mine > notes; git clone -q --bare . ../bare.git");
    world
        .changes_nothing("run --direct -- touch x", 3)
        .says(" M README.md\n  ?? notes")
        .says("--yes");
    for flags in ["--base HEAD", "--carry", "--sparse src", "--attempts 2", "--repo ../bare.git"] {
        world.changes_nothing(&format!("run --direct --yes {flags} -- touch x"), 2);
    }
    world.withy(&format!("run --direct --repo {} -- true", other.display())).exits(2);
    world.job("outer", "", "withy run --direct --yes -- true").exits(1).says("a job cannot");

    let script = format!(
        "echo 1 > one; git add one; git commit -qm First
         echo 2 > two; git add two notes; echo 3 >> two; echo theirs >> README.md
         for closed in $WITHY_HOME {}; do if touch $closed/x; then exit 9; fi; done
         touch ../beside",
        other.display()
    );
    world.job("here", "--direct --yes", &script).ok().says("withy apply --undo here");
    let entry = world.entry("here");
    assert_eq!(world.states("here"), "succeeded direct changed");
    assert_eq!(
        (entry["path"].as_str(), entry["branch"].as_str()),
        (world.path("app").to_str(), None)
    );
    assert_eq!(world.sh("git log --format=%s"), "First\nbase");
    assert_eq!(world.source_status(), " M README.md,A  notes,AM two");

    world.sh("echo later > src/lib.txt");
    insta::assert_snapshot!(world.withy("diff here --stat").normalized(), @r"
    exit 0
    --- stdout
    committed:
      COMMIT First
      one | +1 -0
      1 file changed, +1 -0
    staged:
      two | +1 -0
      1 file changed, +1 -0
    unstaged:
      README.md | +1 -0
      two       | +1 -0
      2 files changed, +2 -0
    --- stderr
    warning: it has staged, unstaged or committed changes that were there before: notes
    ");
    let json = world.withy("diff here --json").json();
    assert_eq!(json["committed"]["commits"][0]["subject"], "First");
    let applied = "echo mine >> README.md; withy diff here | git apply; cat README.md one two";
    assert_eq!(world.sh_in(other, applied), "old\nmine\ntheirs\n1\n2\n3");
    // A direct job on the list closes nothing to the jobs that come after it.
    world.job("after", "", "touch $WORLD/beside").ok();
}

#[test]
fn on_a_terminal_it_asks_and_the_yes_is_for_what_was_shown() {
    let world = World::new();
    world.sh("echo mine > notes");
    for (meanwhile, answer, code) in [("true", "n", 3), ("touch more", "y", 1), ("true", "y", 0)] {
        let mut run = world.on_terminal("withy run --direct -- touch ran");
        run.await_output("[y/N]");
        world.sh(meanwhile);
        run.type_keys(&format!("{answer}\n"));
        run.finish().exits(code).says("?? notes");
        assert_eq!(world.path("app/ran").exists(), code == 0);
    }
}

#[test]
fn slow_no_cleanup_touches_the_source() {
    let world = World::new();
    world.configure("[gc]\nidle = '0s'\n[close]\nenabled = true\nidle = '0s'");
    world.sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git");
    world.job("here", "--direct", "echo work > README.md; echo new > new").ok();
    let first = world.withy("snapshots here --json").json()[0]["id"].as_str().unwrap().to_owned();
    let rewind = format!("restore here --snapshot {first}");
    let times = world.times(&world.path("app/src"));
    for (command, code) in [
        ("rm", 2),
        ("checkpoint here", 3),
        ("apply here", 0),
        ("apply here --commit", 3),
        ("discard here --force", 3),
        ("close here --yes", 3),
        ("close --idle --yes", 0),
        ("gc --yes", 0),
        ("doctor --yes", 0),
        ("forget here", 3),
        ("restore here", 3),
        (&rewind, 3),
        ("rm here --force --drop-ignored", 0),
        (&rewind, 3),
        ("restore here", 0),
    ] {
        world.changes_nothing(command, code);
    }
    assert_eq!(world.withy("exec here -- cat new").ok().stdout, "new\n");
    world.await_quiet();

    world.sh("rm ../home/withy.db*");
    world.changes_nothing("doctor --yes", 0);
    assert_eq!(world.states("here"), "succeeded direct changed");
    world.withy("apply here --undo").ok();
    world.changes_nothing("discard here", 0);
    world.configure("[snapshots]\nkeep = '0s'");
    world.changes_nothing("gc --yes", 0);
    world.changes_nothing("forget here", 0);
    assert_eq!(world.sh("git status --short; git for-each-ref refs/withy"), "");
    assert_eq!(world.times(&world.path("app/src")), times);
}

#[test]
fn nothing_runs_if_the_source_changes_in_the_queue() {
    let world = World::with_gates();
    world.sh("echo one > notes");
    world.job("first", "-d", "hold go").ok();
    world.job("here", "-d --direct --yes", "touch ran").ok();
    assert_eq!(world.states("here"), "queued direct unchanged");
    world.sh("echo two > notes");
    world.open_gate("go");
    world.withy("wait here").exits(1).says("has changed since the launch");
    assert_eq!(world.source_status(), "?? notes");
    world.changes_nothing("apply here --undo", 1);
    world.changes_nothing("rm here", 0);
}

#[test]
fn it_keeps_others_out_until_its_processes_are_proven_gone() {
    let world = World::with_gates();
    world.tree("other", "echo other > other");
    let before = world.source_state();
    world.job("here", "-d --direct", "echo work > new; exec hold go").ok();
    let job = world.held_at("go");
    assert_eq!(world.states("here"), "running direct changed");
    world.withy("diff here").ok().says("+work");
    world.changes_nothing("apply other", 3).says("here is at work");

    // As if the runner's locks were freed one by one, with a command in between.
    let id = world.entry("here")["id"].as_str().unwrap().to_owned();
    let life = std::fs::File::open(world.path(format!("home/locks/{id}.life"))).unwrap();
    life.lock_shared().unwrap();
    job.parent("__runner").kill();
    drop(world.take_locks(&format!("{id}.lease")));
    world.changes_nothing("apply other", 3).says("here is at work");
    drop(life);
    world.await_status("here", "lost");
    assert_eq!(world.states("here"), "lost quarantined changed");
    for command in ["apply other", "apply here --undo", "rm here"] {
        world.changes_nothing(command, 3).says("withy stop");
    }
    let lease = world.take_locks(&format!("{id}.lease"));
    let stop = world.start("stop here");
    crate::world::until("the quarantine is lifted", || world.entry("here")["tree"] == "direct");
    drop(lease);
    stop.finish().ok();
    world.sh("echo mine > mine");
    world.withy("apply here --undo").ok();
    world.sh("rm mine");
    assert_eq!(world.source_state(), before);
    world.withy("apply other").ok();
}

#[test]
fn slow_an_agent_is_told_where_it_is_and_can_be_continued() {
    let (world, _model) = World::with_agents();
    let before = world.source_state();
    world.tell("run --direct --name here --agent codex", "RUN: echo 1 > one").ok();
    world.sh("echo mine > mine");
    world.tell("send here", "RUN: echo 2 > two").ok();
    world.withy("diff here --stat").ok().says("one").says("two").never_says("mine");
    world.sh("grep -rq \"the user's own checkout\" ../agents");
    world.withy("apply here --undo").ok();
    world.sh("rm mine");
    assert_eq!(world.source_state(), before);

    // Work that the user has built on stays.
    world.withy("apply here").ok();
    world.sh("echo mine >> one");
    world.tell("send here", "RUN: echo 3 >> one").ok().says("an undo stops at this one");
    world.withy("apply here --undo").ok();
    assert_eq!(world.sh("cat one two"), "1\nmine\n2");
}

#[test]
fn slow_its_check_runs_in_the_source_and_is_undone_with_it() {
    let world = World::with_gates();
    world.sh("echo mine > notes");
    let before = world.source_state();
    let options = "--direct --yes --check 'test -e notes -a -e made && touch report'";
    world.job("here", options, "touch made").ok().says("check passed").says("2 files changed");
    world.withy("check here -- test -e absent").exits(1).says("check failed");
    world.withy("check here").ok();
    world.sh("echo edited > notes");
    assert_eq!(world.entry("here")["check"]["state"], "stale");
    world.sh("echo mine > notes");
    assert_eq!(world.entry("here")["check"]["state"], "passed");

    // A check and another job's turn keep out of each other's way.
    let check = world.start("check here -- hold check");
    world.held_at("check");
    world.job("next", "-d --direct --yes", "test ! -e $WORLD/gates/check.pid; hold next").ok();
    assert_eq!(world.entry("next")["job"]["status"], "queued");
    world.open_gate("check");
    check.finish().ok();
    world.held_at("next");
    world.withy("check here").exits(3).says("the direct job next is at work");
    world.open_gate("next");
    world.withy("wait next").ok();

    world.withy("apply here --undo").ok();
    assert_eq!(world.source_state(), before);
}

#[test]
fn slow_its_agent_fixes_what_the_check_finds() {
    let (world, _model) = World::with_agents();
    world.program("bin/judge", "#!/bin/sh\ntest -e fixed || { echo RUN: touch fixed; exit 1; }\n");
    let run = "run --direct --name here --agent codex --check judge --fix 1";
    world.tell(run, "RUN: touch made").ok().says("after 1 fix");
    assert_eq!(world.source_status(), "?? fixed,?? made");
    world.withy("apply here --undo").ok();
    assert_eq!(world.source_status(), "");
}

/// A source with a small ignored file, and one that exceeds the budget.
fn over_budget(world: &World) {
    world.configure("[snapshots]\nignored-budget = '4KiB'");
    world.sh("echo secret > .env; mkdir -p data.log; head -c 5K /dev/urandom > 'data.log/my db'");
    world.sh("touch data.log/small");
}

#[test]
fn it_starts_on_what_is_not_saved_only_if_that_very_loss_is_accepted() {
    let world = World::new();
    over_budget(&world);
    for flags in ["", "--yes", "--accept-loss data"] {
        world
            .changes_nothing(&format!("run --direct {flags} -- git clean -qfdx"), 3)
            .says("5.0 KiB  data.log/my db")
            .says("`--accept-loss 'data.log/my db'`");
    }
    world.changes_nothing("run --direct --accept-loss . -- true", 2);
    let mut run = world.on_terminal("withy run --direct --yes -- git clean -qfdx");
    run.await_output("[y/N]");
    run.type_keys("n\n");
    run.finish().exits(3).says("data.log/my db");

    let dashboard = world.dashboard();
    let launch = json!({ "command": "true", "direct": true, "yes": true, "name": "web" });
    assert_eq!(dashboard.refuses("/convoys", launch.clone()), "409 unsaved");
    let plan = dashboard.post("/plans", launch);
    let id = plan["id"].as_str().unwrap();
    let review = dashboard.call(&format!("GET /parts/plans/{id}"), "").text(200);
    assert!(review.contains(r#"name="accept_loss" value="data.log/my db""#), "{review}");
    let route = format!("/plans/{id}/launch");
    assert_eq!(dashboard.refuses(&route, json!({ "yes": true })), "409 unsaved");
    dashboard.post(&route, json!({ "accept_loss": plan["sources"][0]["unsaved"] }));
    world.withy("wait web").ok();
    world.withy("retry web").exits(3).says("--accept-loss");

    world
        .job("here", "--direct --accept-loss data.log/", "git clean -qfdx")
        .ok()
        .says("no undo covers data.log/my db")
        .says("it has changed ignored files: .env");
    world.withy("apply here --undo").ok();
    assert_eq!(world.sh("cat .env; ls data.log"), "secret\nsmall");
}

#[test]
fn slow_each_turn_needs_what_is_unsaved_by_then_to_be_accepted() {
    let (world, _model) = World::with_agents();
    over_budget(&world);
    world.tell("run --direct --accept-loss data.log --name here --agent codex", "RUN: true").ok();
    world.sh("head -c 5K /dev/urandom > new.log");
    let erase = "RUN: rm new.log";
    world.tell("send here", erase).exits(3).says(" new.log`").never_says("data.log");
    let mut client = McpClient::new(&world);
    let refused = client.call("message", json!({ "job": "here", "text": erase }));
    assert_eq!(refused["error"]["code"], "unsaved");

    // A file that appears while the message is queued is found when its turn starts.
    world.sh("mv new.log ..");
    world.job("first", "-d", "hold go").ok();
    world.held_at("go");
    client.call("message", json!({ "job": "here", "text": erase }));
    world.sh("mv ../new.log .");
    world.open_gate("go");
    world.withy("wait here").exits(1).says("--accept-loss new.log");
    assert!(world.path("app/new.log").exists());
    world.tell("send here --accept-loss new.log", erase).ok();
    assert!(!world.path("app/new.log").exists());
}

#[test]
fn nothing_runs_if_more_is_unsaved_than_at_the_launch() {
    let world = World::with_gates();
    world.job("first", "-d", "hold go").ok();
    world.job("here", "-d --direct", "git clean -qfdx").ok();
    over_budget(&world);
    world.open_gate("go");
    world.withy("wait here").exits(1).says("--accept-loss 'data.log/my db'");
    assert!(world.path("app/data.log/my db").exists());
}
