//! Claude Code, through its stream-json control protocol.
//!
//! The task is sent only after the hook is in force and the user's standing permissions have been
//! listed and overridden. A `result` ends the turn, unless work continues in the background.

mod ask;
mod background;
mod hook;
pub(crate) mod policy;
mod question;
mod tool;
mod usage;
pub(crate) mod version;
mod wire;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, from_value, json};

use self::ask::AskRules;
use self::background::Background;
use self::tool::{SKILL_TOOL, ToolCall};
use self::usage::UsageMeter;
use self::wire::{
    Block, Content, ControlRequest, ControlResponse, Message, Notice, RuleListing, TurnResult,
};
use crate::action::Action;
use crate::conversation::Protocol;
use crate::progress::Cause;
use crate::recent::Recent;
use crate::text::{self, MAX_DETAIL_BYTES};
use crate::turn::Task;
use crate::{Access, Attachment, Decision, Event, Launch};

type Progress = crate::progress::Progress<Ticket>;

#[derive(Debug)]
pub(crate) struct Ticket {
    request_id: Value,
    /// The tool's input, if it asks questions.
    questions: Option<Value>,
}

const INITIALIZE: &str = "initialize";
const LIST_RULES: &str = "list_permission_rules";
const APPLY_SETTINGS: &str = "apply_flag_settings";
const GET_VERSION: &str = "get_binary_version";

/// Claude Code's message for a transcript that has expired or been deleted.
const NO_CONVERSATION: &str = "No conversation found";

#[derive(Debug)]
pub(crate) struct Claude {
    task: Task,
    task_sent: bool,
    /// Whether the access depends on a setting that older versions ignore.
    needs_version: bool,
    /// Whether a skill or slash command may have allowed tools.
    has_skill: bool,
    /// The most results that steering messages can still bring.
    results_to_come: usize,
    ask_rules: AskRules,
    background: Background,
    /// The message of a hook that kept a prompt from the model.
    blocked_by_hook: Option<String>,
    model_error: Option<Cause>,
    meter: UsageMeter,
    /// The description of each running tool call.
    actions: Recent<String, 64>,
    /// Tool calls that were asked about or reported as refused. The result lists them again.
    reported: Recent<(), 16384>,
}

impl Claude {
    pub(crate) fn new(task: Task) -> Self {
        Self {
            has_skill: task.text.trim_start().starts_with('/'),
            task,
            task_sent: false,
            needs_version: false,
            results_to_come: 0,
            ask_rules: AskRules::default(),
            background: Background::default(),
            blocked_by_hook: None,
            model_error: None,
            meter: UsageMeter::new(),
            actions: Recent::new(),
            reported: Recent::new(),
        }
    }

    fn enforce_access(&mut self, listing: RuleListing, progress: &mut Progress) {
        self.ask_rules = AskRules::new(&listing);
        let settings = policy::override_permissions(listing, &self.task, progress);
        self.needs_version = policy::confines_edits(&settings);
        progress.send(control(APPLY_SETTINGS, json!({ "settings": settings })));
    }

    fn send_task(&mut self, progress: &mut Progress) {
        let attached = self.task.attachments.iter().map(attachment_block);
        let reminder = self.task.late_instructions().map(|text| text_block(&text));
        let content = reminder.into_iter().chain(attached).chain([text_block(&self.task.text)]);
        progress.send(user_message(content.collect()));
        self.task_sent = true;
    }

