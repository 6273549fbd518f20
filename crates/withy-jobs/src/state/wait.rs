//! Waiting for the check of a tree to end.

use withy_os::Cancel;
use withy_store::Id;
use withy_trees::Result;

use super::check::is_being_checked;
use super::follower::Follower;
use crate::context::Context;

pub(crate) fn await_check(cx: &Context, id: &Id, cancel: &Cancel) -> Result<()> {
    Follower::new(cx).only([id]).wait_for(cancel, || Ok((!is_being_checked(cx, id)?).then_some(())))
}

/// Waits for the checks that run in the directory of the job `id`.
pub(crate) fn await_checks_in_dir(cx: &Context, id: &Id, cancel: &Cancel) -> Result<()> {
    let here = cx.store().trees_at(&cx.trees.record(id)?.path)?;
    here.iter().try_for_each(|tree| await_check(cx, &tree.id, cancel))
}
