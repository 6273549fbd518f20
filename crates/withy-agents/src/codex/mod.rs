//! Codex, through `codex app-server`: JSON-RPC with one message per line.
//!
//! Three calls, each sent when the one before is answered, start the turn. Sub-agents run as
//! other threads on the same connection: their actions and requests count, their endings do not.

mod activity;
mod approval;
mod policy;
mod wire;

use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use self::activity::Activity;
use self::approval::Ticket;
use self::wire::{
    ConfigWarning, Envelope, ErrorNotice, ThreadStarted, TokenUsageUpdated, TurnCompleted,
    TurnStarted, TurnStatus, Warning,
};
use crate::conversation::Protocol;
use crate::progress::Cause;
use crate::recent::Recent;
use crate::turn::Task;
use crate::{Agent, Decision, Launch, Usage};

type Progress = crate::progress::Progress<Ticket>;

/// The calls whose replies matter. Each is made once, so its name serves as its id.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Call {
    #[serde(rename = "initialize")]
    Initialize,
    #[serde(rename = "thread/start")]
    StartThread,
    #[serde(rename = "turn/start")]
    StartTurn,
}

impl Call {
    fn with(self, params: Value) -> Value {
        json!({ "id": self, "method": self, "params": params })
    }
}

#[derive(Debug)]
pub(crate) struct Codex {
    task: Task,
    thread: Option<String>,
    turn: Option<String>,
    activity: Activity,
    usage_by_thread: Recent<Usage, 1024>,
}

impl Codex {
    pub(crate) fn new(task: Task) -> Self {
        let (activity, usage_by_thread) = (Activity::new(), Recent::new());
        Self { task, thread: None, turn: None, activity, usage_by_thread }
    }

    fn answered(
        &mut self,
        call: Call,
        result: Value,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        match call {
            Call::Initialize => {
                progress.send(json!({ "method": "initialized" }));
                progress.send(Call::StartThread.with(policy::thread(&self.task)));
            }
            Call::StartThread => {
                let ThreadStarted { thread } = from_value(result)?;
                let input = [json!({ "type": "text", "text": self.task.text })];
                progress.session(thread.id.clone());
                progress
                    .send(Call::StartTurn.with(json!({ "threadId": thread.id, "input": input })));
                self.thread = Some(thread.id);
            }
            Call::StartTurn => self.turn = Some(from_value::<TurnStarted>(result)?.turn.id),
        }
        Ok(())
    }

    fn notified(
        &mut self,
        method: &str,
        params: Value,
        progress: &mut Progress,
    ) -> serde_json::Result<()> {
        let main = self.thread.as_ref().is_some_and(|thread| params["threadId"] == **thread);
        match method {
            "item/started" => self.activity.started(from_value(params)?, &self.task, progress),
            "item/completed" => activity::completed(from_value(params)?, main, progress),
            "rawResponseItem/completed" => self.activity.exchanged(from_value(params)?, progress),
            "thread/tokenUsage/updated" => {
                let TokenUsageUpdated { thread_id, token_usage } = from_value(params)?;
                self.usage_by_thread.insert(&thread_id, token_usage.total.into());
                progress.set_usage(Usage::total(self.usage_by_thread.values().copied(), None));
            }
            "error" => self.model_failed(from_value(params)?, main, progress),
            "warning" => progress.warn(from_value::<Warning>(params)?.message),
            "configWarning" => progress.warn(from_value::<ConfigWarning>(params)?.summary),
            "turn/completed" if main => {
                let TurnCompleted { turn } = from_value(params)?;
                match (turn.status, turn.error) {
                    (TurnStatus::Completed, _) => progress.succeed(),
                    (_, Some(error)) => progress.fail(error.text(), error.cause()),
                    (TurnStatus::Interrupted, None) => progress.interrupted(),
                    (TurnStatus::Failed, None) => progress.fail("it gave no reason", Cause::Other),
                }
            }
            _ => {}
        }
        Ok(())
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
        Launch { program: Agent::Codex.name().into(), args: vec!["app-server".into()], env: vec![] }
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
                approval::requested(id, &method, params, &self.task, &mut self.activity, progress);
            }
            (Some(method), None) => self.notified(&method, params, progress)?,
            (None, Some(id)) => match (from_value(id), error) {
                (Ok(call), None) => self.answered(call, result, progress)?,
                (Ok(_), Some(error)) => progress.fail(&error.message, Cause::Other),
                (Err(_), _) => {}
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
        ticket.settle(decision, progress);
    }

    fn interruption(&self) -> Option<Value> {
        let params = json!({ "threadId": self.thread.as_ref()?, "turnId": self.turn.as_ref()? });
        Some(json!({ "id": "interrupt", "method": "turn/interrupt", "params": params }))
    }

    fn early_exit_hint(_: &str) -> Option<&'static str> {
        None
    }
}
