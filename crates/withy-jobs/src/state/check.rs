//! The recorded state of a tree's last check.

use jiff::Timestamp;
use withy_os::Sharing;
use withy_store::{CheckRecord, Id, Store, TreeRecord};
use withy_trees::{Code, Error, Result, Verb, hint};

use crate::context::Context;
use crate::model::{Check, CheckRun, CheckState};

/// Whether a check of the tree is running. One with no live process is recorded as cancelled
/// here.
pub(crate) fn is_being_checked(cx: &Context, id: &Id) -> Result<bool> {
    let unfinished = || Ok::<_, Error>(check_record(cx.store(), id)?.filter(|it| !it.has_ended));
    if unfinished()?.is_none() {
        return Ok(false);
    }
    let Some(_orphaned) = cx.home().try_lock(&check_lock(id), Sharing::Shared)? else {
        return Ok(true);
    };
    let Some(CheckRecord { mut run, mark, .. }) = unfinished()? else { return Ok(false) };
    if mark.is_some_and(|mark| mark.live_processes().is_ok_and(|living| !living.is_empty())) {
        return Ok(true);
    }
    tracing::debug!(tree = %id, "the process that ran a check is gone");
    run.check.conclude(CheckState::Cancelled, "the command that ran it died");
    end_check(cx, id, &mut run).map(|()| false)
}

/// Returns a tree's last check as it is stored.
pub(crate) fn recorded_check(store: &Store, id: &Id) -> Result<Option<Check>> {
    Ok(check_record(store, id)?.map(|record| record.run.check))
}

/// Returns a tree's last check, compared with the tree's current content.
pub(crate) fn current_check(cx: &Context, tree: &TreeRecord) -> Result<Option<Check>> {
    is_being_checked(cx, &tree.id)?;
    let Some(record) = check_record(cx.store(), &tree.id)? else { return Ok(None) };
    let CheckRun { mut check, valid_for, .. } = record.run;
    if matches!(check.state, CheckState::Passed | CheckState::Failed) && !valid_for.is_empty() {
        match cx.trees.has_content(tree, &valid_for) {
            Ok(true) => {}
            Ok(false) => check.invalidate(CheckState::Stale, "the tree has changed since"),
            Err(error) => check.invalidate(CheckState::Unknown, error.message),
        }
    }
    Ok(Some(check))
}

/// Refuses a tree that is being checked.
pub(super) fn require_no_check(cx: &Context, tree: &TreeRecord) -> Result<()> {
    if !is_being_checked(cx, &tree.id)? {
        return Ok(());
    }

    Err(Error::refused(Code::Checking, format!("{} is being checked", tree.name))
        .hint(hint!["try again when that has ended, or run ", Verb::Stop.on(tree.handle())]))
}

pub(crate) fn check_record(store: &Store, id: &Id) -> Result<Option<CheckRecord<CheckRun>>> {
    Ok(store.check(id)?)
}

pub(crate) fn end_check(cx: &Context, id: &Id, run: &mut CheckRun) -> Result<()> {
    let store = cx.store();
    run.check.ended_at = Some(Timestamp::now());
    // Filling the disk is one of the ways in which a check ends.
    cx.home().release_ballast_if_full();
    Ok(store.transaction(|| store.end_check(id, run))?)
}

pub(crate) fn check_lock(id: &Id) -> String {
    format!("{id}.check")
}
