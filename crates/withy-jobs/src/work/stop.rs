//! Stopping jobs and checks.

use std::io;
use std::time::Instant;

use withy_os::Mark;
use withy_store::{Id, JobStatus, TreeRecord, TreeState};
use withy_trees::{Error, IoContext, Result};

use super::location;
use crate::check::stop::{finish_check_stop, request_check_stop};
use crate::context::Context;
use crate::model::Report;
use crate::state::authority::require_authority;
use crate::state::check::recorded_check;
use crate::state::land::{has_land_record, is_in_land, is_land_stopping, request_land_stop};
use crate::state::survivors::may_have_survivors;
use crate::state::transitions::{STOPPED_EARLY, Transition, record_end};

const STOPPED_AT_LIMIT: &str = "it was stopped while it waited for a usage limit";

/// The trees whose jobs or checks have not ended, or may have left processes.
pub(crate) fn stoppable(cx: &Context) -> Result<Vec<TreeRecord>> {
    let mut jobs = cx.store().queue_entries()?;
    // A half-created tree is never quarantined, though git may still be running in it.
    jobs.retain(|job| {
        !job.status.has_ended()
            || job.tree == TreeState::Quarantined
            || may_have_survivors(cx, &job.id)
    });
    let mut others = cx.store().unfinished_checks()?;
    // A trial tree's check ends with its land.
    let trials = cx.store().trial_trees()?;
    others.retain(|id| trials.iter().all(|trial| trial.id != *id));
    for id in cx.store().trees_in_land()? {
        others.extend((!others.contains(&id) && is_in_land(cx, &id)?).then_some(id));
    }
    others.retain(|id| jobs.iter().all(|job| job.id != *id));
    others.extend(location::jobs_on_hosts(cx.store())?);
    jobs.iter().map(|job| &job.id).chain(&others).map(|id| cx.trees.record(id)).collect()
}

/// Asks the jobs and checks of `ids` to stop, without waiting. Returns for each whether either was
/// still running.
pub(crate) fn request_stops(cx: &Context, ids: &[Id]) -> Result<Vec<Result<bool>>> {
    let mut unfinished = Vec::new();
    let look = |id: &Id| {
        require_authority(cx, id)?;
        let was_landing = request_land_stop(cx, id)?;
        if has_no_job_to_stop(cx, id)? {
            return Ok(request_check_stop(cx, id)? || was_landing);
        }
        let is_unfinished = !cx.require_job(id)?.status.has_ended();
        unfinished.extend(is_unfinished.then(|| id.clone()));
        Ok(request_check_stop(cx, id)? || is_unfinished || was_landing)
    };
    let outcomes = ids.iter().map(look).collect();
    cancel_jobs(cx, &unfinished, None)?;
    Ok(outcomes)
}

/// Like [`request_stops`], but leaves alone checks that another caller runs in their
/// trees.
pub(crate) fn request_job_stops(cx: &Context, ids: &[Id]) -> Result<()> {
    ids.iter().try_for_each(|id| require_authority(cx, id))?;
    cancel_jobs(cx, ids, None)
}

/// Ends the queued jobs among `ids`, as failed if there is a `cause`, and signals the others to
/// stop.
#[tracing::instrument(level = "debug", skip_all, fields(jobs = ids.len()))]
pub(crate) fn cancel_jobs(cx: &Context, ids: &[Id], cause: Option<&Error>) -> Result<()> {
    let store = cx.store();
    let mut report = Report::default();
    let status = cause.map_or(JobStatus::Cancelled, |_| JobStatus::Failed);
    match cause {
        Some(error) => report.fail(&error.message, error.hint.clone()),
        None => report.fail(STOPPED_EARLY, None),
    }
    cx.home().release_ballast_if_full();
    let marks = store.transaction(|| {
        let mut marks = Vec::new();
        for id in ids {
            // The flag keeps a runner that has not recorded its mark yet from claiming the job.
            Transition::RequestStop.apply_if_legal(store, id)?;
            match cx.require_job(id)? {
                job if job.status == JobStatus::Queued => {
                    let mut so_far = job.report;
                    so_far.iter_mut().for_each(|so_far| so_far.fail(STOPPED_AT_LIMIT, None));
                    record_end(cx, id, status, so_far.as_ref().unwrap_or(&report), true)?
                }
                job if job.status.has_ended() => {}
                job => marks.extend(job.mark),
            }
        }
        Ok::<_, Error>(marks)
    })?;
    let asked: Vec<_> = marks.iter().map(Mark::terminate_owner).collect();
    cx.last_stop.set(Instant::now());
    location::announce_stops(cx, ids)?;
    asked.into_iter().collect::<io::Result<()>>().cannot("signal the job's runner")
}

/// Waits for a job that was asked to stop, and kills any processes that its runner left.
#[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
pub(crate) fn finish_stop(cx: &Context, id: &Id) -> Result<()> {
    finish_check_stop(cx, id)?;
    if !has_no_job_to_stop(cx, id)? {
        location::finish_job_stop(cx, id)?;
    }
    cx.caller.cancel.poll(|| Ok((!is_land_stopping(cx, id)?).then_some(())))
}

/// Whether `id` is a manual tree that has had a check or a land.
fn has_no_job_to_stop(cx: &Context, id: &Id) -> Result<bool> {
    Ok(cx.job(id)?.is_none()
        && (recorded_check(cx.store(), id)?.is_some() || has_land_record(cx, id)?))
}
