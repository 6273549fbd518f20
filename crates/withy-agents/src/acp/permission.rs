//! An agent's requests for permission, and the replies to them.

use agent_client_protocol_schema::v1::{
    PermissionOptionId, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, ToolCallUpdate,
};
use serde_json::{Value, json};

use super::action::Action;
use super::ask::AskRules;
use super::{Progress, reply};
use crate::action::denial_reason;
use crate::text::{self, MAX_DETAIL_BYTES, MAX_MESSAGE_BYTES};
use crate::turn::Task;
use crate::{Decision, Event, Subject};

/// An open request. It keeps only the one-time options: the others would change the user's
/// settings.
#[derive(Debug)]
pub(crate) struct Ticket {
    id: Value,
    allow: Option<PermissionOptionId>,
    reject: Option<PermissionOptionId>,
    action: String,
}

impl Ticket {
    pub(super) fn new(id: Value, request: RequestPermissionRequest) -> (Self, ToolCallUpdate) {
        let option = |kind| {
            let found = request.options.iter().find(|option| option.kind == kind);
            found.map(|option| option.option_id.clone())
        };
        let allow = option(PermissionOptionKind::AllowOnce);
        let reject = option(PermissionOptionKind::RejectOnce);
        (Self { id, allow, reject, action: String::new() }, request.tool_call)
    }

    pub(super) fn answers(&self, id: &Value) -> bool {
        self.id == *id
    }

    /// Returns the decision if the driver can make it, and otherwise asks the caller.
    pub(super) fn judge(
        mut self,
        action: Action,
        details: &str,
        ask_rules: &AskRules,
        task: &Task,
        progress: &mut Progress,
    ) -> Option<(Self, Decision)> {
        let words = action.describe(task);
        let subject = action.subject();
        self.action.clone_from(&words);
        text::truncate(&mut self.action, MAX_DETAIL_BYTES);
        let words = words + details;
        // The caller cannot match a rule against a request that it gets only in part.
        let is_partial = subject == Subject::Unique
            || words.len() > MAX_MESSAGE_BYTES
            || progress.is_message_truncated();
        let reason = if is_partial && let Some(rule) = action.denied_by(task) {
            denial_reason(rule)
        } else if self.allow.is_none() {
            "the agent offered no way to allow it just once".to_owned()
        } else if ask_rules.covers(&action, task) && action.denied_by(task).is_none() {
            progress.ask(self, words, Subject::Unique, None);
            return None;
        } else if action.is_within_access(task) {
            return Some((self, Decision::Allow));
        } else {
            progress.ask(self, words, subject, action.remedy(task));
            return None;
        };
        progress.report(Event::Refused { action: words, reason: reason.clone() });
        Some((self, Decision::Deny { reason }))
    }

    pub(super) fn reply(self, decision: Decision, denials: &mut Denials, progress: &mut Progress) {
        let option = match decision {
            Decision::Allow => self.allow,
            Decision::Deny { reason } => {
                denials.add(&self.action, &reason);
                self.reject
            }
            Decision::Answer(_) => self.reject,
        };
        choose(&self.id, option, progress);
    }

    pub(super) fn cancel(self, progress: &mut Progress) {
        choose(&self.id, None, progress);
    }
}

fn choose(id: &Value, option: Option<PermissionOptionId>, progress: &mut Progress) {
    let outcome = option.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option))
    });
    reply(id, Ok(json!(RequestPermissionResponse::new(outcome))), progress);
}

/// The reasons for denials. A rejection has no field for one, so they go into the next prompt.
#[derive(Debug, Default)]
pub(super) struct Denials(String);

impl Denials {
    fn add(&mut self, action: &str, reason: &str) {
        if self.0.len() < MAX_MESSAGE_BYTES {
            self.0 += &format!("Your request to {action} was declined: {reason}\n");
        }
    }

    pub(super) fn are_pending(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn take_prompt(&mut self) -> String {
        std::mem::take(&mut self.0)
            + "Do not try it again or work around it. Go on with the rest of the task, then give your whole answer."
    }
}
