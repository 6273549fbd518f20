//! Trial trees, in which the hooks and checks of a commit run before it lands.

use withy_git::Oid;
use withy_os::LogFailure;
use withy_store::TreeRecord;
use withy_trees::{Lease, Result};

use super::setup::{plan_setup, set_up};
use crate::context::Context;

/// A detached tree that is set up like any other, and deleted when this is dropped.
#[derive(Debug)]
pub(crate) struct TrialTree<'a> {
    cx: &'a Context,
    lease: Lease,
    record: TreeRecord,
    /// Whether its hooks and checks run without a fence, as all the jobs whose work it has did.
    pub(crate) is_unfenced: bool,
}

impl<'a> TrialTree<'a> {
    /// Creates one at `commit`, from the source of the tree `of`.
    pub(crate) fn create(cx: &'a Context, of: &TreeRecord, commit: &Oid) -> Result<Self> {
        let setup =
            if of.no_setup { None } else { plan_setup(cx, &of.repository(), &mut Vec::new())? };
        let has_no_fence = |id| cx.job(id).map(|job| job.is_some_and(|job| !job.spec.is_fenced));
        let caller = cx.caller.on_behalf_of.as_ref();
        let is_unfenced = has_no_fence(&of.id)? && caller.map_or(Ok(true), has_no_fence)?;
        let run_setup = |lease: &Lease, tree: &TreeRecord| {
            set_up(cx, setup.as_ref(), lease, tree, |step| tracing::debug!("{step}"))
        };
        let (lease, record) = cx.trees.create_trial(of, commit, &run_setup)?;
        let trial = Self { cx, lease, record, is_unfenced };
        if setup.is_some() {
            // What is tried is the commit, and not the script's edits of it.
            trial.switch_to(commit)?;
        }
        Ok(trial)
    }

    pub(crate) fn lease(&self) -> &Lease {
        &self.lease
    }

    pub(crate) fn record(&self) -> &TreeRecord {
        &self.record
    }

    /// Puts HEAD, the index and the tracked files at `commit`.
    pub(crate) fn switch_to(&self, commit: &Oid) -> Result<()> {
        self.cx.trees.switch_trial(&self.lease, commit)
    }
}

impl Drop for TrialTree<'_> {
    fn drop(&mut self) {
        // The next command tries again.
        self.cx.trees.delete_trial(&self.lease).or_warn("cannot delete a trial tree");
    }
}
