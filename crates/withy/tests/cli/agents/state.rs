//! Inside the fence an agent keeps its login and its conversations, but cannot change its settings.

use serde_json::json;

use crate::world::World;

const AGENTS: [&str; 5] = ["codex", "claude", "opencode", "copilot", "gemini"];

fn set(world: &mut World, name: &str, path: &str) {
    let path = world.path(path).display().to_string();
    world.environment.push((name.into(), path));
}

/// Runs two turns of one conversation, in which the agent's shell tries to change `settings`.
fn converses_and_keeps(world: &World, agent: &str, settings: &str) {
    world.configure("[approvals]\nenabled = false\n[agents.codex]\nreviewer = 'user'");
    let contents = format!("cat {settings} 2>&1 || :");
    let before = world.sh(&contents);
    let edit = format!("for file in {settings}; do echo edited >> $file; rm -f $file; done");
    world.program("edit", &format!("#!/bin/sh\n{edit}\ntouch tried\n"));
    let verb = if agent == "codex" { "ESCALATE" } else { "RUN" };
    let script = format!("{verb}: {}", world.path("edit").display());
    world.tell(&format!("run --agent {agent} --name job --allow shell"), &script).ok();
    assert!(world.tree_path("job").join("tried").exists());
    world.tell("send job", "SAY: {tasks} tasks").ok().says("2 tasks").never_says("no longer has");
    assert_eq!(world.sh(&contents), before);
}

#[test]
fn slow_codex_keeps_its_state_where_its_variables_say() {
    let (mut world, _model) = World::with_agents();
    world.sh("mv $CODEX_HOME $HOME/moved");
    set(&mut world, "CODEX_HOME", "agents/home/moved");
    set(&mut world, "CODEX_SQLITE_HOME", "agents/home/new/databases");
    let settings = "config.toml hooks.json AGENTS.md rules/default.rules skills/new";
    converses_and_keeps(&world, "codex", &in_dir("$CODEX_HOME", settings));
    world.sh("ls $CODEX_SQLITE_HOME/state_*.sqlite");
}

#[test]
fn slow_claude_keeps_its_state_in_a_fresh_home() {
    let (world, _model) = World::with_agents();
    world.sh("rm -r $HOME/.claude");
    let settings = ".claude/settings.json .claude/CLAUDE.md .claude/skills/new .claude.json";
    converses_and_keeps(&world, "claude", &in_dir("$HOME", settings));
}

#[test]
fn slow_claude_keeps_its_state_where_its_variable_says() {
    let (mut world, _model) = World::with_agents();
    set(&mut world, "CLAUDE_CONFIG_DIR", "agents/home/moved");
    for file in ["settings.json", ".claude.json", "hooks/mine", "local/claude", "status.sh"] {
        world.write(format!("agents/home/moved/{file}"), "{}");
    }
    let settings = "settings.json .claude.json hooks/mine local/claude status.sh";
    converses_and_keeps(&world, "claude", &in_dir("$CLAUDE_CONFIG_DIR", settings));
}

#[test]
fn slow_opencode_keeps_its_state_where_the_xdg_variables_say() {
    let (mut world, _model) = World::with_agents();
    world.sh("mv $HOME/.config $HOME/config");
    for name in ["config", "data", "state", "cache"] {
        let variable = format!("XDG_{}_HOME", name.to_uppercase());
        set(&mut world, &variable, &format!("agents/home/{name}"));
    }
    let settings = in_dir("$XDG_CONFIG_HOME/opencode", "opencode.json plugins/new.js");
    converses_and_keeps(&world, "opencode", &settings);
}

#[test]
fn slow_copilot_keeps_its_state_where_its_variable_says() {
    let (mut world, _model) = World::with_agents();
    set(&mut world, "COPILOT_HOME", "agents/home/new");
    let settings = in_dir("$COPILOT_HOME", "settings.json hooks/new.json");
    converses_and_keeps(&world, "copilot", &settings);
}

