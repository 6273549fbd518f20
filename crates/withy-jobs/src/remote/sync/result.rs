//! Fetching the result of a turn as git objects, and updating the local tree to match.

use withy_os::LogFailure;
use withy_store::{Id, JobStatus, TreeState};
use withy_trees::{
    Code, Error, Ignored, Lease, Reason, Result, TreeRevision, TurnContent, Verb, crash, hint,
};

use super::{HostSync, add_activity, remote_of};
use crate::check::import::import_check;
use crate::context::Context;
use crate::model::{Job, Message, Report};
use crate::remote::connection::Connection;
use crate::remote::protocol::{JobResult, Request};
use crate::remote::state::{SyncState, prepare_tree_for_result};
use crate::schedule::keeper::wake_keeper;
use crate::state::transitions::record_end;

/// Fetches one job's result, and returns whether there was one. Only one per round, because a
/// checkout takes time in which other jobs may need an answer.
pub(super) fn fetch_next_result(sync: &mut HostSync<'_>) -> Result<bool> {
    let free = sync.ended.keys().find(|id| !sync.cx.trees.is_leased(id)).cloned();
    match free.and_then(|id| sync.ended.remove_entry(&id)) {
        Some((id, result)) => {
            finish_turn(sync.cx, &mut sync.connection, &id, result).map(|()| true)
        }
        None => Ok(false),
    }
}

/// Fetches a turn's result and ends the job, unless a message is waiting. A job that goes on is
/// watched again in the next round.
#[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
fn finish_turn(
    cx: &Context,
    connection: &mut Connection,
    id: &Id,
    result: JobResult,
) -> Result<()> {
    let store = cx.store();
    let Some(job) = cx.job(id)?.filter(|job| !job.status.has_ended()) else {
        return Ok(());
    };
    let JobResult { mut status, mut report, .. } = result;
    let mut sync_state = SyncState::load(store, id)?;
    let remote = remote_of(&job)?;
    let lease = match cx.trees.lease(&cx.trees.record(id)?) {
        Err(error) if error.code == Code::Busy => return Ok(()),
        lease => lease,
    };
    if let Some(hint) = report.error.as_mut().and_then(|error| error.hint.as_mut()) {
        *hint = hint![format!("on {}: ", remote.host), hint.clone()];
    }
    report.snapshot = None;
    (sync_state.has_unfetched_result, sync_state.has_survivors) = (false, result.has_survivors);
    // Before the snapshot of the fetched work, so that a rewind to that keeps the message.
    if let Some(message) = &result.commit_message {
        store.set_commit_message(id, message)?;
    }
    let mut is_complete = true;
    if result.has_tree {
        let lease = lease.as_ref().map_err(Error::clone);
        let fetched = lease.and_then(|lease| {
            fetch_into(cx, connection, lease, &job, &mut sync_state, &mut report)
        });
        let fetched = connection.split_error(fetched)?;
        is_complete = matches!(fetched, Ok(true));
        if let Err(error) = fetched {
            tracing::warn!(job = %id, "cannot fetch a job's result: {error}");
            (status, sync_state.has_unfetched_result) = (JobStatus::Failed, true);
            report_fetch_failure(cx, &job, error, &mut report)?;
        }
    }
    crash::point("host-sync.fetched");
    if sync_state.has_survivors {
        report.notes.push(format!(
            "its processes may still be at work on {}; {} ends them, and fetches the rest",
            remote.host,
            Verb::Stop.on(id)
        ));
    } else if is_complete {
        // If this fails, the held tree only costs space.
        let released = connection.ask::<()>(&Request::Release { job: remote.job.clone() });
        connection.split_error(released)?.or_warn("cannot release a tree on the host");
    }
    if let (Some(run), Some(plan), Ok(lease)) = (result.check, &job.spec.check, &lease) {
        import_check(cx, lease, run, plan, &result.check_output)?;
    }
    // A caller that sees the job end may need the lease at once.
    drop(lease);
    cx.home().release_ballast_if_full();
    store.transaction(|| {
        let continues = store.next_message::<Message>(id)?.is_some()
            && !cx.require_job(id)?.stopping
            && cx.trees.record(id)?.state == TreeState::Ready;
        sync_state.is_on_host = false;
        if continues {
            let mut next = Report::default();
            next.merge_earlier(report);
            sync_state.notes.append(&mut next.notes);
        } else {
            report.notes.append(&mut sync_state.notes);
            record_end(cx, id, status, &report, true)?;
            store.backdate_end(id, result.ended_at)?;
        }
        Ok::<_, Error>(store.set_progress(id, &sync_state)?)
    })?;
    wake_keeper(cx.home());
    Ok(())
}

