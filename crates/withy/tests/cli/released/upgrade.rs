//! Homes and jobs that an earlier version has left.

use std::fs;

use crate::world::World;

const FIRST_FORMAT: &str = include_str!("../../../../withy-store/src/migrations/1.sql");
const COPY: &str = "
    INSERT INTO trees
    SELECT id, name, repo, source, path, branch, base, state, proof, removal, for_job, held, carried,
           no_setup, port, created_at, used_at
    FROM new.trees;
    INSERT INTO jobs
    SELECT id, convoy, parent, json_remove(spec, '$.is_direct', '$.baseline', '$.check', '$.fixes'),
           status, stopping, mark, session,
           json_set(report, '$.usage', json((SELECT usage FROM new.turns WHERE job = id))),
           started_at, ended_at
    FROM new.jobs;
    PRAGMA user_version = 1;";

/// Puts the world's trees and jobs into a database of the first format.
fn downgrade(world: &World) {
    world.await_quiet();
    let (old, new) = (world.path("old.db"), world.path("home/withy.db"));
    let database = rusqlite::Connection::open(&old).unwrap();
    database.execute("ATTACH ? AS new", [new.to_str()]).unwrap();
    database.execute_batch(&format!("{FIRST_FORMAT}{COPY}")).unwrap();
    drop(database);
    world.sh("cd ../home; rm -f withy.db* data/stamp data/shared.json data/*/records.json");
    fs::rename(old, new).unwrap();
}

/// Without the times of turns, which an old format takes from those of their jobs.
fn entries(world: &World) -> serde_json::Value {
    let mut entries = world.withy("ls --json").ok().json();
    for job in entries.as_array_mut().unwrap().iter_mut().filter_map(|it| it["job"].as_object_mut())
    {
        job.retain(|field, _| field != "seconds" && field != "turns");
    }
    entries
}

#[test]
fn slow_jobs_of_the_first_format_are_kept_and_go_through_the_queue() {
    let (world, _model) = World::with_agents();
    world.tree("manual", "touch made");
    world.job("command", "", "echo new > README.md").ok();
    world.tell("run --name talk --agent codex", "SAY: {tasks}").ok();
    let before = entries(&world);
    downgrade(&world);
    assert_eq!(entries(&world), before);
    assert_eq!(
        world.withy("ls --json").ok().column("/job/turns/0/status").matches("succeeded").count(),
        2
    );

    // Its agent's limit holds for an old job, too.
    world.configure("[agents.codex]\nlimit = 1");
    world.tell("run -d --name new --agent codex --access full", "RUN: $WORLD/bin/hold new").ok();
    world.held_at("new");
    world.tell("send -d talk", "SAY: {tasks}").ok();
    world.job("later", "", "true").ok();
    assert_eq!(world.entry("talk")["job"]["queued_for"]["reason"], "turn");
    world.open_gate("new");
    assert_eq!(world.withy("wait talk --json").ok().column("/job/answer"), "2");
    assert_eq!(world.entry("talk")["job"]["usage"]["input_tokens"], 200);

    world.withy("retry command").exits(2).says("has no saved launch settings");
    world.sh("withy check command -- grep new README.md; withy apply command; withy doctor");
    assert_eq!(world.source_status(), " M README.md");
}

#[test]
fn slow_older_trees_get_the_branch_that_their_base_was_on() {
    let world = World::new();
    world.sh("git switch -qc feature; git commit -q --allow-empty -m feature
              withy new here; withy new named --base main; withy new gone; withy rm gone
              withy new stacked --base withy/named; withy new commit --base main~0
              export GIT_COMMITTER_DATE='2099-01-01 00:00'
              git commit -q --allow-empty -m later; git switch -qc other main");
    let targets = || world.withy("ls --all --json").ok().column("/target");
    downgrade(&world);
    // A repository that is away for now gets its turn later.
    world.sh("cd ..; mv app away; withy ls; mv away app");
    assert_eq!(targets(), "feature main feature main main");
    world.sh("git reflog expire --expire=all --all");
    assert_eq!(targets(), "feature main feature main main");
}

#[test]
fn a_job_runs_although_the_program_that_queued_it_cannot_open_the_database() {
    let world = World::with_gates();
    world.configure("[jobs]\nlimit = 1");
    world.convoy("--name first", "hold first");
    world.held_at("first");
    world.sh(r#"mkdir ../old; cp "$(command -v withy)" ../old
        ../old/withy run -d --name queued -- echo ran; rm ../old/withy"#);
    world.program("old/withy", "#!/bin/sh\necho 'the database is too new' >&2; exit 3\n");
    world.open_gate("first");
    assert_eq!(world.withy("wait queued --json").ok().column("/job/answer"), "ran");
}
