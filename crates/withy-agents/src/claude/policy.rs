//! Withy's access levels in Claude Code's terms.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Progress;
use super::ask::FLAG_SETTINGS;
use super::question::QUESTION_TOOL;
use super::tool::{EDIT_TOOLS, SHELL_TOOL};
use super::wire::RuleListing;
use crate::config::merged;
use crate::driver::path_option;
use crate::turn::Task;
use crate::{Access, Agent, Launch, Turn, source};

const READ_TOOLS: [&str; 3] = ["Read", "Grep", "Glob"];

const UNWANTED_TOOLS: [&str; 6] = [
    // Work in another worktree, or in the cloud, would not be part of the job's.
    "EnterWorktree",
    "ExitWorktree",
    "Agent(isolation:*)",
    // Nobody is there to approve a plan.
    "EnterPlanMode",
    // Anything scheduled for later would be dropped when the turn ends.
    "CronCreate",
    "ScheduleWakeup",
];
const CONFINE_EDITS: &str = "blockWritesOutsideWorkingDirectories";

/// The source of the rules and directories that [`launch`] passes.
const COMMAND_LINE: &str = "cliArg";

pub(super) fn launch(task: &Task) -> Launch {
    let mode = match task.access {
        Access::Read => "manual",
        Access::Write => "acceptEdits",
        Access::Full => "bypassPermissions",
    };
    let mut args: Vec<OsString> = vec![
        "--print".into(),
        "--verbose".into(),
        "--input-format=stream-json".into(),
        "--output-format=stream-json".into(),
        // The echo of a message shows that it has reached the model.
        "--replay-user-messages".into(),
        "--permission-prompt-tool=stdio".into(),
        format!("--permission-mode={mode}").into(),
        format!("--disallowedTools={}", UNWANTED_TOOLS.join(",")).into(),
        // The working directory may be only a subdirectory of the tree.
        "--add-dir".into(),
        task.tree.clone().into(),
    ];
    match task.access {
        // In this mode Claude Code runs only the commands that it knows to be read-only.
        Access::Read => {
            args.push(
                format!("--tools={},{SHELL_TOOL},{QUESTION_TOOL}", READ_TOOLS.join(",")).into(),
            );
        }
        Access::Write if may_run_any_command(task) => {
            args.push(format!("--allowedTools={SHELL_TOOL}").into())
        }
        // These tools are offered only when named. They let it search where a command would be
        // declined.
        Access::Write => args.push("--allowedTools=Grep,Glob".into()),
        Access::Full => {}
    }
    if let Some(session) = &task.session {
        args.push(format!("--resume={session}").into());
    }
    if let Some(model) = &task.model {
        args.push(format!("--model={model}").into());
    }
    if !task.instructions.is_empty() && !task.inherited.has_users_prompt {
        args.push(format!("--append-system-prompt={}", task.instructions).into());
    }
    let switches = [
        // Otherwise the result can come while sub-agents are still at work.
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
        // These tell when monitors and workflows, which remain, have been dealt with.
        "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS",
    ];
    let env = switches.map(|name| (name.into(), "1".into())).into();
    let (first, last_args) = inherited_args(task);
    args.extend(first);
    Launch { program: Agent::Claude.name().into(), args, last_args, env }
}

/// The arguments that pass on the main checkout's settings: those before the user's, and those after.
pub(crate) fn inherited_args(turn: &Turn) -> (Vec<OsString>, Vec<OsString>) {
    let (mut first, mut last) = (turn.inherited.args("--mcp-config=", &turn.scratch), Vec::new());
    let place = if turn.inherited.has_users_settings { &mut last } else { &mut first };
    place.extend(settings_file(turn).map(|(path, _)| path_option("--settings=", &path)));
    (first, last)
}

pub(crate) fn files(turn: &Turn) -> Vec<(PathBuf, String)> {
    settings_file(turn).into_iter().chain(turn.inherited.mcp_file(&turn.scratch)).collect()
}

fn settings_file(turn: &Turn) -> Option<(PathBuf, String)> {
    let settings = &turn.inherited.settings;
    settings.is_object().then(|| (turn.scratch.join("claude-settings.json"), settings.to_string()))
}

