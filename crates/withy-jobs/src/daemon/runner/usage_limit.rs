//! Waiting in the queue for an agent's usage limit to reset.

use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use withy_agents::{LimitScope, UsageLimit};
use withy_store::{Id, Models, Store};
use withy_trees::Result;

use crate::model::{JobKind, Message, Repeat, Report};
use crate::state::transitions::Transition;

/// A reset time that has passed by this machine's clock may not have by the provider's.
const MIN_WAIT: SignedDuration = SignedDuration::from_mins(1);

const MAX_WAITS: u32 = 3;

/// The wait for a usage limit that has failed a turn.
pub(super) struct Pause {
    agent: String,
    model: Option<String>,
    scope: LimitScope,
    until: Timestamp,
    /// The message that repeats the turn, unless the job has waited too often.
    message: Option<Message>,
}

impl Pause {
    /// `message` is that of the failed turn, or the default if that was the job's first.
    pub(super) fn new(work: &JobKind, limit: UsageLimit, message: Message) -> Option<Self> {
        let JobKind::Task { profile, model, .. } = work else { return None };
        // The agent has got this process's time zone, with its environment.
        let now = ZonedDateTime::now();
        let waits = message.repeat.unwrap_or_default().waits + 1;
        let repeat = Some(Repeat { waits, fixes: message.fixes() });
        let message = Message { text: message.text, repeat, ..Message::default() };
        Some(Self {
            agent: profile.name.clone(),
            model: model.clone(),
            scope: limit.scope,
            until: limit.reset.resolve(&now)?.max(now.timestamp().checked_add(MIN_WAIT).ok()?),
            message: (waits <= MAX_WAITS).then_some(message),
        })
    }
}

/// Pauses the jobs that the limit covers, and requeues this one if it `may_wait`. Returns whether
/// it did. Call this inside a transaction.
pub(super) fn wait_in_queue(
    store: &Store,
    id: &Id,
    pause: &Pause,
    report: &Report,
    may_wait: bool,
) -> Result<bool> {
    let Pause { agent, model, scope, until, message } = pause;
    tracing::debug!(agent, ?scope, %until, "pausing for a usage limit");
    let models = match scope {
        LimitScope::Account => Models::All,
        LimitScope::Model => Models::One(model.as_deref()),
    };
    store.pause_agent(agent, models, *until)?;
    let (true, Some(message)) = (may_wait, message) else { return Ok(false) };
    let mut so_far = Report::default();
    so_far.merge_earlier(report.clone());
    store.set_report(id, &so_far)?;
    store.add_first_message(id, message)?;
    Ok(Transition::Requeue.apply(store, id)?.is_applied())
}
