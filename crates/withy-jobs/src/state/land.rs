//! The recorded state of a tree in a run of `land`.
//!
//! The process of a run holds the *land lock*. A tree that still waits while that is free was left
//! out.

use withy_os::{FileLock, Sharing};
use withy_store::{Id, LandRecord};
use withy_trees::{Code, Error, Result};

use crate::context::Context;
use crate::model::{Job, LandResult};

/// Returns a tree's part in the last run that named it.
fn land_record(cx: &Context, tree: &Id) -> Result<Option<LandRecord<LandResult>>> {
    let store = cx.store();
    match store.land_record::<LandResult>(tree)? {
        Some(LandRecord { land, result, ended_at: None, .. })
            if cx.home().try_lock(&land_lock(&land), Sharing::Shared)?.is_some() =>
        {
            let error = Error::failed(Code::Interrupted, "the command that was landing it died")
                .hint("repeat that land to go on");
            store.end_land(tree, &land, &result.left_out(error))?;
            cx.home().remove_locks(&land)?;
            Ok(store.land_record(tree)?)
        }
        record => Ok(record),
    }
}

/// Returns a tree's last result, while that still says something: not after a later turn of its
/// `job`, and not if it was left out and `has_landed` in another way.
pub(crate) fn current_land(
    cx: &Context,
    tree: &Id,
    job: Option<&Job>,
    has_landed: bool,
) -> Result<Option<LandResult>> {
    let Some(LandRecord { result, ended_at, .. }) = land_record(cx, tree)? else { return Ok(None) };
    let is_outdated = ended_at.is_some_and(|end| {
        job.is_some_and(|job| job.ended_at.is_none_or(|later| later > end))
            || (has_landed && result.error.is_some())
    });
    Ok((!is_outdated).then_some(result))
}

/// Returns whether a tree waits in a run that is alive.
pub(crate) fn is_in_land(cx: &Context, tree: &Id) -> Result<bool> {
    Ok(land_record(cx, tree)?.is_some_and(|record| record.ended_at.is_none()))
}

pub(crate) fn has_land_record(cx: &Context, tree: &Id) -> Result<bool> {
    Ok(land_record(cx, tree)?.is_some())
}

/// Asks the run in which a tree waits to stop. Returns whether there is one.
pub(crate) fn request_land_stop(cx: &Context, tree: &Id) -> Result<bool> {
    Ok(is_in_land(cx, tree)? && cx.store().request_land_stop(tree)?)
}

/// Returns whether a tree waits in a run that has been asked to stop.
pub(crate) fn is_land_stopping(cx: &Context, tree: &Id) -> Result<bool> {
    let waiting = land_record(cx, tree)?.filter(|record| record.ended_at.is_none());
    waiting.map_or(Ok(false), |record| Ok(cx.store().is_land_stopping(&record.land)?))
}

pub(crate) fn take_land_lock(cx: &Context, land: &Id) -> Result<FileLock> {
    cx.home().lock(&land_lock(land), Sharing::Exclusive, &cx.caller.cancel)
}

fn land_lock(land: &Id) -> String {
    format!("{land}.land")
}
