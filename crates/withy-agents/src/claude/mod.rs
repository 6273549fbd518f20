//! Claude Code, through its stream-json control protocol.
//!
//! Below full access, the task is sent only after the user's standing permissions have been listed
//! and overruled. A `result` ends the turn.

mod policy;
mod tool;
mod wire;

use serde_json::{Value, from_value, json};

use self::tool::ToolCall;
use self::wire::{Block, Content, ControlResponse, Message, Notice, Permission, TurnResult};
use crate::conversation::Protocol;
use crate::progress::Cause;
use crate::recent::Recent;
use crate::text::{self, DETAIL};
use crate::turn::Task;
use crate::{Access, Agent, Decision, Event, Launch, Usage};

/// A request's ticket is its id.
type Progress = crate::progress::Progress<Value>;

const LIST_RULES: &str = "list_permission_rules";
const APPLY_SETTINGS: &str = "apply_flag_settings";

#[derive(Debug)]
pub(crate) struct Claude {
    task: Task,
    task_sent: bool,
    model_error: Option<Cause>,
    /// The action of each tool call under way.
    actions: Recent<String, 64>,
    /// Tool calls that were asked about or reported as refused. The result lists them again.
    accounted: Recent<(), 16384>,
}

impl Claude {
    pub(crate) fn new(task: Task) -> Self {
        let (actions, accounted) = (Recent::new(), Recent::new());
        Self { task, task_sent: false, model_error: None, actions, accounted }
    }

    fn send_task(&mut self, progress: &mut Progress) {
        let content = [json!({ "type": "text", "text": self.task.text })];
        progress.send(json!({ "type": "user", "message": { "role": "user", "content": content } }));
        self.task_sent = true;
    }

    fn answered(
        &mut self,
        reply: ControlResponse,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        match (reply.request_id.as_str(), reply.error) {
            _ if self.task_sent => {}
            (LIST_RULES | APPLY_SETTINGS, Some(error)) => {
                progress.misunderstand(&format!("cannot be held to the job's access: {error}"));
            }
            (LIST_RULES, None) => {
                let settings = policy::overrule(from_value(reply.response)?, &self.task, progress);
                progress.send(control(APPLY_SETTINGS, json!({ "settings": settings })));
            }
            (APPLY_SETTINGS, None) => self.send_task(progress),
            _ => {}
        }
        Ok(())
    }

    fn requested(&mut self, id: Value, request: Value, progress: &mut Progress) {
        let subtype = request["subtype"].to_string();
        let Ok(Permission::CanUseTool { tool_name, input, tool_use_id }) = from_value(request)
        else {
            let error = format!("Withy does not support this {subtype} request");
            let response = json!({ "subtype": "error", "request_id": id, "error": error });
            progress.send(json!({ "type": "control_response", "response": response }));
            return progress.warn(error);
        };
        self.accounted.insert(&tool_use_id, ());
        let call = ToolCall::new(tool_name, input, &self.task);
        progress.ask(id, call.action(), crate::Subject::Other, call.remedy(&self.task));
    }

    fn noticed(&mut self, notice: Notice, progress: &mut Progress) {
        match notice {
            Notice::Init { session_id } => progress.session(session_id),
            Notice::ApiRetry { error_status, error } => {
                let reason = match error_status {
                    Some(status) => format!("HTTP {status} ({error})"),
                    None => format!("no answer from the model ({error})"),
                };
                let cause = Cause::of_http(error_status);
                if !progress.retry(reason.clone(), cause) {
                    // Closing its input alone would leave it retrying.
                    progress.send(control("interrupt", json!({})));
                    progress.fail(&reason, cause);
                }
            }
            Notice::PermissionDenied { tool_name, tool_use_id, message } => {
                let action = self.actions.remove(&tool_use_id);
                let action = action.unwrap_or_else(|| format!("use {tool_name}"));
                self.refused(&tool_use_id, action, message, progress);
            }
            Notice::Other => {}
        }
    }

    fn refused(&mut self, call_id: &str, action: String, reason: String, progress: &mut Progress) {
        if self.accounted.insert(call_id, ()).is_none() {
            progress.report(Event::Refused { action, reason });
        }
    }

