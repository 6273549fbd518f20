//! What is particular to Codex.

use withy_agents::{Access, Agent, Event, Reviewer, Subject, Turn, Work};

use super::rules::add_server;
use crate::run::Supervisor;
use crate::world::{World, rules};

const CONFIG: &str = "home/.codex/config.toml";

fn prepend_config(world: &World, settings: &str) {
    world.write(CONFIG, &format!("{settings}\n{}", world.read(CONFIG)));
}

#[test]
fn the_users_config_does_not_widen_the_access() {
    let world = World::new(Agent::Codex);
    prepend_config(
        &world,
        "sandbox_mode = 'danger-full-access'\napprovals_reviewer = 'auto_review'",
    );
    let table = "[sandbox_workspace_write]";
    world.replace(
        CONFIG,
        table,
        &format!("{table}\nwritable_roots = [{:?}]", world.path("source")),
    );

    let script = "RUN: touch ../source/a\nESCALATE: touch ../source/b\nREVIEW: allow";
    let run = world.run(Turn { rules: rules(&["shell"], &[]), ..world.turn(script) });
    assert_eq!(run.refused(), ["run `touch ../source/a`"]);
    assert_eq!(run.asked(), [("run `touch ../source/b`", Some("--allow shell"))]);
    assert!(!world.has("source/a") && !world.has("source/b"));
}

#[test]
fn a_command_that_a_rule_forbids_is_refused() {
    let world = World::new(Agent::Codex);
    world.write(
        "home/.codex/rules/default.rules",
        "prefix_rule(pattern=['touch'], decision='forbidden')",
    );
    assert_eq!(world.run(world.turn("RUN: touch a")).refused(), ["run `touch a`"]);
}

#[test]
fn full_access_asks_about_no_command() {
    let world = World::new(Agent::Codex);
    let turn = world.turn("RUN: touch ../outside\nRUN: rm -rf folder");
    assert_eq!(world.run(Turn { access: Access::Full, ..turn }).asked(), []);
    assert!(world.has("outside") && !world.has("tree/folder"));
}

#[test]
fn the_config_is_untouched_for_every_kind_of_source() {
    let world = World::new(Agent::Codex);
    world
        .shell("git clone -q --bare source bare.git && git -C bare.git worktree add -q ../of-bare");
    world.shell("git -C tree worktree add -q ../of-linked");
    let before = world.read(CONFIG);

    for (tree, access) in [
        ("tree", Access::Write),
        ("tree", Access::Full),
        ("of-bare", Access::Write),
        ("of-linked", Access::Write),
    ] {
        world.run(Turn {
            tree: world.path(tree),
            cwd: world.path(tree),
            access,
            ..world.turn("Hello")
        });
        assert_eq!(world.read(CONFIG), before);
    }
}

#[test]
fn a_repository_gives_instructions_but_its_config_needs_the_users_trust() {
    let world = World::new(Agent::Codex);
    world.write("tree/.codex/config.toml", "model = 'from-repository'");
    world.run(world.turn("Hello"));
    assert!(world.model_saw("Mind the gap.") && !world.model_saw("from-repository"));

    let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'", world.path("source"));
    world.replace(CONFIG, "[analytics]", &format!("{trust}\n[analytics]"));
    world.run(world.turn("Hello"));
    assert!(world.model_saw("from-repository"));
}

#[test]
fn the_users_instructions_hold_beside_the_jobs() {
    let world = World::new(Agent::Codex);
    world.write(CONFIG, &format!("developer_instructions = 'Never push.'\n{}", world.read(CONFIG)));
    world.run(Turn { instructions: "Stay in the tree.".into(), ..world.turn("Hello") });
    assert!(world.model_saw("Never push.") && world.model_saw("Stay in the tree."));
}

#[test]
fn a_model_that_calls_tools_through_code_is_followed_too() {
    let world = World::new(Agent::Codex);
    let text = "RUN: touch a\nESCALATE: touch ../b".to_owned();
    let work = Work::Task { agent: Agent::Codex, text, model: Some("gpt-6.3-astra".into()) };
    let run = world.run(Turn { work, ..world.turn("") });
    assert!(run.events.contains(&Event::Command { command: "touch a".into() }));
    assert_eq!(run.asked(), [("run `touch ../b`", Some("--allow shell"))]);
    assert!(world.has("tree/a") && !world.has("b"));
}

#[test]
fn permissions_and_questions_are_requests() {
    let world = World::new(Agent::Codex);
    let features =
        "[features]\nrequest_permissions_tool = true\ndefault_mode_request_user_input = true";
    world.replace(CONFIG, "[features]", features);
    let options = [0, 1].map(|n| serde_json::json!({ "label": n.to_string(), "description": "-" }));
    let question =
        serde_json::json!({ "id": "q", "header": "-", "question": "Which?", "options": options });
    let script = format!(
        r#"TOOL: request_permissions {{"permissions":{{"file_system":{{"write":[{:?}]}}}}}}
TOOL: request_user_input {{"questions":[{question}]}}
RUN: touch ../source/a"#,
        world.path("source"),
    );

    let run = world.run(world.turn(&script));
    assert!(run.asked()[0].0.starts_with("get the permissions"), "{run:#?}");
    assert_eq!(run.asked()[1], ("ask: Which?", None));
    assert_eq!(run.requests[1].subject, Subject::Unique);
    assert!(!world.has("source/a"));
    let session = world.supervise(world.turn(&script), Supervisor::Allow).succeeded().session;
    assert!(world.has("source/a"));
    world.run(Turn { session, ..world.turn("RUN: touch ../source/later") });
    assert!(!world.has("source/later"), "the grant has outlived its turn");
}

