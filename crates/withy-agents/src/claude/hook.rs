//! A hook for the calls that Claude Code would not ask about, though it should.
//!
//! Its own deny rules would need each pattern in its spelling, and the `allowed-tools` of a skill
//! are not listed beforehand. A hook that calls back lets Withy judge, in every permission mode and
//! for sub-agents too.

use std::path::{Component, Path};

use serde_json::{Value, json};

use super::Progress;
use super::tool::{EDIT_TOOLS, MCP_PREFIX, OTHER_SHELL_TOOLS, SHELL_TOOL, SKILL_TOOL, ToolCall};
use crate::Access;
use crate::action::denial_reason;
use crate::turn::Task;

const TOO_LONG: &str = "The command is too long for Withy's deny rules.";
const BY_SKILL: &str = "A skill does not widen the job's access.";

/// Whether `reason` comes from this hook, rather than from one of the user's.
pub(super) fn is_own_reason(reason: &str) -> bool {
    [TOO_LONG, BY_SKILL].contains(&reason)
}

/// The fields of the `initialize` request that install the hook, if the job needs it.
pub(super) fn request(task: &Task) -> Option<Value> {
    let others = [SHELL_TOOL, SKILL_TOOL, "WebFetch", "WebSearch"];
    let tools = [&others[..], &OTHER_SHELL_TOOLS, &EDIT_TOOLS].concat().join("|");
    let hook = json!({
        "matcher": format!("^({tools}|{MCP_PREFIX}.*)$"),
        "hookCallbackIds": ["withy"],
        // By default, a call goes ahead if its hook gets an error for an answer.
        "onFailure": "block",
    });
    (task.access != Access::Full || !task.rules.deny.is_empty())
        .then(|| json!({ "hooks": { "PreToolUse": [hook] } }))
}

/// Returns the hook's answer, and the reason if that is a refusal.
pub(super) fn judge(
    call: &ToolCall,
    has_skill: bool,
    task: &Task,
    progress: &Progress,
) -> (Value, Option<String>) {
    let reason = task.rules.denying(&call.action(task).subject).map(denial_reason);
    let may_hide_more = progress.is_message_truncated() && !task.rules.deny.is_empty();
    let (decision, why) = match &reason {
        Some(reason) => ("deny", reason.as_str()),
        None if may_hide_more && matches!(call, ToolCall::Command(_)) => ("ask", TOO_LONG),
        None if has_skill && !is_within_access(call, task) => ("ask", BY_SKILL),
        None => return (json!({}), None),
    };
    let output = json!({
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": why,
    });
    (json!({ "hookSpecificOutput": output }), reason)
}

/// Whether the job's access certainly covers `call`. Only Claude Code knows which commands are
/// read-only.
fn is_within_access(call: &ToolCall, task: &Task) -> bool {
    match (call, task.access) {
        (_, Access::Full) => true,
        (ToolCall::Command(_), access) => task.rules.allows_all_commands(access),
        (ToolCall::Edit { path, .. }, Access::Write) => {
            !path.starts_with('~')
                && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
        }
        _ => false,
    }
}