/// Whether all commands are allowed. Never under read access: Claude Code does not confine them.
fn may_run_any_command(task: &Task) -> bool {
    task.rules.allows_all_commands(task.access)
}

/// Builds settings for this run under which the user's standing permissions do not widen the
/// access.
///
/// An ask rule beats an allow rule, so each allow rule gets a matching ask rule. Leaving out the
/// user's settings instead would lose their deny rules too, and their provider and hooks.
pub(super) fn override_permissions(
    listing: RuleListing,
    task: &Task,
    progress: &mut Progress,
) -> Value {
    let mut ask = repeated_rules("ask", &listing, task);
    let mut deny = repeated_rules("deny", &listing, task);
    if task.access == Access::Full {
        return with_inherited(json!({ "permissions": { "ask": ask, "deny": deny } }), task);
    }
    let mut confine_edits = false;

    for rule in listing.state.rules {
        let tool = rule.rule.split_once('(').map_or(rule.rule.as_str(), |(tool, _)| tool);
        let harmless =
            READ_TOOLS.contains(&tool) || (tool == SHELL_TOOL && may_run_any_command(task));
        if rule.behavior != "allow" || rule.source == COMMAND_LINE || harmless {
            continue;
        }
        if EDIT_TOOLS.contains(&tool) && task.access == Access::Write {
            // A matching ask rule would ask about edits in the tree as well.
            confine_edits = true;
        } else {
            ask.push(rule.rule);
        }
    }

    for directory in listing.state.workspace_directories {
        let path = &directory.path;
        if task.access == Access::Read
            || directory.source == COMMAND_LINE
            || path.starts_with(&task.tree)
        {
            continue;
        }
        if task.tree.starts_with(path) {
            let path = path.display();
            progress
                .warn(format!("Claude Code's `additionalDirectories` let it edit all of {path}"));
        } else {
            // An ask rule would miss `echo > file`. The second slash marks the path as absolute.
            deny.push(format!("Edit(/{}/**)", path.display()));
        }
    }

    let mut permissions = json!({ "ask": ask, "deny": deny });
    if confine_edits {
        permissions[CONFINE_EDITS] = true.into();
    }
    let sandbox = json!({ "autoAllowBashIfSandboxed": false });
    with_inherited(json!({ "permissions": permissions, "sandbox": sandbox }), task)
}

/// Adds what `settings` would otherwise replace. Lets git work in a sandbox, if the user has one.
fn with_inherited(mut settings: Value, task: &Task) -> Value {
    let [permissions, sandbox] =
        ["permissions", "sandbox"].map(|key| &task.inherited.settings[key]);
    let given = sandbox["filesystem"]["allowWrite"].as_array().into_iter().flatten().cloned();
    settings["sandbox"]["filesystem"]["allowWrite"] =
        given.chain(task.writable_dirs().map(Value::from)).collect();
    merged(&[json!({ "permissions": permissions, "sandbox": sandbox }), settings])
}

/// Returns the user's rules of this `behavior` that must be repeated to hold in the job.
fn repeated_rules(behavior: &str, listing: &RuleListing, task: &Task) -> Vec<String> {
    let rules = || listing.state.rules.iter().filter(|rule| rule.behavior == behavior);
    // Withy's settings take the place of any that the user passes with `--settings`.
    let replaced = rules().filter(|rule| rule.source == FLAG_SETTINGS);
    let for_copies = rules().filter_map(|rule| {
        let (tool, pattern) = rule.rule.strip_suffix(')')?.split_once('(')?;
        let pattern =
            if pattern.starts_with("~/") { pattern } else { pattern.strip_prefix('/')? };
        let copy = source::in_tree(pattern, task)?;
        ["Read", "Edit"].contains(&tool).then(|| format!("{tool}(/{})", copy.display()))
    });
    replaced.map(|rule| rule.rule.clone()).chain(for_copies).collect()
}

/// Whether `settings` rely on a setting that older versions ignore.
pub(super) fn confines_edits(settings: &Value) -> bool {
    settings["permissions"][CONFINE_EDITS] == true
}
