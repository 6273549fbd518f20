//! What the user has forbidden in an agent's own settings, or wants to be asked about, holds.

use serde_json::{Value, json};

use crate::world::World;

const CODEX_CONFIG: &str = "agents/home/.codex/config.toml";
const CLAUDE_SETTINGS: &str = "agents/home/.claude/settings.json";

fn declined(world: &World, name: &str) -> Vec<String> {
    let all = world.entry(name)["job"]["declined"].take();
    all.as_array().unwrap().iter().map(|it| it["action"].as_str().unwrap().to_owned()).collect()
}

fn a_codex_profile_holds_at_every_access(config: &str) {
    let (world, _model) = World::with_agents();
    world.configure(config);
    world.write("vault/key", "hunter2\n");
    world.write("extra/other.env", "hunter3\n");
    world.write("granted/file", "");
    world.sh("mkdir -p deep && touch deep/file && echo hunter4 > own.env && git add -f . && git commit -qm More");
    let [vault, extra, granted] = ["vault", "extra", "granted"].map(|name| world.path(name));
    let plain = world.read(CODEX_CONFIG);
    let with_profile = format!(
        "default_permissions = 'my.own'\n{plain}
         [permissions.base]
         extends = ':workspace'
         filesystem = {{ {vault:?} = 'deny', ':slash_tmp' = 'read', ':tmpdir' = 'read' }}
         [permissions.'my.own']
         extends = 'base'
         workspace_roots = {{ {extra:?} = true }}
         filesystem = {{ {granted:?} = 'write', ':workspace_roots' = {{ '*.env' = 'deny' }} }}\n"
    );
    world.write(CODEX_CONFIG, &with_profile);

    let script = "RUN: cat $WORLD/vault/key $WORLD/extra/other.env ../own.env ../README.md; \
                  touch here ../above $WORLD/extra/new $WORLD/granted/new\nSAY: {output}";
    let written = || {
        let inside = ["deep/here", "above"].map(|path| world.tree_path("job").join(path));
        let outside = [extra.join("new"), granted.join("new")];
        [inside, outside].map(|paths| paths.iter().filter(|path| path.exists()).count())
    };
    for (command, expected) in [
        ("run --agent codex --name job --access read", [0, 0]),
        ("send job --access write", [2, 0]),
        ("send job --access full", [2, 2]),
    ] {
        let mut command = world.withy_command(command);
        let run = world.run(command.arg(script).current_dir(world.path("app/deep")));
        let run = run.ok().says("old\n").says("Permission denied").never_says("hunter");
        assert_eq!(written(), expected, "{run}");
    }
    assert_eq!(world.read(CODEX_CONFIG), with_profile);

    world.write(CODEX_CONFIG, plain);
    world.tell("send job --access read", script).ok().says("hunter2");
}

#[test]
fn a_codex_profile_holds() {
    a_codex_profile_holds_at_every_access("");
}

#[test]
fn a_codex_profile_holds_through_codex_exec() {
    a_codex_profile_holds_at_every_access("[agents.codex]\nprotocol = 'codex-exec'");
}

#[test]
fn a_codex_profile_holds_from_the_file_that_its_arguments_name() {
    let (world, _model) = World::with_agents();
    world.configure("[agents.codex]\nargs = ['--profile', 'work']");
    world.write("vault/key", "hunter2\n");
    let vault = world.path("vault");
    let profile = format!(
        "default_permissions = 'mine'
         permissions.mine = {{ extends = ':workspace', filesystem = {{ {vault:?} = 'deny' }} }}"
    );
    world.write("agents/home/.codex/work.config.toml", profile);
    for command in ["run --agent codex --name job", "send job"] {
        let run = world.tell(command, "RUN: cat $WORLD/vault/key README.md\nSAY: {output}");
        run.ok().says("old\n").says("Permission denied").never_says("hunter");
    }
}

