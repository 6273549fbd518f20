//! Removing a tree so that it can be brought back.
//!
//! The directory is renamed first, so that nothing can find it by its path while the snapshot is
//! taken. On any refusal it is renamed back. Nothing is deleted here: that happens when the trash
//! is emptied.

#[path = "moving.rs"]
mod moving;
#[path = "unused.rs"]
mod vacate;

use withy_git::Git;
use withy_os::LogFailure;
use withy_store::{EventKind, TreeRecord, TreeState};

pub(crate) use vacate::{UnusedTree, wait_for_processes_to_exit};

use crate::doctor::remove_remains;
use crate::journal::Intent;
use crate::owned::{Owned, own_branch};
use crate::snapshot::Inventory;
use crate::trash::Trash;
use crate::vault::ObjectStore;
use crate::{
    Code, Error, ErrorKind, Flag, Ignored, Lease, Preview, Reason, Result, Snapshot, Trees, Verb,
    crash, files, hint,
};

/// How to remove a tree.
#[derive(Default)]
#[non_exhaustive]
pub struct RemoveOptions<'a> {
    /// Give up the ignored files, instead of saving them.
    pub drop_ignored: bool,
    /// Delete the tree's branch as well.
    pub discard: bool,
    /// Remove the tree even while processes use it. It stays in the trash until they exit, and is
    /// put back if they wrote to it.
    pub even_if_in_use: bool,
    /// Called if the snapshot fails. Returns whether to remove the tree anyway.
    pub force: Option<&'a dyn Fn(&Error) -> bool>,
}

/// The result of a removal.
#[derive(Debug)]
#[non_exhaustive]
pub struct Removed {
    /// `None` if the tree had no files, or was removed by force after its snapshot failed.
    pub snapshot: Option<Snapshot>,
    pub preview: Preview,
    /// Whether the tree's branch is gone.
    pub deleted_branch: bool,
}

/// A last check of the tree in the trash, which can still cancel the removal.
pub(crate) type FinalCheck<'a> = &'a dyn Fn(&Inventory, &Git) -> Result<()>;

impl std::fmt::Debug for RemoveOptions<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Removal")
            .field("drop_ignored", &self.drop_ignored)
            .field("discard", &self.discard)
            .finish_non_exhaustive()
    }
}

impl RemoveOptions<'_> {
    fn ignored(&self) -> Ignored {
        if self.drop_ignored { Ignored::Drop } else { Ignored::Save }
    }
}

impl Trees {
    /// Returns what [`Self::remove`] would do, and the refusal that it would meet, if any.
    pub fn preview_removal(
        &self,
        lease: &Lease,
        removal: &RemoveOptions<'_>,
    ) -> Result<(Preview, Option<Error>)> {
        let record = self.record(lease.id())?;
        let explain = |error| explain(error, &record, removal);
        if record.is_direct() {
            return Ok((Preview::default(), self.check_remove_direct(&record, removal).err()));
        }
        if self.has_no_files(&record)? {
            return Ok((Preview::default(), None));
        }
        let owned = Owned::removable(record.clone()).map_err(explain)?;
        let inventory = self
            .inventory(&owned, &record.path, &self.git_for(lease), &ObjectStore::open(&self.home)?)
            .map_err(explain)?;
        let refusal = self
            .ensure_unused_with(record.clone(), removal)
            .err()
            .or(self.select(&inventory, &record, removal.ignored()).err());
        let budget = (!removal.drop_ignored).then_some(u64::MAX);
        Ok((inventory.select(&record, budget).preview, refusal.map(explain)))
    }

