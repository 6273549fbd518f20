//! Turns a session's updates into events.

use std::mem;

use agent_client_protocol_schema::v1::{
    ContentBlock, ContentChunk, MessageId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use serde_json::{Value, from_value};

use super::Progress;
use super::action::Action;
use super::call::Call;
use super::ending;
use crate::progress::Cause;
use crate::recent::Recent;
use crate::text::PROSE;
use crate::turn::Task;
use crate::{Access, Agent, Event};

#[derive(Debug)]
pub(super) struct Activity {
    agent: Agent,
    calls: Recent<Call, 64>,
    /// The chunks of the message under way.
    message: String,
    message_id: Option<MessageId>,
    /// Where in `message` its last chunk begins.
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

    pub(super) fn updated(
        &mut self,
        update: Value,
        is_main: bool,
        task: &Task,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") if is_main => self.spoke(from_value(update)?, progress),
            // A new call has the fields of an update.
            Some("tool_call" | "tool_call_update") => {
                self.used(from_value(update)?, task, progress)
            }
            _ => {}
        }
        Ok(())
    }

    /// OpenCode asks about an MCP call without its arguments, and may send those only afterwards.
    pub(super) fn awaits_arguments(&mut self, request: &ToolCallUpdate) -> bool {
        let id = &request.tool_call_id.0;
        let Some(call) = self.calls.remove(id) else { return false };
        let is_early = !call.is_reported && !call.has_lost_input();
        self.calls.insert(id, call);
        is_early && self.agent == Agent::Opencode && request.fields.kind == Some(ToolKind::Other)
    }

    /// The arguments that OpenCode still owes may have been in a line that could not be read.
    pub(super) fn give_up_arguments(&mut self) {
        if self.agent == Agent::Opencode {
            self.calls.values_mut().filter(|call| !call.is_reported).for_each(Call::lose_input);
        }
    }

    /// The action that a request is about, and its particulars.
    pub(super) fn asked(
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
        let particulars = call.particulars(&action);
        self.calls.insert(&id, call);
        (action, particulars)
    }

    /// Takes the warning with which Copilot ends a prompt that a hook has blocked.
    pub(super) fn take_warning(&mut self) -> Option<String> {
        let last = self.message.get(self.last_chunk..).filter(|_| self.agent == Agent::Copilot);
        let warning = last?.strip_prefix("Warning: ")?.to_owned();
        self.message.truncate(self.last_chunk);
        Some(warning)
    }

    /// Reports the last message of a prompt, or returns it if it is an error in disguise.
    pub(super) fn finish(&mut self, progress: &mut Progress) -> Option<String> {
        // A model's words come in small pieces, and an error of Copilot's in one.
        let last = self.message.get(self.last_chunk..).filter(|_| self.agent == Agent::Copilot);
        let error = last.and_then(|text| text.strip_prefix("Error: ")).map(str::to_owned);
        if error.is_some() {
            self.message.truncate(self.last_chunk);
        }
        self.end_message(progress);
        error
    }

    fn spoke(&mut self, chunk: ContentChunk, progress: &mut Progress) {
        let ContentBlock::Text(block) = chunk.content else { return };
        // Copilot puts its own notices among the model's words.
        if let (Agent::Copilot, Some(notice)) = (self.agent, block.text.strip_prefix("Info: ")) {
            if notice.contains("Retrying") {
                let rate_limited = ending::cause_in(notice) == Cause::RateLimited;
                progress.report(Event::Retry { reason: notice.to_owned(), rate_limited });
            }
            return;
        }
        if chunk.message_id != self.message_id {
            self.end_message(progress);
            self.message_id = chunk.message_id;
        }
        // Beyond what is kept of a message, only its last chunk matters.
        if self.last_chunk > PROSE {
            self.message.truncate(self.last_chunk);
        }
        self.last_chunk = self.message.len();
        self.message.push_str(&block.text);
    }

    fn end_message(&mut self, progress: &mut Progress) {
        self.last_chunk = 0;
        progress.say(mem::take(&mut self.message));
    }

    fn used(&mut self, update: ToolCallUpdate, task: &Task, progress: &mut Progress) {
        let (id, mut fields) = (update.tool_call_id.0, update.fields);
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
        let (action, ok) = (call.action(self.agent), status == ToolCallStatus::Completed);
        // Copilot gives the reason for a failure only here.
        call.output = failure["message"].as_str().unwrap_or_default().to_owned();
        call.merge_text(&result);
        // Copilot passes on a sub-agent's words as its own, so they must end here.
        self.end_message(progress);
        progress.report(Event::Finished { ok, output: call.output });
        if ok && !call.was_asked {
            self.done_unasked(&action, task, progress);
        }
    }

    fn report_start(&mut self, call: &mut Call, task: &Task, progress: &mut Progress) {
        if !mem::replace(&mut call.is_reported, true) {
            self.end_message(progress);
            progress.report(call.action(self.agent).event(task));
        }
    }

    /// An agent's own settings may let through more than the job does. That must not go unseen.
    fn done_unasked(&self, action: &Action, task: &Task, progress: &mut Progress) {
        let name = self.agent.name();
        let what = format!("{name} did not ask before it went on to {}", action.words(task));
        let is_beyond = match action {
            Action::Edit(_) => !action.is_free(task),
            Action::Call { subject, .. } => {
                !action.is_free(task) && task.rules.allowing(subject, task.access).is_none()
            }
            // Agents run the commands that they find harmless, and OpenCode overlooks `> file`.
            Action::Command(line) => line.contains('>') && !action.is_free(task),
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
