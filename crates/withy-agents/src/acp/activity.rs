//! Turns a session's updates into events.

use std::mem;

use agent_client_protocol_schema::v1::{
    ContentBlock, ContentChunk, MessageId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use serde_json::{Value, from_value};

use super::Progress;
use super::action::Action;
use super::call::Call;
use super::stop_reason;
use crate::progress::Cause;
use crate::recent::Recent;
use crate::text::MAX_MESSAGE_BYTES;
use crate::turn::Task;
use crate::{Access, Agent, Event};

#[derive(Debug)]
pub(super) struct Activity {
    agent: Agent,
    calls: Recent<Call, 64>,
    /// The chunks of the current message so far.
    message: String,
    message_id: Option<MessageId>,
    /// The offset of the last chunk in `message`.
    last_chunk: usize,
}

impl Activity {
    pub(super) fn new(agent: Agent) -> Self {
        Self {
            agent,
            calls: Recent::new(),
            message: String::new(),
            message_id: None,
            last_chunk: 0,
        }
    }

    pub(super) fn on_update(
        &mut self,
        update: Value,
        is_main: bool,
        task: &Task,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") if is_main => {
                self.on_message(from_value(update)?, progress)
            }
            // A new call has the fields of an update.
            Some("tool_call" | "tool_call_update") => {
                self.on_tool_call(from_value(update)?, task, progress)
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether to wait for the request's arguments. OpenCode may send those of an MCP call after
    /// asking.
    pub(super) fn awaits_arguments(&mut self, request: &ToolCallUpdate) -> bool {
        let id = &request.tool_call_id.0;
        let Some(call) = self.calls.remove(id) else { return false };
        let is_early = !call.is_reported && !call.has_lost_input();
        self.calls.insert(id, call);
        is_early && self.agent == Agent::Opencode && request.fields.kind == Some(ToolKind::Other)
    }

    /// Stops waiting for OpenCode's arguments, which may have been in an unreadable line.
    pub(super) fn abandon_arguments(&mut self) {
        if self.agent == Agent::Opencode {
            self.calls.values_mut().filter(|call| !call.is_reported).for_each(Call::lose_input);
        }
    }

    /// Returns the action that a request is about, and its details.
    pub(super) fn on_permission_request(
        &mut self,
        update: ToolCallUpdate,
        task: &Task,
        progress: &mut Progress,
    ) -> (Action, String) {
        let id = update.tool_call_id.0;
        let mut call = self.calls.remove(&id).unwrap_or_default();
        call.was_asked = true;
        call.identify(&id, &update.fields, update.meta.as_ref(), self.agent);
        call.merge(update.fields, task);
        self.report_start(&mut call, task, progress);
        let action = call.action(self.agent);
        let details = call.details(&action);
        self.calls.insert(&id, call);
        (action, details)
    }

    /// Takes the warning with which Copilot ends a prompt that a hook has blocked.
    pub(super) fn take_warning(&mut self) -> Option<String> {
        self.take_copilot_notice("Warning: ")
    }

    /// Reports the last message of a prompt, or returns it if it is really an error.
    pub(super) fn finish(&mut self, progress: &mut Progress) -> Option<String> {
        let error = self.take_copilot_notice("Error: ");
        self.end_message(progress);
        error
    }

    /// Takes the last chunk if it starts with `prefix`. A model's words come in small chunks, but
    /// a notice of Copilot's comes in one.
    fn take_copilot_notice(&mut self, prefix: &str) -> Option<String> {
        if self.agent != Agent::Copilot {
            return None;
        }
        let notice = self.message.get(self.last_chunk..)?.strip_prefix(prefix)?.to_owned();
        self.message.truncate(self.last_chunk);
        Some(notice)
    }

    fn on_message(&mut self, chunk: ContentChunk, progress: &mut Progress) {
        let ContentBlock::Text(block) = chunk.content else { return };
        // Copilot puts its own notices among the model's words.
        if let (Agent::Copilot, Some(notice)) = (self.agent, block.text.strip_prefix("Info: ")) {
            if notice.contains("Retrying") {
                let rate_limited = stop_reason::cause_in(notice) == Cause::RateLimited;
                progress.report(Event::Retry { reason: notice.to_owned(), rate_limited });
            }
            return;
        }
        if chunk.message_id != self.message_id {
            self.end_message(progress);
            self.message_id = chunk.message_id;
        }
        // Past the size limit of a message, only its last chunk matters.
        if self.last_chunk > MAX_MESSAGE_BYTES {
            self.message.truncate(self.last_chunk);
        }
        self.last_chunk = self.message.len();
        self.message.push_str(&block.text);
    }

    fn end_message(&mut self, progress: &mut Progress) {
        self.last_chunk = 0;
        progress.report_message(mem::take(&mut self.message));
    }

    fn on_tool_call(&mut self, update: ToolCallUpdate, task: &Task, progress: &mut Progress) {
        let id = update.tool_call_id.0;
        let mut fields = update.fields;
        let mut call = self.calls.remove(&id).unwrap_or_default();
        let status = fields.status.unwrap_or_default();
        let has_ended = matches!(status, ToolCallStatus::Completed | ToolCallStatus::Failed);
        let result = if has_ended { fields.content.take().unwrap_or_default() } else { Vec::new() };
        let failure = fields.raw_output.take().unwrap_or_default();
        // The title of an ended call may be a summary of its result.
        if !(has_ended && call.is_reported) {
            call.identify(&id, &fields, None, self.agent);
            call.merge(fields, task);
        }
        // OpenCode announces a call before the model has written its arguments.
        if status != ToolCallStatus::Pending || (self.agent != Agent::Opencode && call.has_input())
        {
            self.report_start(&mut call, task, progress);
        }
        if !has_ended {
            self.calls.insert(&id, call);
            return;
        }
        let action = call.action(self.agent);
        let ok = status == ToolCallStatus::Completed;
        // Copilot gives the reason for a failure only here.
        call.output = failure["message"].as_str().unwrap_or_default().to_owned();
        call.merge_text(&result);
        // Copilot passes on a sub-agent's words as its own, so they must end here.
        self.end_message(progress);
        progress.report(Event::Finished { ok, output: call.output });
        if ok && !call.was_asked {
            self.report_unapproved(&action, task, progress);
        }
    }

    fn report_start(&mut self, call: &mut Call, task: &Task, progress: &mut Progress) {
        if !mem::replace(&mut call.is_reported, true) {
            self.end_message(progress);
            progress.report(call.action(self.agent).event(task));
        }
    }

    /// Reports an action that the agent's own settings allowed, though the job's access does not.
    fn report_unapproved(&self, action: &Action, task: &Task, progress: &mut Progress) {
        let name = self.agent.name();
        let what = format!("{name} did not ask before it went on to {}", action.describe(task));
        let is_beyond = match action {
            Action::Edit(_) => !action.is_within_access(task),
            Action::Call { subject, .. } => {
                !action.is_within_access(task)
                    && task.rules.allowing(subject, task.access).is_none()
            }
            // Agents run the commands that they find harmless, and OpenCode overlooks `> file`.
            Action::Command(line) => line.contains('>') && !action.is_within_access(task),
            _ => false,
        };
        if action.denied_by(task).is_some()
            || (task.access == Access::Read && action.is_plain_edit(task))
        {
            progress.fail_with(
                what,
                Some(&format!("remove what allows this from the settings of {name}")),
            );
        } else if is_beyond {
            progress.warn(what);
        }
    }
}
