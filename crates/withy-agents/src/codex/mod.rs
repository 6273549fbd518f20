//! Codex, through `codex app-server`: JSON-RPC with one message per line.
//!
//! A few calls, each sent when the one before is answered, start the turn. Sub-agents run as other
//! threads on the same connection: their actions and requests count, and the turn waits for them. One of
//! Withy's turns is several of Codex's if a refused review interrupts it, a question outlasts it,
//! or the model has set itself a goal.

mod activity;
mod approval;
mod deny;
mod goal;
pub(crate) mod limit;
pub(crate) mod policy;
pub(crate) mod profile;
mod question;
mod review;
mod usage;
mod wire;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use self::activity::Activity;
pub(crate) use self::activity::without_shell;
use self::approval::Ticket;
use self::goal::Goal;
use self::profile::Profile;
use self::question::Questions;
use self::review::Reviews;
use self::usage::UsageMeter;
use self::wire::{
    CallError, ConfigWarning, EndedTurn, Envelope, ErrorNotice, HookCompleted, Item, ItemNotice,
    LimitsUpdated, McpServerStatus, ThreadStarted, TokenUsageUpdated, TurnCompleted, TurnStarted,
    TurnStatus,
};
pub(crate) use self::wire::{ErrorMessage, Tokens};
use crate::config::merged;
use crate::conversation::Protocol;
use crate::progress::Cause;
use crate::turn::Task;
use crate::{Agent, Content, Decision, Launch};

type Progress = crate::progress::Progress<Ticket>;

/// Codex's message for a thread that it no longer has.
pub(crate) const NO_THREAD: &str = "no rollout found";

/// The calls whose replies matter. Only one is pending at a time, so its name serves as its id.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Call {
    #[serde(rename = "initialize")]
    Initialize,
    #[serde(rename = "config/read")]
    ReadConfig,
    #[serde(rename = "hooks/list")]
    ListHooks,
    #[serde(rename = "thread/start")]
    StartThread,
    #[serde(rename = "thread/resume")]
    ResumeThread,
    #[serde(rename = "turn/start")]
    StartTurn,
}

impl Call {
    fn with(self, params: Value) -> Value {
        json!({ "id": self, "method": self, "params": params })
    }
}

/// The state of the main thread's turn.
#[derive(Debug, PartialEq)]
enum Phase {
    /// Nothing shows yet that this Codex has an app server.
    Initializing,
    Starting,
    Running(String),
    /// The turn has ended, and refused reviews or questions wait for their decisions.
    Paused,
    /// The turn has ended, but sub-agents still work, or Codex is about to start another for its
    /// goal.
    Continuing,
}

#[derive(Debug)]
pub(crate) struct Codex {
    task: Task,
    thread: Option<String>,
    phase: Phase,
    /// Whether Codex has accepted the hook for deny rules.
    has_hook: bool,
    /// The message of a user's hook that kept a prompt from the model.
    blocked_by_hook: Option<String>,
    profile: Option<Profile>,
    /// The `developer_instructions` in the user's config.
    user_instructions: String,
    goal: Goal,
    /// The threads of the sub-agents that are in a turn.
    sub_agents: BTreeSet<String>,
    activity: Activity,
    reviews: Reviews,
    questions: Questions,
    meter: UsageMeter,
}

impl Codex {
    pub(crate) fn new(task: Task) -> Self {
        Self {
            task,
            thread: None,
            phase: Phase::Initializing,
            has_hook: false,
            blocked_by_hook: None,
            profile: None,
            user_instructions: String::new(),
            goal: Goal::default(),
            sub_agents: BTreeSet::new(),
            activity: Activity::new(),
            reviews: Reviews::new(),
            questions: Questions::default(),
            meter: UsageMeter::new(),
        }
    }

    fn on_reply(
        &mut self,
        call: Call,
        result: Value,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        match call {
            Call::Initialize => {
                self.phase = Phase::Starting;
                progress.send(json!({ "method": "initialized" }));
                let cwd = self.task.cwd.to_string_lossy();
                progress.send(Call::ReadConfig.with(json!({ "cwd": cwd })));
            }
            Call::ReadConfig => self.configure(&result["config"], progress),
            Call::ListHooks => {
                self.open_thread(from_value(result).ok().and_then(deny::trust), progress);
            }
            Call::StartThread | Call::ResumeThread => {
                let ThreadStarted { thread } = from_value(result)?;
                if !self.has_hook && !self.task.rules.deny.is_empty() {
                    progress
                        .warn("Codex runs no hooks, so deny rules hold only where it asks".into());
                }
                progress.session(thread.id.clone());
                self.thread = Some(thread.id);
                self.start_turn(self.input(), progress);
            }
            Call::StartTurn => {
                self.phase = Phase::Running(from_value::<TurnStarted>(result)?.turn.id);
                if self.reviews.are_pending() {
                    self.interrupt_message().into_iter().for_each(|message| progress.send(message));
                }
                self.send_decisions(progress);
            }
        }
        Ok(())
    }

