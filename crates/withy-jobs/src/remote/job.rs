//! What the user can ask of a remote job: its diff, a stop, a resume, or giving it up.

use std::time::{Duration, Instant};

use withy_os::Cancel;
use withy_store::{Id, JobStatus, Store, TreeRecord, TreeState};
use withy_trees::{Code, Diff, Error, Flag, Lease, Result, Verb, hint};

use super::connection::Connection;
use super::protocol::Request;
use super::sync::{CONNECT_TIMEOUT, RECONNECTING, SyncState, wake_host_syncs};
use crate::config::Config;
use crate::context::Context;
use crate::model::{RemoteJob, Report};
use crate::schedule::chores::request_chores_if_any;
use crate::state::authority::calling_job;
use crate::state::follower::Follower;
use crate::state::lease::lease_ended;
use crate::state::transitions::{record_end, reopen_job};

/// A stop triggers a new connection attempt, which gets this long for all of its jobs together.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// The names of the hosts in the config.
pub(crate) fn hosts(config: &Config) -> Vec<&str> {
    config.hosts.keys().map(String::as_str).collect()
}

/// All changes of a tree. For a job that is running on a host, the user gets those made there.
pub(crate) fn diff(cx: &Context, tree: &TreeRecord) -> Result<Diff> {
    let job = cx.job(&tree.id)?.filter(|job| !job.status.has_ended());
    let Some((job, abroad)) = job.as_ref().and_then(|job| Some((job, job.spec.abroad.as_ref()?)))
    else {
        return cx.trees.diff(tree);
    };
    let progress = progress(cx.store(), &tree.id)?;
    if !progress.is_on_host || calling_job(cx)?.is_some() {
        return cx.trees.diff(tree);
    }
    if let Some(trouble) = job.host_error.as_deref().filter(|&it| it != RECONNECTING) {
        return Err(Error::failed(Code::Unreachable, trouble)
            .during(format_args!("the changes of {} are unknown", tree.name)));
    }
    let mut connection = Connection::open(cx, &abroad.host)?;
    let (revision, notes) = connection.fetch(cx, tree, &abroad.job, progress.exchanged.as_ref())?;
    let mut diff = cx.trees.diff_of(tree, &revision);
    diff.notes = notes;
    Ok(diff)
}

/// Waits for a remote job that was asked to stop, has its host kill what its runner left
/// behind, and fetches what those processes have written.
pub(crate) fn finish_remote_stop(cx: &Context, id: &Id, abroad: &RemoteJob) -> Result<()> {
    await_remote_stop(cx, id)?;
    if !progress(cx.store(), id)?.has_survivors {
        return Ok(());
    }
    let request = Request::EndSurvivors { job: abroad.job.clone() };
    Connection::open(cx, &abroad.host)?.ask::<()>(&request)?;
    if cx.trees.record(id)?.state.is_gone() {
        return Ok(());
    }
    cx.last_stop.set(Instant::now());
    resume_remote(cx, std::slice::from_ref(id))?;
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
        let (Some(trouble), true) = (job.host_error, is_overdue) else {
            return Ok(job.status.has_ended().then_some(()));
        };
        let name = cx.trees.record(id)?.name;
        Err(Error::failed(Code::Unreachable, format!("{name} may still be running: {trouble}"))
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
    let trouble = Follower::new(cx).only([id]).wait_for(&cancel, || {
        let trouble = cx.job(id)?.and_then(|job| job.host_error);
        Ok((trouble.as_deref() != Some(RECONNECTING)).then_some(trouble))
    })?;
    let Some(trouble) = trouble else { return Ok(false) };
    let store = cx.store();
    let mut report = Report::default();
    report.fail(format!("it was given up: {trouble}"), None);
    cx.home().release_ballast_if_full();
    store.transaction(|| {
        let mut progress = progress(cx.store(), id)?;
        progress.has_unfetched_result |= progress.is_on_host;
        store.set_progress(id, &progress)?;
        record_end(cx, id, JobStatus::Lost, &report, true).map(|()| true)
    })
}

/// Reconnects to the hosts of `jobs` with the caller's environment, and fetches missing results
/// again. Returns the jobs that this affects.
pub(crate) fn resume_remote(cx: &Context, jobs: &[Id]) -> Result<Vec<Id>> {
    let store = cx.store();
    let mut resumed = Vec::new();
    for id in jobs {
        let Some(job) = cx.job(id)?.filter(|job| job.spec.abroad.is_some()) else { continue };
        let progress = progress(cx.store(), id)?;
        let lacks_work =
            job.status.has_ended() && (progress.has_unfetched_result || progress.has_survivors);
        if lacks_work {
            let lease = lease_ended(cx, &cx.trees.record(id)?)?;
            prepare_tree_for_result(cx, &lease, &progress)?;
            store.transaction(|| {
                store.touch_tree(id)?;
                reopen_job(store, id)
            })?;
        }
        resumed.extend((lacks_work || job.host_error.is_some()).then(|| id.clone()));
    }
    wake_host_syncs(cx, &resumed).map(|_| resumed)
}

/// Restores or reserves a tree, so that it can receive a result.
pub(super) fn prepare_tree_for_result(
    cx: &Context,
    lease: &Lease,
    progress: &SyncState,
) -> Result<()> {
    let state = cx.trees.record(lease.id())?.state;
    if state.is_gone() && progress.exchanged.is_some() {
        cx.trees.restore(lease, None, &|_, _| Ok(()))?;
    } else if state.is_gone() || state == TreeState::Incomplete {
        cx.trees.reserve_again(lease)?;
        request_chores_if_any(cx);
    }
    Ok(())
}

pub(super) fn progress(store: &Store, id: &Id) -> Result<SyncState> {
    Ok(store.progress(id)?.unwrap_or_default())
}