    /// Takes a snapshot of a tree and moves it to the trash.
    pub fn remove(&self, lease: &Lease, removal: &RemoveOptions<'_>) -> Result<Removed> {
        let record = self.record(lease.id())?;
        if record.is_direct() {
            return self.remove_direct(lease, &record, removal);
        }
        let is_done = match removal.force {
            Some(accepts) => remove_remains(self, lease, accepts)
                .map_err(|error| explain(error, &record, removal))?,
            None => false,
        };
        let record = self.record(lease.id())?;
        let removed = if is_done {
            let snapshot = self.removal_snapshot(&record).ok();
            Ok(Removed { snapshot, preview: Preview::default(), deleted_branch: false })
        } else if record.state.is_gone() && removal.discard {
            self.discard_removed(lease, &record)
        } else if self.has_no_files(&record)? {
            // Its creator may have died before marking the directory. Remove it only if it is
            // empty.
            files::if_present(std::fs::remove_dir(&record.path))
                .or_debug("cannot remove the directory");
            let last = self.snapshots(&record.id)?.pop();
            self.store.transaction(|| {
                self.store.set_removal(&record.id, last.as_ref().map(|last| &last.id))?;
                self.store.set_tree_state(&record.id, TreeState::Removed)
            })?;
            self.set_stat_cache(&record.id, None)?;
            // No snapshot will expire later and release the tree's base.
            if last.is_none() && record.state == TreeState::Incomplete {
                self.release_base_and_landings(lease, &record)?;
            }
            Ok(Removed { snapshot: last, preview: Preview::default(), deleted_branch: false })
        } else {
            let reason = if removal.discard { Reason::Discard } else { Reason::Rm };
            self.remove_for(lease, reason, removal, &|_, _| Ok(()))
        };
        removed.map_err(|error| explain(error, &record, removal))
    }

    /// Whether a tree has neither a directory nor git data: they were never created, or the user
    /// deleted both.
    ///
    /// Their parent directories must exist, which rules out an unmounted disk. Withy writes no file
    /// before it has a proof, so without one, whatever is at the path is not the tree's.
    pub(crate) fn has_no_files(&self, record: &TreeRecord) -> Result<bool> {
        let admin = record.proof.as_ref().map(|proof| crate::owned::admin_path(record, proof));
        // Its repository may have been deleted while its job was queued.
        let was_never_created = record.state == TreeState::Incomplete && admin.is_none();
        Ok(matches!(record.state, TreeState::Incomplete | TreeState::Ready)
            && (!record.has_base()
                || was_never_created
                || (record.repo.is_dir() && record.path.with_file_name("").is_dir()))
            && (!files::exists(&record.path)? || (was_never_created && !record.is_direct()))
            && !admin.map_or(Ok(false), |admin| files::exists(&admin))?)
    }

    #[tracing::instrument(name = "remove", level = "debug", skip_all, fields(tree = %lease.id(), reason = reason.as_str()))]
    pub(crate) fn remove_for(
        &self,
        lease: &Lease,
        reason: Reason,
        removal: &RemoveOptions<'_>,
        final_check: FinalCheck<'_>,
    ) -> Result<Removed> {
        let mut unused = self.ensure_unused_with(self.record(lease.id())?, removal)?;
        let record = unused.owned.record.clone();
        self.begin(lease, &Intent::Remove(Box::new(unused.trash.clone())))?;
        crash::point("remove.intent");

        let commit = |unused: &mut UnusedTree| {
            let (snapshot, preview) =
                self.move_to_trash(lease, unused, reason, removal, final_check)?;
            self.store.transaction(|| {
                if matches!(reason, Reason::Gc | Reason::Close) {
                    crate::hold::require_released(&self.record(&record.id)?)?;
                }
                let is_close = reason == Reason::Close;
                let (state, kind) = if is_close {
                    (TreeState::Closed, EventKind::Closed)
                } else {
                    (TreeState::Removed, EventKind::Removed)
                };
                self.store.set_trash(&unused.trash.id, &record.id, &unused.trash)?;
                self.store
                    .set_intent(&record.id, &Intent::Remove(Box::new(unused.trash.clone())))?;
                self.store.set_tree_state(&record.id, state)?;
                self.store
                    .set_removal(&record.id, snapshot.as_ref().map(|snapshot| &snapshot.id))?;
                let text = match &snapshot {
                    Some(_) => format!(
                        "by {}; {} brings it back",
                        reason.as_str(),
                        Verb::Restore.on(&record.id)
                    ),
                    None => "by force, without a snapshot".into(),
                };
                Ok::<_, Error>(self.store.add_event(&record.id, kind, &text)?)
            })?;
            Ok((snapshot, preview))
        };
        let committed: Result<_> = commit(&mut unused);
        crash::point("remove.decided");
        let finished = self.finish_or_undo_removal(lease, &record, &unused.trash);
        match (committed, finished) {
            (Ok((snapshot, preview)), Ok(deleted_branch)) => {
                Ok(Removed { snapshot, preview, deleted_branch })
            }
            (Err(error), Ok(_)) => Err(error),
            (Err(error), Err(recovery_error)) => Err(Error { kind: ErrorKind::Failed, ..error }
                .note(recovery_error)
                .hint(RETRY_HINT)),
            (Ok(_), Err(recovery_error)) => {
                Err(Error::failed(Code::Unfinished, recovery_error.message).hint(RETRY_HINT))
            }
        }
    }