    fn on_error(&mut self, call: Call, error: CallError, progress: &mut Progress) {
        match call {
            Call::ReadConfig => return self.configure(&merged(&self.task.agent_config), progress),
            Call::ResumeThread if error.message.contains(NO_THREAD) => {
                return progress.fail_lost_session(&error.message);
            }
            Call::ListHooks => return self.open_thread(None, progress),
            Call::Initialize => progress.try_instead(Agent::CodexExec),
            Call::StartThread | Call::ResumeThread if error.is_protocol_error() => {
                progress.try_instead(Agent::CodexExec);
            }
            _ => {}
        }
        progress.fail(&error.message, Cause::Other);
    }

    fn configure(&mut self, config: &Value, progress: &mut Progress) {
        self.profile = match Profile::for_task(config, &self.task) {
            Ok(profile) => profile,
            Err(problem) => return progress.fail(&problem, Cause::Other),
        };
        self.user_instructions =
            config["developer_instructions"].as_str().unwrap_or_default().into();
        if self.task.rules.deny.is_empty() {
            self.open_thread(None, progress);
        } else {
            progress.send(Call::ListHooks.with(json!({})));
        }
    }

    fn open_thread(&mut self, hook_state: Option<Value>, progress: &mut Progress) {
        self.has_hook = hook_state.is_some();
        let call = if self.task.session.is_some() { Call::ResumeThread } else { Call::StartThread };
        let task = &self.task;
        let profile = self.profile.as_ref();
        progress.send(call.with(policy::thread(
            task,
            profile,
            &self.user_instructions,
            hook_state,
        )));
    }

    fn input(&self) -> Vec<Value> {
        let attached = self.task.attachments.iter().map(|each| match &each.content {
            Content::Text(text) => text_input(&each.quote(text)),
            Content::Image { .. } => {
                json!({ "type": "localImage", "path": each.path.to_string_lossy() })
            }
        });
        let reminder = self.task.late_instructions().map(|text| text_input(&text));
        reminder.into_iter().chain(attached).chain([text_input(&self.task.text)]).collect()
    }

    fn start_turn(&mut self, input: Vec<Value>, progress: &mut Progress) {
        self.phase = Phase::Starting;
        let mut params = json!({ "threadId": self.thread, "input": input });
        // A resumed thread would run where its last turn did.
        if self.task.session.is_some() {
            params["cwd"] = self.task.cwd.to_string_lossy().into();
        }
        progress.send(Call::StartTurn.with(params));
    }

    fn on_notification(
        &mut self,
        method: &str,
        params: Value,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        let main = self.thread.as_ref().is_some_and(|thread| params["threadId"] == **thread);
        match method {
            "item/started" => {
                self.activity.on_item_started(from_value(params)?, &self.task, progress)
            }
            "item/completed" => self.completed(from_value(params)?, main, progress),
            "rawResponseItem/completed" => {
                self.activity.on_raw_item(from_value(params)?, &self.task, progress)
            }
            "hook/completed" => self.on_hook(from_value(params)?, main, progress),
            "thread/goal/updated" if main => self.goal.update(&params)?,
            "thread/goal/cleared" if main => self.goal = Goal::None,
            "turn/started" if main && matches!(self.phase, Phase::Continuing | Phase::Paused) => {
                self.phase = Phase::Running(from_value::<TurnStarted>(params)?.turn.id);
                self.send_decisions(progress);
            }
            "item/autoApprovalReview/completed" => self.on_review(params, main, progress)?,
            "serverRequest/resolved" => {
                let id = &params["requestId"];
                progress.withdraw(|it| matches!(it, Ticket::Callback(asked) if asked.id == *id));
            }
            "thread/tokenUsage/updated" => {
                let TokenUsageUpdated { thread_id, token_usage } = from_value(params)?;
                // A resumed thread first reports the usage of its earlier turns.
                if self.thread.is_none() || (main && self.phase == Phase::Starting) {
                    self.meter.set_baseline(&thread_id, token_usage);
                } else {
                    progress.set_usage(self.meter.add(&thread_id, token_usage));
                }
            }
            // The error for a usage limit comes after this.
            "account/rateLimits/updated" => {
                progress.set_limit(from_value::<LimitsUpdated>(params)?.reached());
            }
            "mcpServer/startupStatus/updated" if params["status"] == "failed" => {
                let McpServerStatus { name, error } = from_value(params)?;
                progress.warn_of_mcp_server(&name, error.as_deref().unwrap_or("it gave no reason"));
            }
            "error" => self.model_failed(from_value(params)?, main, progress),
            "warning" => progress.warn(from_value::<ErrorMessage>(params)?.message),
            "configWarning" => progress.warn(from_value::<ConfigWarning>(params)?.summary),
            "turn/started" if !main && self.thread.is_some() => {
                self.sub_agents.extend(params["threadId"].as_str().map(str::to_owned));
            }
            "turn/completed" if !main => self.sub_agent_ended(&params["threadId"], progress),
            "turn/completed" if main => {
                self.turn_ended(from_value::<TurnCompleted>(params)?.turn, progress);
            }
            _ => {}
        }
        Ok(())
    }

