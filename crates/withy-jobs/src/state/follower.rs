//! Following the feed of changes. Everything that waits for jobs, or shows them live, does this.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use withy_os::{Cancel, LogFailure};
use withy_store::{Change, FeedCursor, Id};
use withy_trees::Result;

use super::transitions::recover_job;
use crate::context::Context;

/// How often a follower looks for what writes nothing to the feed, such as a killed runner.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(200);

/// A reader of the feed. It holds no lock and no transaction, so a slow one delays nobody.
#[derive(Debug)]
pub struct Follower<'a> {
    cx: &'a Context,
    /// None until the first poll.
    cursor: Option<FeedCursor>,
    /// The trees that it follows; none for all.
    trees: Option<HashSet<Id>>,
    max_pause: Duration,
    created: Instant,
    last_sweep: Instant,
}

/// What a [`Follower`] has found since its last poll.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Update {
    /// The reader must load all that it needs from the records. This is the first update, and comes
    /// again if the reader has fallen behind the feed or the records were rebuilt.
    Reset,
    /// These records have changed, oldest first.
    Changes(Vec<Change>),
    /// No record has changed, and a second has passed. The reader should look at what the feed
    /// cannot tell: whether the keeper or a check has died, or a pause is over.
    Sweep,
    /// Like [`Self::Sweep`], but the home has another database by now. Jobs that are running
    /// finish in this one; a reader of the whole home should open it again.
    Replaced,
    Quiet,
}

impl Update {
    /// Whether the reader has no reason to look at the records.
    pub fn is_quiet(&self) -> bool {
        *self == Self::Quiet
    }
}

impl<'a> Follower<'a> {
    /// Follows the whole home.
    pub(crate) fn new(cx: &'a Context) -> Self {
        let now = Instant::now();
        Self { cx, cursor: None, trees: None, max_pause: MAX_PAUSE, created: now, last_sweep: now }
    }

    /// Leaves out the changes to other trees than `trees`.
    pub fn only<'i>(self, trees: impl IntoIterator<Item = &'i Id>) -> Self {
        Self { trees: Some(trees.into_iter().cloned().collect()), ..self }
    }

    /// Polls at least this often while it waits, rather than five times a second.
    pub fn with_max_pause(self, max_pause: Duration) -> Self {
        Self { max_pause, ..self }
    }

    /// Returns what has happened since the last poll, without waiting.
    pub fn poll(&mut self) -> Result<Update> {
        let store = self.cx.store();
        let is_sweep = self.last_sweep.elapsed() >= SWEEP_INTERVAL;
        if is_sweep {
            self.last_sweep = Instant::now();
            self.recover_lost_jobs()?;
            if store.is_replaced() {
                return Ok(Update::Replaced);
            }
        }
        let read = self.cursor.as_mut().map(|cursor| store.read_feed(cursor)).transpose()?;
        let Some(mut changes) = read.flatten() else {
            if self.cursor.is_some() {
                tracing::debug!("the feed has moved on, so the records are read again");
            }
            // Taken before the reader loads the records, so that no change falls in between.
            self.cursor = Some(store.feed_end()?);
            tracing::debug!("following the feed");
            return Ok(Update::Reset);
        };
        changes.retain(|change| change.tree.as_ref().is_none_or(|id| self.follows(id)));
        Ok(if !changes.is_empty() {
            Update::Changes(changes)
        } else if is_sweep {
            Update::Sweep
        } else {
            Update::Quiet
        })
    }

    /// Passes each poll's update to `handle` until that returns a value, or `cancel` interrupts.
    /// Quiet updates are passed too, so that `handle` can read logs and redraw.
    pub fn wait<T>(
        &mut self,
        cancel: &Cancel,
        mut handle: impl FnMut(&Update) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(value) = handle(&self.poll()?)? {
                return Ok(value);
            }
            cancel.check()?;
            // Short jobs are seen to end at once, and long ones cost next to nothing.
            thread::sleep((self.created.elapsed() / 16).max(MIN_PAUSE).min(self.max_pause));
        }
    }

    /// Waits until `find` returns a value. It is called at the start, and after that only when
    /// something may have changed.
    pub fn wait_for<T>(
        &mut self,
        cancel: &Cancel,
        mut find: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let mut is_first = true;
        self.wait(cancel, |update| {
            if std::mem::take(&mut is_first) || !update.is_quiet() { find() } else { Ok(None) }
        })
    }

    fn follows(&self, id: &Id) -> bool {
        self.trees.as_ref().is_none_or(|trees| trees.contains(id))
    }

    /// Ends the jobs whose runners have died, which puts them into the feed.
    fn recover_lost_jobs(&self) -> Result<()> {
        for id in self.cx.store().active_jobs()?.iter().filter(|id| self.follows(id)) {
            recover_job(self.cx, id).or_debug(format_args!("cannot recover the job {id}"));
        }
        Ok(())
    }
}
