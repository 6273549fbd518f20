//! Codex's requests, and the replies to them.

use serde_json::{Map, Value, json};

use super::Progress;
use super::activity::{Activity, edit, without_shell};
use super::review::Refusal;
use super::wire::{Approval, BlockingQuestion, CommandApproval, Elicitation};
use crate::action::Action;
use crate::question::headline;
use crate::turn::Task;
use crate::{Access, Decision, Event, Question};

const METHOD_NOT_FOUND: i32 = -32601;
const NO_FORMS: &str = "it needs more than a yes or no, which is all that Withy gives to a form";
const NO_SECRETS: &str = "it asks for a secret, and Withy would keep the answer on record";

#[derive(Debug)]
pub(crate) enum Ticket {
    Callback(Box<Callback>),
    Review(Refusal),
    /// The texts of questions that came as a message.
    Questions(Vec<String>),
}

/// A request that Codex waits on.
#[derive(Debug)]
pub(crate) struct Callback {
    pub(super) id: Value,
    thread: Value,
    turn: Value,
    kind: Kind,
}

/// Requests by the shape of their reply.
#[derive(Debug)]
enum Kind {
    Action,
    LegacyAction,
    Permissions(Value),
    /// Holds the content of an acceptance, if one is possible.
    Elicitation(Option<Value>),
    /// Answers are stored, so none is given if a question asks for a secret.
    Questions {
        ids: Vec<String>,
        questions: Vec<Question>,
        is_secret: bool,
    },
}

