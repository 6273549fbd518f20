//! Snapshots, and the ways by which a tree leaves and comes back.

use withy_store::{Id, Name, TreeRecord};
use withy_trees::{
    Ignored, Lease, Preview, Publication, Reason, Removal, Removed, Restored, Snapshot,
};

use crate::{Error, Result, Service};

impl Service {
    pub fn snapshot(&self, tree: &TreeRecord, ignored: Ignored) -> Result<Snapshot> {
        self.trees.snapshot(&self.lease(tree)?, Reason::Manual, ignored)
    }

    /// What [`Self::remove`] would do, and the refusal that it would meet, if any.
    pub fn preview_removal(
        &self,
        tree: &TreeRecord,
        removal: &Removal<'_>,
    ) -> Result<(Preview, Option<Error>)> {
        self.trees.preview_removal(&self.lease_alone(tree)?, removal)
    }

    /// Removes a tree. Its bytes are deleted in the background.
    pub fn remove(&self, tree: &TreeRecord, removal: &Removal<'_>) -> Result<Removed> {
        self.leaving_trash(tree, |lease| self.trees.remove(lease, removal))
    }

    /// Brings a removed tree back, or with `snapshot` rewinds a live one.
    pub fn restore(&self, tree: &TreeRecord, snapshot: Option<&Id>) -> Result<Restored> {
        self.leaving_trash(tree, |lease| self.trees.restore(lease, snapshot))
    }

    pub fn fork(&self, tree: &TreeRecord, snapshot: Option<&Id>, name: Name) -> Result<Restored> {
        self.trees.fork(tree, snapshot, name)
    }

    /// Excludes a tree from `gc` and `close`, or lets them have it again.
    pub fn hold(&self, tree: &TreeRecord, held: bool) -> Result<()> {
        self.trees.hold(&tree.id, held)
    }

    pub fn forget(&self, tree: &TreeRecord) -> Result<()> {
        self.trees.forget(&self.lease_alone(tree)?)
    }

    /// Whether discarding `tree` means closing it.
    pub fn discard_closes(&self, tree: &TreeRecord) -> bool {
        self.config.close.enabled
            && tree.for_job
            && tree.state != withy_store::TreeState::Incomplete
            && !tree.state.is_gone()
    }

    /// What [`Self::close`] would publish.
    pub fn preview_close(&self, tree: &TreeRecord) -> Result<Publication> {
        self.require_close()?;
        self.trees.preview_close(&self.lease_alone(tree)?)
    }

    pub fn close(&self, tree: &TreeRecord) -> Result<(Publication, Removed)> {
        self.require_close()?;
        self.leaving_trash(tree, |lease| self.trees.close(lease))
    }

    /// The trees of jobs that have been idle for long enough to be closed.
    pub fn idle_for_close(&self) -> Result<Vec<TreeRecord>> {
        self.require_close()?;
        let mut trees = self.trees.store().live_trees()?;
        let unfinished = self.trees.store().unfinished_jobs()?;
        let is_idle =
            |tree: &TreeRecord| self.trees.is_idle(tree, self.config.close.idle.0).unwrap_or(false);
        trees.retain(|tree| !unfinished.contains(&tree.id) && is_idle(tree));
        Ok(trees)
    }

    pub fn require_close(&self) -> Result<()> {
        if self.config.close.enabled {
            return Ok(());
        }
        let hint = format!(
            "it pushes to origin, so it needs `enabled = true` under `[close]` in {}",
            self.caller.config_file.display()
        );
        Err(Error::usage("close-disabled", "closing is turned off").hint(hint))
    }

    /// The lease of a tree of whose job nothing can still be running.
    pub(crate) fn lease_alone(&self, tree: &TreeRecord) -> Result<Lease> {
        if self.has_survivors(&tree.id)? && !tree.state.is_gone() {
            let message = format!("processes of {} may still be running", tree.name);
            return Err(Error::refused("quarantined", message).hint(format!(
                "run `withy stop {}` to end them",
                self.handle(&tree.id, &tree.name)
            )));
        }
        self.lease(tree)
    }

    /// Does `work` under the tree's lease, and has the trash emptied once that is free again.
    fn leaving_trash<T>(
        &self,
        tree: &TreeRecord,
        work: impl FnOnce(&Lease) -> Result<T>,
    ) -> Result<T> {
        let outcome = work(&self.lease_alone(tree)?)?;
        if self.trees.store().trees_with_trash().is_ok_and(|ids| !ids.is_empty()) {
            self.request_chores();
        }
        Ok(outcome)
    }
}
