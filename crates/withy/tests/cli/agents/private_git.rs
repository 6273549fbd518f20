//! With a private git directory, agents can use git, and still get the main checkout's settings.

use std::path::Path;

use serde_json::{Value, json};

use crate::world::World;

const CODEX_CONFIG: &str = "agents/home/.codex/config.toml";
const CODEX_EXEC: &str = "[agents.codex]\nprotocol = 'codex-exec'";

fn append(world: &World, path: &str, text: &str) {
    world.write(path, world.read(path) + text);
}

/// An MCP server that leaves `NAME.started` in its working directory.
fn server(name: &str) -> Value {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/agents/mcp_server.py");
    let script = format!("touch {name}.started; exec python3 '{}' marked", program.display());
    json!({ "command": "sh", "args": ["-c", script] })
}

fn files_of(world: &World, name: &str) -> String {
    world.sh(&format!("git diff --name-only main withy/{name}"))
}

fn sandboxed_codex_uses_git(config: &str, profile: &str) {
    let (world, _model) = World::with_agents();
    world.configure(&format!("[approvals]\nenabled = false\n{config}"));
    world.write(CODEX_CONFIG, format!("{profile}\n{}", world.read(CODEX_CONFIG)));
    let script = "RUN: git branch side && touch one && git add one && git commit -qm One && \
                  echo more > one && git stash -q && git rebase -qf side && git stash pop -q && \
                  git commit -qam Two && echo all $((6 * 7))\nSAY: {output}";
    let run = world.tell("run --agent codex --name job --no-fence", script);
    run.ok().says("all 42").never_says("declined");
    assert_eq!(world.sh("git log --format=%s main..withy/job"), "Two\nOne");

    let commit = |name| format!("RUN: git commit -q --allow-empty -m {name}\nSAY: {{output}}");
    world.tell("send job --access read", &commit("Read")).ok().says("Read-only file system");
    world.tell("send job --access full", &commit("Full")).ok();
    assert_eq!(world.sh("git log --format=%s main..withy/job"), "Full\nTwo\nOne");
    world.tell("run --agent codex --name fenced", script).ok().says("all 42");
    assert_eq!(world.sh("git stash list; git branch --list side"), "");
}

const PROFILE: &str = "default_permissions = 'mine'
    permissions.mine = { extends = ':workspace', filesystem = { '~/.gemini' = 'deny', \
    ':slash_tmp' = 'read', ':tmpdir' = 'read' } }";

#[test]
fn slow_sandboxed_codex_uses_git() {
    sandboxed_codex_uses_git("", "");
}

#[test]
fn slow_sandboxed_codex_uses_git_under_a_permission_profile() {
    sandboxed_codex_uses_git("", PROFILE);
}

#[test]
fn slow_sandboxed_codex_uses_git_through_codex_exec() {
    sandboxed_codex_uses_git(CODEX_EXEC, "");
}

fn codex_trusts_the_tree_as_the_main_checkout(config: &str) {
    let (world, _model) = World::with_agents();
    // Withy's hook for the rule joins the user's.
    world.configure(&format!("[approvals]\ndeny = ['shell:reboot']\n{config}"));
    let set = "[shell_environment_policy]\nset = { FROM = 'the-project' }";
    world.write("app/.codex/config.toml", set);
    let hook = |command| json!({ "hooks": [{ "type": "command", "command": command }] });
    let hooks = [hook("touch unreviewed"), hook("echo >> hooked")];
    world.write("app/.codex/hooks.json", json!({ "hooks": { "PreToolUse": hooks } }).to_string());
    world.sh("git add -f .codex && git commit -qm Codex");
    let script = "RUN: echo from $FROM.\nSAY: {output}";
    world.tell("run --agent codex --name unrated", script).ok().says("from .");
    assert_eq!(files_of(&world, "unrated"), "");

    let app = world.path("app");
    let key = format!("{}/.codex/hooks.json:pre_tool_use:1:0", app.display());
    // What Codex records when the user has reviewed the second hook.
    let hash = "sha256:e5fc9a903a4921927c1154a3c0f22987a4a10d2a113034154c78f60240d74b1b";
    let trust = format!(
        "[projects.{app:?}]\ntrust_level = 'trusted'\n[hooks.state.{key:?}]\ntrusted_hash = '{hash}'\n"
    );
    append(&world, CODEX_CONFIG, &trust);
    let before = world.read(CODEX_CONFIG);
    let start = "run --agent codex --name job --no-fence";
    world.tell(start, script).ok().says("from the-project.");
    assert_eq!(files_of(&world, "job"), "hooked");
    assert_eq!(world.read(world.tree_path("job").join("hooked")), "\n");
    assert_eq!(world.read(CODEX_CONFIG), before);
}

#[test]
fn slow_codex_trusts_the_tree_as_the_main_checkout() {
    codex_trusts_the_tree_as_the_main_checkout("");
}

#[test]
fn slow_codex_exec_trusts_the_tree_as_the_main_checkout() {
    codex_trusts_the_tree_as_the_main_checkout(CODEX_EXEC);
}

