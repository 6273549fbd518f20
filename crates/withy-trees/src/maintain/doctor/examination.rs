//! What the checks of `doctor` share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_store::{EventKind, Id};

use super::finding::Finding;
use crate::base::{Code, Context, Error, Lease, Result, crash, locks};
use crate::inspect::Expected;

/// How long a repair waits for another command or a chore to release a tree.
const LEASE_TIMEOUT: Duration = Duration::from_secs(60);

/// The state of one run of the checks.
pub(super) struct Doctor<'a> {
    pub(super) cx: &'a Context,
    /// The caller's working directory, where a moved tree or repository may be.
    pub(super) here: Option<&'a Path>,
    pub(super) repairs: bool,
    /// The findings that may be repaired.
    pub(super) expected: &'a Expected,
    pub(super) findings: Vec<Finding>,
    /// The paths at which moved trees were found. These are not orphans, even if their records are
    /// not repaired.
    pub(super) found_trees: Vec<PathBuf>,
}

impl Doctor<'_> {
    /// Adds a repairable finding, and runs `repair` if that was requested. Returns whether it was
    /// repaired.
    pub(super) fn add_repairable(
        &mut self,
        finding: Finding,
        repair: impl FnOnce() -> Result<()>,
    ) -> bool {
        let tree = finding.tree.clone();
        let message = finding.message.clone();
        let finding = finding.with_repair(self.repairs, self.expected, || {
            let _lease = tree.as_ref().map(|id| self.wait_for_lease(id)).transpose()?;
            repair()?;
            let event = |id| self.cx.store.add_event(id, EventKind::Repaired, &message);
            Ok(tree.as_ref().map_or(Ok(()), event)?)
        });
        let is_repaired = finding.repaired;
        self.findings.push(finding);
        is_repaired
    }

    /// Waits for a tree's lease without running recovery, which may fail until something is
    /// repaired.
    pub(super) fn wait_for_lease(&self, id: &Id) -> Result<Lease> {
        let cx = self.cx;
        let busy =
            || Error::refused(Code::Busy, "it is in use").hint("try again when that has ended");
        let take = || match locks::try_lease_without_recovery(&cx.home, id)? {
            // A runner holds the lease for as long as its job runs.
            None if cx.store.active_jobs()?.contains(id) => Err(busy()),
            None => {
                crash::point("doctor.waiting");
                Ok(None)
            }
            lease => Ok(lease),
        };
        let lease = cx.git.cancel().within(LEASE_TIMEOUT).poll(take);
        lease.map_err(|error| if error.code == Code::TimedOut { busy() } else { error })
    }
}

/// The error of a repair whose subject has changed since it was examined.
pub(super) fn changed_meanwhile() -> Error {
    Error::refused(Code::Changed, "it changed meanwhile")
}
