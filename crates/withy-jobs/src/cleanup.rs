//! Taking snapshots, and removing, closing, collecting and restoring trees.

use std::path::Path;

use withy_os::LogFailure;
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{
    Collection, Expected, Exported, Fingerprint, Ignored, Lease, Preview, Publication, Reason,
    RemoveOptions, Removed, Restored, Snapshot,
};

use crate::{Code, Error, Result, Service, Verb, hint};

/// How to restore a tree.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// The snapshot to use, if not the tree's last.
    pub snapshot: Option<Id>,
    /// Create a new tree with this name, and leave the original as it is.
    pub fork_as: Option<Name>,
    pub no_setup: bool,
    /// The tree's [`RestoreOptions::fingerprint`].
    pub expected: Expected,
}

impl RestoreOptions {
    /// Changes when `tree` is removed or restored, which decides whether a restore is a rewind.
    pub fn fingerprint(tree: &TreeRecord) -> Fingerprint {
        Fingerprint::new(tree.id.as_str(), &tree.state.is_gone().then_some([&tree.removal]))
    }
}

impl Service {
    pub fn snapshot(&self, tree: &TreeRecord, ignored: Ignored) -> Result<Snapshot> {
        self.trees.snapshot(&self.lease(tree)?, Reason::Manual, ignored)
    }

    /// What [`Self::remove`] would do, and why it would refuse, if it would.
    pub fn preview_removal(
        &self,
        tree: &TreeRecord,
        removal: &RemoveOptions<'_>,
    ) -> Result<(Preview, Option<Error>)> {
        self.trees.preview_removal(&self.lease_without_survivors(tree)?, removal)
    }

    /// Changes with what a removal would take, and with whether a discard would push.
    pub fn removal_fingerprint(&self, tree: &TreeRecord) -> Result<Fingerprint> {
        self.fingerprint_with_lease(&self.lease_without_survivors(tree)?, tree)
    }

    fn fingerprint_with_lease(&self, lease: &Lease, tree: &TreeRecord) -> Result<Fingerprint> {
        let files = Fingerprint::of_files(&self.trees, lease)?;
        Ok(Fingerprint::new(tree.id.as_str(), &(files, self.discard_closes(tree))))
    }

    /// Removes a tree. Its bytes are deleted in the background.
    pub fn remove(&self, tree: &TreeRecord, removal: &RemoveOptions<'_>) -> Result<Removed> {
        self.remove_expected(tree, removal, &Expected::ANYTHING)
    }

    /// Like [`Self::remove`], if its [fingerprint](Self::removal_fingerprint) is `expected`.
    pub fn remove_expected(
        &self,
        tree: &TreeRecord,
        removal: &RemoveOptions<'_>,
        expected: &Expected,
    ) -> Result<Removed> {
        let mut changes = Vec::new();
        let mut remove = || {
            if let Some(accepts) = removal.force {
                self.require_user("remove by force")?;
                if self.give_up_remote(&tree.id)? {
                    changes.push("Its job has been given up, and counts as lost.");
                }
                if !self.has_survivors(&tree.id)?
                    && self.trees.abandon_interrupted(tree, accepts)?
                {
                    changes.push("The interrupted work on it has been given up.");
                }
            }
            self.remove_with(tree, expected, |lease| self.trees.remove(lease, removal))
        };
        remove().map_err(|error| changes.iter().fold(error, Error::after))
    }

    /// Restores a removed tree, rewinds a live one, or forks one. `say` is told of each slow step.
    pub fn restore(
        &self,
        tree: &TreeRecord,
        options: &RestoreOptions,
        say: impl Fn(&str),
    ) -> Result<Restored> {
        let (id, is_fork) = (options.snapshot.as_ref(), options.fork_as.is_some());
        if is_fork {
            self.require_user("make a manual tree")?;
        }
        let here = self.caller.cwd.as_ref().filter(|_| self.caller.on_behalf_of.is_none());
        let moved = here.map(|here| self.trees.find_in_clone(tree, here)).transpose()?.flatten();
        let mut remarks = Vec::from_iter(moved.as_ref().map(|moved| {
            let (was, is) = (tree.source.display(), moved.source.display());
            format!("{was} is gone, so the clone at {is} takes its place")
        }));
        let tree = moved.as_ref().unwrap_or(tree);
        let may_set_up = !options.no_setup
            && !tree.no_setup
            && (is_fork || !tree.is_direct())
            && tree.source.is_dir();
        let is_rewind = !is_fork && !tree.state.is_gone();
        // The restore itself reports any problem with the snapshot.
        let snapshot = self.trees.snapshot_to_restore(tree, id, is_fork);
        let setup = if may_set_up && !is_rewind && snapshot.is_ok_and(|it| it.lacks_files()) {
            self.plan_setup(&tree.repository(), &mut remarks)?
        } else {
            None
        };
        let set_up = |lease: &Lease, tree: &TreeRecord| {
            if may_set_up && is_rewind {
                // Few rewinds need the script, so only these ask whether it is trusted.
                let setup = self.plan_setup(&tree.repository(), &mut Vec::new())?;
                return self.set_up(setup.as_ref(), lease, tree, &say);
            }
            self.set_up(setup.as_ref(), lease, tree, &say)
        };
        let restored = match options.fork_as.clone() {
            Some(name) => self.trees.fork(tree, id, name, &set_up),
            None => {
                let lease = self.lease_without_survivors(tree)?;
                let now = || Ok(RestoreOptions::fingerprint(&self.trees.record(&tree.id)?));
                options.expected.verify(tree.name.as_str(), now)?;
                moved.iter().try_for_each(|moved| self.trees.move_to_clone(&lease, moved))?;
                self.trees.restore(&lease, id, &set_up)
            }
        };
        self.request_chores_if_any();
        let mut restored = restored?;
        restored.notes.remarks.extend(remarks);
        Ok(restored)
    }

