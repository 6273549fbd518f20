//! What a caller needs of a driver in order to apply rules.

use std::os::unix::fs::MetadataExt;

use serde_json::json;
use withy_agents::{Access, Agent, Event, Remedy, Reviewer, Subject, Turn};

use crate::run::Supervisor;
use crate::world::{World, kit, rules};

for_every_agent! {
    requests_have_subjects_and_exact_actions_under_read_access,
    deny_rules_hold_where_nothing_is_asked,
    deny_rules_hold_for_a_sub_agent,
    an_interrupt_leaves_an_open_request_undone,
}

pub(crate) fn add_server(world: &World) {
    let args = json!([kit("mcp_server.py"), world.path("marked")]);
    if world.agent == Agent::Codex {
        let server =
            format!("[mcp_servers.pair-desk]\ncommand = 'python3'\nargs = {args}\nrequired = true");
        world.replace("home/.codex/config.toml", "[analytics]", &format!("{server}\n[analytics]"));
    } else {
        let servers = json!({ "pair-desk": { "command": "python3", "args": args } });
        world.write("home/.claude.json", &json!({ "mcpServers": servers }).to_string());
    }
}

fn requests_have_subjects_and_exact_actions_under_read_access(world: World) {
    add_server(&world);
    let turn = world.turn("TOOL: mark {\"note\":7}\nESCALATE: touch 'a b'\nREVIEW: deny");
    let turn = Turn { access: Access::Read, reviewer: Reviewer::AutoReview, ..turn };
    let run = world.supervise(turn, Supervisor::Allow).succeeded();
    let [call, command] = &run.requests[..] else { panic!("{run:#?}") };

    assert_eq!(call.action, r#"call pair-desk.mark with {"note":7}"#);
    assert!(rules(&["pair-desk.m*"], &[]).allowing(&call.subject, Access::Read).is_some());
    assert!(world.has("marked"));
    assert_eq!(command.subject, Subject::Shell("touch 'a b'".into()));
    assert_eq!(command.remedy, Some(Remedy::WriteAccessAndShell));
}

fn deny_rules_hold_where_nothing_is_asked(world: World) {
    add_server(&world);
    let is_root = world.path("home").metadata().unwrap().uid() == 0;
    let levels: &[_] = match world.agent {
        // It refuses full access to root.
        Agent::Claude if is_root => &[Access::Write, Access::Write],
        _ => &[Access::Write, Access::Full],
    };
    let script = "RUN: touch ran\nRUN: true && touch no\nTOOL: mark {\"note\":7}\nREVIEW: allow";
    let rules = rules(&[], &["shell:touch n*", "pair-desk.m*"]);
    let mut session = None;
    for &access in levels {
        let (rules, reviewer) = (rules.clone(), Reviewer::AutoReview);
        let run = world.run(Turn { access, rules, reviewer, session, ..world.turn(script) });
        let [command, call] = run.refused()[..] else { panic!("{run:#?}") };
        assert_eq!(command, "run `true && touch no`");
        assert_eq!(call.replace('_', "-"), r#"call pair-desk.mark with {"note":7}"#);
        assert_eq!(run.asked(), []);
        assert!(!world.has("tree/no") && !world.has("marked"));
        world.shell("rm tree/ran");
        session = run.session;
    }
    assert!(world.model_saw("deny rule `pair-desk.m*`"));
}

fn deny_rules_hold_for_a_sub_agent(world: World) {
    let inner = "RUN: touch no\nRUN: touch ran";
    let script = if world.agent == Agent::Codex {
        let wait = r#"{"cmd":"until test -e ran; do sleep 0.1; done","yield_time_ms":30000}"#;
        format!("TOOL: spawn_agent {}\nTOOL: exec_command {wait}", json!({ "message": inner }))
    } else {
        format!("TOOL: Agent {}", json!({ "description": "Help", "prompt": inner }))
    };
    let run = world.run(Turn { rules: rules(&[], &["shell:touch no"]), ..world.turn(&script) });
    assert_eq!(run.refused(), ["run `touch no`"]);
    assert!(world.has("tree/ran") && !world.has("tree/no"));
}

fn an_interrupt_leaves_an_open_request_undone(world: World) {
    let run = world.supervise(world.turn("ESCALATE: touch ../a"), Supervisor::InterruptAtRequest);
    assert!(run.failure().message.ends_with("was interrupted"), "{run:#?}");
    assert_eq!(run.withdrawn, [run.requests[0].id]);
    assert!(!run.events.iter().any(|event| matches!(event, Event::Finished { ok: true, .. })));
    assert!(!world.has("a"));
}
