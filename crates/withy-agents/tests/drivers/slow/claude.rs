//! What is particular to Claude Code.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};
use withy_agents::{Access, Agent, Decision, Event, Request, Turn};

use super::rules::add_server;
use crate::run::Supervisor;
use crate::world::{World, rules};

const SETTINGS: &str = "home/.claude/settings.json";

/// A command that Claude Code cannot judge by its text.
const SCRIPT: &str = "sh -c 'touch ran'";

fn world_with(permissions: impl FnOnce(&World) -> Value) -> World {
    let world = World::new(Agent::Claude);
    world.write(SETTINGS, &json!({ "permissions": permissions(&world) }).to_string());
    world
}

#[test]
fn a_command_is_a_request_unless_the_shell_is_allowed() {
    let world = World::new(Agent::Claude);
    let turn = world.turn(&format!("RUN: {SCRIPT}"));
    let run = world.run(turn.clone());
    assert_eq!(run.asked(), [(&*format!("run `{SCRIPT}`"), Some("--allow shell"))]);
    assert!(!world.has("tree/ran"));

    assert_eq!(world.run(Turn { rules: rules(&["shell"], &[]), ..turn }).asked(), []);
    assert!(world.has("tree/ran"));
}

#[test]
fn the_users_settings_do_not_widen_the_access_and_stay_untouched() {
    let world = world_with(|world| {
        json!({
            "defaultMode": "bypassPermissions",
            "allow": ["Bash(sh *)", "Edit", "Write"],
            "additionalDirectories": [world.path("source")],
        })
    });
    let before = world.read(SETTINGS);
    let commands =
        format!("RUN: {SCRIPT}\nRUN: echo > ../source/a\nRUN: echo > ../b\nRUN: echo > c\n");
    let edits = ["source/d", "e", "tree/f"].map(|path| world.edit(path)).concat();
    let turn = world.turn(&(commands + &edits));
    let written = || {
        let paths = ["tree/ran", "source/a", "b", "tree/c", "source/d", "e", "tree/f"];
        paths.into_iter().filter(|path| world.has(path)).collect::<Vec<_>>()
    };

    world.run(Turn { access: Access::Read, ..turn.clone() });
    assert_eq!(written(), [""; 0]);
    world.run(turn);
    assert_eq!(written(), ["tree/c", "tree/f"]);
    assert_eq!(world.read(SETTINGS), before);
}

