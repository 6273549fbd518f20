//! Derives a turn's tokens from totals that cover each thread's whole life.

use super::wire::ThreadTokens;
use crate::Usage;
use crate::recent::Recent;

#[derive(Debug)]
pub(super) struct UsageMeter {
    totals: Recent<Usage, 1024>,
    used: Usage,
}

impl UsageMeter {
    pub(super) fn new() -> Self {
        Self { totals: Recent::new(), used: Usage::default() }
    }

    /// Records a thread's usage before this turn.
    pub(super) fn set_baseline(&mut self, thread: &str, tokens: ThreadTokens) {
        self.totals.insert(thread, tokens.total.into());
    }

    /// Counts a thread's new total. Returns the turn's usage so far.
    pub(super) fn add(&mut self, thread: &str, tokens: ThreadTokens) -> Usage {
        let total = Usage::from(tokens.total);
        let new = match self.totals.insert(thread, total) {
            Some(before) => total.since(before),
            None => tokens.last.into(),
        };
        self.used = self.used.plus(new);
        self.used
    }

    /// Records a model call that Codex does not count. Returns the turn's usage so far.
    pub(super) fn add_uncounted(&mut self) -> Usage {
        self.used.partial = true;
        self.used
    }

    pub(super) fn used(&self) -> Usage {
        self.used
    }
}
