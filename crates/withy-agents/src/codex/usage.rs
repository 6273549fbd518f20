//! A turn's tokens, out of totals that cover each thread's whole life.

use super::wire::ThreadTokens;
use crate::Usage;
use crate::recent::Recent;

#[derive(Debug)]
pub(super) struct Meter {
    totals: Recent<Usage, 1024>,
    used: Usage,
}

impl Meter {
    pub(super) fn new() -> Self {
        Self { totals: Recent::new(), used: Usage::default() }
    }

    /// Notes what a thread had used before this turn.
    pub(super) fn tare(&mut self, thread: &str, tokens: ThreadTokens) {
        self.totals.insert(thread, tokens.total.into());
    }

    /// Gives all that this turn has used so far.
    pub(super) fn add(&mut self, thread: &str, tokens: ThreadTokens) -> Usage {
        let total = Usage::from(tokens.total);
        let new = match self.totals.insert(thread, total) {
            Some(before) => total.since(before),
            None => tokens.last.into(),
        };
        self.used = self.used.plus(new);
        self.used
    }

    /// Notes a model call that Codex does not count. Gives all that this turn has used so far.
    pub(super) fn add_uncounted(&mut self) -> Usage {
        self.used.partial = true;
        self.used
    }

    pub(super) fn used(&self) -> Usage {
        self.used
    }
}
