//! Deciding which snapshots expire. Only the user gives work up, so expiry never deletes the only
//! copy of any.

use jiff::Timestamp;
use withy_store::{EventKind, Store, TreeRecord, TreeState};

use super::only_copy::find_unique_work;
use crate::base::{Context, Flag, Hint, Result, Verb, hint};
use crate::snapshot::{self, Backup, Reason, Snapshot};
use crate::tree;

/// A snapshot that is past its expiry time, but is kept because it has the only copy of some work.
#[derive(Debug)]
#[non_exhaustive]
pub struct Kept {
    pub tree: TreeRecord,
    pub snapshot: Snapshot,
    /// A description of one piece of that work.
    pub work: String,
    /// The size of its files and commits.
    pub bytes: u64,
}

impl Kept {
    /// Returns the advice on how to delete the snapshot anyway.
    pub fn how_to_give_up(&self) -> Hint {
        let handle = self.tree.handle();
        let forget = hint![Verb::Forget.on(handle).with(Flag::Force), " gives it up"];
        if self.tree.state.is_gone() {
            forget
        } else {
            hint!["After ", Verb::Rm.on(handle), ", ", forget]
        }
    }
}

/// Returns a tree's snapshots that are past their expiry time: those that can be deleted, and those
/// that must be kept.
pub(super) fn partition_expired(
    cx: &Context,
    record: &TreeRecord,
) -> Result<(Vec<Snapshot>, Vec<Kept>)> {
    let mut expired = Vec::new();
    let mut kept = Vec::new();
    if record.held && !record.state.is_gone() {
        return Ok((expired, kept));
    }
    let mut snapshots = snapshot::list(&cx.home, &record.id)?.into_iter().peekable();
    while let Some(snapshot) =
        snapshots.next_if(|next| snapshot::expiry(&cx.settings, next) <= Timestamp::now())
    {
        let later = snapshots.peek();
        let work = if snapshot.reason == Reason::Start && !record.state.is_gone() {
            // A direct job may have overwritten the user's own work.
            find_unique_work(cx, record, &snapshot, later)
        } else if (snapshot.reason.is_automatic() && !was_restored(&cx.store, &snapshot)?)
            || (later.is_none() && tree::observed_state(record) == TreeState::Missing)
        {
            find_unique_work(cx, record, &snapshot, None)
        } else {
            None
        };
        match work {
            Some(work) => {
                let bytes = snapshot.bytes + snapshot.backup.as_ref().map_or(0, Backup::own_bytes);
                // Keep the snapshot from the end of the turn too: an undo needs both, as does the
                // next run of this check.
                if snapshot.reason == Reason::Start {
                    snapshots.next_if(|next| next.reason == Reason::Turn);
                }
                kept.push(Kept { tree: record.clone(), snapshot, work, bytes });
            }
            None => expired.push(snapshot),
        }
    }
    Ok((expired, kept))
}

/// Whether `snapshot` was ever restored, which handed its work back to the user.
fn was_restored(store: &Store, snapshot: &Snapshot) -> Result<bool> {
    Ok(store.has_snapshot_event(&snapshot.tree, EventKind::Restored, &snapshot.id)?)
}