    /// Writes a snapshot of `tree` to the directory `to`, even if the tree's repository is gone.
    pub fn export(&self, tree: &TreeRecord, snapshot: Option<&Id>, to: &Path) -> Result<Exported> {
        self.require_user("restore to a directory")?;
        self.trees.export(tree, snapshot, to)
    }

    /// Excludes a tree from `gc` and `close`, or includes it again.
    pub fn hold(&self, tree: &TreeRecord, held: bool) -> Result<()> {
        self.require_authority(&tree.id)?;
        self.trees.hold(&tree.id, held)
    }

    /// Finds what is due for collection, and if `act`, removes it.
    pub fn collect(&self, act: bool) -> Result<Collection> {
        if act {
            self.require_user("collect garbage")?;
        }
        self.trees.collect(act)
    }

    /// Removes what is due, or refuses if that is more than `expected`.
    pub fn collect_expected(&self, expected: &Expected) -> Result<Collection> {
        self.require_user("collect garbage")?;
        self.trees.collect_expected(expected)
    }

    pub fn forget(&self, tree: &TreeRecord) -> Result<()> {
        self.trees.forget(&self.lease_without_survivors(tree)?)
    }

    /// Like [`Self::forget`], but first deletes the snapshots of a removed tree.
    pub fn forget_by_force(&self, tree: &TreeRecord) -> Result<()> {
        self.require_user("give snapshots up")?;
        let lease = self.lease_without_survivors(tree)?;
        self.trees.delete_all_snapshots(&lease)?;
        self.trees.forget(&lease)
    }

    /// Whether discarding `tree` means closing it.
    pub fn discard_closes(&self, tree: &TreeRecord) -> bool {
        self.config.close.enabled
            && tree.for_job
            && !tree.carried
            && !tree.is_direct()
            && tree.state != withy_store::TreeState::Incomplete
            && !tree.state.is_gone()
    }

    /// What [`Self::close`] would publish.
    pub fn preview_close(&self, tree: &TreeRecord) -> Result<Publication> {
        self.require_close()?;
        self.trees.preview_close(&self.lease_without_survivors(tree)?)
    }

    pub fn close(&self, tree: &TreeRecord) -> Result<(Publication, Removed)> {
        self.close_expected(tree, &Expected::ANYTHING)
    }

    /// Like [`Self::close`], if its [fingerprint](Self::removal_fingerprint) is `expected`.
    pub fn close_expected(
        &self,
        tree: &TreeRecord,
        expected: &Expected,
    ) -> Result<(Publication, Removed)> {
        self.require_close()?;
        self.remove_with(tree, expected, |lease| self.trees.close(lease))
    }

    /// The trees of jobs that have been idle for long enough to be closed.
    pub fn idle_for_close(&self) -> Result<Vec<TreeRecord>> {
        self.require_close()?;
        let mut trees = self.trees.store().live_trees()?;
        let unfinished = self.trees.store().unfinished_jobs()?;
        let is_idle = |tree: &TreeRecord| {
            self.trees
                .is_idle(tree, self.config.close.idle.0)
                .or_warn(format_args!("cannot tell whether {} is idle", tree.name))
                == Some(true)
        };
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
        Err(Error::usage(Code::CloseDisabled, "closing is turned off").hint(hint))
    }

    /// Leases a tree, unless processes of its job may still be running.
    pub(crate) fn lease_without_survivors(&self, tree: &TreeRecord) -> Result<Lease> {
        if self.has_survivors(&tree.id)? && !tree.state.is_gone() {
            let message = format!("processes of {} may still be running", tree.name);
            return Err(Error::refused(Code::Quarantined, message).hint(hint![
                "run ",
                Verb::Stop.on(tree.handle()),
                " to end them"
            ]));
        }
        self.lease(tree)
    }

    /// Runs `work` under the tree's lease, then releases that and has the trash emptied.
    fn remove_with<T>(
        &self,
        tree: &TreeRecord,
        expected: &Expected,
        work: impl FnOnce(&Lease) -> Result<T>,
    ) -> Result<T> {
        let lease = self.lease_without_survivors(tree)?;
        expected.verify(tree.name.as_str(), || self.fingerprint_with_lease(&lease, tree))?;
        let outcome = work(&lease)?;
        drop(lease);
        self.request_chores_if_any();
        Ok(outcome)
    }
}