    fn spoke(&mut self, content: Content, main_agent: bool, progress: &mut Progress) {
        for block in content.into_blocks() {
            match block {
                Block::Text { text } if main_agent => progress.say(text),
                Block::ToolUse { id, name, input } => {
                    let call = ToolCall::new(name, input, &self.task);
                    let mut action = call.action();
                    text::clip(&mut action, DETAIL);
                    self.actions.insert(&id, action);
                    progress.report(call.into_event());
                }
                _ => {}
            }
        }
    }

    fn ended(&mut self, result: TurnResult, progress: &mut Progress) {
        for denial in result.permission_denials {
            let action = ToolCall::new(denial.tool_name, denial.tool_input, &self.task).action();
            let reason = "denied by Claude Code's permission settings".to_owned();
            self.refused(&denial.tool_use_id, action, reason, progress);
        }
        if !result.model_usage.is_empty() {
            let by_model = result.model_usage.into_values().map(Usage::from);
            progress.set_usage(Usage::total(by_model, result.total_cost_usd));
        }

        let text = result.result.unwrap_or_else(|| result.errors.join("\n"));
        if result.terminal_reason.is_some_and(|reason| reason.starts_with("aborted")) {
            progress.interrupted();
        } else if result.is_error || result.subtype != "success" {
            let cause = self.model_error.unwrap_or(Cause::of_http(result.api_error_status));
            progress.fail(if text.is_empty() { &result.subtype } else { &text }, cause);
        } else {
            // A slash command answers here alone.
            if !progress.has_answer() {
                progress.say(text);
            }
            progress.succeed();
        }
    }
}

impl Protocol for Claude {
    type Ticket = Value;

    fn launch(&self) -> Launch {
        policy::launch(&self.task)
    }

    fn start(&mut self, progress: &mut Progress) {
        match self.task.access {
            Access::Read | Access::Write => progress.send(control(LIST_RULES, json!({}))),
            Access::Full => self.send_task(progress),
        }
    }

    fn receive(&mut self, message: Value, progress: &mut Progress) -> serde_json::Result<()> {
        match from_value(message)? {
            Message::ControlResponse { response } => self.answered(response, progress)?,
            Message::ControlRequest { request_id, request } => {
                self.requested(request_id, request, progress);
            }
            Message::System(notice) => self.noticed(notice, progress),
            // An error dressed as the model's words. The result repeats it, but not its kind.
            Message::Assistant { error: Some(kind), parent_tool_use_id: None, .. } => {
                self.model_error = match kind.as_str() {
                    "authentication_failed" => Some(Cause::Unauthorized),
                    "rate_limit" => Some(Cause::RateLimited),
                    _ => None,
                };
            }
            Message::Assistant { message, parent_tool_use_id, .. } => {
                self.spoke(message.content, parent_tool_use_id.is_none(), progress);
            }
            Message::User { message } => {
                for block in message.content.into_blocks() {
                    if let Block::ToolResult { content, is_error } = block {
                        let output = content.map(Content::into_text).unwrap_or_default();
                        progress.report(Event::Finished { ok: is_error != Some(true), output });
                    }
                }
            }
            Message::Result(result) => self.ended(result, progress),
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

    fn decide(&mut self, id: Value, decision: Decision, progress: &mut Progress) {
        let verdict = match decision {
            // No `updatedInput`: the input as it was read may have been cut short.
            Decision::Allow => json!({ "behavior": "allow" }),
            Decision::Deny { reason } => json!({ "behavior": "deny", "message": reason }),
        };
        let response = json!({ "subtype": "success", "request_id": id, "response": verdict });
        progress.send(json!({ "type": "control_response", "response": response }));
    }

    fn interruption(&self) -> Option<Value> {
        self.task_sent.then(|| control("interrupt", json!({})))
    }

    fn early_exit_hint(stderr: &str) -> Option<&'static str> {
        stderr
            .contains("cannot be used with root")
            .then_some("use `--access write --allow shell`, or run Withy as another user than root")
    }
}

/// A control request with these fields. Its subtype serves as its id.
fn control(subtype: &str, mut request: Value) -> Value {
    request["subtype"] = subtype.into();
    json!({ "type": "control_request", "request_id": subtype, "request": request })
}
