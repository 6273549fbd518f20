//! Words hints for an agent: as a tool and its arguments, or as something to ask the user for.

use serde_json::{Value, json};
use withy_jobs::{Action, Flag, Verb};

use crate::hints::{Fields, Wording, describe_options, fields};

/// The wording for agents.
pub(super) struct Tools;

impl Wording for Tools {
    const IMPERATIVE: &str = "call";

    fn describe(action: &Action) -> Option<String> {
        if action.verb.is_none() {
            return Some(describe_options("argument", fields(action, argument)?));
        }
        let (tool, arguments) = tool_call(action)?;
        if arguments.is_empty() {
            return Some(format!("the tool `{tool}`"));
        }
        Some(format!("the tool `{tool}` with `{}`", Value::Object(arguments)))
    }

    fn command(action: &Action) -> String {
        match action.verb {
            Some(_) => format!("{action} (ask the user to run this)"),
            None => format!("{action} (ask the user; only the command line has this)"),
        }
    }
}

/// Returns the tool that does exactly what `action` does, with its arguments.
fn tool_call(action: &Action) -> Option<(&'static str, Fields)> {
    let flags: Vec<_> = action.options().map(|(flag, _)| flag).collect();
    if action.verb == Some(Verb::Land) && flags.is_empty() {
        return Some(("land", Fields::from_iter([("jobs".into(), action.values().collect())])));
    }
    let (tool, subject, arguments) = match (action.verb?, &flags[..]) {
        (Verb::Answer, []) => ("answer_question", "id", json!({})),
        (Verb::Apply, []) => ("apply", "job", json!({})),
        (Verb::Apply, [Flag::Commit]) => ("apply", "job", json!({ "commit_message": "TEXT" })),
        (Verb::Approvals, []) => ("list_approvals", "", json!({})),
        (Verb::Approve, []) => ("answer_approval", "id", json!({ "allow": true })),
        (Verb::Deny, []) => ("answer_approval", "id", json!({ "allow": false })),
        (Verb::Diff, []) => ("diff", "job", json!({})),
        (Verb::Discard, []) => ("discard", "job", json!({})),
        (Verb::Hold, []) => ("hold", "job", json!({})),
        (Verb::Release, []) => ("hold", "job", json!({ "release": true })),
        (Verb::Ls, [] | [Flag::All]) => ("status", "", json!({})),
        // A job's status has the end of its check's output.
        (Verb::Show, []) | (Verb::Logs, [Flag::Check]) => ("status", "job", json!({})),
        (Verb::Run, []) if action.arguments.is_empty() => ("spawn", "", json!({})),
        (Verb::Send, []) => ("message", "job", json!({})),
        (Verb::Stop, []) => ("stop", "job", json!({})),
        (Verb::Sync, []) => ("sync", "job", json!({})),
        (Verb::Wait, []) => ("wait", "job", json!({})),
        _ => return None,
    };
    let subject = action.values().next().map(|value| (subject.to_owned(), json!(value)));
    Some((tool, subject.into_iter().chain(arguments.as_object()?.clone()).collect()))
}

fn argument(flag: Flag) -> Option<&'static str> {
    Some(match flag {
        Flag::Access => "access",
        Flag::Allow => "allow",
        Flag::Anyway => "anyway",
        Flag::Base => "base",
        Flag::Carry => "carry",
        Flag::Check => "check",
        Flag::Commit => "commit_message",
        Flag::Fix => "fix",
        Flag::Host => "host",
        Flag::Name => "name",
        Flag::NoCheck => "no_check",
        Flag::Onto => "onto",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tool_and_argument_in_a_hint_exists() {
        let tools: Vec<_> =
            crate::mcp::tools().into_iter().map(|entry| json!(entry.tool)).collect();
        let takes = |tool: &Value, name: &str| tool["inputSchema"]["properties"][name].is_object();
        for (name, arguments) in crate::hints::samples::actions().iter().filter_map(tool_call) {
            let tool = tools.iter().find(|tool| tool["name"] == name).expect(name);
            assert!(arguments.keys().all(|key| takes(tool, key)), "{name} {arguments:?}");
        }
        for name in Flag::ALL.iter().copied().filter_map(argument) {
            assert!(tools.iter().any(|tool| takes(tool, name)), "{name}");
        }
    }
}
