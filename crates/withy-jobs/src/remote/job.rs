//! What the user can ask of a remote job: its diff, a stop, a resume, or giving it up.

use std::time::{Duration, Instant};

use withy_os::Cancel;
use withy_store::{Id, JobStatus, TreeRecord};
use withy_trees::{Code, Diff, Error, Flag, Result, Verb, hint};

use super::connection::Connection;
use super::protocol::Request;
use super::state::{SyncState, prepare_tree_for_result};
use super::sync::{CONNECT_TIMEOUT, RECONNECTING, wake_host_syncs};
use crate::context::Context;
use crate::model::{Job, RemoteJob, Report};
use crate::state::authority::calling_job;
use crate::state::follower::Follower;
use crate::state::lease::lease_ended;
use crate::state::transitions::{record_end, reopen_job};

/// A stop triggers a new connection attempt, which gets this long for all of its jobs together.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// Fetches the changes of a job that is running on its host. Returns `None` if the local tree is
/// current, or if the caller is a job, which may not reach a host.
pub(crate) fn remote_diff(
    cx: &Context,
    tree: &TreeRecord,
    job: &Job,
    remote: &RemoteJob,
) -> Result<Option<Diff>> {
    let sync_state = SyncState::load(cx.store(), &tree.id)?;
    if job.status.has_ended() || !sync_state.is_on_host || calling_job(cx)?.is_some() {
        return Ok(None);
    }
    if let Some(reason) = job.host_error.as_deref().filter(|&it| it != RECONNECTING) {
        return Err(Error::failed(Code::Unreachable, reason)
            .during(format_args!("the changes of {} are unknown", tree.name)));
    }
    let mut connection = Connection::open(cx, &remote.host)?;
    let (revision, notes) =
        connection.fetch(cx, tree, &remote.job, sync_state.exchanged.as_ref())?;
    let mut diff = cx.trees.diff_of(tree, &revision);
    diff.notes = notes;
    Ok(Some(diff))
}

/// Waits for a remote job that was asked to stop, has its host kill what its runner left
/// behind, and fetches what those processes have written.
pub(crate) fn finish_remote_stop(cx: &Context, id: &Id, remote: &RemoteJob) -> Result<()> {
    await_remote_stop(cx, id)?;
    if !SyncState::load(cx.store(), id)?.has_survivors {
        return Ok(());
    }
    let request = Request::EndSurvivors { job: remote.job.clone() };
    Connection::open(cx, &remote.host)?.ask::<()>(&request)?;
    if cx.trees.record(id)?.state.is_gone() {
        return Ok(());
    }
    cx.last_stop.set(Instant::now());
    resume_remote(cx, &cx.require_job(id)?)?;
    wake_host_syncs(cx, std::slice::from_ref(id))?;
    await_remote_stop(cx, id)
}

/// Waits until the host has stopped the job `id`. Fails if it cannot be reached.
fn await_remote_stop(cx: &Context, id: &Id) -> Result<()> {
    Follower::new(cx).only([id]).wait(&Cancel::default(), |update| {
        let is_overdue = cx.last_stop.get().elapsed() > STOP_TIMEOUT;
        if update.is_quiet() && !is_overdue {
            return Ok(None);
        }
        let job = cx.require_job(id)?;
        let (Some(reason), true) = (job.host_error, is_overdue) else {
            return Ok(job.status.has_ended().then_some(()));
        };
        let name = cx.trees.record(id)?.name;
        Err(Error::failed(Code::Unreachable, format!("{name} may still be running: {reason}"))
            .note("It is stopped as soon as its host can be reached.")
            .hint(hint![
                "if that host is gone for good, ",
                Verb::Rm.on(cx.handle(id)).with(Flag::Force),
                " gives the job up"
            ]))
    })
}

/// Ends a job as lost if its host cannot be reached, and returns whether it did. The host is
/// never told.
pub(crate) fn give_up_remote(cx: &Context, id: &Id) -> Result<bool> {
    let cancel = cx.caller.cancel.within(CONNECT_TIMEOUT);
    let reason = Follower::new(cx).only([id]).wait_for(&cancel, || {
        let reason = cx.job(id)?.and_then(|job| job.host_error);
        Ok((reason.as_deref() != Some(RECONNECTING)).then_some(reason))
    })?;
    let Some(reason) = reason else { return Ok(false) };
    let store = cx.store();
    let mut report = Report::default();
    report.fail(format!("it was given up: {reason}"), None);
    cx.home().release_ballast_if_full();
    store.transaction(|| {
        let mut sync_state = SyncState::load(cx.store(), id)?;
        sync_state.has_unfetched_result |= sync_state.is_on_host;
        store.set_progress(id, &sync_state)?;
        record_end(cx, id, JobStatus::Lost, &report, true).map(|()| true)
    })
}

/// Reopens a job whose result is missing, so that the host sync fetches it again. Returns whether
/// the job needs its host sync woken.
pub(crate) fn resume_remote(cx: &Context, job: &Job) -> Result<bool> {
    let store = cx.store();
    let id = &job.id;
    let sync_state = SyncState::load(store, id)?;
    let lacks_work =
        job.status.has_ended() && (sync_state.has_unfetched_result || sync_state.has_survivors);
    if lacks_work {
        let lease = lease_ended(cx, &cx.trees.record(id)?)?;
        prepare_tree_for_result(cx, &lease, &sync_state)?;
        store.transaction(|| {
            store.touch_tree(id)?;
            reopen_job(store, id)
        })?;
    }
    Ok(lacks_work || job.host_error.is_some())
}
