//! Any agent that speaks version 1 of the Agent Client Protocol: JSON-RPC, one message per line.
//!
//! The protocol has no access levels. So each known agent is started in a way that makes it ask
//! about all that matters, and the driver itself allows what the job's access covers.
//!
//! One call is under way at a time. The reply to the last prompt ends the turn.

mod action;
mod activity;
mod ask;
mod call;
mod permission;
mod policy;
mod prompt;
mod stop_reason;
mod usage;
mod user_rules;

use std::mem;
use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    CancelNotification, Error, Implementation, InitializeRequest, InitializeResponse,
    LoadSessionRequest, LoadSessionResponse, NewSessionRequest, NewSessionResponse, PromptRequest,
    PromptResponse, ResumeSessionRequest, ResumeSessionResponse, SessionId, StopReason,
    ToolCallUpdate,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use self::activity::Activity;
use self::ask::AskRules;
use self::permission::{Denials, Ticket};
use self::usage::UsageMeter;
use crate::conversation::Protocol;
use crate::progress::Cause;
use crate::turn::Task;
use crate::{Agent, Decision, Launch};

type Progress = crate::progress::Progress<Ticket>;

/// How often a turn is resumed after a denial, so that a model that keeps asking comes to an end.
const MAX_FOLLOW_UPS: u32 = 20;
const MAX_DEFERRED: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
enum Method {
    #[serde(rename = "initialize")]
    Initialize,
    #[serde(rename = "session/new")]
    New,
    #[serde(rename = "session/load")]
    Load,
    /// Like `Load`, without a replay of the history.
    #[serde(rename = "session/resume")]
    Resume,
    /// A method that no agent knows. Its error reply proves that all earlier messages have arrived.
    #[serde(rename = "_withy/ping")]
    Ping,
    #[serde(rename = "session/set_config_option")]
    SetOption,
    /// Replaces `SetOption` for agents without config options.
    #[serde(rename = "session/set_model")]
    SetModel,
    #[serde(rename = "session/prompt")]
    Prompt,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Error>,
}

#[derive(Debug)]
pub(crate) struct Acp {
    agent: Agent,
    task: Task,
    /// The pending call, whose id is `calls_made`.
    awaited: Method,
    calls_made: u64,
    session: SessionId,
    /// The calls still to make before the prompt.
    settings: Vec<(Method, Value)>,
    /// Whether replayed history has arrived since the last call.
    is_replaying: bool,
    /// Requests that arrived before their arguments.
    deferred: Vec<(Ticket, ToolCallUpdate)>,
    follow_ups: u32,
    activity: Activity,
    ask_rules: AskRules,
    denials: Denials,
    meter: UsageMeter,
}

impl Acp {
    pub(crate) fn new(agent: Agent, task: Task) -> Self {
        Self {
            agent,
            meter: UsageMeter::new(agent, task.used_before),
            ask_rules: AskRules::new(agent, &task),
            session: SessionId::new(task.session.clone().unwrap_or_default()),
            task,
            awaited: Method::Initialize,
            calls_made: 0,
            settings: Vec::new(),
            is_replaying: false,
            deferred: Vec::new(),
            follow_ups: 0,
            activity: Activity::new(agent),
            denials: Denials::default(),
        }
    }

    fn call(&mut self, method: Method, params: impl Serialize, progress: &mut Progress) {
        let params = match serde_json::to_value(params) {
            Ok(params) => params,
            Err(error) => return progress.fail(&error.to_string(), Cause::Other),
        };
        self.calls_made += 1;
        self.awaited = method;
        self.is_replaying = false;
        let id = self.calls_made;
        progress.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
    }

    fn on_reply(&mut self, result: Value, progress: &mut Progress) -> serde_json::Result<()> {
        match self.awaited {
            Method::Initialize => self.open_session(from_value(result)?, progress),
            Method::New => {
                let reply: NewSessionResponse = from_value(result)?;
                self.session = reply.session_id;
                self.on_session_opened(
                    reply.config_options.as_deref().unwrap_or_default(),
                    progress,
                );
            }
            Method::Load => {
                let reply: Option<LoadSessionResponse> = from_value(result)?;
                let options = reply.and_then(|reply| reply.config_options);
                // Gemini answers first, and replays the history afterwards.
                self.is_replaying = self.agent == Agent::Gemini;
                self.on_session_opened(&options.unwrap_or_default(), progress);
            }
            Method::Resume => {
                let reply: Option<ResumeSessionResponse> = from_value(result)?;
                let options = reply.and_then(|reply| reply.config_options);
                self.on_session_opened(&options.unwrap_or_default(), progress);
            }
            Method::Ping | Method::SetOption | Method::SetModel => self.proceed(progress),
            Method::Prompt => self.on_prompt_reply(from_value(result)?, progress),
        }
        Ok(())
    }

