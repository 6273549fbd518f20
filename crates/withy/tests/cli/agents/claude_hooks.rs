//! The hooks for `claude --worktree`, and their installation.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::world::{Run, World};

const SETTINGS: &str = "user/.claude/settings.json";

fn hook(world: &World, name: &str, input: &Value) -> Run {
    let script = format!(r#"printf %s "$0" | withy hook claude-{name}"#);
    world.run(world.command("sh").args(["-c", &script, &input.to_string()]).current_dir("/"))
}

#[track_caller]
fn create(world: &World, name: &str) -> PathBuf {
    let input = json!({ "name": name, "cwd": world.path("app/src"), "session_id": "any" });
    hook(world, "create", &input).ok().stdout.trim_end().into()
}

fn remove(world: &World, path: &Path) -> Run {
    hook(world, "remove", &json!({ "worktree_path": path }))
}

#[test]
fn slow_the_real_claude_code_gets_a_provisioned_tree_and_its_removal_can_be_undone() {
    let (world, _model) = World::with_agents();
    world.sh("echo .env > .worktreeinclude; echo secret > .env; withy hook install --yes");
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/agents/mcp_server.py");
    let servers =
        json!({ "mcpServers": { "one": { "command": "python3", "args": [server, "x"] } } });
    let claude = |script: &str| {
        let mut command = world.command("claude");
        command.args(["--worktree", "feat/login", "--allowedTools", "Bash,ExitWorktree"]);
        world.run(command.args(["--mcp-config", &servers.to_string(), "-p", script])).ok()
    };

    claude("RUN: cp .env copy; git branch --show-current\nSAY: {output}").says("withy/feat-login");
    assert_eq!(world.states("feat-login"), "ready changed");

    // The second session finds the first one's tree, and leaves with its server still in there.
    claude(
        "RUN: cp copy again\nTOOL: ExitWorktree {\"action\":\"remove\",\"discard_changes\":true}\n\
         SAY: {output}",
    );
    assert_eq!(world.entry("feat-login")["tree"], "removed");
    world.withy("gc --yes").ok();
    world.collect_garbage();
    world.withy("restore feat-login").ok();
    assert_eq!(world.sh_in_tree("feat-login", "cat again"), "secret");
    assert!(!world.path("app/.claude/worktrees").exists());
}

#[test]
fn a_name_that_is_taken_gets_a_stand_in_and_commits_keep_their_branch() {
    let world = World::new();
    world.job("job", "", "true").ok();
    assert!(create(&world, "job").ends_with("job-claude"));
    assert!(create(&world, "job").ends_with("job-claude"));
    assert!(create(&world, "../Odd $(name)").ends_with("odd-name"));

    let idle = create(&world, "idle");
    remove(&world, &idle).ok().says("withy restore idle");
    remove(&world, &idle).ok().says("already");
    assert_eq!(create(&world, "idle"), idle);
    world.sh_in(&idle, "git commit -q --allow-empty -m work");
    remove(&world, &idle).ok();
    assert_eq!(world.sh("git log -1 --format=%s withy/idle"), "work");
    assert!(create(&world, "idle").ends_with("idle-claude"));

    world.sh("git worktree add -q ../foreign");
    for path in [world.path("foreign"), world.path("app"), world.tree_path("job")] {
        remove(&world, &path).exits(3).says("not one of Withy's manual trees");
        assert!(path.join("README.md").exists());
    }
    world.sh("git -C ../foreign branch -m withy-notes; withy adopt ../foreign");
    remove(&world, &world.path("foreign")).ok();
    world.sh("git rev-parse --verify withy-notes");
    hook(&world, "create", &json!({ "name": "x" })).exits(2).says("`cwd`");
    hook(&world, "create", &json!({ "name": "x", "cwd": world.path("user") })).exits(2);
}

#[test]
fn a_process_that_writes_after_the_removal_gets_its_tree_put_back() {
    let world = World::with_gates();
    let tree = create(&world, "busy");
    let mut writer = world.command("sh");
    let writer =
        world.start_command(writer.args(["-c", "hold in; echo late > late"]).current_dir(&tree));
    world.held_at("in");
    remove(&world, &tree).ok();
    world.await_quiet();
    world.open_gate("in");
    writer.finish().ok();
    world.withy("gc --yes");
    assert_eq!(world.sh_in_tree("busy", "cat late"), "late");
}

#[test]
fn the_settings_are_shown_first_and_written_only_on_a_yes() {
    let world = World::new();
    let own = json!({ "model": "opus", "hooks": { "Stop": [{ "hooks": [] }] }, "env": {} });
    let own = format!("{own:#}\n");
    world.write(SETTINGS, &own);
    world.withy("hook install").ok().says("hook claude-remove").says("Nothing was changed");
    for answer in ["n\n", "y\n"] {
        assert_eq!(world.read(SETTINGS), own);
        let mut terminal = world.on_terminal("withy hook install");
        terminal.await_output("[y/N]");
        terminal.type_keys(answer);
        terminal.finish().ok();
    }
    let installed = world.read(SETTINGS);
    assert_eq!(installed.matches(concat!(env!("CARGO_BIN_EXE_withy"), " hook claude-")).count(), 2);
    assert_eq!(world.withy("hook install --yes --json").ok().json()["written"], false);

    // One that points at an older installation is replaced.
    world.write(SETTINGS, installed.replacen(env!("CARGO_BIN_EXE_withy"), "/old/withy", 1));
    world.withy("hook install --yes").ok();
    assert_eq!(world.read(SETTINGS), installed);
    world.withy("hook uninstall --yes").ok();
    assert_eq!(world.read(SETTINGS), own);

    let other = r#"{"hooks":{"WorktreeRemove":[{"hooks":[{"type":"command","command":"mine"}]}]}}"#;
    for (text, code) in [(other, 3), ("{ // mine\n}", 2), ("[]", 2), (r#"{"hooks":1}"#, 2)] {
        world.write(SETTINGS, text);
        world.withy("hook install --yes").exits(code).says("settings.json");
        assert_eq!(world.read(SETTINGS), text);
    }
    world.sh("CLAUDE_CONFIG_DIR=~/other withy hook install --yes; test -s ~/other/settings.json");
}

#[test]
fn the_hooks_name_an_appimage_and_not_its_copy_in_the_cache() {
    let world = World::new();
    let start = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/linux/AppRun");
    world.sh(&format!(
        "mkdir -p ~/.cache/withy/@BUILD@; ln -s \"$(command -v withy)\" ~/.cache/withy/@BUILD@
         APPIMAGE=/opt/withy.AppImage sh '{start}' hook install --yes"
    ));
    assert_eq!(world.read(SETTINGS).matches("\"/opt/withy.AppImage hook claude-").count(), 2);
}