pub(super) fn on_request(
    id: Value,
    method: &str,
    params: Value,
    task: &Task,
    activity: &mut Activity,
    progress: &mut Progress,
) {
    let thread = params["threadId"].clone();
    let turn = params["turnId"].clone();
    let Ok(approval) = serde_json::from_value(json!({ "method": method, "params": params })) else {
        let message = format!("Withy does not support this {method} request");
        progress
            .send(json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": message } }));
        return progress.warn(message);
    };
    let (kind, action) = describe(approval, task, activity);

    // The caller decides what a deny rule covers, or might cover in a truncated part.
    let may_be_denied = task.rules.denying(&action.subject).is_some()
        || (progress.is_message_truncated() && !task.rules.deny.is_empty());
    let is_covered = matches!(kind, Kind::Action | Kind::LegacyAction | Kind::Permissions(_));
    let (refusal, questions) = match &kind {
        Kind::Elicitation(None) => (Some(NO_FORMS), Vec::new()),
        Kind::Questions { is_secret: true, .. } => (Some(NO_SECRETS), Vec::new()),
        Kind::Questions { questions, .. } => (None, questions.clone()),
        _ => (None, Vec::new()),
    };
    let callback = Callback { id, thread, turn, kind };
    if let Some(reason) = refusal.map(str::to_owned) {
        progress.report(Event::Refused { action: action.text, reason: reason.clone() });
        callback.reply(Decision::Deny { reason }, progress);
    } else if !questions.is_empty() {
        progress.ask_questions(Ticket::Callback(callback.into()), questions);
    } else if task.access == Access::Full && is_covered && !may_be_denied {
        callback.reply(Decision::Allow, progress);
    } else {
        progress.ask(Ticket::Callback(callback.into()), action.text, action.subject, action.remedy);
    }
}

fn describe(approval: Approval, task: &Task, activity: &mut Activity) -> (Kind, Action) {
    match approval {
        Approval::Command(approval) => (Kind::Action, command(approval, task)),
        Approval::FileChange { item_id, grant_root } => {
            let unnamed = || Action::unique("edit files that it did not name".to_owned());
            let mut action = activity.take_action(&item_id).unwrap_or_else(unnamed);
            action.text.extend(grant_root.map(|root| format!("\nand write anywhere in {root}")));
            (Kind::Action, action)
        }
        Approval::LegacyCommand { command, cwd } => {
            let joined = shlex::try_join(command.iter().map(String::as_str));
            let line = without_shell(joined.unwrap_or_else(|_| format!("{command:?}")));
            (Kind::LegacyAction, Action::command(line, cwd.as_deref(), task))
        }
        Approval::LegacyPatch { file_changes, grant_root } => {
            let changes: Vec<_> =
                file_changes.into_iter().map(|(path, change)| change.at(path)).collect();
            let mut action = edit(&changes, task);
            action.text.extend(grant_root.map(|root| format!("\nand write anywhere in {root}")));
            (Kind::LegacyAction, action)
        }
        Approval::Permissions { permissions } => {
            let action = Action::other(format!("get the permissions {permissions}"), task);
            (Kind::Permissions(permissions), action)
        }
        Approval::Elicitation(asked) => {
            (Kind::Elicitation(content(&asked)), elicitation(asked, activity))
        }
        Approval::Questions { questions } => {
            let is_secret = questions.iter().any(|each| each.is_secret);
            let split = |BlockingQuestion { id, question, options, .. }| {
                let options = options.unwrap_or_default();
                (id, Question { text: question, options, multiple: false })
            };
            let (ids, questions): (_, Vec<_>) = questions.into_iter().map(split).unzip();
            let action = Action::unique(format!("ask: {}", headline(&questions)));
            (Kind::Questions { ids, questions, is_secret }, action)
        }
    }
}

fn command(approval: CommandApproval, task: &Task) -> Action {
    let kind = approval.kind.as_deref().unwrap_or("command");
    let mut action = match approval.command {
        Some(input) if kind == "writeStdin" => {
            Action::unique(format!("give a running command `{input}`"))
        }
        Some(line) => Action::command(without_shell(line), approval.cwd.as_deref(), task),
        None => Action::unique("run a command".to_owned()),
    };
    // Such as `humanCommand`, which wants a fresh decision.
    if kind != "command" {
        action = Action::unique(action.text);
    }
    // So does a user's `prompt` rule, which shows only in these words.
    let is_by_rule = approval.reason.is_some_and(|reason| reason.contains("` requires approval"));
    if is_by_rule && task.rules.denying(&action.subject).is_none() {
        action = Action::unique(action.text);
    }
    if let Some(network) = approval.network_approval_context {
        action.text += &format!(" to reach {}", network.host);
    }
    if let Some(permissions) = approval.additional_permissions {
        action.text += &format!(" with the permissions {permissions}");
    }
    action
}

/// Fills a form with its defaults, since it must fit its schema. Returns `None` if they are not
/// enough.
fn content(asked: &Elicitation) -> Option<Value> {
    match asked.mode.as_deref() {
        Some("url") => return Some(Value::Null),
        Some("openai/userVerification") => return None,
        _ => {}
    }
    let fields = asked.requested_schema["properties"].as_object().into_iter().flatten();
    let defaults = fields.map(|(name, field)| (name.clone(), field["default"].clone()));
    let content: Map<_, _> = defaults.filter(|(_, value)| !value.is_null()).collect();
    let required = asked.requested_schema["required"].as_array().into_iter().flatten();
    let is_whole = required.filter_map(Value::as_str).all(|name| content.contains_key(name));
    is_whole.then_some(content.into())
}

/// Describes an elicitation. Codex uses them both for MCP calls and for a server's own questions.
fn elicitation(asked: Elicitation, activity: &Activity) -> Action {
    let Elicitation { server_name, message, url, meta, .. } = asked;
    if meta["codex_approval_kind"] != "mcp_tool_call" {
        let link = url.map(|url| format!(" ({url})")).unwrap_or_default();
        return Action::unique(format!("answer the MCP server {server_name}: {message}{link}"));
    }
    let arguments = &meta["tool_params"];
    let mut tools: Vec<_> = activity.running_tools(&server_name).collect();
    tools.sort_unstable();
    tools.dedup();
    if tools.len() > 1 {
        tools.retain(|tool| message.contains(&format!("\"{tool}\"")));
    }
    match tools[..] {
        [tool] => Action::tool(server_name, tool.to_owned(), arguments),
        _ => Action::unique(format!("call a tool of {server_name} with {arguments}: {message}")),
    }
}

impl Callback {
    pub(super) fn thread(&self) -> Option<&str> {
        self.thread.as_str()
    }

    pub(super) fn reply(self, decision: Decision, progress: &mut Progress) {
        let allowed = decision == Decision::Allow;
        let verdict = if allowed { "accept" } else { "decline" };
        let result = match (self.kind, &decision) {
            (Kind::Action, _) => json!({ "decision": verdict }),
            (Kind::LegacyAction, Decision::Allow) => json!({ "decision": "approved" }),
            (Kind::LegacyAction, Decision::Deny { reason }) => {
                json!({ "decision": { "denied": { "rejection": reason } } })
            }
            (Kind::LegacyAction, Decision::Answer(_)) => json!({ "decision": "denied" }),
            (Kind::Permissions(asked), _) => {
                json!({ "permissions": if allowed { asked } else { json!({}) }, "scope": "turn" })
            }
            (Kind::Elicitation(content), _) => {
                json!({ "action": verdict, "content": if allowed { content } else { None } })
            }
            (Kind::Questions { ids, .. }, Decision::Answer(answers)) => {
                let answers = answers.iter().map(|answer| json!({ "answers": [answer] }));
                json!({ "answers": ids.into_iter().zip(answers).collect::<Map<_, _>>() })
            }
            (Kind::Questions { .. }, _) => json!({ "answers": {} }),
        };
        if let Decision::Deny { reason } = decision
            && !self.turn.is_null()
        {
            // These replies have no field for a reason. Sent first, it is in the model's next
            // request.
            let input = [json!({ "type": "text", "text": format!("Request declined: {reason}") })];
            progress.send(json!({
                "id": format!("reason/{}", self.id),
                "method": "turn/steer",
                "params": { "threadId": self.thread, "expectedTurnId": self.turn, "input": input },
            }));
        }
        progress.send(json!({ "id": self.id, "result": result }));
    }
}
