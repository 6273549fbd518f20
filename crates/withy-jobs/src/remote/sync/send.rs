//! Sending jobs, messages, stops and answers to the host.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, JobStatus, RemoteJobRow, TreeRecord, Verdict};
use withy_trees::{Code, Error, IoContext, Result, TreeRevision, TurnContent, Verb, crash, hint};

use super::{HostSync, add_activity, remote_of};
use crate::agent::attachment;
use crate::context::Context;
use crate::model::{Attached, Job, JobKind, Location, Message, RemoteJob, Report};
use crate::remote::protocol::{Request, SendMessage, StartJob};
use crate::remote::state::SyncState;
use crate::schedule::keeper::wake_keeper;
use crate::state::transitions::{Transition, end_job};

/// After this long, the rest of a large convoy waits for the next round, so that updates get
/// through.
const TIME_SLICE: Duration = Duration::from_secs(1);

const EDITS_NOT_SENT: &str =
    "the turn did not see what was edited here, since the result before it had not come back";

pub(super) fn send_changes(sync: &mut HostSync<'_>, rows: &[RemoteJobRow]) -> Result<()> {
    send_stops(sync, rows)?;
    let start = Instant::now();
    let store = sync.cx.store();
    let mut in_progress: HashSet<_> = sync.watched.values().cloned().collect();
    in_progress.extend(sync.ended.keys().cloned());
    for row in rows {
        let has_message = row.has_message && !row.stopping;
        let is_up_to_date = in_progress.contains(&row.id) && !row.is_new && !has_message;
        if is_up_to_date || start.elapsed() > TIME_SLICE {
            continue;
        }
        // Stored before the host hears of the job, or a later stop could end it only locally.
        let hand_over = || Transition::HandToHost.apply(store, &row.id);
        if row.is_new && !store.transaction(hand_over)?.is_applied() {
            continue;
        }
        sync.stopped.remove(&row.id);
        sync.ended.remove(&row.id);
        sync_job(sync, &row.id)?;
    }
    send_answers(sync)
}

/// Sends all stops in one request, so that no stopped job starts in the slot of another.
fn send_stops(sync: &mut HostSync<'_>, rows: &[RemoteJobRow]) -> Result<()> {
    let mut jobs = Vec::new();
    for row in rows.iter().filter(|row| row.stopping) {
        if sync.stopped.insert(row.id.clone()) {
            jobs.push(remote_of(&sync.cx.require_job(&row.id)?)?.job.clone());
        }
    }
    if jobs.is_empty() { Ok(()) } else { sync.connection.ask(&Request::Stop { jobs }) }
}

fn send_answers(sync: &mut HostSync<'_>) -> Result<()> {
    for id in sync.pending_approvals.clone() {
        let approval = sync.cx.store().approval(&id)?;
        let request = match approval.map(|it| (it.verdict, it.reason, it.answers)) {
            Some((None, ..)) => continue,
            Some((Some(verdict @ (Verdict::Allowed | Verdict::Denied)), reason, _)) => {
                let is_allowed = verdict == Verdict::Allowed;
                Some(Request::Answer { approval: id.clone(), is_allowed, reason })
            }
            Some((Some(Verdict::Answered), _, answers)) => {
                Some(Request::Reply { approval: id.clone(), answers })
            }
            _ => None,
        };
        if let Some(request) = request {
            // If the answer is too late, the next update has the verdict that counted.
            let answered = sync.connection.ask::<()>(&request);
            sync.connection.split_error(answered)?.or_debug("the host refused an answer");
        }
        sync.pending_approvals.remove(&id);
    }
    Ok(())
}

