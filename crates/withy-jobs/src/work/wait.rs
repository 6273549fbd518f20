//! Waiting for jobs and checks to end.

use std::time::Duration;

use withy_os::Cancel;
use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Result};

use crate::context::Context;
use crate::query::entry::{Entry, entries_of};
use crate::state::follower::Follower;
use crate::state::transitions::has_ended;
use crate::state::wait::await_check;

/// Waits for the jobs and checks of `trees`, for at most `timeout`, and returns their entries.
pub(crate) fn wait(
    cx: &Context,
    trees: &[TreeRecord],
    timeout: Option<Duration>,
) -> Result<Vec<Entry>> {
    let cancel = cx.caller.cancel.within(timeout.unwrap_or(Duration::MAX));
    for tree in trees {
        cx.require_job(&tree.id)?;
    }
    let wait = |id| await_end(cx, id, &cancel).and_then(|()| await_check(cx, id, &cancel));
    match trees.iter().try_for_each(|tree| wait(&tree.id)) {
        Err(error) if error.code != Code::TimedOut => Err(error),
        _ => entries_of(cx, trees),
    }
}

pub(super) fn await_end(cx: &Context, id: &Id, cancel: &Cancel) -> Result<()> {
    Follower::new(cx).only([id]).wait_for(cancel, || Ok(has_ended(cx, id)?.then_some(())))
}
