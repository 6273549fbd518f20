//! `WITHY_LOG=debug` in each front end: what it shows, what it leaves alone, and what it never shows.
//! `jobs/debug_log.rs` tests the log files of background processes.

use std::fs::File;

use regex::Regex;
use serde_json::json;

use crate::world::{McpClient, Run, World, until};

/// Every planted secret starts with this. The rest says where it was planted.
const SECRET: &str = "hunter2";
/// The proxy of `World::start_forge` serves this host, and `insteadOf` leads git to a directory.
const ORIGIN: &str = "http://me:hunter2-url@github.localhost/acme/app";

/// Turns the log on, and plants secrets in the environment and in a file that trees get a copy of.
fn trace_with_secrets(world: &mut World) {
    world.write("app/.env", "KEY=hunter2-dotenv\n");
    world.write("app/.worktreeinclude", ".env\n");
    world.sh("git add .; git commit -qm include");
    let variables = [("WITHY_LOG", "debug"), ("API_TOKEN", "hunter2-environment")];
    world.environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
}

fn add_origin_with_a_token(world: &mut World) {
    world.start_forge();
    world.publish("app", "github");
    world.sh(&format!(
        "git remote set-url origin {ORIGIN}; git config url.$WORLD/forge/acme/app.insteadOf {ORIGIN}"
    ));
}

/// Splits a command's standard error into its log and its messages for the user.
fn split_stderr(run: &Run) -> (String, String) {
    let prefix = Regex::new(r"^\d{4}-\d\d-\d\dT\S+ withy\[\d+\] ").unwrap();
    run.stderr.split_inclusive('\n').partition(|line| prefix.is_match(line))
}

/// Runs each line of `commands` as `withy LINE`, and returns their logs. A line that starts with
/// `!` must fail.
fn logs_of(world: &World, commands: &str) -> String {
    let log_of = |command: &str| {
        let (code, command) = command.trim().strip_prefix("! ").map_or((0, command), |it| (1, it));
        let run = world.withy(command);
        assert_eq!(run.code.map(|code| code.min(1)), Some(code), "withy {command}: {run}");
        let (log, _) = split_stderr(&run);
        assert!(log.contains("DEBUG"), "withy {command} logs nothing: {run}");
        log
    };
    commands.lines().map(log_of).collect()
}

