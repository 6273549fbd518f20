//! Stopping jobs and checks, and resuming queued jobs.

use withy_store::{Id, JobStatus, TreeRecord, TreeState};
use withy_trees::{Error, Expected, Result};

use crate::context::Context;
use crate::query::entry::{Entry, entries_of, entry};
use crate::query::resolve::resolve_all;
use crate::work::queue;
use crate::work::stop::{finish_stop, request_job_stops, request_stops};

/// A request to stop the jobs and checks of some trees.
#[derive(Debug, Clone, Default)]
pub struct StopRequest {
    /// The ids of the trees that may be stopped.
    pub expected: Expected,
}

/// A tree in which nothing runs any more.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stopped {
    pub entry: Entry,
    pub outcome: StopOutcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopOutcome {
    /// Its job and check had ended already.
    NotRunning,
    /// Its job was stopped before it had a tree.
    NoTree,
    TreeKept,
    /// The tree will be closed in the background, if it is clean and not held.
    TreeToBeClosed,
}

pub(super) fn stop(
    cx: &Context,
    trees: &[TreeRecord],
    request: &StopRequest,
) -> Result<Vec<Result<Stopped>>> {
    request.expected.require_trees(trees)?;
    // All are asked before any is waited for, so that none starts in the slot of another.
    let ids: Vec<_> = trees.iter().map(|tree| tree.id.clone()).collect();
    let asked = request_stops(cx, &ids)?;
    Ok(trees.iter().zip(asked).map(|(tree, was_running)| finish(cx, tree, was_running?)).collect())
}

fn finish(cx: &Context, tree: &TreeRecord, was_running: bool) -> Result<Stopped> {
    finish_stop(cx, &tree.id)?;
    let entry = entry(cx, &tree.id)?;
    let is_cancelled = entry.job.as_ref().is_some_and(|job| job.status == JobStatus::Cancelled);
    let outcome = if !was_running {
        StopOutcome::NotRunning
    } else if tree.state == TreeState::Pending {
        StopOutcome::NoTree
    } else if is_cancelled && cx.config.close.enabled {
        StopOutcome::TreeToBeClosed
    } else {
        StopOutcome::TreeKept
    };
    Ok(Stopped { entry, outcome })
}

pub(super) fn interrupt(cx: &Context, jobs: &[Id]) -> Result<Vec<Error>> {
    request_job_stops(cx, jobs)?;
    // The interrupt that has led here must not also end the wait for the jobs.
    cx.caller.cancel.reset();
    Ok(jobs.iter().filter_map(|id| finish_stop(cx, id).err()).collect())
}

pub(super) fn resume(cx: &Context, names: &[String]) -> Result<Vec<Entry>> {
    let named = if names.is_empty() { None } else { Some(resolve_all(cx, names)?) };
    entries_of(cx, &queue::resume(cx, named.as_deref())?)
}
