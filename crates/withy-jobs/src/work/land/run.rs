//! What the threads of one run share: its plan, its slots, and the way to report.

use std::sync::mpsc::Sender;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use withy_os::Cancel;
use withy_trees::{Hint, Result};

use crate::context::Context;
use crate::model::{Caller, LandPlan, LandResult};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// News of a run of `land`.
#[derive(Debug)]
pub enum LandProgress {
    /// What it is doing, or waiting for.
    Step(Hint),
    /// One tree's final result.
    Ended(Box<LandResult>),
    /// Nothing has happened for a moment.
    Quiet,
}

pub(super) struct Run<'a> {
    pub(super) plan: &'a LandPlan,
    pub(super) caller: Caller,
    progress: Sender<LandProgress>,
    free_slots: Mutex<usize>,
    slot_freed: Condvar,
}

/// The right to set up and check one tree at a time.
pub(super) struct Slot<'a>(&'a Run<'a>);

impl<'a> Run<'a> {
    pub(super) fn new(plan: &'a LandPlan, caller: Caller, progress: Sender<LandProgress>) -> Self {
        let free_slots = Mutex::new(plan.limit.get());
        Self { plan, caller, progress, free_slots, slot_freed: Condvar::new() }
    }

    /// Opens the home for a thread, since a database connection cannot be shared.
    pub(super) fn open(&self, cancel: &Cancel) -> Result<Context> {
        Context::open(Caller { cancel: cancel.clone(), ..self.caller.clone() })
    }

    pub(super) fn slot(&self, cancel: &Cancel) -> Result<Slot<'_>> {
        let mut free = self.free_slots.lock().unwrap_or_else(PoisonError::into_inner);
        while *free == 0 {
            cancel.check()?;
            let waited = self.slot_freed.wait_timeout(free, CANCEL_POLL_INTERVAL);
            free = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        cancel.check()?;
        *free -= 1;
        Ok(Slot(self))
    }

    pub(super) fn say(&self, step: impl Into<Hint>) {
        let _ = self.progress.send(LandProgress::Step(step.into()));
    }

    pub(super) fn end(&self, result: LandResult) {
        let _ = self.progress.send(LandProgress::Ended(result.into()));
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.0.free_slots.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.0.slot_freed.notify_all();
    }
}
