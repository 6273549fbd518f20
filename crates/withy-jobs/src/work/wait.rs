//! Waiting for jobs and checks to end.

use std::time::Duration;

use withy_os::Cancel;
use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, Result};

use crate::context::Context;
use crate::query::entry::{Entry, entries_of};
use crate::state::check::is_being_checked;
use crate::state::follower::{Follower, Update};
use crate::state::land::{has_land_record, is_in_land};
use crate::state::transitions::has_ended;

/// How long to wait for jobs.
#[derive(Debug, Clone, Copy, Default)]
pub struct WaitRequest {
    /// After this long the wait ends, without an error. The jobs keep running.
    pub timeout: Option<Duration>,
    /// Also end the wait as soon as one of the jobs needs an approval or has a question.
    pub until_asked: bool,
}

/// Waits for the jobs, checks and lands of `trees`, for at most `timeout`, and returns their entries.
pub(crate) fn wait(
    cx: &Context,
    trees: &[TreeRecord],
    timeout: Option<Duration>,
) -> Result<Vec<Entry>> {
    wait_with_progress(cx, trees, WaitRequest { timeout, until_asked: false }, |_| Ok(()))
}

/// Like [`wait`]. `on_poll` is called several times a second, the last time after the end.
pub(crate) fn wait_with_progress(
    cx: &Context,
    trees: &[TreeRecord],
    request: WaitRequest,
    mut on_poll: impl FnMut(&Update) -> Result<()>,
) -> Result<Vec<Entry>> {
    let ids: Vec<_> = trees.iter().map(|tree| &tree.id).collect();
    for id in &ids {
        if !has_land_record(cx, id)? {
            cx.require_job(id)?;
        }
    }
    let mut unfinished = ids.iter().peekable();
    let mut is_done = || {
        while let Some(id) = unfinished.peek()
            && !is_in_land(cx, id)?
            && (cx.job(id)?.is_none() || has_ended(cx, id)?)
            && !is_being_checked(cx, id)?
        {
            unfinished.next();
        }
        let is_asked = request.until_asked
            && cx.store().approvals(false)?.iter().any(|open| ids.contains(&&open.job));
        Ok::<_, Error>(is_asked || unfinished.peek().is_none())
    };
    let cancel = cx.caller.cancel.within(request.timeout.unwrap_or(Duration::MAX));
    let waited = Follower::new(cx).only(ids.iter().copied()).wait(&cancel, |update| {
        let is_done = !update.is_quiet() && is_done()?;
        on_poll(update)?;
        Ok(is_done.then_some(()))
    });
    match waited {
        Err(error) if error.code != Code::TimedOut => Err(error),
        _ => entries_of(cx, trees),
    }
}

pub(super) fn await_end(cx: &Context, id: &Id, cancel: &Cancel) -> Result<()> {
    Follower::new(cx).only([id]).wait_for(cancel, || Ok(has_ended(cx, id)?.then_some(())))
}
