//! Monitors and workflows, which go on after a result.
//!
//! When one ends, Claude Code gives the model another turn, with a result of its own. So once there
//! has been one, the work is over only when none is left and the session is idle.

use std::mem;

use super::wire::BackgroundTask;

#[derive(Debug, Default)]
pub(super) struct Background {
    has_begun: bool,
    is_running: bool,
    /// Whether a result would have ended the turn, were it not for background work.
    is_holding_result: bool,
}

impl Background {
    pub(super) fn set_tasks(&mut self, tasks: &[BackgroundTask]) {
        self.is_running = tasks.iter().any(|task| !task.ambient);
        self.has_begun |= self.is_running;
    }

    /// Records a successful result. Returns true if the turn has to wait for more.
    pub(super) fn holds_result(&mut self) -> bool {
        self.is_holding_result = self.has_begun;
        self.is_holding_result
    }

    /// Records that another result will come. Returns true if one was being held.
    pub(super) fn begin_turn(&mut self) -> bool {
        mem::take(&mut self.is_holding_result)
    }

    /// Whether the model is between two turns.
    pub(super) fn is_waiting(&self) -> bool {
        self.is_holding_result
    }

    /// Whether an idle session means that the turn has succeeded.
    pub(super) fn is_finished(&self) -> bool {
        self.is_holding_result && !self.is_running
    }
}