    /// Completes a removal if the trash is recorded in the database, and otherwise rolls it back.
    /// Returns whether the branch was deleted.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(crate) fn finish_or_undo_removal(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        trash: &Trash,
    ) -> Result<bool> {
        let git = self.git_for(lease).uncancellable();
        let on_record: Vec<Trash> = self.store.trash_of(&record.id)?;
        let mut deleted_branch = false;
        if on_record.iter().any(|item| item.id == trash.id) {
            self.unregister(&git, record, trash)?;
            crash::point("remove.unregistered");
            if let Some(tip) = &trash.discarded {
                deleted_branch = self.delete_branch(&git, record, tip)?;
                crash::point("remove.branch-deleted");
            }
            self.set_stat_cache(&record.id, None)?;
            self.drop_snapshot_if_unwritten(&git, record, &trash.id)?;
        } else {
            self.take_out_of_trash(&git, record, trash)?;
        }
        self.store.transaction(|| self.store.clear_intent(&record.id))?;
        Ok(deleted_branch)
    }

    /// Deletes the tree's branch if it is at `tip` and not checked out. Returns whether the branch
    /// is gone.
    pub(crate) fn delete_branch(
        &self,
        git: &Git,
        record: &TreeRecord,
        tip: &withy_git::Oid,
    ) -> Result<bool> {
        let Some(branch) = own_branch(record) else { return Ok(false) };
        let git = self.lock_worktrees(git, &record.repo)?.in_git_dir(&record.repo);
        match git.tip(&branch)? {
            None => Ok(true),
            Some(now) if now != *tip || !git.worktrees_on(&branch)?.is_empty() => Ok(false),
            Some(_) => {
                Ok(git.move_ref(&branch, Some(tip), None, "withy discard").map(|()| true)?)
            }
        }
    }

    fn discard_removed(&self, lease: &Lease, record: &TreeRecord) -> Result<Removed> {
        let snapshot = self.removal_snapshot(record)?;
        let manifest = self.manifest(&snapshot, &ObjectStore::open(&self.home)?)?;
        let deleted_branch = match own_branch(record).and_then(|name| manifest.branch(&name)) {
            Some(branch) => self.delete_branch(&self.git_for(lease), record, &branch.tip)?,
            None => false,
        };
        Ok(Removed { snapshot: Some(snapshot), preview: Preview::default(), deleted_branch })
    }
}

const RETRY_HINT: &str = "the next command will try to finish this";

/// Adds to `error` what was not done, and which option would get past it.
fn explain(error: Error, record: &TreeRecord, removal: &RemoveOptions<'_>) -> Error {
    let name = &record.name;
    let error = match error.code {
        Code::Removed => return error,
        Code::Unfinished => {
            return error.during(format_args!("{name} is saved, but its removal is not finished"));
        }
        _ => error.during(format_args!("{name} was not removed")),
    };
    let retry = if removal.discard { Verb::Discard } else { Verb::Rm }.on(record.handle());
    match (error.code, &error.hint) {
        (Code::OverBudget, _) => error.hint(hint![
            "run ",
            retry.with(Flag::DropIgnored),
            " to give up all ignored files, or ",
            Flag::Force,
            " for only what does not fit"
        ]),
        (Code::Unreadable | Code::DamagedIndex | Code::Git | Code::Io, None) => error.hint(hint![
            "fix that, or run ",
            retry.with(Flag::Force),
            " to give up everything that is not committed"
        ]),
        _ => error,
    }
}