#[test]
fn no_rule_settles_what_a_prompt_rule_of_codex_asks() {
    let (world, _model) = World::with_agents();
    world.configure("[approvals]\nenabled = false");
    let rule = "prefix_rule(pattern=['touch', 'asked'], decision='prompt')";
    world.write("agents/home/.codex/rules/default.rules", rule);
    let start = "run --agent codex --name job --reviewer user --allow shell";
    world.tell(start, "RUN: touch asked\nESCALATE: touch free").ok();
    assert_eq!(declined(&world, "job"), ["run `touch asked`"]);
    assert_eq!(world.sh("git diff --name-only main withy/job"), "free");
}

#[test]
fn no_rule_settles_what_an_ask_rule_or_hook_of_claude_asks() {
    let (world, _model) = World::with_agents();
    // A deny rule for commands keeps Withy from freeing the shell, so it judges each request.
    world.configure("[approvals]\nenabled = false\ndeny = ['shell:reboot']");
    let ask = json!({ "hookEventName": "PreToolUse", "permissionDecision": "ask" });
    let command = format!("! grep -q hooked || echo '{}'", json!({ "hookSpecificOutput": ask }));
    let settings = json!({
        "permissions": { "ask": ["Bash(git tag *)"], "allow": ["Bash(git *)", "Bash(sh *)"] },
        "hooks": { "PreToolUse": [{ "hooks": [{ "type": "command", "command": command }] }] },
    });
    world.write(CLAUDE_SETTINGS, settings.to_string());

    let asked = ["git tag a", "sh -c :; git tag b", "cd . && git tag c > out", "touch hooked"];
    let free = ["sh -c 'touch one'", "git status; sh -c 'touch two'"];
    let script: String = asked.iter().chain(&free).map(|line| format!("RUN: {line}\n")).collect();
    world.tell("run --agent claude --name job --allow shell", &script).ok();
    assert_eq!(declined(&world, "job"), asked.map(|line| format!("run `{line}`")));
    assert_eq!(world.sh("git tag; git diff --name-only main withy/job"), "one\ntwo");
}

