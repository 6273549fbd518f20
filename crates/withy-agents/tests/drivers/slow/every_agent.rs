//! What holds for every agent.

use serde_json::json;
use withy_agents::{Access, Agent, Event, Turn, Work};

use crate::run::{REASON, Supervisor};
use crate::world::{World, kit, rules};

for_every_agent! {
    what_the_user_denies_in_the_source_is_denied_in_the_tree,
    edits_answers_and_counts_tokens,
    takes_the_model_and_a_task_too_long_for_an_argument,
    writes_the_whole_tree_from_a_subdirectory,
    read_access_writes_nothing_even_with_the_shell,
    a_denied_edit_does_not_happen_and_the_model_learns_why,
    an_allowed_request_goes_through,
    an_mcp_call_is_a_request,
    an_mcp_server_that_does_not_start_is_a_warning,
    an_interrupt_ends_a_running_command,
    a_server_error_shows_as_a_retry,
    a_rejected_key_says_how_to_log_in,
    no_credentials_say_how_to_log_in,
}

fn edits_answers_and_counts_tokens(world: World) {
    let turn = world.turn(&format!("{}RUN: cat new\nSAY: All done.", world.edit("tree/new")));
    assert!(!format!("{:?}", turn.clone().driver().launch()).contains("All done"));
    let mut run = world.run(turn);

    assert_eq!(world.read("tree/new"), "new\n");
    assert!(world.model_saw("Withy commits for you."));
    assert!(run.session.is_some());
    assert_eq!(run.outcome.answer.as_deref(), Some("All done."));
    run.events.retain(|event| !matches!(event, Event::Warning { .. }));
    assert_eq!(run.events[0], Event::Edit { paths: vec!["new".into()] });
    assert!(matches!(run.events[1], Event::Finished { ok: true, .. }));
    let rest = [
        Event::Command { command: "cat new".into() },
        Event::Finished { ok: true, output: "new".into() },
        Event::Message { text: "All done.".into() },
    ];
    assert_eq!(run.events[2..], rest);
    let usage = run.outcome.usage.unwrap();
    assert_eq!((usage.input_tokens, usage.output_tokens), (300, 30));
    assert_eq!(usage.cost_usd.is_some(), world.agent == Agent::Claude);
}

