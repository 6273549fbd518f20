//! Copying a running job's status, approval requests and logs from its host.

use std::io;

use jiff::{SignedDuration, Timestamp};
use withy_store::{Approval, Id, JobStatus, NewApproval, RemoteJobRow, Verdict};
use withy_trees::{Code, Error, Result};

use super::{HostSync, add_activity};
use crate::context::Context;
use crate::log::Log;
use crate::remote::protocol::{JobState, LogExcerpt, Request, Updates};
use crate::remote::state::SyncState;
use crate::schedule::keeper::wake_keeper;
use crate::state::notice::notify;
use crate::state::transitions::Transition;

pub(super) fn fetch_updates(
    sync: &mut HostSync<'_>,
    rows: &[RemoteJobRow],
    may_wait: bool,
) -> Result<()> {
    let (Updates { now, jobs }, logs) =
        sync.connection.exchange(&Request::Updates { may_wait }, &[])?;
    let mut logs = &logs[..];
    let skew = Timestamp::now().duration_since(now);
    for update in jobs {
        let unexpected =
            || Error::failed(Code::OnHost, "the host reports on a job that it was not given");
        let id = sync.watched.get(&update.job).ok_or_else(unexpected)?.clone();
        if update.state.is_some() && rows.iter().any(|it| it.id == id && it.is_unknown) {
            add_activity(sync.cx.home(), &id, format!("{} answers again", sync.connection.host));
        }
        // Approvals first, so that a reader who sees the job waiting finds the request.
        for approval in update.approvals {
            let approval_id = approval.id.clone();
            if copy_approval(sync.cx, &id, approval, update.state.as_ref())? {
                sync.pending_approvals.insert(approval_id);
            } else {
                sync.pending_approvals.remove(&approval_id);
            }
        }
        if let Some(state) = update.state {
            copy_state(sync.cx, &id, state, skew)?;
        }
        for excerpt in &update.logs {
            let bytes = logs.split_off(..excerpt.bytes).ok_or_else(unexpected)?;
            copy_excerpt(sync.cx, &id, excerpt, bytes)?;
        }
        if let Some(mut result) = update.result {
            result.ended_at = result.ended_at.checked_add(skew).unwrap_or(result.ended_at);
            sync.watched.remove(&update.job);
            sync.ended.insert(id, *result);
        }
    }
    Ok(())
}

fn copy_state(cx: &Context, id: &Id, state: JobState, skew: SignedDuration) -> Result<()> {
    let store = cx.store();
    let mut job = cx.require_job(id)?;
    if (job.spec.access, job.spec.reviewer) != (state.access, state.reviewer) {
        (job.spec.access, job.spec.reviewer) = (state.access, state.reviewer);
        store.set_spec(id, &job.spec)?;
    }
    if let Some(session) = state.session.filter(|it| job.session.as_ref() != Some(it)) {
        store.set_session(id, &session)?;
    }
    for mut turn in state.turns {
        turn.started_at = turn.started_at.checked_add(skew).unwrap_or(turn.started_at);
        store.copy_turn(id, &turn)?;
    }
    let started_at = state.started_at.and_then(|time| time.checked_add(skew).ok());
    // Locally the job runs until its result has been fetched.
    let status = if state.status.has_ended() { JobStatus::Running } else { state.status };
    Transition::HostReports { status, started_at }.apply_if_legal(store, id)
}

/// Records an approval request of the host's. Answers for a job or for good are remembered
/// locally, so the host only ever gets one-time answers. Returns whether the host waits for one.
fn copy_approval(
    cx: &Context,
    job: &Id,
    approval: Approval,
    state: Option<&JobState>,
) -> Result<bool> {
    let store = cx.store();
    let Approval { id, action, rationale, repeatable, questions, answers, verdict, reason, .. } =
        approval;
    let known = store.approval(&id)?;
    if known.as_ref().is_some_and(|known| known.job != *job) {
        return Ok(false);
    }
    let access = state.map_or(cx.require_job(job)?.spec.access, |it| it.access);
    let repo = cx.trees.record(job)?.repo;
    store.transaction(|| {
        if known.is_none() {
            store.add_approval(&NewApproval {
                id: &id,
                job,
                action: &action,
                rationale: rationale.as_deref(),
                repeatable,
                questions: &questions,
            })?;
        }
        match verdict {
            Some(verdict) => {
                store.set_host_verdict(&id, verdict, reason.as_deref())?;
                store.set_answers(&id, &answers)?;
            }
            None if known.is_some() => {}
            None if repeatable && store.is_remembered(&repo, job, &action, access as u8)? => {
                store.settle_approval(&id, Verdict::Allowed, Some("it was allowed before"))?;
            }
            None => notify(cx, job, "approval", &action, Some(&id), None)?,
        }
        Ok::<_, Error>(())
    })?;
    if verdict.is_none() {
        wake_keeper(cx.home());
    }
    Ok(verdict.is_none())
}

fn copy_excerpt(cx: &Context, id: &Id, excerpt: &LogExcerpt, bytes: &[u8]) -> Result<()> {
    let mut sync_state = SyncState::load(cx.store(), id)?;
    let dir = cx.home().data(id);
    let mut logs = Log::all(&dir).into_iter().zip(&mut sync_state.positions);
    let Some((log, position)) = logs.nth(excerpt.log) else { return Ok(()) };
    if excerpt.follows_gap {
        add_activity(cx.home(), id, "output is left out here, to bound the log".into());
    }
    *position = excerpt.end;
    let write = || -> io::Result<()> {
        withy_os::create_private_dir(&dir)?;
        log.append()?.write(bytes)
    };
    // A full disk loses log lines, but does not fail the job.
    if let Err(error) = write() {
        let note = format!("the logs are incomplete: {error}");
        if !sync_state.notes.contains(&note) {
            tracing::warn!(job = %id, "{note}");
            sync_state.notes.push(note);
        }
    }
    Ok(cx.store().set_progress(id, &sync_state)?)
}