    fn on_reply(
        &mut self,
        reply: ControlResponse,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        match (reply.request_id.as_str(), reply.error) {
            _ if self.task_sent => {}
            (LIST_RULES, Some(_)) if self.task.access == Access::Full => self.send_task(progress),
            (INITIALIZE | LIST_RULES | APPLY_SETTINGS, Some(error)) => {
                progress.fail_protocol(&format!("cannot be held to the job's access: {error}"));
            }
            (INITIALIZE, None) => progress.send(control(LIST_RULES, json!({}))),
            (LIST_RULES, None) => self.enforce_access(from_value(reply.response)?, progress),
            (APPLY_SETTINGS, None) if self.needs_version => {
                progress.send(control(GET_VERSION, json!({})));
            }
            (APPLY_SETTINGS, None) => self.send_task(progress),
            (GET_VERSION, _) => {
                match version::problem(reply.response["version"].as_str().unwrap_or_default()) {
                    Some(problem) => progress.fail_with(problem.message, problem.hint.as_deref()),
                    None => self.send_task(progress),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn on_request(&mut self, id: Value, request: Value, progress: &mut Progress) {
        let subtype = request["subtype"].to_string();
        match from_value(request) {
            Ok(ControlRequest::CanUseTool {
                tool_name,
                input,
                tool_use_id,
                requires_user_interaction,
                reason,
            }) => {
                self.reported.insert(&tool_use_id, ());
                // It asks about a skill that allows tools.
                self.has_skill |= tool_name == SKILL_TOOL;
                let call = ToolCall::new(tool_name.clone(), input, &self.task);
                let is_for_supervisor =
                    requires_user_interaction || self.ask_rules.covers(&tool_name, &call, &reason);
                let mut action = match call {
                    ToolCall::Questions { questions, input } => {
                        let ticket = Ticket { request_id: id, questions: Some(input) };
                        return progress.ask_questions(ticket, questions);
                    }
                    call => call.action(&self.task),
                };
                if is_for_supervisor && self.task.rules.denying(&action.subject).is_none() {
                    action = Action::unique(action.text);
                }
                let ticket = Ticket { request_id: id, questions: None };
                progress.ask(ticket, action.text, action.subject, action.remedy);
            }
            Ok(ControlRequest::HookCallback { input }) => {
                let call = ToolCall::new(input.tool_name, input.tool_input, &self.task);
                let (answer, refusal) = hook::judge(&call, self.has_skill, &self.task, progress);
                progress.send(reply(id, answer));
                if let Some(reason) = refusal {
                    self.report_refusal(
                        &input.tool_use_id,
                        call.headline(&self.task),
                        reason,
                        progress,
                    );
                }
            }
            Err(_) => {
                let error = format!("Withy does not support this {subtype} request");
                let response = json!({ "subtype": "error", "request_id": id, "error": error });
                progress.send(json!({ "type": "control_response", "response": response }));
                progress.warn(error);
            }
        }
    }

    fn on_notice(&mut self, notice: Notice, progress: &mut Progress) {
        match notice {
            Notice::Init { session_id, mcp_servers } => {
                self.background.begin_turn();
                progress.session(session_id);
                for server in mcp_servers.iter().filter(|server| server.status == "failed") {
                    progress.warn_of_mcp_server(&server.name, "see `claude mcp list`");
                }
            }
            Notice::ApiRetry { error_status, error } => {
                let reason = match error_status {
                    Some(status) => format!("HTTP {status} ({error})"),
                    None => format!("no answer from the model ({error})"),
                };
                let cause = Cause::from_http_status(error_status);
                if !progress.retry(reason.clone(), cause) {
                    // Closing its input alone would leave it retrying.
                    progress.send(interrupt());
                    progress.fail(&reason, cause);
                }
            }
            Notice::PermissionDenied { tool_name, tool_use_id, message } => {
                let action = self.actions.remove(&tool_use_id);
                let action = action.unwrap_or_else(|| format!("use {tool_name}"));
                self.report_refusal(&tool_use_id, action, message, progress);
            }
            Notice::Informational { content, prevent_continuation: true } => {
                self.blocked_by_hook = Some(content);
            }
            Notice::BackgroundTasksChanged { tasks } => self.background.set_tasks(&tasks),
            Notice::SessionStateChanged { state } if state == "idle" => self.on_idle(progress),
            Notice::Informational { .. } | Notice::SessionStateChanged { .. } | Notice::Other => {}
        }
    }

    fn on_idle(&self, progress: &mut Progress) {
        if self.background.is_finished() {
            progress.succeed();
        }
    }

    fn report_refusal(
        &mut self,
        call_id: &str,
        action: String,
        reason: String,
        progress: &mut Progress,
    ) {
        if self.reported.insert(call_id, ()).is_none() {
            progress.report(Event::Refused { action, reason });
        }
    }

    fn on_message(&mut self, content: Content, main_agent: bool, progress: &mut Progress) {
        for block in content.into_blocks() {
            match block {
                Block::Text { text } if main_agent => progress.report_message(text),
                Block::ToolUse { id, name, input } => {
                    let call = ToolCall::new(name, input, &self.task);
                    let mut action = call.headline(&self.task);
                    text::truncate(&mut action, MAX_DETAIL_BYTES);
                    self.actions.insert(&id, action);
                    progress.report(call.into_event());
                }
                _ => {}
            }
        }
    }

    fn on_result(&mut self, result: TurnResult, progress: &mut Progress) {
        progress.set_usage(self.meter.add_result(&result, self.task.used_before));
        for denial in result.permission_denials {
            let action =
                ToolCall::new(denial.tool_name, denial.tool_input, &self.task).headline(&self.task);
            let reason = "denied by Claude Code's permission settings".to_owned();
            self.report_refusal(&denial.tool_use_id, action, reason, progress);
        }

        let text = result.result.unwrap_or_else(|| result.errors.join("\n"));
        let reason = result.terminal_reason.unwrap_or_default();
        if reason.starts_with("aborted") {
            progress.interrupted();
        } else if result.is_error && !self.task_sent && text.starts_with(NO_CONVERSATION) {
            progress.fail_lost_session(&text);
        } else if result.is_error || result.subtype != "success" {
            let cause =
                self.model_error.unwrap_or(Cause::from_http_status(result.api_error_status));
            progress.fail(if text.is_empty() { &result.subtype } else { &text }, cause);
        } else if let Some(why) = early_stop_reason(&reason) {
            progress.fail(why, Cause::Other);
        } else if let Some(said) = self.blocked_by_hook.take()
            // A hook that runs once the model is done has blocked nothing.
            && reason != "stop_hook_prevented"
        {
            progress.fail_blocked(said.split("\n\nOriginal prompt:").next().unwrap_or_default());
        } else {
            // A slash command answers here alone.
            if progress.answer().is_empty() {
                progress.report_message(text);
            }
            progress.answer().finish_part();
            // A message that came too late to join the turn gets one of its own at once.
            self.results_to_come = self.results_to_come.min(progress.count_pending_steering());
            match self.results_to_come.checked_sub(1) {
                Some(rest) => self.results_to_come = rest,
                None if self.background.holds_result() => {}
                None => progress.succeed(),
            }
        }
    }
}

impl Protocol for Claude {
    type Ticket = Ticket;

    fn launch(&self) -> Launch {
        policy::launch(&self.task)
    }

    fn files(&self) -> Vec<(PathBuf, String)> {
        policy::files(&self.task)
    }

    fn start(&mut self, progress: &mut Progress) {
        match hook::request(&self.task) {
            Some(request) => progress.send(control(INITIALIZE, request)),
            None => progress.send(control(LIST_RULES, json!({}))),
        }
    }

    fn receive(&mut self, message: Value, progress: &mut Progress) -> serde_json::Result<()> {
        match from_value(message)? {
            Message::ControlResponse { response } => self.on_reply(response, progress)?,
            Message::ControlRequest { request_id, request } => {
                self.on_request(request_id, request, progress);
            }
            Message::ControlCancelRequest { request_id } => {
                progress.withdraw(|ticket| ticket.request_id == request_id);
            }
            Message::System(notice) => self.on_notice(notice, progress),
            // An error sent as an assistant message. The result repeats its text, but not its kind.
            Message::Assistant { error: Some(kind), parent_tool_use_id: None, .. } => {
                self.model_error = match kind.as_str() {
                    "authentication_failed" => Some(Cause::Unauthorized),
                    "rate_limit" => Some(Cause::RateLimited),
                    _ => None,
                };
            }
            Message::Assistant { message, parent_tool_use_id, .. } => {
                if let Some(tokens) = message.tokens() {
                    progress.set_usage(self.meter.add_message(&message.id, tokens));
                }
                self.on_message(message.content, parent_tool_use_id.is_none(), progress);
            }
            Message::User { message, uuid } => {
                progress.mark_delivered(|id, _| uuid.as_deref() == Some(id));
                // A message, or a hook's feedback, may follow what the model meant for its answer.
                progress.answer().finish_part();
                for block in message.content.into_blocks() {
                    if let Block::ToolResult { content, is_error } = block {
                        let output = content.map(Content::into_text).unwrap_or_default();
                        progress.report(Event::Finished { ok: is_error != Some(true), output });
                    }
                }
            }
            Message::Result(result) => self.on_result(result, progress),
            Message::RateLimitEvent { rate_limit_info } => {
                progress.set_limit(rate_limit_info.reached());
            }
            Message::Other => {}
        }
        Ok(())
    }

    fn is_awaited(text: &str) -> bool {
        // A result names its cost long before its type.
        [r#""type":"control_re"#, r#""type":"result""#, r#""total_cost_usd":"#]
            .iter()
            .any(|mark| text.contains(mark))
    }

    fn decide(&mut self, ticket: Ticket, decision: Decision, progress: &mut Progress) {
        let verdict = match decision {
            // No `updatedInput`: the input as it was read may have been cut short.
            Decision::Allow => json!({ "behavior": "allow" }),
            Decision::Deny { reason } => json!({ "behavior": "deny", "message": reason }),
            Decision::Answer(answers) => match ticket.questions {
                Some(input) => {
                    let input = question::answered(input, answers);
                    json!({ "behavior": "allow", "updatedInput": input })
                }
                None => json!({ "behavior": "deny", "message": answers.join("\n") }),
            },
        };
        progress.send(reply(ticket.request_id, verdict));
    }

    fn steer(&mut self, text: &str, progress: &mut Progress) -> bool {
        // A slash command joins no turn, and has no echo.
        if !self.task_sent || text.trim_start().starts_with('/') {
            return false;
        }
        let mut message = user_message(vec![text_block(text)]);
        message["uuid"] = progress.track_steering(text).into();
        progress.send(message);
        // Between turns, the message starts one, whose result replaces the last.
        if !self.background.begin_turn() {
            self.results_to_come += 1;
        }
        true
    }

    fn interrupt_message(&self) -> Option<Value> {
        // An idle session would give no result.
        (self.task_sent && !self.background.is_waiting()).then(interrupt)
    }

    fn has_lost_session(&self, stderr: &str) -> bool {
        !self.task_sent && stderr.contains(NO_CONVERSATION)
    }

    fn early_exit_hint(stderr: &str) -> Option<&'static str> {
        stderr.contains("cannot be used with root").then_some(
            "use write access with the allow rule `shell`, or run Withy as a user other than root",
        )
    }
}

/// Explains why a turn ended before the model was done, though its result says "success".
fn early_stop_reason(terminal_reason: &str) -> Option<&'static str> {
    match terminal_reason {
        "hook_stopped" => Some("a hook in its settings stopped the turn"),
        "tool_deferred" => Some("a hook in its settings deferred a tool call"),
        _ => None,
    }
}

/// Builds a control request with these fields. Its subtype serves as its id.
fn control(subtype: &str, mut request: Value) -> Value {
    request["subtype"] = subtype.into();
    json!({ "type": "control_request", "request_id": subtype, "request": request })
}

/// Builds an interrupt. It also drops queued steering messages, or each would start a turn.
fn interrupt() -> Value {
    control("interrupt", json!({ "cancel_queued": true }))
}

fn reply(id: Value, response: Value) -> Value {
    let response = json!({ "subtype": "success", "request_id": id, "response": response });
    json!({ "type": "control_response", "response": response })
}

fn user_message(content: Vec<Value>) -> Value {
    json!({ "type": "user", "message": { "role": "user", "content": content } })
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn attachment_block(attachment: &Attachment) -> Value {
    match &attachment.content {
        crate::Content::Text(text) => text_block(&attachment.quote(text)),
        crate::Content::Image { media_type, bytes } => {
            let data = BASE64_STANDARD.encode(bytes);
            let source = json!({ "type": "base64", "media_type": media_type, "data": data });
            json!({ "type": "image", "source": source })
        }
    }
}
