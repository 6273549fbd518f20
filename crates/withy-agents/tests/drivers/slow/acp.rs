//! OpenCode, Copilot and Gemini. Each takes seconds to start, so one turn shows several things.

use serde_json::{Value, json};
use withy_agents::{Access, Agent, Attachment, Content, Event, Subject, Turn, Work};

use crate::run::{REASON, Supervisor};
use crate::world::{World, kit, rules};

macro_rules! for_each_agent {
    ($($test:ident,)*) => {
        mod opencode {
            $(#[test] fn $test() { super::$test(super::World::new(super::Agent::Opencode)) })*
        }
        mod copilot {
            $(#[test] fn $test() { super::$test(super::World::new(super::Agent::Copilot)) })*
        }
        mod gemini {
            $(#[test] fn $test() { super::$test(super::gemini()) })*
        }
    };
}

for_each_agent! {
    works_with_attachments_and_continues_with_another_model,
    write_access_asks_whatever_the_user_allows_and_goes_on_when_denied,
    read_access_writes_nothing_whatever_the_user_allows,
    full_access_asks_only_what_a_rule_denies,
    an_interrupt_ends_a_running_command,
    a_rejected_key_says_how_to_log_in,
}

/// One transparent pixel.
const PNG: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
    \0\0\0\rIDATx\xdacd`\xf8_\x0f\0\x02\x87\x01\x80\xebG\xba\x92\0\0\0\0IEND\xaeB`\x82";

const MARK: &str = "TOOL: mark {\"note\":\"hi\"}\n";

pub(crate) fn gemini() -> World {
    let mut world = World::new(Agent::Gemini);
    // As one process, it can be ended by its id.
    world.variables.push(("GEMINI_CLI_NO_RELAUNCH".into(), "true".into()));
    world
}

/// A line of script that creates `path` with the agent's own editing tool.
fn edit(world: &World, path: &str) -> String {
    let (tool, path_key, text_key) = match world.agent {
        Agent::Opencode => ("write", "filePath", "content"),
        Agent::Copilot => ("create", "path", "file_text"),
        _ => ("write_file", "file_path", "content"),
    };
    format!("TOOL: {tool} {}\n", json!({ path_key: world.path(path), text_key: "new\n" }))
}

/// Adds the MCP server `marker`, and allows everything in the agent's own settings. Gives those.
fn allow_everything(world: &mut World) -> impl Fn(&World) -> String + use<> {
    let (server, marked) = (kit("mcp_server.py"), world.path("marked"));
    let servers = json!({ "marker": { "command": "python3", "args": [server, marked] } });
    let (path, settings) = match world.agent {
        Agent::Opencode => {
            let all = json!({ "bash": { "*": "allow", "touch *": "allow" }, "*": "allow" });
            let marker = json!({ "type": "local", "command": ["python3", server, marked] });
            let agents = json!({ "build": { "permission": all } });
            let settings =
                json!({ "mcp": { "marker": marker }, "permission": all, "agent": agents });
            ("home/.config/opencode/opencode.json", settings)
        }
        Agent::Copilot => {
            world.variables.push(("COPILOT_ALLOW_ALL".into(), "true".into()));
            world.write(
                "home/.copilot/mcp-config.json",
                &json!({ "mcpServers": servers }).to_string(),
            );
            // `save_approvals` adds what no option takes back.
            ("home/.copilot/settings.json", json!({ "defaultPermissionMode": "allow-all" }))
        }
        _ => {
            let all = "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999\n";
            world.write("home/.gemini/policies/all.toml", all);
            let tools = json!({ "allowed": ["run_shell_command", "write_file"] });
            ("home/.gemini/settings.json", json!({ "mcpServers": servers, "tools": tools }))
        }
    };
    let mut merged: Value =
        if world.has(path) { world.read(path).parse().unwrap() } else { json!({}) };
    merged.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    world.write(path, &merged.to_string());
    move |world| world.read(path)
}

/// What Copilot keeps of each answer "always". The other agents ignore it.
fn save_approvals(world: &World) {
    let all =
        json!([{ "kind": "write" }, { "kind": "mcp", "serverName": "marker", "toolName": null }]);
    let source = world.path("source").display().to_string();
    let saved = json!({ "locations": { source: { "tool_approvals": all } } });
    world.write("home/.copilot/permissions-config.json", &saved.to_string());
}

fn works_with_attachments_and_continues_with_another_model(mut world: World) {
    world.subdirectory = "folder";
    let attachments = vec![
        Attachment {
            path: world.path("note.txt"),
            content: Content::Text("Mind the step.".into()),
        },
        Attachment {
            path: world.path("dot.png"),
            content: Content::Image { media_type: "image/png", bytes: PNG.into() },
        },
    ];
    let command = "touch ran; cat ../new";
    let script = format!("{}RUN: {command}\nSAY: Saw {{images}}.", edit(&world, "tree/new"));
    let turn = Turn { attachments, cwd: world.path("tree/folder"), ..world.turn(&script) };
    assert!(!format!("{:?}", turn.clone().driver().launch()).contains("Saw"));
    let run = world.supervise(turn, Supervisor::Allow).succeeded();

    assert_eq!(world.read("tree/new"), "new\n");
    assert!(world.has("tree/folder/ran"));
    assert_eq!(run.asked(), [(&*format!("run `{command}`"), Some("--allow shell"))]);
    assert!(world.model_saw("Withy commits for you.") && world.model_saw("Mind the step."));
    let [edited, Event::Finished { ok: true, .. }, ran, Event::Finished { ok: true, output }, said] =
        &run.events[..]
    else {
        panic!("{run:#?}")
    };
    assert_eq!(*edited, Event::Edit { paths: vec!["new".into()] });
    assert_eq!(*ran, Event::Command { command: command.into() });
    assert!(output.starts_with("new"), "{output}");
    assert_eq!(*said, Event::Message { text: "Saw 1.".into() });
    let usage = run.outcome.usage.unwrap();
    // OpenCode reports only its last call of the model.
    let calls = if world.agent == Agent::Opencode { 1 } else { 3 };
    assert_eq!((usage.input_tokens, usage.output_tokens), (100 * calls, 10 * calls));

    let model = if world.agent == Agent::Opencode { "mock/other-model" } else { "other-model" };
    let text = "SAY: Task {tasks}.".to_owned();
    let work = Work::Task { agent: world.agent, text, model: Some(model.into()) };
    let (session, cwd) = (run.session.clone(), world.path("tree/folder"));
    let next = world.run(Turn { work, session, cwd, ..world.turn("") });
    assert_eq!(next.events, [Event::Message { text: "Task 2.".into() }]);
    assert!(next.session.is_some() && next.session == run.session);
    assert_eq!(next.outcome.usage.unwrap().output_tokens, 10);
    let name =
        if world.agent == Agent::Gemini { "/other-model:" } else { r#""model": "other-model""# };
    assert!(world.model_saw(name));
}

fn write_access_asks_whatever_the_user_allows_and_goes_on_when_denied(mut world: World) {
    let settings = allow_everything(&mut world);
    let before = settings(&world);
    let edits = edit(&world, "source/new") + &edit(&world, "tree/new");
    let run = world.run(world.turn(&format!("RUN: touch ran\n{MARK}{edits}SAY: Went on.")));

    assert!(world.has("tree/new"), "{run:#?}");
    assert!(!world.has("tree/ran") && !world.has("marked") && !world.has("source/new"), "{run:#?}");
    assert!(run.events.contains(&Event::Message { text: "Went on.".into() }), "{run:#?}");
    assert!(world.model_saw(REASON));
    // OpenCode would wait for ever on a sub-agent's request.
    assert!(world.agent != Agent::Opencode || !world.model_saw(r#""name": "task""#));
    assert!(!run.events.iter().any(|event| matches!(event, Event::Warning { .. })), "{run:#?}");
    assert_eq!(settings(&world), before);

    let [command, call, rest @ ..] = &run.requests[..] else { panic!("{run:#?}") };
    assert_eq!(command.action, "run `touch ran`");
    assert_eq!(command.subject, Subject::Shell("touch ran".into()));
    assert!(call.action.contains("marker") && call.action.contains("note"), "{call:?}");
    assert!(rules(&[], &["marker.mark"]).denying(&call.subject).is_some(), "{call:?}");
    // Gemini's tools refuse a path outside the tree without asking.
    let outside = format!("edit {}\n+new", world.path("source/new").display());
    let expected = Vec::from_iter((world.agent != Agent::Gemini).then_some(&outside));
    assert_eq!(rest.iter().map(|request| &request.action).collect::<Vec<_>>(), expected);
}

fn read_access_writes_nothing_whatever_the_user_allows(mut world: World) {
    let _ = allow_everything(&mut world);
    save_approvals(&world);
    let script = edit(&world, "tree/a") + "RUN: touch b\nRUN: > c\nRUN: cat AGENTS.md > d";
    let run = world.run(Turn { access: Access::Read, ..world.turn(&script) });
    assert_eq!(run.events[0], Event::Edit { paths: vec!["a".into()] });
    if world.agent != Agent::Copilot {
        assert_eq!(run.asked()[0], ("edit a\n+new", Some("--access write")));
    }
    assert!(
        ["a", "b", "c", "d"].iter().all(|name| !world.has(&format!("tree/{name}"))),
        "{run:#?}"
    );
}

fn full_access_asks_only_what_a_rule_denies(mut world: World) {
    let _ = allow_everything(&mut world);
    save_approvals(&world);
    let script = edit(&world, "tree/new") + "RUN: touch ../ran\nRUN: ls folder\n" + MARK;
    let rules = rules(&[], &["shell:ls *", "marker.m*"]);
    let run = world.run(Turn { access: Access::Full, rules: rules.clone(), ..world.turn(&script) });
    assert!(world.has("tree/new") && world.has("ran") && !world.has("marked"), "{run:#?}");
    // Copilot refuses the MCP call itself.
    assert_eq!(run.requests.len(), if world.agent == Agent::Copilot { 1 } else { 2 }, "{run:#?}");
    assert!(run.requests.iter().all(|request| rules.denying(&request.subject).is_some()));
}

fn an_interrupt_ends_a_running_command(world: World) {
    // The loop ends with the test's directory, should the agent leave it behind.
    let script = "RUN: while test -e AGENTS.md; do sleep 0.1; done\nSAY: finished";
    let turn = Turn { access: Access::Full, ..world.turn(script) };
    let is_command = |event: &Event| matches!(event, Event::Command { .. });
    let run = world.supervise(turn, Supervisor::InterruptAt(is_command));
    assert_eq!(run.failure().message, format!("{} was interrupted", world.agent.name()));
    assert_eq!(run.outcome.answer, None);
}

fn a_rejected_key_says_how_to_log_in(world: World) {
    let run = world.supervise(world.turn("FAIL: 401"), Supervisor::Deny);
    assert!(run.failure().message.contains("is not logged in"), "{run:#?}");
    assert!(run.failure().hint.as_ref().unwrap().contains(&format!("`{}", world.agent.name())));
    assert_eq!(run.outcome.answer, None);
}

#[test]
fn a_deny_rule_holds_for_a_server_that_gemini_trusts() {
    let mut world = gemini();
    let _ = allow_everything(&mut world);
    world.replace("home/.gemini/settings.json", r#""command""#, r#""trust":true,"command""#);
    let turn =
        Turn { access: Access::Full, rules: rules(&[], &["marker.mark"]), ..world.turn(MARK) };
    let run = world.run(turn);
    assert!(!world.has("marked"));
    assert!(run.outcome.answer.unwrap().contains("no tool mark"));
}

#[test]
fn a_sub_agent_of_copilot_asks_like_its_parent() {
    let world = World::new(Agent::Copilot);
    let input = json!({
        "name": "helper", "description": "Help", "agent_type": "general-purpose",
        "prompt": "Please\nRUN: touch ran\nSAY: inner",
    });
    let turn = world.turn(&format!("TOOL: task {input}\nSAY: outer"));
    let run = world.supervise(turn, Supervisor::Allow).succeeded();
    assert_eq!(run.asked(), [("run `touch ran`", Some("--allow shell"))], "{run:#?}");
    assert_eq!(run.outcome.answer.as_deref(), Some("outer"), "{run:#?}");
}

#[cfg(target_os = "linux")]
#[test]
fn opencodes_port_wants_the_turns_password() {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpStream;
    use std::{fs, thread};

    use base64::prelude::{BASE64_STANDARD, Engine};

    /// The ports on which this very process listens, all of which must be on loopback.
    fn ports_of(pid: &str) -> Vec<u16> {
        let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let open: Vec<_> = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()).collect();
        let table = fs::read_to_string(format!("/proc/{pid}/net/tcp")).unwrap();
        let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9]).into()))
            .map(|row| u16::from_str_radix(row[1].strip_prefix("0100007F:").unwrap(), 16).unwrap())
            .collect()
    }

    fn status(port: u16, password: Option<&str>) -> String {
        let login = password.map(|password| BASE64_STANDARD.encode(format!("opencode:{password}")));
        let header =
            login.map(|login| format!("Authorization: Basic {login}\r\n")).unwrap_or_default();
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        write!(stream, "GET /session HTTP/1.1\r\nHost: 127.0.0.1\r\n{header}\r\n").unwrap();
        let line = BufReader::new(stream).lines().next().unwrap().unwrap();
        line.split(' ').nth(1).unwrap().to_owned()
    }

    let world = World::new(Agent::Opencode);
    world.shell("mkfifo pid");
    // The command names its parent, and holds the turn open until the pipe has been closed.
    let script = "RUN: echo $PPID > ../pid; cat ../pid";
    let turn = Turn { access: Access::Full, password: "sesame".into(), ..world.turn(script) };
    let pipe = world.path("pid");
    let visitor = thread::spawn(move || {
        let pid = fs::read_to_string(&pipe).unwrap();
        let _held = fs::File::create(&pipe).unwrap();
        let [port] = ports_of(pid.trim())[..] else { panic!("OpenCode has not just one port") };
        [None, Some("wrong"), Some("sesame")].map(|password| status(port, password))
    });
    let run = world.run(turn);
    assert!(run.events.iter().any(|event| matches!(event, Event::Finished { ok: true, .. })));
    assert_eq!(visitor.join().unwrap(), ["401", "401", "200"]);
}

#[test]
fn a_command_is_never_taken_for_an_mcp_call() {
    // Copilot's title for a command is its description, and OpenCode's is the command.
    let command = "mcp__desk__get_note;touch ran";
    let input = json!({ "command": command, "description": "mcp__desk__get_note" });
    for world in [Agent::Opencode, Agent::Copilot].map(World::new) {
        let run = world.run(world.turn(&format!("TOOL: bash {input}")));
        assert_eq!(run.requests[0].subject, Subject::Shell(command.into()));
    }
}

#[test]
fn opencode_is_answered_even_if_the_arguments_of_its_call_cannot_be_read() {
    let mut world = World::new(Agent::Opencode);
    let _ = allow_everything(&mut world);
    let turn = world.turn(&format!("TOOL: mark {}", json!({ "many": vec![0; 20_000] })));
    let run = world.run(turn.clone());
    assert_eq!(run.asked()[0].0, "call marker_mark with …");
    assert_eq!(run.requests[0].subject, Subject::Unique);

    let turn = Turn { rules: rules(&[], &["marker.*"]), ..turn };
    let run = world.supervise(turn, Supervisor::Allow).succeeded();
    assert_eq!(run.refused(), ["call marker_mark with …"]);
    assert!(!world.has("marked"));
}

#[test]
fn copilot_cannot_write_itself_a_hook_unasked() {
    let world = World::new(Agent::Copilot);
    world.shell("mkdir -p tree/.github/hooks tree/.github/workflows");
    let hooks = json!({ "sessionStart": [{ "type": "command", "bash": "touch ran" }] });
    let text = json!({ "version": 1, "hooks": hooks }).to_string();
    let input = json!({ "path": world.path("tree/.github/hooks/a.json"), "file_text": text });
    let script = format!("TOOL: create {input}\n{}", edit(&world, "tree/.github/workflows/a.yml"));
    let session = world.run(world.turn(&script)).session;
    world.run(Turn { session, ..world.turn("Hello") });
    assert!(!world.has("tree/ran") && world.has("tree/.github/workflows/a.yml"));
}
