//! `rm`, `discard` and `restore` for a direct job. They affect only its record.

use withy_git::RefFormat;
use withy_store::{EventKind, Id, TreeRecord, TreeState};

use super::ledger::{Turn, TurnLog};
use crate::owned::{require_created, require_no_quarantine};
use crate::{Code, Error, Flag, Lease, Preview, RemoveOptions, Removed, Result, Trees, Verb, hint};

impl Trees {
    /// Marks a direct job as removed.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(crate) fn remove_direct(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        removal: &RemoveOptions<'_>,
    ) -> Result<Removed> {
        self.check_remove_direct(record, removal)?;
        let snapshot = self.snapshots(&record.id)?.pop();
        self.finish(lease, || {
            self.store.set_removal(&record.id, snapshot.as_ref().map(|last| &last.id))?;
            self.store.set_tree_state(&record.id, TreeState::Removed)?;
            Ok(self.store.add_event(&record.id, EventKind::Removed, "only its record")?)
        })?;
        Ok(Removed { snapshot, preview: Preview::default(), deleted_branch: false })
    }

    /// Refuses to remove a direct job that is quarantined or gone, or to discard one that has work.
    pub(crate) fn check_remove_direct(
        &self,
        record: &TreeRecord,
        removal: &RemoveOptions<'_>,
    ) -> Result<()> {
        require_no_quarantine(record)?;
        if record.state.is_gone() && !removal.discard {
            return require_created(record);
        }
        let has_work = |turn_log: TurnLog| {
            turn_log.open.is_some()
                || (!turn_log.is_undone && turn_log.undoable().iter().any(Turn::has_changes))
        };
        if removal.discard && has_work(TurnLog::read(&self.home, &record.id)?) {
            let (name, handle, source) = (&record.name, record.handle(), record.source.display());
            let message = format!("{name} was not discarded: its work is in {source} itself");
            return Err(Error::refused(Code::Direct, message).hint(hint![
                Verb::Apply.on(&handle).with(Flag::Undo),
                " undoes it; ",
                Verb::Rm.on(&handle),
                " keeps it, and takes the job off the list"
            ]));
        }
        Ok(())
    }

    /// Marks a removed direct job as live again.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(crate) fn restore_direct(
        &self,
        record: &TreeRecord,
        snapshot: Option<&Id>,
    ) -> Result<TreeRecord> {
        let (name, handle) = (&record.name, record.handle());
        if snapshot.is_some() || !record.state.is_gone() {
            let message = format!(
                "{name} works in {} itself, which no restore overwrites",
                record.source.display()
            );
            return Err(Error::refused(Code::Direct, message).hint(hint![
                Verb::Apply.on(handle).with(Flag::Undo),
                " undoes its work; with ",
                Flag::As.value("NEW"),
                ", a snapshot becomes a tree of its own"
            ]));
        }
        let turn_log = TurnLog::read(&self.home, &record.id)?;
        if turn_log.turns.is_empty() && turn_log.open.is_none() {
            let message =
                format!("{name} was not restored: it never ran, or its snapshots have expired");
            return Err(Error::failed(Code::NoSnapshot, message));
        }
        self.store.transaction(|| {
            if let Some(other) = self.live_tree_with_same_name(record)? {
                let message =
                    format!("{name} was not restored: the tree {} has its name now", other.id);
                return Err(Error::refused(Code::NameTaken, message).hint("remove that one first"));
            }
            self.assign_ports(&record.id)?;
            self.store.set_removal(&record.id, None)?;
            self.store.set_tree_state(&record.id, TreeState::Ready)?;
            Ok(self.store.add_event(&record.id, EventKind::Restored, "only its record")?)
        })?;
        self.record(&record.id)
    }
}

/// Returns the error for an operation that needs a worktree.
pub(crate) fn no_tree_error(record: &TreeRecord) -> Error {
    let (name, handle, source) = (&record.name, record.handle(), record.source.display());
    Error::refused(Code::Direct, format!("{name} works in {source} itself, and has no tree"))
        .hint(hint!["use git there; ", Verb::Apply.on(handle).with(Flag::Undo), " undoes its work"])
}

/// Refuses to fork a source that uses reftable. The tables belong to the repository, so the
/// source's snapshot has none for a new tree.
pub(crate) fn require_forkable(record: &TreeRecord) -> Result<()> {
    if record.is_direct() && RefFormat::of(&record.repo) == RefFormat::Tables {
        let message = "the snapshot of a source with a reftable cannot become a tree";
        return Err(Error::refused(Code::Direct, message));
    }
    Ok(())
}
