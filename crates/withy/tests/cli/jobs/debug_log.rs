//! The logs of background processes, with and without `WITHY_LOG`.

use crate::world::{Run, World, until};

const SECRET: &str = "hunter2";

/// Like [`World::job`], with the debug log on and a secret in the environment.
fn debug_job(world: &World, name: &str, options: &str, script: &str) -> Run {
    let mut command = world.withy_command(&format!("run --name {name} {options} -- bash -euc"));
    world.run(command.arg(script).env("WITHY_LOG", "debug").env("TOKEN", SECRET))
}

fn job_log(world: &World, name: &str, log: &str) -> String {
    format!("home/data/{}/{log}", world.entry(name)["id"].as_str().unwrap())
}

/// The log at `path`, which must have a debug line of each of `processes`, and no secret.
#[track_caller]
fn traced(world: &World, path: &str, processes: &[&str]) -> String {
    let log = world.read(path);
    for process in processes {
        let label = format!(" {process}[");
        let has_line = log.lines().any(|line| line.contains(&label) && line.contains("DEBUG"));
        assert!(has_line, "no line of the {process} in:\n{log}");
    }
    assert!(!log.contains(SECRET), "{log}");
    log
}

#[test]
fn each_process_of_a_job_traces_into_its_log_and_nowhere_else() {
    let world = World::new();
    world.program("app/.withy/setup.sh", "#!/bin/sh\n");
    world.withy("trust").ok();
    world.await_quiet();
    world.make_due("gc");
    // A `withy` in the job and in its check would trace too, if it inherited the variable.
    let check = format!("--check 'withy path job >/dev/null; echo checked # {SECRET}'");
    debug_job(&world, "job", &check, &format!("withy path job >/dev/null; echo ran # {SECRET}"))
        .ok();
    world.await_quiet();

    let runner = traced(&world, &job_log(&world, "job", "runner.log"), &["runner"]);
    assert!(runner.contains("git") && runner.contains("time.busy"), "{runner}");
    traced(&world, &job_log(&world, "job", "supervisor.log"), &["supervisor"]);
    traced(&world, "home/keeper.log", &["keeper", "chores"]);
    let output = world.withy("logs job --raw").ok();
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("ran\n", ""));
    assert_eq!(world.entry("job")["check"]["output"], "checked\n");
}

#[test]
fn a_running_keeper_takes_the_level_of_a_submitter() {
    let world = World::with_gates();
    world.convoy("--name quiet", "hold quiet");
    world.held_at("quiet");
    assert!(!world.read("home/keeper.log").contains("DEBUG"));
    debug_job(&world, "loud", "", "true").ok();
    assert!(traced(&world, "home/keeper.log", &["keeper"]).contains("start_runner"));

    world.job("later", "", "true").ok();
    assert!(!world.path(job_log(&world, "later", "runner.log")).exists());
}

#[test]
fn a_dead_runner_is_logged_without_the_variable_and_its_trace_stays_out_of_the_report() {
    let world = World::with_gates();
    world.convoy("--name first", "hold first");
    world.held_at("first").parent("__runner").kill();
    until("it is logged", || world.read("home/keeper.log").contains("WARN runner failed"));

    debug_job(&world, "second", "-d", "hold second").ok();
    world.held_at("second").parent("__runner").kill();
    world.await_status("second", "lost");
    assert_eq!(world.entry("second")["job"]["notes"], serde_json::json!([]));
    world.withy("stop first second").ok();
}

#[test]
fn a_full_log_replaces_the_one_before() {
    let world = World::new();
    world.job("first", "", "true").ok();
    for (name, line) in [("second", "older\n"), ("third", "newer\n")] {
        world.await_quiet();
        let full = line.repeat(1 << 20);
        world.write("home/keeper.log", &full);
        debug_job(&world, name, "", "true").ok();
        world.await_quiet();
        assert!(world.read("home/keeper.log.1") == full);
        assert!(!traced(&world, "home/keeper.log", &["keeper"]).contains(line));
    }
}

#[test]
fn slow_both_ends_of_a_connection_trace_beside_the_protocol() {
    let world = World::with_gates();
    let _host = world.host();
    world.write("far/variables", "WITHY_LOG=debug");
    debug_job(&world, "job", "--host big", &format!("echo ran # {SECRET}")).ok();
    world.await_no_host_sync();
    assert!(traced(&world, "home/keeper.log", &["host-sync"]).contains("start"));
    traced(&world, "far/home/keeper.log", &["host", "keeper"]);
    let output = world.withy("logs job --raw").ok();
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("ran\n", ""));
}
