//! Waiting in the queue for an agent's usage limit to reset.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use withy_store::{Id, Store};
use withy_trees::Result;

use crate::model::{Message, Repeat, Report};
use crate::state::transitions::Transition;

/// A reset time that has passed by this machine's clock may not have by the provider's.
const MIN_WAIT: Duration = Duration::from_mins(1);

const MAX_WAITS: u32 = 3;

/// A usage limit that has failed a turn.
pub(super) struct UsageLimit {
    agent: String,
    until: Timestamp,
    /// The message that repeats the turn, unless the job has waited too often.
    message: Option<Message>,
}

impl UsageLimit {
    /// `message` is that of the failed turn, or the default if that was the job's first.
    pub(super) fn new(agent: &str, reset: SystemTime, message: Message) -> Option<Self> {
        let until = reset.max(SystemTime::now() + MIN_WAIT).try_into().ok()?;
        let waits = message.repeat.unwrap_or_default().waits + 1;
        let repeat = Some(Repeat { waits, fixes: message.fixes() });
        let message = Message { text: message.text, repeat, ..Message::default() };
        Some(Self { agent: agent.into(), until, message: (waits <= MAX_WAITS).then_some(message) })
    }
}

/// Pauses the agent's queue, and requeues the job if it `may_wait`. Returns whether it did.
/// Call this inside a transaction.
pub(super) fn wait_in_queue(
    store: &Store,
    id: &Id,
    limit: &UsageLimit,
    report: &Report,
    may_wait: bool,
) -> Result<bool> {
    tracing::debug!(agent = limit.agent, until = %limit.until, "pausing for a usage limit");
    store.pause_agent(&limit.agent, limit.until)?;
    if !may_wait {
        return Ok(false);
    }
    let Some(message) = &limit.message else { return Ok(false) };
    let mut so_far = Report::default();
    so_far.merge_earlier(report.clone());
    store.set_report(id, &so_far)?;
    store.add_first_message(id, message)?;
    Ok(Transition::Requeue.apply(store, id)?.is_applied())
}
