//! Sending jobs, messages, stops and answers to the host.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, JobStatus, RemoteJobRow, TreeRecord, Verdict};
use withy_trees::{Code, Error, IoContext, Result, TreeRevision, Verb, crash, hint};

use super::{HostSync, SyncState, add_activity};
use crate::agent::attachment;
use crate::model::{Attached, Job, JobKind, Message, RemoteJob, Report};
use crate::remote::job;
use crate::remote::protocol::{Request, SendMessage, StartJob};
use crate::schedule::keeper::wake_keeper;
use crate::state::transitions::{Transition, end_job};

/// After this long, the rest of a large convoy waits for the next round, so that updates get
/// through.
const TIME_SLICE: Duration = Duration::from_secs(1);

const EDITS_NOT_SENT: &str =
    "the turn did not see what was edited here, since the result before it had not come back";

impl HostSync<'_> {
    pub(super) fn send_changes(&mut self, rows: &[RemoteJobRow]) -> Result<()> {
        self.send_stops(rows)?;
        let start = Instant::now();
        let store = self.cx.store();
        let mut in_progress: HashSet<_> = self.watched.values().cloned().collect();
        in_progress.extend(self.ended.keys().cloned());
        for row in rows {
            let has_message = row.has_message && !row.stopping;
            if start.elapsed() > TIME_SLICE
                || (in_progress.contains(&row.id) && !row.is_new && !has_message)
                // Stored before the host hears of the job, or a later stop could end it only
                // locally.
                || (row.is_new && !store.transaction(|| Transition::HandToHost.apply(store, &row.id))?.is_applied())
            {
                continue;
            }
            self.stopped.remove(&row.id);
            self.ended.remove(&row.id);
            self.sync_job(&row.id)?;
        }
        self.send_answers()
    }

    /// Sends all stops in one request, so that no stopped job starts in the slot of another.
    fn send_stops(&mut self, rows: &[RemoteJobRow]) -> Result<()> {
        let mut jobs = Vec::new();
        for row in rows.iter().filter(|row| row.stopping) {
            if self.stopped.insert(row.id.clone()) {
                jobs.push(abroad(&self.cx.require_job(&row.id)?)?.job.clone());
            }
        }
        if jobs.is_empty() { Ok(()) } else { self.connection.ask(&Request::Stop { jobs }) }
    }

    fn send_answers(&mut self) -> Result<()> {
        for id in self.open.clone() {
            let approval = self.cx.store().approval(&id)?;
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
                let answered = self.connection.ask::<()>(&request);
                self.split_error(answered)?.or_debug("the host refused an answer");
            }
            self.open.remove(&id);
        }
        Ok(())
    }

    /// Makes sure that the host has the job `id` and its messages, and watches the job.
    #[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
    fn sync_job(&mut self, id: &Id) -> Result<()> {
        let cx = self.cx;
        let store = self.cx.store();
        let job = cx.require_job(id)?;
        let there = abroad(&job)?.clone();
        self.watched.remove(&there.job);
        if there.path.is_none() {
            let started = self.start(&job);
            match self.split_error(started)? {
                Ok(path) => self.record_start(&job, path)?,
                Err(_) if job.stopping => {
                    let stopped = Error::failed(Code::Cancelled, "it was stopped");
                    return self.fail(id, JobStatus::Cancelled, stopped);
                }
                Err(error) => return self.fail(id, JobStatus::Failed, error),
            }
        }
        while let Some(message) = store.next_message::<Message>(id)?.filter(|_| !job.stopping) {
            let sent = self.send(id, &there, message.clone());
            match self.split_error(sent)? {
                Ok(progress) => store.transaction(|| {
                    store.drop_next_message(id).and(store.set_progress(id, &progress))
                })?,
                Err(error) if error.code == Code::Busy => return Ok(()),
                Err(error) if !job::progress(cx.store(), id)?.is_on_host => {
                    return self.fail(id, JobStatus::Failed, error);
                }
                Err(error) => {
                    let note =
                        format!("this message was not delivered ({error}): {}", message.text);
                    add_activity(cx.home(), id, note.clone());
                    let mut progress = job::progress(cx.store(), id)?;
                    progress.notes.push(note);
                    store.transaction(|| {
                        store.drop_next_message(id).and(store.set_progress(id, &progress))
                    })?;
                }
            }
        }
        let mut progress = job::progress(cx.store(), id)?;
        let positions = progress.positions;
        if !self.connection.ask::<bool>(&Request::Watch { job: there.job.clone(), positions })? {
            // This may be temporary: the name may lead to another machine, or to another home.
            progress.has_unfetched_result = true;
            store.set_progress(id, &progress)?;
            let error = Error::failed(Code::OnHost, format!("{} has no record of it", there.host))
                .hint(hint!["if that can be fixed, run ", Verb::Resume.on(id), " afterwards"]);
            return self.fail(id, JobStatus::Lost, error);
        }
        self.watched.insert(there.job, id.clone());
        Ok(())
    }

    /// Starts the job on the host. Returns the path of its tree there.
    fn start(&mut self, job: &Job) -> Result<Bytes> {
        let cx = self.cx;
        let there = abroad(job)?;
        let tree = cx.trees.record(&job.id)?;
        let launch = cx.saved_launch(&job.convoy)?;
        let mut spec = job.spec.clone();
        (spec.abroad, spec.policy) = (None, Some(there.policy.clone()));
        // The user has trusted the check on this machine.
        spec.check = spec.check.map(|plan| plan.without_trust());
        let base = (there.repo.clone(), tree.base.clone());
        let watch = there.job.clone();
        // An earlier request may have got through. Then no change since may fail the job.
        let probe = Request::Watch { job: watch, positions: Default::default() };
        let is_there = self.connection.ask::<bool>(&probe)?;
        if !is_there && !job.stopping {
            if !self.sent_commits.contains(&base) {
                self.connection.send_commit(cx, &tree, &tree.base, &there.repo)?;
                self.sent_commits.insert(base);
            }
            if let JobKind::Task { attachments, .. } = &mut spec.order {
                self.attach(attachments)?;
            }
        }
        let request = StartJob {
            id: there.job.clone(),
            token: job.id.clone(),
            convoy: job.convoy.clone(),
            at_once: launch.limit,
            name: tree.name,
            repo: there.repo.clone(),
            base: tree.base,
            carried: tree.carried,
            no_setup: launch.placement.no_setup,
            is_stopped: job.stopping,
            spec,
        };
        self.connection.ask(&Request::Start(Box::new(request)))
    }

    /// Records that the host has the job. A failure here must not end it.
    fn record_start(&self, job: &Job, path: Bytes) -> Result<()> {
        let cx = self.cx;
        let store = self.cx.store();
        let there = abroad(job)?;
        crash::point("courier.started");
        let mut spec = job.spec.clone();
        let mut progress = job::progress(cx.store(), &job.id)?;
        spec.abroad = Some(RemoteJob { path: Some(path), ..there.clone() });
        progress.is_on_host = true;
        store.transaction(|| {
            store.set_spec(&job.id, &spec).and(store.set_progress(&job.id, &progress))
        })?;
        add_activity(cx.home(), &job.id, format!("handed over to {}", there.host));
        Ok(())
    }

    /// Delivers a message, with the tree's local edits if it starts a new turn. Returns the state
    /// to store.
    fn send(&mut self, id: &Id, there: &RemoteJob, mut message: Message) -> Result<SyncState> {
        let cx = self.cx;
        let mut progress = job::progress(self.cx.store(), id)?;
        self.attach(&mut message.attachments)?;
        let tree = cx.trees.record(id)?;
        let last = progress.exchanged.clone();
        let offer = (!progress.is_on_host).then(|| self.offer(&tree, &message, &mut progress));
        let mut edited = offer.transpose()?.filter(|offer| Some(offer) != last.as_ref());
        // The edits could overwrite a result that only the host has.
        if progress.has_unfetched_result && edited.take().is_some() {
            progress.notes.push(EDITS_NOT_SENT.into());
        }
        if let Some(edited) = &edited {
            let commit = cx.trees.save_revision(&tree, edited)?;
            self.connection.send_commit(cx, &tree, &commit, &there.repo)?;
        }
        let edits = edited.clone().map(|edited| (edited, last));
        let request = SendMessage { job: there.job.clone(), message, edits };
        let notes: Vec<String> = self.connection.ask(&Request::Send(Box::new(request)))?;
        crash::point("courier.sent");
        progress.notes.extend(notes.iter().map(|note| format!("on {}: {note}", there.host)));
        let exchanged = edited.or(progress.exchanged);
        Ok(SyncState { is_on_host: true, exchanged, offer: None, ..progress })
    }

    /// The revision that `tree` had at the first attempt to deliver `message`.
    fn offer(
        &self,
        tree: &TreeRecord,
        message: &Message,
        progress: &mut SyncState,
    ) -> Result<TreeRevision> {
        if let Some((token, likeness)) = &progress.offer
            && *token == message.token
        {
            return Ok(likeness.clone());
        }
        let (store, (likeness, _)) = (self.cx.store(), self.cx.trees.revision(tree)?);
        progress.offer = Some((message.token.clone(), likeness.clone()));
        store.transaction(|| store.set_progress(&tree.id, &*progress))?;
        Ok(likeness)
    }

    /// Uploads `attachments` to the host, and replaces their paths with the host's.
    fn attach(&mut self, attachments: &mut [Attached]) -> Result<()> {
        for attached in attachments {
            let key = (attached.path.clone(), attached.digest.clone());
            if !self.attached.contains_key(&key) {
                // `load` refuses a file that has changed, and so does the host.
                let path = attachment::load(self.cx.home(), attached)?.path;
                let name = path.file_name().unwrap_or_default().display().to_string();
                let content = withy_os::file::read(&path).at("read", &path)?;
                let (there, _): (Bytes, _) =
                    self.connection.exchange(&Request::Attach { name }, &content)?;
                self.attached.insert(key.clone(), there);
            }
            attached.path = self.attached[&key].clone();
        }
        Ok(())
    }

    fn fail(&self, id: &Id, status: JobStatus, error: Error) -> Result<()> {
        tracing::debug!(code = %error.code, "ending a job that the host did not take");
        let mut report = Report::default();
        report.fail(error.message, error.hint);
        end_job(self.cx, id, status, &report, true)?;
        wake_keeper(self.cx.home());
        Ok(())
    }
}

pub(super) fn abroad(job: &Job) -> Result<&RemoteJob> {
    let damaged =
        || Error::failed(Code::Database, format!("the record of {} names no host", job.id));
    job.spec.abroad.as_ref().ok_or_else(damaged)
}