    fn open_session(&mut self, reply: InitializeResponse, progress: &mut Progress) {
        let name = self.agent.name();
        let capabilities = reply.agent_capabilities;
        let cwd = self.task.cwd.clone();
        if reply.protocol_version != ProtocolVersion::V1 {
            let version = reply.protocol_version;
            progress.fail_protocol(&format!("speaks version {version} of the protocol, not 1"));
        } else if prompt::has_images(&self.task) && !capabilities.prompt_capabilities.image {
            progress.fail_with(format!("{name} does not take images"), Some("attach text only"));
        } else if self.task.session.is_none() {
            self.call(Method::New, NewSessionRequest::new(cwd), progress);
        } else if capabilities.load_session {
            self.call(Method::Load, LoadSessionRequest::new(self.session.clone(), cwd), progress);
        } else if capabilities.session_capabilities.resume.is_some() {
            let request = ResumeSessionRequest::new(self.session.clone(), cwd);
            self.call(Method::Resume, request, progress);
        } else {
            progress.fail_lost_session("it can neither load nor resume a session");
        }
    }

    fn on_session_opened(&mut self, options: &[policy::Setting], progress: &mut Progress) {
        progress.session(self.session.to_string());
        self.settings = policy::settings(self.agent, &self.task, &self.session, options);
        self.proceed(progress);
    }

    /// Makes the next setup call, or sends the task.
    fn proceed(&mut self, progress: &mut Progress) {
        if self.is_replaying && self.agent == Agent::Gemini {
            self.call(Method::Ping, json!({}), progress);
        } else if let Some((method, params)) = self.settings.pop() {
            self.call(method, params, progress);
        } else {
            let request = PromptRequest::new(self.session.clone(), prompt::blocks(&self.task));
            self.call(Method::Prompt, request, progress);
        }
    }

    fn on_prompt_reply(&mut self, reply: PromptResponse, progress: &mut Progress) {
        self.meter.add_reply(Some(&reply));
        self.report_usage(progress);
        // Without usage, the model was never called.
        if reply.usage.is_none()
            && let Some(warning) = self.activity.take_warning()
        {
            return progress.fail_blocked(&warning);
        }
        let error_text = self.activity.finish(progress);
        match (reply.stop_reason, error_text) {
            _ if progress.is_stopping() => progress.interrupted(),
            (_, Some(text)) => progress.fail(&text, stop_reason::cause_in(&text)),
            // An agent may call it a cancellation when it stops at a rejection.
            (StopReason::EndTurn | StopReason::Cancelled, _) if self.denials.are_pending() => {
                self.follow_up(progress);
            }
            (StopReason::EndTurn, _) if self.agent == Agent::Gemini => {
                progress.succeed_unless_idle()
            }
            (StopReason::EndTurn, _) => progress.succeed(),
            (StopReason::Cancelled, _) => progress.interrupted(),
            (reason, _) => progress.fail(stop_reason::describe(reason), Cause::Other),
        }
    }

    fn report_usage(&self, progress: &mut Progress) {
        if let Some(usage) = self.meter.used() {
            progress.set_usage(usage);
        }
    }

    fn follow_up(&mut self, progress: &mut Progress) {
        if self.follow_ups == MAX_FOLLOW_UPS {
            let detail = format!("it was denied again after {MAX_FOLLOW_UPS} explanations");
            return progress.fail(&detail, Cause::Other);
        }
        self.follow_ups += 1;
        // The follow-up asks for the whole answer again.
        progress.answer().mark_commentary();
        let request =
            PromptRequest::new(self.session.clone(), vec![self.denials.take_prompt().into()]);
        self.call(Method::Prompt, request, progress);
    }

    fn on_error(&mut self, error: &Error, progress: &mut Progress) {
        if self.awaited == Method::Ping {
            return self.proceed(progress);
        }
        self.meter.add_reply(None);
        self.report_usage(progress);
        self.activity.finish(progress);
        let (text, cause) = stop_reason::explain(error);
        match self.awaited {
            _ if progress.is_stopping() => progress.interrupted(),
            Method::Load | Method::Resume if stop_reason::is_session_missing(error) => {
                progress.fail_lost_session(&text);
            }
            Method::Load | Method::Resume if cause == Cause::Other => {
                progress.fail(&format!("it cannot load the conversation: {text}"), cause);
            }
            Method::SetOption | Method::SetModel => {
                progress.fail(&format!("it does not take the job's model or mode: {text}"), cause);
            }
            _ => progress.fail(&text, cause),
        }
    }

