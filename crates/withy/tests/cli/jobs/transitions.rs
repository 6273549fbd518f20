//! Processes that race to change one job, and those that follow it.

use crate::world::{World, until};

const TOUCH: &str = r#"sh -c 'touch "$WORLD/started"'"#;

fn is_stopping(world: &World) -> bool {
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    database.query_row("SELECT stopping FROM jobs", [], |row| row.get(0)).unwrap()
}

#[test]
fn slow_a_stop_at_each_step_before_the_start_keeps_the_program_from_running() {
    for point in ["keeper.dispatched", "runner.claimed"] {
        let (world, mut stop) = (World::new(), None);
        let run = world.interleave(&format!("run --name one -- {TOUCH}"), point, || {
            stop = Some(world.start("stop one"));
            until("the stop is recorded", || is_stopping(&world));
        });
        stop.unwrap().finish().ok();
        run.finish().exits(1).says("it was stopped");
        assert_eq!(world.statuses_in_feed("one"), "queued preparing cancelled", "{point}");
        assert!(!world.path("started").exists());
    }
}

#[test]
fn slow_stops_that_race_with_starts_end_each_job_once() {
    let world = World::new();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for name in names {
        world.job(name, "-d", "true").ok();
        let stops = [(); 2].map(|()| world.start(&format!("stop {name}")));
        stops.into_iter().for_each(|stop| _ = stop.finish().ok());
    }
    let legal = [
        "queued cancelled",
        "queued preparing cancelled",
        "queued preparing running cancelled",
        "queued preparing running succeeded",
    ];
    for name in names {
        let statuses = world.statuses_in_feed(name);
        assert!(legal.contains(&statuses.as_str()), "{name}: {statuses}");
        assert!(statuses.ends_with(world.entry(name)["job"]["status"].as_str().unwrap()));
    }
}

#[test]
fn slow_followers_notice_a_lost_job_without_a_keeper_and_end_it_once() {
    let world = World::with_gates();
    let log = |command: &mut std::process::Command| {
        world.start_command(command.env("WITHY_LOG", "debug"))
    };
    world.job("one", "-d", "exec hold one").ok();
    let program = world.held_at("one");
    let waits = [(); 4].map(|()| log(&mut world.withy_command("wait one")));
    waits.iter().for_each(|wait| wait.await_output("following the feed"));
    let runner = program.parent("__runner");
    runner.parent("__keeper").kill();
    runner.kill();
    waits.into_iter().for_each(|wait| _ = wait.finish().exits(1).says("its runner died"));
    assert_eq!(world.statuses_in_feed("one"), "queued preparing running lost");
    world.withy("stop one").ok();
    assert!(!program.is_alive());
}

#[test]
fn a_wait_that_the_feed_has_left_behind_still_sees_the_end() {
    let world = World::with_gates();
    world.job("one", "-d", "hold one").ok();
    world.held_at("one");
    let wait = world.start_command(world.withy_command("wait one").env("WITHY_LOG", "debug"));
    wait.await_output("following the feed");
    let database = rusqlite::Connection::open(world.path("home/withy.db")).unwrap();
    let flood = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
                 INSERT INTO feed (kind) SELECT 'settings' FROM n";
    database.execute(flood, []).unwrap();
    wait.await_output("the feed has moved on");
    world.open_gate("one");
    wait.finish().ok();
}

#[test]
fn slow_events_report_a_forgotten_tree_and_start_afresh_in_a_rebuilt_database() {
    let world = World::new();
    let dashboard = world.dashboard();
    let mut events = dashboard.call("GET /api/v1/events", "");
    events.await_event("ready", |_| true);
    world.tree("one", "");
    let id = world.entry("one")["id"].clone();
    world.withy("rm one").ok();
    world.await_quiet();
    world.withy("forget one --force").ok();
    events.await_event("forgotten", |gone| gone["id"] == id);

    world.sh_in("home", "rm -f withy.db-wal withy.db-shm withy.db");
    events.await_event("ready", |_| true);
    world.tree("two", "");
    events.await_event("entry", |entry| entry["name"] == "two");
}