#[test]
fn slow_claude_has_the_local_settings_servers_skills_and_memory_of_the_main_checkout() {
    let (world, _model) = World::with_agents();
    let given = json!({ "env": { "GIVEN": "argument" } });
    world.configure(&format!(
        "[approvals]\nenabled = false\n[agents.claude]\nargs = ['--settings', '{given}']"
    ));
    world.sh("echo .claude >> .git/info/exclude");
    let permissions =
        json!({ "deny": ["Bash(touch denied)", "Edit(/kept/**)"], "ask": ["Bash(touch asked)"] });
    let local = json!({ "permissions": permissions, "env": { "LOCAL": "file" } });
    world.write("app/.claude/settings.local.json", local.to_string());
    world.write("app/.claude/skills/mine/SKILL.md", "---\ndescription: Mine\n---\nDo it.");
    let app = world.path("app").display().to_string();
    let all = json!({
        "mcpServers": { "off": server("off") },
        "projects": { &app: { "mcpServers": { "on": server("on") }, "disabledMcpServers": ["off"] } },
    });
    world.write("agents/home/.claude.json", all.to_string());

    let script = format!(
        "RUN: touch denied\nRUN: touch asked\nTOOL: Write {}\nRUN: touch $LOCAL-$GIVEN",
        json!({ "file_path": "kept/file", "content": "x" })
    );
    world.tell("run --agent claude --name job --allow shell", &script).ok();
    assert_eq!(files_of(&world, "job"), "file-argument\non.started");

    // Claude Code says what it has loaded as it starts.
    let started = |output: &str| -> Value {
        let mut lines = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["subtype"] == "init").unwrap()
    };
    let in_job = started(&world.withy("logs job --raw").ok().stdout);
    let in_main = started(&world.sh("claude -p --verbose --output-format=stream-json 'SAY: hi'"));
    assert!(in_job["skills"].as_array().unwrap().contains(&json!("mine")));
    assert_eq!(in_job["memory_paths"]["auto"].as_str().unwrap(), in_main["memory_paths"]["auto"]);
}

#[test]
fn slow_an_agent_that_is_a_plain_command_has_the_settings_of_the_main_checkout() {
    let (world, _model) = World::with_agents();
    world.write("app/.codex/config.toml", "shell_environment_policy.set.FROM = 'the-project'");
    world.sh("git add -f .codex && git commit -qm Codex; echo .claude >> .git/info/exclude");
    let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'\n", world.path("app"));
    append(&world, CODEX_CONFIG, &trust);
    world
        .tell("run -- codex exec", "RUN: echo from $FROM.\nSAY: {output}")
        .ok()
        .says("from the-project.");

    let local = json!({ "permissions": { "allow": ["Bash"], "deny": ["Bash(touch denied)"] } });
    world.write("app/.claude/settings.local.json", local.to_string());
    for (name, options) in [("plain", ""), ("given", "--settings {} --")] {
        let run = format!("run --name {name} -- claude -p {options}");
        world.tell(&run, "RUN: touch denied\nRUN: touch allowed").ok();
        assert_eq!(files_of(&world, name), "allowed");
    }
}

#[test]
fn slow_a_claude_sub_agent_that_wants_a_worktree_leaves_nothing_in_the_source() {
    let (world, _model) = World::with_agents();
    let agent = "---\nname: apart\ndescription: Apart\nisolation: worktree\n---\nWork.";
    world.write("app/.claude/agents/apart.md", agent);
    world.sh("git add -f .claude && git commit -qm Agent");
    let call =
        json!({ "subagent_type": "apart", "description": "Work", "prompt": "RUN: touch new" });
    let script = format!("TOOL: Agent {call}\nSAY: {{output}}");
    world
        .tell("run --agent claude --name job --allow shell --no-fence", &script)
        .ok()
        .says("worktree");
    assert_eq!(world.sh("git branch --format='%(refname:short)'"), "main\nwithy/job");
    assert_eq!(world.sh("git worktree list | wc -l; ls -A .claude"), "2\nagents");
    assert_eq!(world.states("job"), "succeeded ready unchanged");
}

#[test]
fn slow_copilot_starts_the_servers_of_a_trusted_repository_and_still_asks() {
    let (world, _model) = World::with_agents();
    world.configure("[approvals]\nenabled = false");
    world.write("app/.mcp.json", json!({ "mcpServers": { "own": server("own") } }).to_string());
    world.sh("git add .mcp.json && git commit -qm Server");
    world.tell("run --agent copilot --name unrated", "RUN: touch unasked").ok();
    assert_eq!(files_of(&world, "unrated"), "");
    let config = json!({ "trustedFolders": [world.path("app")] });
    world.write("agents/home/.copilot/config.json", format!("// Managed.\n{config}"));
    world.tell("run --agent copilot --name job", "RUN: touch unasked").ok();
    assert_eq!(files_of(&world, "job"), "own.started");
}

#[test]
fn slow_opencode_keeps_the_conversation_with_the_project_of_the_main_checkout() {
    let (world, _model) = World::with_agents();
    world.tell("run --agent opencode --name job --no-fence", "SAY: hello").ok();
    world.sh("test ! -e .git/opencode");
    let session = world.entry("job")["job"]["session"].take();
    assert!(world.sh("opencode session list").contains(session.as_str().unwrap()));
}

#[test]
fn slow_gemini_commits_in_its_sandbox() {
    let (world, _model) = World::with_agents();
    world.configure("[approvals]\nenabled = false");
    world.write("app/.gemini/settings.json", r#"{ "security": { "toolSandboxing": true } }"#);
    world.sh("git add .gemini && git commit -qm Sandbox");
    let script = "RUN: git -c user.name=A -c user.email=a@example.invalid commit --allow-empty -m Own\nSAY: {output}";
    world.tell("run --agent gemini --name job --allow shell", script).ok();
    assert!(world.sh("git log --format=%s main..withy/job").ends_with("Own"));
}