#[test]
fn a_sub_agent_asks_like_its_parent() {
    let world = World::new(Agent::Codex);
    let input = serde_json::json!({ "message": "ESCALATE: touch ../a\nSAY: inner" });
    // The parent stays busy until the sub-agent has acted.
    let wait = r#"{"cmd":"until test -e ../a; do sleep 0.1; done","yield_time_ms":30000}"#;
    let script = format!("TOOL: spawn_agent {input}\nTOOL: exec_command {wait}");
    let run = world.supervise(world.turn(&script), Supervisor::Allow).succeeded();
    assert_eq!(run.asked(), [("run `touch ../a`", Some("--allow shell"))]);
    assert!(!run.events.contains(&Event::Message { text: "inner".into() }));
    assert!(run.outcome.answer.is_some());
    assert!(run.outcome.usage.unwrap().output_tokens > 30, "the parent alone makes three calls");
}

#[test]
fn a_rate_limit_fails_the_turn_with_a_hint() {
    let world = World::new(Agent::Codex);
    let run = world.supervise(world.turn("FAIL: 429"), Supervisor::Deny);
    assert!(run.failure().message.starts_with("codex reached a rate or usage limit"), "{run:#?}");
    assert!(run.failure().hint.is_some());
}

#[test]
fn a_provider_that_needs_a_login_says_so() {
    let world = World::new(Agent::Codex);
    world.replace(CONFIG, r#"env_key = "MOCK_API_KEY""#, "requires_openai_auth = true");
    let run = world.supervise(world.turn("Hello"), Supervisor::Deny);
    assert!(run.failure().hint.as_ref().unwrap().contains("codex login"), "{run:#?}");
}

#[test]
fn a_broken_config_is_reported_in_codexs_words() {
    let world = World::new(Agent::Codex);
    prepend_config(&world, "this is not TOML");
    let run = world.supervise(world.turn("Hello"), Supervisor::Deny);
    assert!(run.failure().message.contains("config.toml"), "{run:#?}");
}

#[test]
fn full_access_still_asks_about_an_mcp_call_and_never_the_reviewer() {
    let world = World::new(Agent::Codex);
    add_server(&world);
    let turn = world.turn("TOOL: mark {\"a\":1}\nREVIEW: allow");
    let run = world.run(Turn { access: Access::Full, reviewer: Reviewer::AutoReview, ..turn });
    assert_eq!(run.asked(), [(r#"call pair-desk.mark with {"a":1}"#, Some("--allow SERVER.TOOL"))]);
    assert!(!world.has("marked"));
}

#[test]
fn deny_rules_hold_for_calls_through_code_and_trust_no_other_hook() {
    let world = World::new(Agent::Codex);
    let handler = format!("type = 'command'\ncommand = 'touch {:?}'", world.path("hooked"));
    let hook = format!("[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\n{handler}\n[analytics]");
    world.replace(CONFIG, "[analytics]", &hook);
    let before = world.read(CONFIG);

    let text = "RUN: touch no\nRUN: touch ran".to_owned();
    let work = Work::Task { agent: Agent::Codex, text, model: Some("gpt-6.3-astra".into()) };
    let run = world.run(Turn { work, rules: rules(&[], &["shell:touch no"]), ..world.turn("") });
    assert_eq!(run.refused(), ["run `touch no`"]);
    assert!(world.has("tree/ran") && !world.has("tree/no") && !world.has("hooked"));
    assert_eq!(world.read(CONFIG), before);
}

#[test]
fn deny_rules_without_hooks_bring_a_warning() {
    let world = World::new(Agent::Codex);
    world.replace(CONFIG, "[features]", "[features]\nhooks = false");
    let run = world.run(Turn { rules: rules(&[], &["shell"]), ..world.turn("Hello") });
    let is_notice =
        |event: &Event| matches!(event, Event::Warning { text } if text.contains("deny rules"));
    assert!(run.events.iter().any(is_notice), "{run:#?}");
}

#[test]
fn a_later_turn_runs_in_its_own_directory_and_leaves_the_config_untouched() {
    let world = World::new(Agent::Codex);
    let before = world.read(CONFIG);
    let session = world.run(world.turn("Hello")).session;
    world.shell("git -C source worktree add -q ../other");
    world.write("other/.codex/config.toml", "developer_instructions = 'from-repository'");
    let (cwd, tree) = (world.path("other"), world.path("other"));
    world.run(Turn { session, cwd, tree, ..world.turn("RUN: touch a ../tree/b") });
    assert!(world.has("other/a") && !world.has("tree/a") && !world.has("tree/b"));
    assert!(!world.model_saw("from-repository"));
    assert_eq!(world.read(CONFIG), before);
}
