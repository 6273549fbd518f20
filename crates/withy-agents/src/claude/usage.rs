//! A turn's tokens and cost. A result has the exact figures, but a turn may end without one.

use super::wire::{Tokens, TurnResult};
use crate::Usage;
use crate::recent::Recent;

#[derive(Debug)]
pub(super) struct Meter {
    /// What the results so far have reported.
    settled: Usage,
    /// What the model's messages since then have.
    pending: Usage,
    /// A message comes once for each of its blocks.
    messages: Recent<Usage, 64>,
}

impl Meter {
    pub(super) fn new() -> Self {
        Self { settled: Usage::default(), pending: Usage::default(), messages: Recent::new() }
    }

    /// Counts a message, whose figures may be from before its end. Gives the turn's so far.
    pub(super) fn add_message(&mut self, id: &str, tokens: Tokens) -> Usage {
        let usage = Usage { partial: true, ..tokens.into() };
        let counted = self.messages.insert(id, usage).unwrap_or_default();
        self.pending = self.pending.plus(usage.since(counted));
        self.settled.plus(self.pending)
    }

    /// Counts a result in place of its messages. Gives the turn's figures so far.
    pub(super) fn add_result(&mut self, result: &TurnResult, used_before: Usage) -> Usage {
        self.settled = match (result.usage_since_last(), result.total_usage()) {
            (Some(new), _) => self.settled.plus(new),
            (None, Some(total)) => total.since(used_before),
            (None, None) => self.settled.plus(self.pending),
        };
        self.pending = Usage::default();
        self.settled
    }
}