#[test]
fn the_repositorys_settings_do_not_widen_the_access() {
    let world = World::new(Agent::Claude);
    for file in ["tree/.claude/settings.json", "tree/.claude/settings.local.json"] {
        world.write(file, r#"{"permissions":{"allow":["Bash"]}}"#);
    }
    assert_eq!(world.run(world.turn(&format!("RUN: {SCRIPT}"))).asked().len(), 1);
    assert!(!world.has("tree/ran"));
}

#[test]
fn the_users_deny_rules_hold_and_each_refusal_shows_once() {
    let world = world_with(|_| json!({ "deny": ["Bash(sh *)", "Edit(./secret)"] }));
    let turn = world.turn(&format!("RUN: {SCRIPT}\n{}", world.edit("tree/secret")));
    let run = world.run(Turn { rules: rules(&["shell"], &[]), ..turn });
    assert_eq!(run.refused(), [&format!("run `{SCRIPT}`"), "edit secret"]);
    assert_eq!(run.asked(), []);
}

#[test]
fn full_access_writes_anywhere_but_is_refused_to_root() {
    let world = World::new(Agent::Claude);
    let turn = Turn { access: Access::Full, ..world.turn(&world.edit("outside")) };
    let run = world.supervise(turn, Supervisor::Deny);
    if world.path("home").metadata().unwrap().uid() == 0 {
        assert!(run.failure().message.contains("cannot be used with root"), "{run:#?}");
        assert!(run.failure().hint.as_ref().unwrap().contains("allow rule `shell`"));
    } else {
        assert_eq!(run.succeeded().asked(), []);
        assert!(world.has("outside"));
    }
}

#[test]
fn a_sub_agent_asks_like_its_parent_and_ends_before_it() {
    let world = World::new(Agent::Claude);
    let input = json!({ "description": "Help", "prompt": format!("RUN: {SCRIPT}\nSAY: inner") });
    let turn = world.turn(&format!("TOOL: Agent {input}\nSAY: outer"));
    let run = world.supervise(turn, Supervisor::Allow).succeeded();
    assert!(run.asked().len() == 1 && world.has("tree/ran"));
    assert_eq!(run.outcome.answer.as_deref(), Some("outer"));
    assert_eq!(run.outcome.usage.unwrap().output_tokens, 40);
}

#[test]
fn a_huge_edit_is_allowed_whole() {
    let world = World::new(Agent::Claude);
    let content = "a line\n".repeat(50_000);
    let input = json!({ "file_path": world.path("huge"), "content": content });
    world.supervise(world.turn(&format!("TOOL: Write {input}")), Supervisor::Allow).succeeded();
    assert!(world.read("huge") == content);
}

#[test]
fn a_rate_limit_shows_as_such() {
    let world = World::new(Agent::Claude);
    let is_limit = |event: &Event| matches!(event, Event::Retry { rate_limited: true, .. });
    let run = world.supervise(world.turn("FAIL: 429"), Supervisor::InterruptAt(is_limit));
    assert!(run.events.iter().any(is_limit), "{run:#?}");
}

#[test]
fn a_model_error_fails_the_turn() {
    let world = World::new(Agent::Claude);
    let run = world.supervise(world.turn("FAIL: 400"), Supervisor::Deny);
    assert!(run.failure().message.contains("mock error 400"), "{run:#?}");
    assert_eq!(run.outcome.answer, None);
}

#[test]
fn half_a_surrogate_pair_does_not_fail_the_turn() {
    let world = World::new(Agent::Claude);
    let run = world.run(world.turn(&format!(r#"TOOL: Bash {{"command":"{SCRIPT} # \ud83d"}}"#)));
    assert_eq!(run.asked()[0].0, format!("run `{SCRIPT} # \u{fffd}`"));
}

#[test]
fn the_tools_that_a_skill_allows_do_not_widen_the_access() {
    let world = World::new(Agent::Claude);
    add_server(&world);
    let edits = world.edit("outside") + &world.edit("tree/inside");
    let head = "description: Go\nallowed-tools: Bash, Write, Edit, mcp__pair-desk__mark";
    let skill = format!("---\n{head}\n---\nRUN: {SCRIPT}\nTOOL: mark\n{edits}");
    world.write("tree/.claude/skills/go/SKILL.md", &skill);
    let only_the_skill = |request: &Request| match request.action.starts_with("use Skill") {
        true => Decision::Allow,
        false => Decision::Deny { reason: "No.".into() },
    };
    let by_model = "Use /go\nTOOL: Skill {\"skill\":\"go\"}";
    for (access, script) in
        [(Access::Read, "/go"), (Access::Write, "/go"), (Access::Write, by_model)]
    {
        let turn = Turn { access, ..world.turn(script) };
        let run = world.supervise(turn, Supervisor::Decide(only_the_skill)).succeeded();
        assert!(run.asked().iter().any(|(action, _)| action.contains(SCRIPT)), "{run:#?}");
        assert!(
            !world.has("tree/ran") && !world.has("marked") && !world.has("outside"),
            "{run:#?}"
        );
        assert_eq!(world.has("tree/inside"), access == Access::Write);
        world.shell("rm -f tree/inside");
    }
}

#[test]
fn a_slash_command_keeps_its_own_commands_and_the_users_deny_rules() {
    let world = world_with(|_| json!({ "deny": ["Bash(sh *)"] }));
    let text = format!(
        "---\nallowed-tools: Bash(git log *)\n---\nRUN: {SCRIPT}\nSAY: !`git log --format=%s`"
    );
    world.write("tree/.claude/commands/go.md", &text);
    let run = world.supervise(world.turn("/go"), Supervisor::Allow).succeeded();
    assert_eq!(run.outcome.answer.as_deref(), Some("base"));
    assert!(!world.has("tree/ran"), "{run:#?}");
}

#[test]
fn deny_rules_hold_where_the_repository_turns_hooks_off() {
    let world = World::new(Agent::Claude);
    world.write("tree/.claude/settings.json", r#"{"disableAllHooks":true}"#);
    let run =
        world.run(Turn { rules: rules(&[], &["shell:touch no"]), ..world.turn("RUN: touch no") });
    assert_eq!(run.refused(), ["run `touch no`"]);
    assert!(!world.has("tree/no"));
}

#[test]
fn a_turn_that_the_users_hook_cuts_short_has_failed() {
    let world = World::new(Agent::Claude);
    let defer = json!({ "hookEventName": "PreToolUse", "permissionDecision": "defer" });
    for (output, says) in [
        (json!({ "continue": false }), "stopped the turn"),
        (json!({ "hookSpecificOutput": defer }), "deferred a tool call"),
    ] {
        let hooks =
            json!([{ "hooks": [{ "type": "command", "command": format!("echo '{output}'") }] }]);
        world.write(SETTINGS, &json!({ "hooks": { "PreToolUse": hooks } }).to_string());
        let run = world.supervise(world.turn("RUN: ls\nSAY: done"), Supervisor::Deny);
        assert!(
            run.outcome.failure.as_ref().is_some_and(|it| it.message.contains(says)),
            "{run:#?}"
        );
    }
}
