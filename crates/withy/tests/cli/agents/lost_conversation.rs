//! A message for an agent that no longer has the job's conversation.

use serde_json::json;

use crate::world::World;

const NOTE: &str = "no longer has the earlier conversation";

/// `transcripts` are where the agent keeps its conversations, below its user's home.
fn goes_on_in_a_new_one(agent: &str, transcripts: &str, config: &str) {
    let (world, _model) = World::with_agents();
    world.configure(config);
    let start = format!("run --agent {agent} --name job --allow shell");
    world.tell(&start, "Mend the gate.\nRUN: echo first-$((1 + 1)) >> work").ok();
    let session = || world.entry("job")["job"]["session"].take();
    let lost = session();
    world.sh(&format!("cd && rm -r {transcripts}"));

    world
        .tell("send job", "RUN: echo second >> work\nSAY: Went on.")
        .ok()
        .says(NOTE)
        .says("Went on.");
    assert_eq!(world.sh("git show withy/job:work"), "first-2\nsecond");
    let new = session();
    assert_ne!(new, lost);
    for text in ["Mend the gate.", "+first-2"] {
        world.sh(&format!("cd && grep -rqaF -e '{text}' {transcripts}"));
    }

    if agent == "claude" {
        world.tell("send job", "SAY: {tasks} tasks").ok().says("2 tasks").never_says(NOTE);
        assert_eq!(session(), new);

        world.sh_in(world.tree_path("job"), "seq 100000 > large && echo last > zebra");
        world.sh(&format!("cd && rm -r {transcripts}"));
        world.tell("send job", "Go on.").ok().says(NOTE);
        world.sh(&format!("cd && grep -rqF -e '- zebra' {transcripts}"));
        world.sh(&format!("cd && ! grep -rqF +99999 {transcripts}"));
    }
}

#[test]
fn slow_claude() {
    goes_on_in_a_new_one("claude", ".claude/projects", "");
}

#[test]
fn codex() {
    goes_on_in_a_new_one("codex", ".codex/sessions", "");
}

#[test]
fn codex_exec() {
    goes_on_in_a_new_one("codex", ".codex/sessions", "[agents.codex]\nprotocol = 'codex-exec'");
}

#[test]
fn slow_opencode() {
    goes_on_in_a_new_one("opencode", ".local/share/opencode", "");
}

#[test]
fn slow_copilot() {
    goes_on_in_a_new_one("copilot", ".copilot/session-state", "");
}

#[test]
fn slow_gemini() {
    goes_on_in_a_new_one("gemini", ".gemini/tmp", "");
}

#[test]
fn a_task_that_a_hook_has_blocked_goes_with_the_next_message() {
    let (world, _model) = World::with_agents();
    let command = "! test -e $WORLD/blocked || exit 2";
    let hooks =
        json!({ "UserPromptSubmit": [{ "hooks": [{ "type": "command", "command": command }] }] });
    world.write("agents/home/.claude/settings.json", json!({ "hooks": hooks }).to_string());
    let count = r#"cat ~/.claude/projects/*/*.jsonl | grep -c '"type":"user".*> Mend the gate'"#;

    world.write("blocked", "");
    world.tell("run --agent claude --name job", "Mend the gate.").exits(1).says("did not take");
    world.sh("rm $WORLD/blocked");
    world.tell("send job", "Go on.").ok().never_says(NOTE);
    assert_eq!(world.sh(count), "1");
    world.tell("send job", "Thanks.").ok();
    assert_eq!(world.sh(count), "1");
}
