//! Actions that Codex's automatic reviewer has refused.
//!
//! Codex never asks its client about these. So the turn is interrupted, the supervisor decides, and
//! a new turn of the same thread tells the model. Withy runs nothing itself and changes no policy:
//! a retry is reviewed again.

use std::mem;

use super::Progress;
use super::activity::{Activity, without_shell};
use super::approval::Ticket;
use super::wire::{ReviewCompleted, ReviewStatus, Reviewed};
use crate::action::Action;
use crate::recent::Recent;
use crate::text::{self, MAX_DETAIL_BYTES, MAX_MESSAGE_BYTES};
use crate::turn::Task;
use crate::{Decision, Event};

#[derive(Debug)]
pub(crate) struct Refusal {
    action: String,
    rationale: String,
    is_of_sub_agent: bool,
}

#[derive(Debug)]
pub(super) struct Reviews {
    seen: Recent<(), 4096>,
    undecided: usize,
    /// The decisions not yet sent to the model.
    decided: Vec<String>,
}

impl Reviews {
    pub(super) fn new() -> Self {
        Self { seen: Recent::new(), undecided: 0, decided: Vec::new() }
    }

    /// Handles a completed review. Returns true if the supervisor was asked.
    pub(super) fn completed(
        &mut self,
        notice: ReviewCompleted,
        main_thread: bool,
        activity: &mut Activity,
        task: &Task,
        progress: &mut Progress,
    ) -> bool {
        let ending = match notice.review.status {
            ReviewStatus::Denied => "the review gave no reason",
            ReviewStatus::TimedOut => "the review timed out",
            ReviewStatus::Aborted => "the review was aborted",
            ReviewStatus::Other => return false,
        };
        if self.seen.insert(&notice.review_id, ()).is_some() || progress.is_stopping() {
            return false;
        }
        let item = notice.target_item_id.and_then(|id| activity.take_action(&id));
        let mut action = describe(notice.action, item, task);
        let mut rationale = notice.review.rationale.unwrap_or_else(|| ending.to_owned());
        text::truncate(&mut action, MAX_MESSAGE_BYTES);
        text::truncate(&mut rationale, MAX_DETAIL_BYTES);
        if !task.is_supervised {
            progress.report(Event::Refused { action, reason: rationale });
            return false;
        }
        self.undecided += 1;
        let refusal = Refusal {
            action: action.clone(),
            rationale: rationale.clone(),
            is_of_sub_agent: !main_thread,
        };
        progress.ask_about_review(Ticket::Review(refusal), action, rationale);
        true
    }

    pub(super) fn decide(&mut self, refusal: Refusal, decision: Decision) {
        let Refusal { action, rationale, is_of_sub_agent } = refusal;
        let whose = if is_of_sub_agent { "a sub-agent's" } else { "your" };
        let verdict = match decision {
            Decision::Allow => {
                "Decision: allowed. I have seen this exact action and the rationale, \
                and I authorize it. Retry it once, unchanged, under the same reviewer and sandbox, \
                then go on with the task. This allows nothing else."
                    .to_owned()
            }
            Decision::Deny { reason } => format!(
                "Decision: denied. Do not retry this action, and do not work around the refusal. \
                 Go on with what can be done without it.\nReason: {reason}"
            ),
            Decision::Answer(_) => "Decision: denied.".to_owned(),
        };
        self.undecided = self.undecided.saturating_sub(1);
        self.decided.push(format!(
            "The automatic review refused {whose} action, and the work was paused for a decision.\n\
             Action: {action}\nRationale: {rationale}\n{verdict}"
        ));
    }

    /// Whether the thread has to continue after the current turn.
    pub(super) fn are_pending(&self) -> bool {
        self.undecided > 0 || !self.decided.is_empty()
    }

    /// The message that continues the thread, once everything is decided.
    pub(super) fn take_message(&mut self) -> Option<String> {
        (self.undecided == 0 && !self.decided.is_empty())
            .then(|| mem::take(&mut self.decided).join("\n\n"))
    }
}

/// Describes a reviewed action. Only its `item` has an edit's changes or a tool's arguments.
fn describe(action: serde_json::Value, item: Option<Action>, task: &Task) -> String {
    match (serde_json::from_value(action.clone()), item) {
        (Ok(Reviewed::Command { command, cwd }), _) => {
            Action::command(without_shell(command), cwd.as_deref(), task).text
        }
        (Ok(Reviewed::ApplyPatch | Reviewed::McpToolCall), Some(item)) => item.text,
        _ => format!("do {action}"),
    }
}
