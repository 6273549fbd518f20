//! Running checks on request, in one tree or many.

use std::num::NonZeroUsize;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use withy_store::TreeRecord;
use withy_trees::save_before_check;

use super::{Check, CheckCommand, CheckOrigin};
use crate::authority::require_right_to_check;
use crate::{Code, Error, LogReader, Result, Service};

/// A check to run in existing trees.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct NewCheck {
    /// Defaults to the job's own check, or else the tree's last.
    pub command: Option<CheckCommand>,
    pub timeout: Option<Duration>,
    /// How many run at once. Defaults to the limit on jobs.
    pub limit: Option<NonZeroUsize>,
}

impl Service {
    /// Checks a tree. `on_start` gets a reader of the output, which grows until this returns.
    pub fn check(
        &self,
        tree: &TreeRecord,
        new: &NewCheck,
        on_start: impl FnOnce(&Check, LogReader),
    ) -> Result<Check> {
        self.caller
            .cancel
            .check()
            .map_err(|_| Error::failed(Code::Cancelled, "it was not checked"))?;
        self.require_authority(&tree.id)?;
        let caller = self.calling_job()?;
        caller.iter().try_for_each(require_right_to_check)?;
        let lease = self.lease_without_survivors(tree)?;
        self.trees.require_idle(&self.trees.record(&tree.id)?)?;
        if tree.is_direct() {
            self.trees.require_no_direct_job(tree)?;
        }
        let plan = match &new.command {
            Some(command) => self.plan_check(&tree.repository(), command, new.timeout)?,
            None => self.plan_repeat(tree, new.timeout)?,
        };
        let saved = tree.is_direct().then(|| save_before_check(&self.trees, &lease)).transpose()?;
        Ok(self
            .run_check(&lease, plan, CheckOrigin::Caller(caller.as_ref()), saved, on_start)?
            .check)
    }

    /// Checks `trees` in parallel, and returns the results in their order. `on_end` gets each
    /// result as it arrives, and does not delay other checks.
    pub fn check_all(
        &self,
        trees: &[TreeRecord],
        new: &NewCheck,
        mut on_end: impl FnMut(&TreeRecord, &Result<Check>),
    ) -> Vec<Result<Check>> {
        let limit = new.limit.map_or(self.config.limits().global as usize, NonZeroUsize::get);
        let (queue, caller) = (Mutex::new(trees.iter().enumerate()), &self.caller);
        let work = |sender: mpsc::Sender<_>| {
            // A database connection belongs to one thread.
            let service = Self::open(caller.clone());
            let next = || queue.lock().ok()?.next();
            while let Some((position, tree)) = next() {
                let service = service.as_ref().map_err(Error::clone);
                let outcome = service.and_then(|service| service.check(tree, new, |_, _| ()));
                let _ = sender.send((position, outcome));
            }
        };
        let (sender, receiver) = mpsc::channel();
        let mut outcomes: Vec<_> = thread::scope(|scope| {
            for sender in std::iter::repeat_n(sender, limit.min(trees.len())) {
                scope.spawn(|| work(sender));
            }
            receiver.iter().inspect(|(at, outcome)| on_end(&trees[*at], outcome)).collect()
        });
        outcomes.sort_by_key(|(position, _)| *position);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}