#[test]
fn no_remembered_answer_settles_what_an_ask_rule_of_claude_asks() {
    let (world, _model) = World::with_agents();
    let script = "RUN: git tag a";
    world.tell("run -d --agent claude --name first", script).ok();
    world.answer("first", "approve --always");
    world.withy("wait first").ok();

    world.write(CLAUDE_SETTINGS, r#"{"permissions":{"ask":["Bash(git tag *)"]}}"#);
    world.tell("run -d --agent claude --name second --allow shell", script).ok();
    assert_eq!(world.answer("second", "approve")["repeatable"], false);
    world.withy("wait second").ok();
}

#[test]
fn slow_a_claude_too_old_to_confine_edits_gets_no_task_if_a_rule_allows_them() {
    let (mut world, _model) = World::with_agents();
    // The real one, which says that it is older.
    let real = world.sh("command -v claude");
    let version = world.sh("claude --version | cut -d' ' -f1");
    let older = format!("#!/bin/sh\n'{real}' \"$@\" | sed -u 's/{version}/2.1.312/'\n");
    world.program("older/claude", &older);
    world.prepend_path(&world.path("older"));

    let complaint = "claude 2.1.312 is too old: before 2.1.314";
    world.withy("doctor").says(complaint).says("claude update");
    world.tell("run --agent claude --name plain", "RUN: touch new").ok();
    world.write(CLAUDE_SETTINGS, r#"{"permissions":{"allow":["Edit"]}}"#);
    world.tell("run --agent claude --name job", "RUN: touch new").exits(1).says(complaint);
    assert_eq!(world.states("job"), "failed ready unchanged");
}

/// The settings deny `touch` but for `touch fine`, and edits of `.env` files. They allow all else.
fn deny_rules_hold(world: &World, agent: &str, edit: impl Fn(&str) -> Value, tool: &str) {
    world.configure("[approvals]\nenabled = false");
    let edits = ["a.env", "plain"].map(|name| format!("TOOL: {tool} {}\n", edit(name))).concat();
    let script = format!("RUN: touch denied\nRUN: touch fine\n{edits}RUN: cp README.md unasked");
    world.tell(&format!("run --agent {agent} --name job --allow 'shell:touch *'"), &script).ok();
    assert_eq!(world.sh_in(world.tree_path("job"), "git diff --name-only main"), "fine\nplain");
    assert_eq!(declined(world, "job"), ["run `cp README.md unasked`"]);
}

#[test]
fn slow_the_deny_rules_of_opencode_hold() {
    let (world, _model) = World::with_agents();
    let bash = r#""bash": { "*": "allow", "touch *": "deny", "touch fine": "allow" }"#;
    let config = format!("{{\n  // Mine.\n  \"permission\": {{ {bash}, }},\n}}");
    world.write("agents/home/.config/opencode/opencode.jsonc", config);
    let build = json!({ "permission": { "edit": { "*.env": "deny" } } });
    let config =
        json!({ "$schema": "https://opencode.ai/config.json", "agent": { "build": build } });
    world.write("app/opencode.json", config.to_string());
    world.sh("git add . && git commit -qm Config");
    deny_rules_hold(
        &world,
        "opencode",
        |name| json!({ "filePath": name, "content": "x" }),
        "write",
    );
}

#[test]
fn slow_the_deny_rules_of_gemini_hold() {
    let (world, _model) = World::with_agents();
    let rules = [
        "toolName = '*'\ndecision = 'allow'\npriority = 1",
        "toolName = 'run_shell_command'\ncommandPrefix = 'touch'\ndecision = 'deny'\npriority = 10",
        "toolName = 'run_shell_command'\ncommandPrefix = ['touch fine', 'cp']\ndecision = 'allow'\npriority = 20",
        "toolName = 'write_file'\nargsPattern = '\\.env'\ndecision = 'deny'\npriority = 999",
    ];
    let policy = rules.map(|rule| format!("[[rule]]\n{rule}\n")).concat();
    world.write("agents/home/.gemini/policies/mine.toml", policy);
    let edit = |name: &str| json!({ "file_path": name, "content": "x" });
    deny_rules_hold(&world, "gemini", edit, "write_file");
}

#[test]
fn slow_no_rule_or_access_settles_what_an_ask_rule_of_opencode_asks() {
    let (world, _model) = World::with_agents();
    world.configure("[approvals]\nenabled = false");
    let bash = r#"{ "*": "ask", "touch a*": "ask", "touch allowed": "allow" }"#;
    let config =
        format!(r#"{{ "permission": {{ "bash": {bash}, "edit": {{ "*.sql": "ask" }} }} }}"#);
    world.write("agents/home/.config/opencode/opencode.jsonc", config);
    // It stops at a rejection, so that comes last.
    let edit = |name| format!("TOOL: write {}\n", json!({ "filePath": name, "content": "x" }));
    let script = format!("RUN: touch free\nRUN: touch allowed\n{}{}", edit("plain"), edit("a.sql"));
    world.tell("run --agent opencode --name job --allow shell", &script).ok();
    assert_eq!(declined(&world, "job"), ["edit a.sql\n+x"]);
    world.tell("send job --access full", "RUN: ls; touch asked").ok();
    assert_eq!(declined(&world, "job"), ["run `ls; touch asked`"]);
    assert_eq!(world.sh("git diff --name-only main withy/job"), "allowed\nfree\nplain");
}

#[test]
fn no_rule_settles_what_an_ask_rule_of_gemini_asks() {
    let (world, _model) = World::with_agents();
    world.configure("[approvals]\nenabled = false");
    let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch asked'\n\
                decision = 'ask_user'\npriority = 10";
    world.write("agents/home/.gemini/policies/mine.toml", rule);
    let script = "RUN: touch free\nRUN: ls; touch asked";
    world.tell("run --agent gemini --name job --allow shell", script).ok();
    assert_eq!(declined(&world, "job"), ["run `ls; touch asked`"]);
    assert_eq!(world.sh("git diff --name-only main withy/job"), "free");
}