/// Makes sure that the host has the job `id` and its messages, and watches the job.
#[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
fn sync_job(sync: &mut HostSync<'_>, id: &Id) -> Result<()> {
    let cx = sync.cx;
    let store = cx.store();
    let job = cx.require_job(id)?;
    let remote = remote_of(&job)?.clone();
    sync.watched.remove(&remote.job);
    if remote.path.is_none() {
        let started = start_on_host(sync, &job);
        match sync.connection.split_error(started)? {
            Ok(path) => record_start(cx, &job, path)?,
            Err(_) if job.stopping => {
                let stopped = Error::failed(Code::Cancelled, "it was stopped");
                return end_with_error(cx, id, JobStatus::Cancelled, stopped);
            }
            Err(error) => return end_with_error(cx, id, JobStatus::Failed, error),
        }
    }
    while !job.stopping
        && let Some(message) = store.next_message::<Message>(id)?
    {
        let sent = send_message(sync, id, &remote, message.clone());
        match sync.connection.split_error(sent)? {
            Ok(sync_state) => store.transaction(|| {
                store.drop_next_message(id).and(store.set_progress(id, &sync_state))
            })?,
            Err(error) if error.code == Code::Busy => return Ok(()),
            Err(error) if !SyncState::load(store, id)?.is_on_host => {
                return end_with_error(cx, id, JobStatus::Failed, error);
            }
            Err(error) => {
                let note = format!("this message was not delivered ({error}): {}", message.text);
                add_activity(cx.home(), id, note.clone());
                let mut sync_state = SyncState::load(store, id)?;
                sync_state.notes.push(note);
                store.transaction(|| {
                    store.drop_next_message(id).and(store.set_progress(id, &sync_state))
                })?;
            }
        }
    }
    let mut sync_state = SyncState::load(store, id)?;
    let positions = sync_state.positions;
    if !sync.connection.ask::<bool>(&Request::Watch { job: remote.job.clone(), positions })? {
        // This may be temporary: the name may lead to another machine, or to another home.
        sync_state.has_unfetched_result = true;
        store.set_progress(id, &sync_state)?;
        let error = Error::failed(Code::OnHost, format!("{} has no record of it", remote.host))
            .hint(hint!["if that can be fixed, run ", Verb::Resume.on(id), " afterwards"]);
        return end_with_error(cx, id, JobStatus::Lost, error);
    }
    sync.watched.insert(remote.job, id.clone());
    Ok(())
}

/// Starts the job on the host. Returns the path of its tree there.
fn start_on_host(sync: &mut HostSync<'_>, job: &Job) -> Result<Bytes> {
    let cx = sync.cx;
    let remote = remote_of(job)?;
    let tree = cx.trees.record(&job.id)?;
    let launch = cx.saved_launch(&job.convoy)?;
    let mut spec = job.spec.clone();
    spec.location = Location::Local;
    spec.policy = Some(remote.policy.clone());
    // The user has trusted the check on this machine.
    spec.check = spec.check.map(|plan| plan.without_trust());
    let base = (remote.repo.clone(), tree.base.clone());

    // An earlier request may have got through. Then no change since may fail the job.
    let probe = Request::Watch { job: remote.job.clone(), positions: Default::default() };
    let is_known = sync.connection.ask::<bool>(&probe)?;
    if !is_known && !job.stopping {
        if !sync.sent_commits.contains(&base) {
            sync.connection.send_commit(cx, &tree, &tree.base, &remote.repo)?;
            sync.sent_commits.insert(base);
        }
        if let JobKind::Task { attachments, .. } = &mut spec.order {
            upload_attachments(sync, attachments)?;
        }
    }
    let request = StartJob {
        id: remote.job.clone(),
        token: job.id.clone(),
        convoy: job.convoy.clone(),
        at_once: launch.limit,
        name: tree.name,
        repo: remote.repo.clone(),
        base: tree.base,
        carried: tree.carried,
        no_setup: launch.placement.no_setup,
        is_stopped: job.stopping,
        spec,
    };
    sync.connection.ask(&Request::Start(Box::new(request)))
}

/// Records that the host has the job. A failure here must not end it.
fn record_start(cx: &Context, job: &Job, path: Bytes) -> Result<()> {
    let store = cx.store();
    let remote = remote_of(job)?;
    crash::point("host-sync.started");
    cx.trees.record_turn_start(&cx.trees.record(&job.id)?, 1, TurnContent::Base);
    let mut spec = job.spec.clone();
    let mut sync_state = SyncState::load(store, &job.id)?;
    spec.location = Location::Remote(RemoteJob { path: Some(path), ..remote.clone() }.into());
    sync_state.is_on_host = true;
    store.transaction(|| {
        store.set_spec(&job.id, &spec).and(store.set_progress(&job.id, &sync_state))
    })?;
    add_activity(cx.home(), &job.id, format!("handed over to {}", remote.host));
    Ok(())
}

