//! Waiting in the queue for an agent's usage limit to reset.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use withy_store::Id;

use crate::send::{Message, Repeat};
use crate::{Report, Result, Service};

/// A reset that is past by this machine's clock may not be by the provider's.
const SHORTEST_WAIT: Duration = Duration::from_mins(1);
const MOST_WAITS: u32 = 3;

/// A usage limit that has failed a turn.
pub(super) struct Limit {
    agent: String,
    until: Timestamp,
    /// What takes the turn again, unless the job has waited too often.
    message: Option<Message>,
}

impl Limit {
    /// `message` is that of the failed turn; the default if that was the job's first.
    pub(super) fn new(agent: &str, reset: SystemTime, message: Message) -> Option<Self> {
        let until = reset.max(SystemTime::now() + SHORTEST_WAIT).try_into().ok()?;
        let waits = message.repeat.unwrap_or_default().waits + 1;
        let repeat = Some(Repeat { waits, fixes: message.fixes() });
        let message = Message { text: message.text, repeat, ..Message::default() };
        Some(Self { agent: agent.into(), until, message: (waits <= MOST_WAITS).then_some(message) })
    }
}

impl Service {
    /// Holds the agent's queue, and puts the job back into it if it `may_wait`. Says whether it did.
    /// This is for the caller's transaction.
    pub(super) fn wait_in_queue(
        &self,
        id: &Id,
        limit: &Limit,
        report: &Report,
        may_wait: bool,
    ) -> Result<bool> {
        let store = self.trees.store();
        tracing::debug!(agent = limit.agent, until = %limit.until, "pausing for a usage limit");
        store.pause_agent(&limit.agent, limit.until)?;
        let Some(message) = limit.message.as_ref().filter(|_| may_wait) else { return Ok(false) };
        let mut so_far = Report::default();
        so_far.follow(report.clone());
        store.set_report(id, &so_far)?;
        store.add_first_message(id, message)?;
        store.requeue_job(id)?;
        Ok(true)
    }
}