    fn completed(&mut self, mut notice: ItemNotice<Item>, main: bool, progress: &mut Progress) {
        let asked = match &mut notice.item {
            Item::AgentMessage { questions, .. } if main => questions.take().unwrap_or_default(),
            _ => Vec::new(),
        };
        self.activity.completed(notice, main, &self.task, progress);
        if !asked.is_empty() {
            self.questions.ask(asked, progress);
        }
    }

    fn on_hook(&mut self, notice: HookCompleted, main: bool, progress: &mut Progress) {
        if main && notice.run.has_blocked_prompt() {
            self.blocked_by_hook = Some(format!("a hook blocked it: {}", notice.run.text()));
        } else if main && notice.run.event_name == "stop" {
            // It may send the model back to work after its answer.
            progress.answer().finish_part();
        }
        self.activity.on_hook(notice, &self.task, progress);
    }

    fn sub_agent_ended(&mut self, thread: &Value, progress: &mut Progress) {
        self.sub_agents.retain(|other| thread != other);
        if self.phase == Phase::Continuing && self.sub_agents.is_empty() {
            self.turn_ended(EndedTurn { status: TurnStatus::Completed, error: None }, progress);
        }
    }

    /// Ends the turn if it can, after Codex has completed one and nothing waits for a decision.
    fn finish_if_idle(&mut self, progress: &mut Progress) {
        if let Some(said) = &self.blocked_by_hook {
            progress.fail_blocked(said);
        } else if let Some((reason, cause)) = self.goal.failure() {
            progress.fail(reason, cause);
        } else if self.goal != Goal::Active && self.sub_agents.is_empty() {
            progress.succeed();
        } else if progress.is_stopping() {
            progress.interrupted();
        } else {
            self.phase = Phase::Continuing;
        }
    }

    fn on_review(
        &mut self,
        params: Value,
        main: bool,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        let of_sub_agent = (!main).then(|| interrupt(&params["threadId"], &params["turnId"]));
        let notice = from_value(params)?;
        progress.set_usage(self.meter.add_uncounted());
        if self.reviews.completed(notice, main, &mut self.activity, &self.task, progress) {
            let messages = of_sub_agent.into_iter().chain(self.interrupt_message());
            messages.for_each(|message| progress.send(message));
        }
        Ok(())
    }

    fn turn_ended(&mut self, turn: EndedTurn, progress: &mut Progress) {
        if self.reviews.are_pending() && !progress.is_stopping() {
            self.phase = Phase::Paused;
            progress.answer().mark_commentary();
            progress.return_pending_steering();
            return self.send_decisions(progress);
        }
        progress.answer().finish_part();
        // Codex withdraws its requests only after this message.
        let is_completed = matches!(turn.status, TurnStatus::Completed);
        let works_on = |thread: &str| is_completed && self.sub_agents.contains(thread);
        progress.withdraw(|ticket| match ticket {
            Ticket::Callback(callback) => !callback.thread().is_some_and(works_on),
            Ticket::Review(_) => true,
            Ticket::Questions(_) => false,
        });
        if !is_completed {
            // Having failed at its first call of the model, it has used nothing.
            progress.set_usage(self.meter.used());
        } else if self.questions.are_pending() && !progress.is_stopping() {
            self.phase = Phase::Paused;
            // Messages that came too late for this turn must not wait for the answers.
            self.questions.keep(progress.take_pending_steering());
            return self.send_decisions(progress);
        }
        self.questions.withdraw(progress);
        match (turn.status, turn.error) {
            (TurnStatus::Completed, _) if !self.reviews.are_pending() => {
                self.finish_if_idle(progress)
            }
            (_, Some(error)) => limit::fail(error.text(), error.cause(), progress),
            (TurnStatus::Failed, None) => progress.fail("it gave no reason", Cause::Other),
            (_, None) => progress.interrupted(),
        }
    }

