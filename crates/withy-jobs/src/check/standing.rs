//! The current state of a tree's last check, and stopping a running one.

use std::time::Duration;

use jiff::Timestamp;
use withy_os::{Cancel, Sharing};
use withy_store::{CheckRecord, Id, TreeRecord};
use withy_trees::IoContext;

use super::{Check, CheckRun, CheckState, check_lock, check_log};
use crate::{Code, Error, LogReader, Result, Service, Verb, hint};

/// Longer than a supervisor takes to end processes that ignore SIGTERM.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);

impl Service {
    /// Whether a check of the tree is running. One with no live process is recorded as cancelled
    /// here.
    pub fn is_being_checked(&self, id: &Id) -> Result<bool> {
        let unfinished = || Ok::<_, Error>(self.check_record(id)?.filter(|it| !it.has_ended));
        if unfinished()?.is_none() {
            return Ok(false);
        }
        let Some(_orphaned) = self.trees.home().try_lock(&check_lock(id), Sharing::Shared)? else {
            return Ok(true);
        };
        let Some(CheckRecord { mut run, mark, .. }) = unfinished()? else { return Ok(false) };
        if mark.is_some_and(|mark| mark.live_processes().is_ok_and(|living| !living.is_empty())) {
            return Ok(true);
        }
        tracing::debug!(tree = %id, "the process that ran a check is gone");
        run.check.conclude(CheckState::Cancelled, "the command that ran it died");
        self.end_check(id, &mut run).map(|()| false)
    }

    /// Returns a reader of the raw output of the tree's last check.
    pub fn check_output(&self, tree: &TreeRecord) -> Result<LogReader> {
        self.check_record(&tree.id)?.ok_or_else(|| self.no_check_error(tree))?;
        Ok(check_log(&self.trees.home().data(&tree.id)).read())
    }

    /// Returns a tree's last check as it is stored.
    pub fn recorded_check(&self, id: &Id) -> Result<Option<Check>> {
        Ok(self.check_record(id)?.map(|record| record.run.check))
    }

    /// Returns a tree's last check, compared with the tree's current content.
    pub(crate) fn current_check(&self, tree: &TreeRecord) -> Result<Option<Check>> {
        self.is_being_checked(&tree.id)?;
        let Some(record) = self.check_record(&tree.id)? else { return Ok(None) };
        let CheckRun { mut check, valid_for, .. } = record.run;
        if matches!(check.state, CheckState::Passed | CheckState::Failed) && !valid_for.is_empty() {
            match self.trees.has_content(tree, &valid_for) {
                Ok(true) => {}
                Ok(false) => check.invalidate(CheckState::Stale, "the tree has changed since"),
                Err(error) => check.invalidate(CheckState::Unknown, error.message),
            }
        }
        Ok(Some(check))
    }

    /// Refuses a tree that is being checked.
    pub(crate) fn require_no_check(&self, tree: &TreeRecord) -> Result<()> {
        if !self.is_being_checked(&tree.id)? {
            return Ok(());
        }

        Err(Error::refused(Code::Checking, format!("{} is being checked", tree.name))
            .hint(hint!["try again when that has ended, or run ", Verb::Stop.on(tree.handle())]))
    }

    pub(crate) fn await_check(&self, id: &Id, cancel: &Cancel) -> Result<()> {
        cancel.poll(|| Ok((!self.is_being_checked(id)?).then_some(())))
    }

    /// Waits for the checks that run in the directory of the job `id`.
    pub(crate) fn await_checks_in_dir(&self, id: &Id, cancel: &Cancel) -> Result<()> {
        let here = self.trees.store().trees_at(&self.trees.record(id)?.path)?;
        here.iter().try_for_each(|tree| self.await_check(&tree.id, cancel))
    }

    /// Asks a tree's check to stop, without waiting. Returns whether one was running.
    pub(crate) fn request_check_stop(&self, id: &Id) -> Result<bool> {
        if !self.is_being_checked(id)? || !self.trees.store().request_check_stop(id)? {
            return Ok(false);
        }
        tracing::debug!(tree = %id, "stopping a check");
        if let Some(mark) = self.check_record(id)?.and_then(|record| record.mark) {
            mark.terminate_owner().cannot("signal the check's supervisor")?;
        }
        Ok(true)
    }

    /// Waits for a check that was asked to stop, and ends whatever its supervisor could not.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %id))]
    pub(crate) fn finish_check_stop(&self, id: &Id) -> Result<()> {
        let Some(record) = self.check_record(id)?.filter(|record| record.stopping) else {
            return Ok(());
        };
        // The process that runs it may be suspended, and then records the end only later.
        let wait = || match self.await_check(id, &Cancel::default().within(STOP_TIMEOUT)) {
            Err(error) if error.code == Code::TimedOut => Ok(()),
            waited => waited,
        };
        if record.mark.is_none_or(|mark| mark.owner_is_alive()) {
            wait()?;
        }
        self.end_check_processes(id)?;
        wait()
    }

    pub(super) fn check_record(&self, id: &Id) -> Result<Option<CheckRecord<CheckRun>>> {
        Ok(self.trees.store().check(id)?)
    }

    pub(super) fn end_check(&self, id: &Id, run: &mut CheckRun) -> Result<()> {
        let store = self.trees.store();
        run.check.ended_at = Some(Timestamp::now());
        // Filling the disk is one of the ways in which a check ends.
        self.trees.home().release_ballast_if_full();
        Ok(store.transaction(|| store.end_check(id, run))?)
    }
}