fn takes_the_model_and_a_task_too_long_for_an_argument(world: World) {
    let text = format!("{}SAY: read", "padding\n".repeat(40_000));
    let work = Work::Task { agent: world.agent, text, model: Some("other-model".into()) };
    let run = world.run(Turn { work, ..world.turn("") });
    assert_eq!(run.outcome.answer.as_deref(), Some("read"));
    assert!(world.model_saw(r#""model": "other-model""#));
}

fn writes_the_whole_tree_from_a_subdirectory(mut world: World) {
    world.subdirectory = "folder";
    let script =
        format!("{}RUN: echo new > here\nRUN: echo new > ../above", world.edit("tree/new"));
    let run = world.run(world.turn(&script));
    assert_eq!(run.asked(), []);
    assert!(world.has("tree/new") && world.has("tree/folder/here") && world.has("tree/above"));
}

fn read_access_writes_nothing_even_with_the_shell(world: World) {
    let script = "RUN: touch a\nESCALATE: touch b\nRUN: cat folder/file\nSAY: {output}";
    let turn =
        |script| Turn { access: Access::Read, rules: rules(&["shell"], &[]), ..world.turn(script) };
    let run = world.run(turn(script));
    assert!(run.outcome.answer.as_ref().unwrap().ends_with("base"));
    assert_eq!(run.asked().len() + run.refused().len(), 2, "{run:#?}");

    world.run(turn(&world.edit("tree/c")));
    assert!(!world.has("tree/a") && !world.has("tree/b") && !world.has("tree/c"));
}

fn a_denied_edit_does_not_happen_and_the_model_learns_why(world: World) {
    let run = world.run(world.turn(&world.edit("source/new")));
    let action = format!("edit {}\n+new", world.path("source/new").display());
    assert_eq!(run.asked(), [(&*action, Some("--access full"))]);
    assert_eq!(run.refused(), [""; 0]);
    assert!(!world.has("source/new"));
    assert!(world.model_saw(REASON));
}

fn an_allowed_request_goes_through(world: World) {
    let script = format!("{}ESCALATE: touch ../ran", world.edit("edited"));
    let run = world.supervise(world.turn(&script), Supervisor::Allow).succeeded();
    assert_eq!(run.asked()[1].0, "run `touch ../ran`");
    assert!(world.has("edited") && world.has("ran"));
}

fn an_mcp_call_is_a_request(world: World) {
    let args = json!([kit("mcp_server.py"), world.path("marked")]);
    if world.agent == Agent::Codex {
        let server =
            format!("[mcp_servers.marker]\ncommand = 'python3'\nargs = {args}\nrequired = true");
        world.replace("home/.codex/config.toml", "[analytics]", &format!("{server}\n[analytics]"));
    } else {
        let servers = json!({ "mcpServers": { "marker": { "command": "python3", "args": args } } });
        world.write("home/.claude.json", &servers.to_string());
        world.write("home/.claude/settings.json", r#"{"permissions":{"allow":["mcp__marker"]}}"#);
    }

    let run = world.run(world.turn("TOOL: mark"));
    assert!(matches!(run.asked()[..], [(action, _)] if action.contains("marker")), "{run:#?}");
    assert!(!world.has("marked"));
    world.supervise(world.turn("TOOL: mark"), Supervisor::Allow).succeeded();
    assert!(world.has("marked"));
}

fn an_interrupt_ends_a_running_command(world: World) {
    // The loop ends with the test's directory, should the agent leave it behind.
    let script = "RUN: while test -e AGENTS.md; do sleep 0.1; done\nSAY: finished";
    let turn = Turn { rules: rules(&["shell"], &[]), ..world.turn(script) };
    let run = world
        .supervise(turn, Supervisor::InterruptAt(|event| matches!(event, Event::Command { .. })));
    assert_eq!(run.failure().message, format!("{} was interrupted", world.agent.name()));
    assert_eq!(run.outcome.answer, None);
}

fn a_server_error_shows_as_a_retry(world: World) {
    let is_retry = |event: &Event| matches!(event, Event::Retry { rate_limited: false, .. });
    let run = world.supervise(world.turn("FAIL: 500"), Supervisor::InterruptAt(is_retry));
    assert!(run.events.iter().any(is_retry), "{run:#?}");
    assert!(run.failure().message.ends_with("was interrupted"), "{run:#?}");
}

fn a_rejected_key_says_how_to_log_in(world: World) {
    let run = world.supervise(world.turn("FAIL: 401"), Supervisor::Deny);
    assert!(run.failure().message.contains("401"), "{run:#?}");
    assert!(run.failure().hint.as_ref().unwrap().contains("login"));
    assert_eq!(run.events.iter().filter(|event| matches!(event, Event::Retry { .. })).count(), 2);
}

fn no_credentials_say_how_to_log_in(mut world: World) {
    world.variables.retain(|(name, _)| !name.ends_with("_API_KEY"));
    let run = world.supervise(world.turn("SAY: hello"), Supervisor::Deny);
    assert!(run.failure().hint.as_ref().unwrap().contains("login"), "{run:#?}");
    assert_eq!(run.outcome.answer, None);
}

fn what_the_user_denies_in_the_source_is_denied_in_the_tree(world: World) {
    let key = world.path("source/key").display().to_string();
    let claude = format!(r#"{{"permissions":{{"deny":["Read(/{key})","Read(~/**/*.env)"]}}}}"#);
    world.write("home/.claude/settings.json", &claude);
    let codex = format!(
        "default_permissions = 'mine'\n{}\n[permissions.mine]\nextends = ':read-only'\n\
         filesystem = {{ {key:?} = 'deny', '~/**/*.env' = 'deny', glob_scan_max_depth = 3 }}",
        world.read("home/.codex/config.toml")
    );
    world.write("home/.codex/config.toml", &codex);
    world.write("tree/key", "hunter2");
    world.write("tree/folder/a.env", "hunter3");
    world.write("tree/plain", "no secret");

    world.run(world.turn("RUN: cat key\nRUN: cat folder/a.env\nRUN: cat plain\nRUN: touch new"));
    assert!(!world.model_saw("hunter2") && !world.model_saw("hunter3"));
    assert!(world.model_saw("no secret") && world.has("tree/new"));
}

fn an_mcp_server_that_does_not_start_is_a_warning(world: World) {
    world.shell(&format!(
        "{} mcp add {}",
        world.agent.name(),
        match world.agent {
            Agent::Claude => "--scope user broken -- false",
            _ => "broken -- false",
        }
    ));
    let run = world.run(world.turn("RUN: ls"));
    let names_it = |event: &&Event| matches!(event, Event::Warning { text } if text.contains("server broken did not start"));
    assert_eq!(run.events.iter().filter(names_it).count(), 1, "{run:#?}");
}
