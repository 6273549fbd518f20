//! Taking a tree's lease, which first recovers whatever its last holder left undone.

use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use super::recover::recover_tree;
use crate::base::journal::{self, Intent};
use crate::base::locks::{self, LOCK_TIMEOUT, wait_for_lock};
use crate::base::{Code, Context, Error, Lease, Result, lease_lock};
use crate::isolation::private;
use crate::ops::{open_merge, trial_tree};
use crate::tree::{Owned, TurnIntent};

/// Recovers every operation whose process has died. Returns the errors of the recoveries that
/// failed.
pub(crate) fn recover_all(cx: &Context) -> Result<Vec<Error>> {
    recover_all_except(cx, &[])
}

/// Like [`recover_all`], but leaves the trees `skipped` alone.
pub(super) fn recover_all_except(cx: &Context, skipped: &[Id]) -> Result<Vec<Error>> {
    let mut ids = cx.store.trees_with_intent()?;
    ids.extend(private::trees(cx)?);
    ids.sort();
    ids.dedup();
    ids.retain(|id| !skipped.contains(id));
    let mut errors: Vec<_> = ids.iter().filter_map(|id| try_take(cx, id).err()).collect();
    for trial in cx.store.trial_trees()? {
        errors.extend(delete_if_abandoned(cx, &trial.id).err());
    }
    errors.extend(refresh_merges_except(cx, skipped)?);
    errors.extend(cx.home.sweep_scratch().err());
    cx.home.create_ballast();
    Ok(errors)
}

fn delete_if_abandoned(cx: &Context, trial: &Id) -> Result<()> {
    try_take(cx, trial)?.map_or(Ok(()), |lease| trial_tree::delete(cx, &lease))
}

/// Updates the records of merges that git no longer has open. Returns the errors of those that
/// failed.
pub(crate) fn refresh_merges(cx: &Context) -> Result<Vec<Error>> {
    refresh_merges_except(cx, &[])
}

fn refresh_merges_except(cx: &Context, skipped: &[Id]) -> Result<Vec<Error>> {
    let refresh = |id: &Id| -> Result<()> {
        let Some(owned) = Owned::idle(cx.record(id)?).or_debug("cannot check an open merge") else {
            return Ok(());
        };
        if !owned
            .git_data
            .is_merging(&owned.record.base)
            .or_warn("cannot read MERGE_HEAD")
            .unwrap_or(true)
            && let Some(lease) = try_take(cx, id)?
        {
            open_merge::refresh_merge(cx, &lease)?;
        }
        Ok(())
    };
    let mut ids = cx.store.trees_with_merge()?;
    ids.retain(|id| !skipped.contains(id));
    Ok(ids.iter().filter_map(|id| refresh(id).err()).collect())
}

/// Waits for the lease of a direct job whose turn is still open. Taking it ends that turn.
pub(crate) fn await_open_turn(cx: &Context, id: &Id) -> Result<()> {
    if journal::operation_of(&cx.store, id)?.as_deref() == Some(TurnIntent::OPERATION) {
        wait_for(cx, id)?;
    }
    Ok(())
}

/// Takes a tree's lease, or refuses because the tree is busy.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn take(cx: &Context, tree: &TreeRecord) -> Result<Lease> {
    // Emptying a large tree's trash is slow and the user did not ask for it, so keep waiting
    // for that.
    let is_in_trash = || cx.store.trees_with_trash().is_ok_and(|ids| ids.contains(&tree.id));
    loop {
        let was_in_trash = is_in_trash();
        match wait_briefly_for(cx, &tree.id) {
            Err(Error { code: Code::TimedOut, .. }) if was_in_trash => cx.git.cancel().check()?,
            Err(Error { code: Code::TimedOut, .. }) => {
                let busy = format!("{} is in use by another command", tree.name);
                return Err(Error::refused(Code::Busy, busy).hint("try again when that has ended"));
            }
            lease => return lease,
        }
    }
}

/// Waits for a tree's lease.
pub(crate) fn wait_for(cx: &Context, id: &Id) -> Result<Lease> {
    wait_for_lock(&cx.git, &lease_lock(id), || try_take(cx, id))
}

pub(super) fn wait_briefly_for(cx: &Context, id: &Id) -> Result<Lease> {
    cx.git.cancel().within(LOCK_TIMEOUT).poll(|| try_take(cx, id))
}

/// Takes a tree's lease if it is free, and recovers whatever its last holder left unfinished.
pub(super) fn try_take(cx: &Context, id: &Id) -> Result<Option<Lease>> {
    locks::try_lease_without_recovery(&cx.home, id)?
        .map(|lease| recover_tree(cx, &lease).map(|()| lease))
        .transpose()
}
