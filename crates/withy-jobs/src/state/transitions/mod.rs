//! Every transition of a job, and noticing that one is lost.
//!
//! [`Transition`] lists the legal ones; nothing else updates a job's status. The functions here are
//! for those that change other records in the same transaction.

mod rules;
#[cfg(test)]
mod tests;

use withy_os::Sharing;
use withy_store::{Id, JobStatus, Store, TreeState};
use withy_trees::{Error, Home, Result, Verb, hint};

use super::notice::notify_of_end;
use super::survivors::is_gone;
use crate::context::Context;
use crate::log::RUNNER_STDERR;
use crate::model::{Message, Report};
pub(crate) use rules::Transition;

pub(crate) const STOPPED_EARLY: &str = "it was stopped before it began";

/// The name of the lock that each process responsible for the job holds, shared.
pub(crate) fn life_lock(id: &Id) -> String {
    format!("{id}.life")
}

/// Gives a queued job a slot, and sends its convoy to the back of the queue. Returns whether it did.
pub(crate) fn dispatch_job(store: &Store, id: &Id, convoy: &Id) -> Result<bool> {
    store.batch(|| {
        let is_dispatched = Transition::Dispatch.apply(store, id)?.is_applied();
        if is_dispatched {
            store.move_convoy_to_back(convoy)?;
        }
        Ok(is_dispatched)
    })
}

/// Queues a job for another turn, without its last report. Returns whether it had ended.
pub(crate) fn reopen_job(store: &Store, id: &Id) -> Result<bool> {
    store.batch(|| {
        let is_reopened = Transition::Reopen.apply(store, id)?.is_applied();
        if is_reopened {
            store.clear_report(id)?;
        }
        Ok(is_reopened)
    })
}

/// Whether a job has ended. If its runner has died, this ends it as lost.
pub(crate) fn has_ended(cx: &Context, id: &Id) -> Result<bool> {
    recover_job(cx, id)?;
    Ok(cx.require_job(id)?.status.has_ended())
}

/// Recovers each job whose runner has died. Returns the errors of those that it could not.
pub(crate) fn recover_jobs(cx: &Context) -> Result<Vec<Error>> {
    let jobs = cx.store().active_jobs()?;
    Ok(jobs.iter().filter_map(|id| recover_job(cx, id).err()).collect())
}

/// Recovers a job that no process is responsible for: ends it as lost, or requeues it if it has
/// not begun.
pub(crate) fn recover_job(cx: &Context, id: &Id) -> Result<()> {
    let Some(orphaned) = cx.home().try_lock(&life_lock(id), Sharing::Exclusive)? else {
        return Ok(());
    };
    let Some(job) = cx.job(id)?.filter(|job| !job.status.has_ended()) else { return Ok(()) };
    if !job.spec.location.has_local_runner() {
        return Ok(());
    }
    if job.mark.is_some() && cx.store().restore_newer_copy(id)? {
        drop(orphaned);
        return recover_job(cx, id);
    }
    let mut report = Report::default();
    let mark = match job.mark {
        Some(mark) => mark,
        None if job.stopping => {
            report.fail(STOPPED_EARLY, None);
            return end_job(cx, id, JobStatus::Cancelled, &report, true);
        }
        None if job.status == JobStatus::Queued => return Ok(()),
        None => {
            tracing::debug!(job = %id, "requeueing a job that no runner has claimed");
            return Transition::Requeue.apply_if_legal(cx.store(), id);
        }
    };
    let processes_gone = is_gone(&mark);
    tracing::warn!(job = %id, processes_gone = processes_gone, "a job is lost: its runner died");
    let hint = if processes_gone {
        hint!["its work so far is in the tree: see ", Verb::Diff.on(id)]
    } else {
        hint!["run ", Verb::Stop.on(id), " to end the processes that it left"]
    };
    report.fail("its runner died", Some(hint));
    report.notes.extend(runner_stderr(cx.home(), id));
    end_job(cx, id, JobStatus::Lost, &report, processes_gone)
}

/// Ends a job whose runner failed before claiming it. Another runner would fail too.
pub(crate) fn end_unless_claimed(cx: &Context, id: &Id) -> Result<()> {
    let store = cx.store();
    let mut report = Report::default();
    report.fail("it was never started", None);
    report.notes.extend(runner_stderr(cx.home(), id));
    cx.home().release_ballast_if_full();
    store.transaction(|| {
        if store.job_state(id)?.is_none_or(|job| job.mark.is_some() || job.stopping) {
            return Ok(());
        }
        record_end(cx, id, JobStatus::Lost, &report, true)
    })
}

/// Records the end of a job. Its tree is quarantined unless its processes are proven gone.
pub(crate) fn end_job(
    cx: &Context,
    id: &Id,
    status: JobStatus,
    report: &Report,
    processes_gone: bool,
) -> Result<()> {
    let store = cx.store();
    // The job may have ended because it filled the disk.
    cx.home().release_ballast_if_full();
    store.transaction(|| record_end(cx, id, status, report, processes_gone))
}

/// The part of [`end_job`] that is inside its transaction. The first ending stands: a later one
/// changes nothing.
pub(crate) fn record_end(
    cx: &Context,
    id: &Id,
    status: JobStatus,
    report: &Report,
    processes_gone: bool,
) -> Result<()> {
    let store = cx.store();
    if !Transition::End(status).apply(store, id)?.is_applied() {
        return Ok(());
    }
    let mut report = report.clone();
    cx.trees.abandon(id)?;
    if !processes_gone && cx.trees.record(id)?.state == TreeState::Ready {
        store.set_tree_state(id, TreeState::Quarantined)?;
    }
    while let Some(Message { text, repeat, .. }) = store.next_message(id)? {
        if repeat.is_none() {
            report.notes.push(format!("this message was not delivered: {text}"));
        }
        store.drop_next_message(id)?;
    }
    store.withdraw_approvals(id)?;
    store.touch_tree(id)?;
    store.mark_turn_lost(id)?;
    store.set_report(id, &report)?;
    notify_of_end(cx, id, status, &report)
}

/// What a runner printed before it died.
fn runner_stderr(home: &Home, id: &Id) -> Option<String> {
    let words = withy_os::file::read_to_string(home.data(id).join(RUNNER_STDERR)).ok()?;
    Some(words.trim().to_owned()).filter(|words| !words.is_empty())
}
