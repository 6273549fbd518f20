//! Codex's requests, and the replies to them.

use serde_json::{Value, json};

use super::Progress;
use super::activity::{Activity, without_shell};
use super::wire::Approval;
use crate::turn::Task;
use crate::{Access, Decision};

const METHOD_NOT_FOUND: i32 = -32601;

#[derive(Debug)]
pub(crate) struct Ticket {
    id: Value,
    thread: Value,
    turn: Value,
    kind: Kind,
}

/// Requests by the shape of their reply.
#[derive(Debug)]
enum Kind {
    Action,
    Permissions(Value),
    Elicitation,
    Questions,
}

pub(super) fn requested(
    id: Value,
    method: &str,
    params: Value,
    task: &Task,
    activity: &mut Activity,
    progress: &mut Progress,
) {
    let (thread, turn) = (params["threadId"].clone(), params["turnId"].clone());
    let Ok(approval) = serde_json::from_value(json!({ "method": method, "params": params })) else {
        let message = format!("Withy does not support this {method} request");
        progress
            .send(json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": message } }));
        return progress.warn(message);
    };

    let full = Some("--access full");
    let wider = if task.access == Access::Read { Some("--access write") } else { full };
    let (kind, action, remedy) = match approval {
        Approval::Command { command, network_approval_context } => {
            let run = command.map(|command| format!("run `{}`", without_shell(command)));
            let run = run.unwrap_or_else(|| "run a command".to_owned());
            match network_approval_context {
                Some(network) => (Kind::Action, format!("{run} to reach {}", network.host), full),
                None => (Kind::Action, run, wider),
            }
        }
        Approval::FileChange { item_id } => match activity.take_edit(&item_id) {
            Some(edit) => {
                let remedy = if edit.within_tree { wider } else { full };
                (Kind::Action, format!("edit {}", edit.paths), remedy)
            }
            None => (Kind::Action, "edit files that it did not name".to_owned(), full),
        },
        Approval::Permissions { permissions } => {
            let action = format!("get the permissions {permissions}");
            (Kind::Permissions(permissions), action, full)
        }
        Approval::Elicitation { server_name, message } => {
            (Kind::Elicitation, format!("answer the MCP server {server_name}: {message}"), None)
        }
        Approval::Questions { questions } => {
            let questions: Vec<_> = questions.into_iter().map(|each| each.question).collect();
            (Kind::Questions, format!("ask: {}", questions.join(" ")), None)
        }
    };

    let covered_by_full_access = matches!(kind, Kind::Action | Kind::Permissions(_));
    let ticket = Ticket { id, thread, turn, kind };
    if task.access == Access::Full && covered_by_full_access {
        // Even with no sandbox, Codex asks about commands that it finds dangerous.
        ticket.settle(Decision::Allow, progress);
    } else {
        progress.ask(ticket, action, crate::Subject::Other, remedy);
    }
}

impl Ticket {
    pub(super) fn settle(self, decision: Decision, progress: &mut Progress) {
        let allowed = decision == Decision::Allow;
        if let Decision::Deny { reason } = decision {
            // A reply has no room for a reason. Sent first, this is in the model's next request.
            let input = [json!({ "type": "text", "text": format!("Request declined: {reason}") })];
            progress.send(json!({
                "id": format!("reason/{}", self.id),
                "method": "turn/steer",
                "params": { "threadId": self.thread, "expectedTurnId": self.turn, "input": input },
            }));
        }
        let verdict = if allowed { "accept" } else { "decline" };
        let result = match self.kind {
            Kind::Action => json!({ "decision": verdict }),
            Kind::Permissions(asked) => {
                json!({ "permissions": if allowed { asked } else { json!({}) }, "scope": "turn" })
            }
            Kind::Elicitation => {
                json!({ "action": verdict, "content": allowed.then(|| json!({})) })
            }
            Kind::Questions => json!({ "answers": {} }),
        };
        progress.send(json!({ "id": self.id, "result": result }));
    }
}