    /// Sends the decisions and replies so far, and continues the thread if its turn has ended.
    fn send_decisions(&mut self, progress: &mut Progress) {
        if progress.is_stopping() {
            return;
        }
        if self.phase != Phase::Paused {
            if let Some(replies) = self.questions.take_replies()
                && !self.steer(&replies, progress)
            {
                self.questions.keep([replies]);
            }
            return;
        }
        let decisions = self.reviews.take_message();
        if self.reviews.are_pending() {
            return;
        }
        let replies = self.questions.take_replies();
        if let Some(replies) = &replies {
            // They come back to the caller if the turn cannot be started.
            progress.track_steering(replies);
        }
        let input: Vec<_> = replies.iter().chain(&decisions).map(|text| text_input(text)).collect();
        if input.is_empty() { progress.wait() } else { self.start_turn(input, progress) }
    }

    fn model_failed(&self, notice: ErrorNotice, main: bool, progress: &mut Progress) {
        let ErrorNotice { error, will_retry } = notice;
        if will_retry {
            if !progress.retry(error.text().to_owned(), error.cause()) {
                progress.fail(error.text(), error.cause());
            }
        } else if !main {
            // The main thread's error comes again with the end of its turn.
            progress.warn(format!("a sub-agent failed: {}", error.text()));
        }
    }
}

impl Protocol for Codex {
    type Ticket = Ticket;

    fn launch(&self) -> Launch {
        let program = Agent::Codex.name().into();
        let mut launch = Launch { program, args: vec!["app-server".into()], ..Launch::default() };
        let mut config = self.task.inherited.settings.clone();
        deny::add_hook(&self.task.rules.deny, &mut config, &mut launch);
        launch.args.extend(policy::overrides(&config));
        launch
    }

    fn start(&mut self, progress: &mut Progress) {
        progress.send(Call::Initialize.with(json!({
            "clientInfo": { "name": "withy", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": { "experimentalApi": true },
        })));
    }

    fn receive(&mut self, message: Value, progress: &mut Progress) -> serde_json::Result<()> {
        let Envelope { id, method, params, result, error } = from_value(message)?;
        match (method, id) {
            (Some(method), Some(id)) => {
                approval::on_request(id, &method, params, &self.task, &mut self.activity, progress);
            }
            (Some(method), None) => self.on_notification(&method, params, progress)?,
            (None, Some(id)) => match (Call::deserialize(&id), error) {
                (Ok(call), None) => self.on_reply(call, result, progress)?,
                (Ok(call), Some(error)) => self.on_error(call, error, progress),
                (Err(_), Some(_)) => progress.mark_undelivered(id.as_str().unwrap_or_default()),
                (Err(_), None) => {}
            },
            (None, None) => {}
        }
        Ok(())
    }

    fn is_awaited(text: &str) -> bool {
        let header = text.split_once(r#""params""#).map_or(text, |(header, _)| header);
        header.contains(r#""id":"#) || header.contains(r#""turn/completed""#)
    }

    fn decide(&mut self, ticket: Ticket, decision: Decision, progress: &mut Progress) {
        match ticket {
            Ticket::Callback(callback) => callback.reply(decision, progress),
            Ticket::Questions(texts) => {
                self.questions.decide(&texts, decision);
                self.send_decisions(progress);
            }
            Ticket::Review(refusal) => {
                self.reviews.decide(refusal, decision);
                self.send_decisions(progress);
            }
        }
    }

    fn steer(&mut self, text: &str, progress: &mut Progress) -> bool {
        if self.reviews.are_pending() {
            return false;
        }
        if self.phase == Phase::Paused {
            // As in Codex's own interface, any message is a reply to its questions.
            self.questions.withdraw(progress);
            self.questions.keep([text.to_owned()]);
            self.send_decisions(progress);
            return true;
        }
        let Phase::Running(turn) = &self.phase else { return false };
        let id = progress.track_steering(text);
        let params = json!({
            "threadId": self.thread,
            "expectedTurnId": turn,
            "clientUserMessageId": id,
            "input": [text_input(text)],
        });
        progress.send(json!({ "id": id, "method": "turn/steer", "params": params }));
        true
    }

    fn interrupt_message(&self) -> Option<Value> {
        let Phase::Running(turn) = &self.phase else { return None };
        Some(interrupt(&json!(self.thread), &json!(turn)))
    }

    fn early_exit_hint(_: &str) -> Option<&'static str> {
        None
    }

    fn fallback(&self) -> Option<Agent> {
        (self.phase == Phase::Initializing).then_some(Agent::CodexExec)
    }
}

fn text_input(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn interrupt(thread: &Value, turn: &Value) -> Value {
    let params = json!({ "threadId": thread, "turnId": turn });
    json!({ "id": format!("interrupt/{turn}"), "method": "turn/interrupt", "params": params })
}
