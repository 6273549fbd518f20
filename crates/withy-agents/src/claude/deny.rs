//! Deny rules as a hook, for the commands and MCP calls that Claude Code would not ask about.
//!
//! Its own deny rules would need each pattern in its spelling. A hook that calls back lets Withy
//! judge, in every permission mode and for sub-agents too.

use serde_json::{Value, json};

use super::Progress;
use super::tool::{MCP_PREFIX, OTHER_SHELL_TOOLS, SHELL_TOOL, ToolCall};
use crate::action::denial;
use crate::turn::Task;

/// The fields of the `initialize` request.
pub(super) fn hook() -> Value {
    let matcher = format!("^({SHELL_TOOL}|{}|{MCP_PREFIX}.*)$", OTHER_SHELL_TOOLS.join("|"));
    json!({ "hooks": { "PreToolUse": [{ "matcher": matcher, "hookCallbackIds": ["deny"] }] } })
}

/// The hook's answer, and the reason if that is a refusal.
pub(super) fn judge(call: &ToolCall, task: &Task, progress: &Progress) -> (Value, Option<String>) {
    let reason = task.rules.denying(&call.action(task).subject).map(denial);
    let (decision, why) = match &reason {
        Some(reason) => ("deny", reason.as_str()),
        None if progress.is_message_cut() && matches!(call, ToolCall::Command(_)) => {
            ("ask", "The command is too long for Withy's deny rules.")
        }
        None => return (json!({}), None),
    };
    let output = json!({
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": why,
    });
    (json!({ "hookSpecificOutput": output }), reason)
}