#[test]
fn slow_gemini_keeps_its_state_where_its_variable_says() {
    let (mut world, _model) = World::with_agents();
    world.sh("mkdir $HOME/moved && mv $HOME/.gemini $HOME/moved");
    set(&mut world, "GEMINI_CLI_HOME", "agents/home/moved");
    let settings = in_dir("$GEMINI_CLI_HOME/.gemini", "settings.json GEMINI.md policies/new.toml");
    converses_and_keeps(&world, "gemini", &settings);
}

fn in_dir(dir: &str, names: &str) -> String {
    names.split(' ').map(|name| format!("{dir}/{name} ")).collect()
}

#[test]
fn slow_codex_saves_a_refreshed_token() {
    let (mut world, _model) = World::with_agents();
    let _logins = world.serve_logins();
    let setting = "model_providers.mock.requires_openai_auth=true";
    world.configure(&format!("[agents.codex]\nargs = ['-c', '{setting}']"));
    // A JWT that has expired.
    let old = "e30.eyJleHAiOiAxfQ.x";
    let tokens =
        json!({ "id_token": old, "access_token": old, "refresh_token": "old", "account_id": "me" });
    let login = json!({ "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z" });
    world.write("agents/home/.codex/auth.json", login.to_string());
    world.tell("run --agent codex", "SAY: hello").ok();
    assert!(world.read("agents/home/.codex/auth.json").contains("new-refresh"));
}

#[test]
fn slow_claude_saves_a_refreshed_token_also_as_a_plain_command() {
    let (mut world, _model) = World::with_agents();
    let _logins = world.serve_logins();
    world.environment.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
    let file = "agents/home/.claude/.credentials.json";
    let scopes = ["user:inference", "user:profile"];
    let old =
        json!({ "accessToken": "old", "refreshToken": "old", "expiresAt": 1, "scopes": scopes });
    for command in ["run --agent claude --access read", "run -- claude -p"] {
        world.write(file, json!({ "claudeAiOauth": old }).to_string());
        world.tell(command, "SAY: hello").ok();
        assert!(world.read(file).contains("new-refresh"), "{command}");
    }
}

#[test]
fn slow_gemini_saves_a_refreshed_token() {
    let (mut world, _model) = World::with_agents();
    let _logins = world.serve_logins();
    world.sh("sed -i s/gemini-api-key/oauth-personal/ $HOME/.gemini/settings.json");
    let file = "agents/home/.gemini/oauth_creds.json";
    let old = json!({ "access_token": "old", "refresh_token": "old", "expiry_date": 1 });
    world.write(file, old.to_string());
    // The kit lacks the service that this kind of login calls next.
    world.tell("run --agent gemini", "SAY: hello").exits(1);
    assert!(world.read(file).contains("new-access"));
}

#[test]
fn a_job_can_write_only_to_the_state_of_its_own_agent() {
    let mut world = World::with_gates();
    set(&mut world, "HOME", "user");
    let dirs = ".codex .claude .local/share/opencode .copilot .gemini .qwen";
    world.sh(&format!("mkdir -p {}", in_dir("$HOME", dirs)));
    // A login is replaced by rename, under a lock beside it.
    let script = format!(
        "#!/bin/sh\ncd; for dir in {dirs}; do\n\
         (cd $dir && mkdir lock && echo new > new && mv new login && rmdir lock)\ndone\n"
    );
    let written = || world.sh("cd; find . -name login -print -delete");
    for (agent, dir) in AGENTS.iter().zip(dirs.split(' ')) {
        world.program(&format!("bin/{agent}"), &script);
        world.withy(&format!("run -- sh -c 'true && {agent} task'"));
        assert_eq!(written(), format!("./{dir}/login"));
    }
    world.program("bin/other", &script);
    world.withy("run -- other");
    assert_eq!(written(), "");

    world.program("bin/codex-acp", &script);
    world.configure("[agents.qwen]\nprogram = 'other'\n[agents.adapter]\nprogram = 'codex-acp'");
    for (profile, dir) in [("qwen", ".qwen"), ("adapter", ".codex")] {
        world.tell(&format!("run --agent {profile}"), "task").exits(1);
        assert_eq!(written(), format!("./{dir}/login"));
    }
}
