//! Withy's access levels in Codex's terms.

use serde_json::{Value, json};

use crate::Access;
use crate::turn::Task;

/// The parameters of `thread/start`. Whatever bears on access is set, to override the user's config.
///
/// There is no `cwd`, so the thread runs where the program does. Given one, Codex marks the
/// repository as trusted in the user's `config.toml`. Passing a trust level prevents that too, but
/// "trusted" runs the repository's own MCP servers and hooks, and "untrusted" hides its
/// `AGENTS.md`. This way the user's own choice stands.
pub(super) fn thread(task: &Task) -> Value {
    let sandbox = match task.access {
        Access::Read => "read-only",
        Access::Write => "workspace-write",
        Access::Full => "danger-full-access",
    };
    json!({
        "model": task.model,
        "developerInstructions": (!task.instructions.is_empty()).then_some(&task.instructions),
        "sandbox": sandbox,
        // With "never", even full access would refuse commands such as `rm -rf`.
        "approvalPolicy": "on-request",
        "approvalsReviewer": "user",
        "config": {
            // The working directory alone may be just a folder of the tree.
            "sandbox_workspace_write.writable_roots": [task.tree.to_string_lossy()],
            "sandbox_workspace_write.network_access": false,
        },
        // The only trace of a command that the sandbox or a rule has stopped.
        "experimentalRawEvents": true,
    })
}
