//! Withy's access levels in Codex's terms.

use std::ffi::OsString;

use serde_json::{Value, json};

use super::profile::Profile;
use crate::config::{merged, to_toml};
use crate::progress::Progress;
use crate::turn::Task;
use crate::{Access, Reviewer};

const UNENFORCEABLE: &str = "refusing to run unsandboxed";

fn sandbox(access: Access) -> &'static str {
    match access {
        Access::Read => "read-only",
        Access::Write => "workspace-write",
        Access::Full => "danger-full-access",
    }
}

/// Config that limits the sandbox to the job's access, and to the user's `profile` if they have
/// one.
pub(crate) fn confinement(task: &Task, profile: Option<&Profile>) -> Vec<(&'static str, Value)> {
    // The working directory may be only a subdirectory of the tree.
    let roots = [task.tree.to_string_lossy()].into_iter().chain(task.writable_dirs());
    let mut settings = match profile {
        Some(profile) => profile.settings().to_vec(),
        None => vec![
            ("sandbox_mode", json!(sandbox(task.access))),
            ("sandbox_workspace_write.writable_roots", roots.collect()),
            ("sandbox_workspace_write.network_access", json!(false)),
        ],
    };
    // Under full access, only a profile brings a sandbox.
    if task.access != Access::Full || profile.is_some() {
        settings.extend(task.windows_sandbox.map(|backend| ("windows.sandbox", json!(backend))));
    }
    settings
}

/// The arguments that set each top-level key of `config` for one run.
pub(crate) fn overrides(config: &Value) -> impl Iterator<Item = OsString> {
    let entries = config.as_object().into_iter().flatten();
    entries.flat_map(|(key, value)| ["-c".into(), format!("{key}={}", to_toml(value)).into()])
}

/// Fails the turn if `output` says that Codex's Windows sandbox cannot enforce the policy. The
/// model would otherwise go on to ask for the same command without a sandbox.
pub(crate) fn require_enforcement<T>(task: &Task, output: &str, progress: &mut Progress<T>) {
    let is_refusal = |line: &&str| line.contains("windows") && line.contains(UNENFORCEABLE);
    if task.windows_sandbox.is_some()
        && let Some(line) = output.lines().find(is_refusal)
    {
        let hint = "try the other `windows-sandbox` in `[agents.codex]`, or simplify Codex's own permissions";
        progress.fail_with(format!("codex cannot enforce its sandbox: {line}"), Some(hint));
    }
}

/// The parameters of `thread/start` or `thread/resume`. Everything that affects access is set, to
/// override the user's config and the thread's last turn.
///
/// There is no `cwd`, so the thread runs where the program does. Given one, Codex marks the
/// repository as trusted in the user's `config.toml`. Passing a trust level prevents that too, but
/// "trusted" runs the repository's own MCP servers and hooks, and "untrusted" hides its
/// `AGENTS.md`. This way the user's own choice stands.
pub(super) fn thread(
    task: &Task,
    profile: Option<&Profile>,
    user_instructions: &str,
    hook_state: Option<Value>,
) -> Value {
    let on_request = json!("on-request");
    let (policy, reviewer) = match task.access {
        // Only the supervisor may let anything out of read access.
        Access::Read => (on_request, Reviewer::User),
        Access::Write => (on_request, task.reviewer),
        // Unlike "never", this still asks about MCP calls.
        Access::Full => {
            let asks =
                json!({ "sandbox_approval": false, "rules": false, "mcp_elicitations": true });
            (json!({ "granular": asks }), Reviewer::User)
        }
    };
    let inherited = &task.inherited.settings["hooks"]["state"];
    let hook_state = hook_state.map(|own| merged(&[inherited.clone(), own]));
    let config =
        confinement(task, profile).into_iter().chain(hook_state.map(|it| ("hooks.state", it)));
    // The parameter takes the place of the user's setting.
    let instructions = format!("{user_instructions}\n\n{}", task.instructions);
    let mut params = json!({
        "model": task.model,
        "developerInstructions": (!task.instructions.is_empty()).then_some(instructions.trim()),
        "approvalPolicy": policy,
        "approvalsReviewer": reviewer,
        "config": config.collect::<Value>(),
        // The only trace of a command that the sandbox or a rule has stopped.
        "experimentalRawEvents": true,
    });
    match profile {
        Some(profile) => params["permissions"] = json!(profile.name),
        None => params["sandbox"] = sandbox(task.access).into(),
    }
    if let Some(thread) = &task.session {
        params["threadId"] = json!(thread);
        // A long history would make the reply too large to read.
        params["excludeTurns"] = true.into();
    }
    params
}