/// Delivers a message, with the tree's local edits if it starts a new turn. Returns the state
/// to store.
fn send_message(
    sync: &mut HostSync<'_>,
    id: &Id,
    remote: &RemoteJob,
    mut message: Message,
) -> Result<SyncState> {
    let cx = sync.cx;
    let mut sync_state = SyncState::load(cx.store(), id)?;
    upload_attachments(sync, &mut message.attachments)?;
    let tree = cx.trees.record(id)?;
    let last = sync_state.exchanged.clone();
    let offer =
        (!sync_state.is_on_host).then(|| offered_revision(cx, &tree, &message, &mut sync_state));
    let offer = offer.transpose()?;
    if let Some(offer) = &offer
        && !sync_state.has_unfetched_result
    {
        let number = cx.store().last_turn(id)? + 1;
        cx.trees.record_turn_start(&tree, number, TurnContent::Revision(offer));
    }
    let mut edited = offer.filter(|offer| Some(offer) != last.as_ref());
    // The edits could overwrite a result that only the host has.
    if sync_state.has_unfetched_result && edited.take().is_some() {
        sync_state.notes.push(EDITS_NOT_SENT.into());
    }
    if let Some(edited) = &edited {
        let commit = cx.trees.save_revision(&tree, edited)?;
        sync.connection.send_commit(cx, &tree, &commit, &remote.repo)?;
    }
    let edits = edited.clone().map(|edited| (edited, last));
    let request = SendMessage { job: remote.job.clone(), message, edits };
    let notes: Vec<String> = sync.connection.ask(&Request::Send(Box::new(request)))?;
    crash::point("host-sync.sent");
    sync_state.notes.extend(notes.iter().map(|note| format!("on {}: {note}", remote.host)));
    let exchanged = edited.or(sync_state.exchanged);
    Ok(SyncState { is_on_host: true, exchanged, offer: None, ..sync_state })
}

/// The revision that `tree` had at the first attempt to deliver `message`.
fn offered_revision(
    cx: &Context,
    tree: &TreeRecord,
    message: &Message,
    sync_state: &mut SyncState,
) -> Result<TreeRevision> {
    if let Some((token, revision)) = &sync_state.offer
        && *token == message.token
    {
        return Ok(revision.clone());
    }
    let store = cx.store();
    let (revision, _) = cx.trees.revision(tree)?;
    sync_state.offer = Some((message.token.clone(), revision.clone()));
    store.transaction(|| store.set_progress(&tree.id, &*sync_state))?;
    Ok(revision)
}

/// Uploads `attachments` to the host, and replaces their paths with the host's.
fn upload_attachments(sync: &mut HostSync<'_>, attachments: &mut [Attached]) -> Result<()> {
    for attached in attachments {
        let key = (attached.path.clone(), attached.digest.clone());
        if !sync.attached.contains_key(&key) {
            // `load` refuses a file that has changed, and so does the host.
            let path = attachment::load(sync.cx.home(), attached)?.path;
            let name = path.file_name().unwrap_or_default().display().to_string();
            let content = withy_os::file::read(&path).at("read", &path)?;
            let (remote, _): (Bytes, _) =
                sync.connection.exchange(&Request::Attach { name }, &content)?;
            sync.attached.insert(key.clone(), remote);
        }
        attached.path = sync.attached[&key].clone();
    }
    Ok(())
}

fn end_with_error(cx: &Context, id: &Id, status: JobStatus, error: Error) -> Result<()> {
    tracing::debug!(code = %error.code, "ending a job that the host did not take");
    let mut report = Report::default();
    report.fail(error.message, error.hint);
    end_job(cx, id, status, &report, true)?;
    wake_keeper(cx.home());
    Ok(())
}