/// Fetches the job's work into its tree. Returns whether that was all of it: git does not carry
/// what is inside nested repositories.
fn fetch_into(
    cx: &Context,
    connection: &mut Connection,
    lease: &Lease,
    job: &Job,
    sync_state: &mut SyncState,
    report: &mut Report,
) -> Result<bool> {
    let trees = &cx.trees;
    let remote = remote_of(job)?;
    prepare_tree_for_result(cx, lease, sync_state)?;
    let tree = trees.record(&job.id)?;
    let last = sync_state.exchanged.as_ref();
    let (revision, notes) = connection.fetch(cx, &tree, &remote.job, last)?;
    let commit = trees.save_revision(&tree, &revision)?;
    let number = cx.store().last_turn(&job.id)?;
    trees.record_turn_end(&tree, number, TurnContent::Revision(&revision));
    report.notes.retain(|note| !notes.contains(note));
    report.notes.extend(notes.iter().map(|note| format!("on {}: {note}", remote.host)));
    if !notes.is_empty()
        && let Some(path) = &remote.path
    {
        report.notes.push(format!("so its tree there stays held: {path}"));
    }
    update_tree(cx, lease, job, revision, sync_state, report).map_err(|error| {
        error.note(format_args!("The commit {} of your repository has its files.", commit.short()))
    })?;
    Ok(notes.is_empty())
}

fn update_tree(
    cx: &Context,
    lease: &Lease,
    job: &Job,
    revision: TreeRevision,
    sync_state: &mut SyncState,
    report: &mut Report,
) -> Result<()> {
    let trees = &cx.trees;
    // No setup script: it has run on the host.
    if trees.record(&job.id)?.state == TreeState::Pending {
        let created = trees.create_reserved(lease, &job.spec.cone, &|_, _| Ok(()))?;
        report.notes.extend(created.notes.warnings);
    }
    let last = sync_state.exchanged.as_ref();
    if last != Some(&revision) {
        sync_state.notes.extend(trees.mirror(lease, &revision, last)?);
        sync_state.exchanged = Some(revision);
        // Recorded at once, or a retry would mistake the result for the user's edits.
        trees.store().transaction(|| trees.store().set_progress(&job.id, &*sync_state))?;
    }
    let tree = trees.record(&job.id)?;
    add_activity(cx.home(), &job.id, format!("its work is here, in {}", tree.path.display()));
    report.links = trees.links(&tree);
    match trees.snapshot(lease, Reason::Turn, Ignored::SaveIfFitting) {
        Ok(snapshot) => report.snapshot = Some(snapshot.id),
        Err(error) => report.notes.push(format!("no snapshot was taken: {error}")),
    }
    Ok(())
}

fn report_fetch_failure(cx: &Context, job: &Job, error: Error, report: &mut Report) -> Result<()> {
    let remote = remote_of(job)?;
    let tree = cx.trees.record(&job.id)?;
    let failure = report.error.take().map(|error| format!("its turn failed: {}", error.message));
    report.notes.extend(failure);
    let path = remote.path.as_ref().map(|path| format!(", in {path}")).unwrap_or_default();
    report.notes.push(format!("its work is on {} as {}{path}", remote.host, remote.job));
    report.fail(
        format!("its result was not brought here: {}", error.message),
        Some(hint!["fix that, then run ", Verb::Resume.on(&tree.id)]),
    );
    Ok(())
}