    fn on_request(&mut self, id: Value, method: &str, params: Value, progress: &mut Progress) {
        if method != "session/request_permission" {
            // OpenCode offers each allowed edit to its client, and then makes it anyway.
            if method != "fs/write_text_file" || self.agent != Agent::Opencode {
                progress.warn(format!("Withy does not support the request {method}"));
            }
            return reply(&id, Err(Error::method_not_found()), progress);
        }
        match from_value(params) {
            Ok(request) => {
                let (ticket, update) = Ticket::new(id, request);
                self.deferred.push((ticket, update));
                self.judge(progress);
            }
            Err(error) => {
                progress.warn(format!("declined a request that cannot be read: {error}"));
                reply(&id, Err(Error::invalid_params()), progress);
            }
        }
    }

    /// Handles the waiting requests whose actions are now known.
    fn judge(&mut self, progress: &mut Progress) {
        let is_full = self.deferred.len() > MAX_DEFERRED;
        for (ticket, update) in mem::take(&mut self.deferred) {
            if progress.is_stopping() {
                ticket.cancel(progress);
            } else if self.activity.awaits_arguments(&update) && !is_full {
                self.deferred.push((ticket, update));
            } else {
                let (action, details) =
                    self.activity.on_permission_request(update, &self.task, progress);
                if let Some((ticket, decision)) =
                    ticket.judge(action, &details, &self.ask_rules, &self.task, progress)
                {
                    self.decide(ticket, decision, progress);
                }
            }
        }
    }

    fn on_notification(
        &mut self,
        method: &str,
        mut params: Value,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        match method {
            "session/update" if self.awaited != Method::Prompt => self.is_replaying = true,
            "session/update" => {
                let is_main = params["sessionId"] == *self.session.0;
                let update = params.get_mut("update").map(Value::take).unwrap_or_default();
                if is_main {
                    self.meter.add_update(&update);
                    self.report_usage(progress);
                }
                self.activity.on_update(update, is_main, &self.task, progress)?;
                self.judge(progress);
            }
            "$/cancel_request" => {
                for ticket in progress.withdraw(|ticket| ticket.answers(&params["requestId"])) {
                    ticket.cancel(progress);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Protocol for Acp {
    type Ticket = Ticket;

    fn launch(&self) -> Launch {
        policy::launch(self.agent, &self.task)
    }

    fn files(&self) -> Vec<(PathBuf, String)> {
        policy::files(self.agent, &self.task)
    }

    fn start(&mut self, progress: &mut Progress) {
        let client = Implementation::new("withy", env!("CARGO_PKG_VERSION"));
        let request = InitializeRequest::new(ProtocolVersion::V1).client_info(client);
        self.call(Method::Initialize, request, progress);
    }

    fn receive(&mut self, message: Value, progress: &mut Progress) -> serde_json::Result<()> {
        let Envelope { id, method, params, result, error } = from_value(message)?;
        match (method, id, error) {
            (Some(method), Some(id), _) => self.on_request(id, &method, params, progress),
            (Some(method), None, _) => self.on_notification(&method, params, progress)?,
            (None, Some(id), _) if id != self.calls_made => {}
            (None, Some(_), None) => self.on_reply(result, progress)?,
            // An error without an id means that the agent could not read a call, and will never
            // answer it.
            (None, _, Some(error)) => self.on_error(&error, progress),
            (None, None, None) => {}
        }
        Ok(())
    }

    fn is_awaited(text: &str) -> bool {
        let header = text.split_once(r#""params""#).map_or(text, |(header, _)| header);
        let marks = [r#""id""#, r#""result""#, "request_permission"];
        header.trim_start().starts_with('{') && marks.iter().any(|mark| header.contains(mark))
    }

    fn skipped(&mut self, progress: &mut Progress) {
        self.activity.abandon_arguments();
        self.judge(progress);
    }

    fn decide(&mut self, ticket: Ticket, decision: Decision, progress: &mut Progress) {
        ticket.reply(decision, &mut self.denials, progress);
    }

    fn interrupted(&mut self, progress: &mut Progress) {
        // The agent may wait for its requests before it stops.
        self.judge(progress);
        for ticket in progress.withdraw(|_| true) {
            ticket.cancel(progress);
        }
    }

    fn interrupt_message(&self) -> Option<Value> {
        let params = CancelNotification::new(self.session.clone());
        (self.awaited == Method::Prompt)
            .then(|| json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": params }))
    }

    fn early_exit_hint(_: &str) -> Option<&'static str> {
        None
    }
}

fn reply(id: &Value, answer: Result<Value, Error>, progress: &mut Progress) {
    progress.send(match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
    });
}
