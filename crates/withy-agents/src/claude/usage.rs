//! A turn's tokens and cost. A result has the exact figures, but a turn may end without one.

use super::wire::{Tokens, TurnResult};
use crate::Usage;
use crate::recent::Recent;

#[derive(Debug)]
pub(super) struct UsageMeter {
    /// The sum of the results so far.
    total_of_results: Usage,
    /// The sum of the model's messages since the last result.
    pending: Usage,
    /// The usage counted for each message, which is sent once per content block.
    messages: Recent<Usage, 64>,
}

impl UsageMeter {
    pub(super) fn new() -> Self {
        Self {
            total_of_results: Usage::default(),
            pending: Usage::default(),
            messages: Recent::new(),
        }
    }

    /// Counts a message, whose figures may be incomplete. Returns the turn's usage so far.
    pub(super) fn add_message(&mut self, id: &str, tokens: Tokens) -> Usage {
        let usage = Usage { partial: true, ..tokens.into() };
        let counted = self.messages.insert(id, usage).unwrap_or_default();
        self.pending = self.pending.plus(usage.since(counted));
        self.total_of_results.plus(self.pending)
    }

    /// Counts a result in place of its messages. Returns the turn's usage so far.
    pub(super) fn add_result(&mut self, result: &TurnResult, used_before: Usage) -> Usage {
        self.total_of_results = match (result.usage_since_last(), result.total_usage()) {
            (Some(new), _) => self.total_of_results.plus(new),
            (None, Some(total)) => total.since(used_before),
            (None, None) => self.total_of_results.plus(self.pending),
        };
        self.pending = Usage::default();
        self.total_of_results
    }
}