/// Asserts that no secret is in `log` or in any log file of the home, of which there must be some.
#[track_caller]
fn assert_no_secret(world: &World, log: &str) {
    world.await_quiet();
    let files =
        world.sh("cat ../home/keeper.log ../home/data/*/{runner,supervisor}.log 2>&1 || true");
    assert!(files.contains("DEBUG"), "{files}");
    let leaks: Vec<_> = log.lines().chain(files.lines()).filter(|it| it.contains(SECRET)).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[test]
fn it_shows_every_git_call_and_the_steps_with_their_times() {
    let mut world = World::with_gates();
    let git = world.sh("command -v git");
    let count = r#"case $(cat /proc/$PPID/comm) in git*) ;; *) echo >> "$WORLD/calls" ;; esac"#;
    world.program("bin/git", &format!("#!/bin/sh\n{count}\nexec {git} \"$@\"\n"));
    world.environment.push(("WITHY_LOG".into(), "debug".into()));

    let (log, _) = split_stderr(&world.withy("new work").ok());
    let calls = Regex::new(r#"(?m)git\{call="[^\n]* exit=\d+\}: close time.busy=\d"#).unwrap();
    let logged = calls.find_iter(&log).count();
    assert!(logged > 3 && log.contains(r#"git{call="worktree add"#), "{log}");
    assert_eq!(logged, world.read("calls").lines().count(), "{log}");

    let id = world.entry("work")["id"].as_str().unwrap().to_owned();
    let step = Regex::new(&format!(r"\w+\{{tree={id}[^}}]*\}}: close time.busy=\d")).unwrap();
    for command in ["snapshot", "rm", "restore"] {
        let (log, _) = split_stderr(&world.withy(&format!("{command} work")).ok());
        assert!(step.is_match(&log), "no step of {command} in:\n{log}");
    }
}

#[test]
fn it_changes_no_other_output_and_is_off_by_default() {
    let world = World::new();
    world.job("job", "", "echo new > README.md; echo done").ok();
    world.await_quiet();
    for command in [
        "ls --json",
        "diff job",
        "diff job --json",
        "logs job",
        "path job",
        "exec job -- ls",
        "show no",
    ] {
        let plain = world.withy(command);
        let traced = world.run(world.withy_command(command).env("WITHY_LOG", "debug"));
        let (log, messages) = split_stderr(&traced);
        assert_eq!(
            (traced.code, &traced.stdout, messages),
            (plain.code, &plain.stdout, plain.stderr)
        );
        assert!(log.contains("DEBUG") && !log.contains('\x1b'), "withy {command}: {log}");
    }
    world.run(world.withy_command("ls").env("WITHY_LOG", "loud")).exits(2).says("debug");
}

#[test]
fn slow_commands_log_no_secret() {
    let mut world = World::new();
    add_origin_with_a_token(&mut world);
    trace_with_secrets(&mut world);
    world.program("app/.withy/setup.sh", "#!/bin/sh\necho hunter2-setup\n");
    let notify = "[notify]\ncommand = ['sh', '-c', 'exit 1', 'hunter2-notify']";
    world.configure(notify);
    let log = logs_of(
        &world,
        "trust
         run --name job --check 'echo hunter2-check' -- sh -c 'echo hunter2-argument | tee new'
         ! run --name failed -- sh -c 'echo hunter2-output >&2; exit 1'
         ! run --name missing -- ./missing hunter2-argument
         ! check failed -- false hunter2-check
         new manual --exec sh -- -c 'echo hunter2-exec > manual'
         exec manual -- echo hunter2-exec
         checkpoint manual
         template add tidy hunter2-template
         config set agents.own.args '[\"hunter2-config\"]'
         diff job
         pr job --title hunter2-title --body hunter2-body
         apply manual --commit -m hunter2-message
         sync job
         rm job
         restore job
         discard failed
         gc --yes",
    );
    assert!(log.contains(r#"call="push"#), "{log}");
    assert_no_secret(&world, &log);
}

#[test]
fn slow_a_conversation_logs_no_secret() {
    let (mut world, _model) = World::with_agents();
    trace_with_secrets(&mut world);
    world.write("note.txt", "hunter2-attachment");
    let task = "ESCALATE: echo hunter2-command > ../outside\nSAY: hunter2-task";
    let started = world.tell("run -d --agent claude --name job --attach ../note.txt", task).ok();
    let request = world.request_of("job")["id"].as_str().unwrap().to_owned();
    let commands = format!(
        "deny {request} --reason hunter2-reason\nwait job\nsend job 'SAY: hunter2-message'"
    );
    let log = split_stderr(&started).0 + &logs_of(&world, &commands);
    assert_no_secret(&world, &log);
}

#[test]
fn the_mcp_server_logs_beside_its_protocol_and_no_secret() {
    let (mut world, _model) = World::with_agents();
    trace_with_secrets(&mut world);
    let stderr = File::create(world.path("mcp.log")).unwrap();
    // The client fails on any line of standard output that is not JSON.
    let mut client = McpClient::start(world.withy_command("mcp").stderr(stderr));
    let task = json!({ "agent": "claude", "name": "job", "task": "SAY: hunter2-task" });
    assert_eq!(client.call("ask", task)["job"]["answer"], "hunter2-task");
    client.call("message", json!({ "job": "nothing", "text": "hunter2-message" }));
    drop(client);

    let log = world.read("mcp.log");
    assert!(log.contains("tool=ask") && log.contains("git{call="), "{log}");
    assert_no_secret(&world, &log);
}

#[test]
fn the_dashboard_logs_neither_its_token_nor_a_secret() {
    let mut world = World::new();
    trace_with_secrets(&mut world);
    let dashboard = world.dashboard();
    let token = dashboard.token.clone();
    dashboard.ask(&format!("GET /?token={token}"), &["Host: HOST"], "");
    dashboard.ask("GET /api/v1/trees", &["Host: HOST", "Authorization: Bearer hunter2-wrong"], "");
    dashboard.call("GET /trees?search=hunter2-query", "").text(200);
    dashboard.post("/convoys", json!({ "name": "job", "command": "echo hunter2-command" }));
    dashboard.refuses("/convoys", json!({ "attempts": "hunter2-malformed" }));
    world.withy("wait job").ok();
    world.await_quiet();
    dashboard.post("/quit", json!({}));

    let log = dashboard.server.finish().ok().stderr;
    assert!(log.contains("/convoys") && !log.contains(&token), "{log}");
    assert_no_secret(&world, &log);
}

#[test]
fn slow_a_push_that_fails_in_the_background_is_logged_without_the_variable_and_the_token() {
    let mut world = World::new();
    add_origin_with_a_token(&mut world);
    world.job("job", "", "echo new > README.md; git commit -qam new").ok();
    world.await_quiet();
    // Git removes the credentials from the URLs that it prints, but servers and helpers may not.
    let refusal = format!("#!/bin/sh\necho no way to {ORIGIN} >&2; exit 1\n");
    world.program("forge/acme/app/hooks/pre-receive", &refusal);
    world.configure("[close]\nenabled = true\nidle = '0s'\n");
    world.withy("ls").ok();
    let is_logged = || world.read("home/keeper.log").contains("closing idle trees");
    until("the failure is logged", is_logged);
    world.configure("");
    world.await_quiet();
    let log = world.read("home/keeper.log");
    assert!(log.contains("no way to http://***@github.localhost/acme/app"), "{log}");
    assert!(!log.contains(SECRET) && !log.contains("DEBUG"), "{log}");
}
