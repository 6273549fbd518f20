//! What goes to the host: jobs, messages, stops and answers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Errand, Id, JobStatus, TreeRecord, Verdict};
use withy_trees::{IoContext, Likeness, crash};

use super::{Courier, Progress};
use crate::attachment::Attached;
use crate::job::{Job, Order};
use crate::remote::Abroad;
use crate::remote::wire::{Guest, Letter, Request};
use crate::send::Message;
use crate::{Code, Error, Report, Result, Verb, hint};

/// After this long, the rest of a large convoy waits for the next round, so that news gets through.
const TIME_SLICE: Duration = Duration::from_secs(1);
const EDITS_KEPT_BACK: &str =
    "the turn did not see what was edited here, since the result before it had not come back";

impl Courier<'_> {
    pub(super) fn pass_on(&mut self, errands: &[Errand]) -> Result<()> {
        self.pass_stops_on(errands)?;
        let (start, store) = (Instant::now(), self.service.trees.store());
        let mut attended: HashSet<_> = self.watched.values().cloned().collect();
        attended.extend(self.ended.keys().cloned());
        for errand in errands {
            let has_mail = errand.has_message && !errand.stopping;
            if start.elapsed() > TIME_SLICE
                || (attended.contains(&errand.id) && !errand.is_new && !has_mail)
                // On the disk before the host hears of it, or a later stop could end it here only.
                || (errand.is_new && !store.transaction(|| store.take_errand(&errand.id))?)
            {
                continue;
            }
            self.stopped.remove(&errand.id);
            self.ended.remove(&errand.id);
            self.attend(&errand.id)?;
        }
        self.pass_answers_on()
    }

    /// All at once, so that none starts in the slot of another.
    fn pass_stops_on(&mut self, errands: &[Errand]) -> Result<()> {
        let mut jobs = Vec::new();
        for errand in errands.iter().filter(|errand| errand.stopping) {
            if self.stopped.insert(errand.id.clone()) {
                jobs.push(abroad(&self.service.require_job(&errand.id)?)?.job.clone());
            }
        }
        if jobs.is_empty() { Ok(()) } else { self.line.ask(&Request::Stop { jobs }) }
    }

    fn pass_answers_on(&mut self) -> Result<()> {
        for id in self.open.clone() {
            let approval = self.service.trees.store().approval(&id)?;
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
                // If it comes too late, the news says what has counted instead.
                let answered = self.line.ask::<()>(&request);
                self.for_one_job(answered)?.or_debug("the host refused an answer");
            }
            self.open.remove(&id);
        }
        Ok(())
    }

    /// Sees that the host has the job `id` and its messages, and that it is in the news.
    #[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
    fn attend(&mut self, id: &Id) -> Result<()> {
        let (service, store) = (self.service, self.service.trees.store());
        let job = service.require_job(id)?;
        let there = abroad(&job)?.clone();
        self.watched.remove(&there.job);
        if there.path.is_none() {
            let started = self.start(&job);
            match self.for_one_job(started)? {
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
            match self.for_one_job(sent)? {
                Ok(progress) => store.transaction(|| {
                    store.drop_next_message(id).and(store.set_progress(id, &progress))
                })?,
                Err(error) if error.code == Code::Busy => return Ok(()),
                Err(error) if !service.progress(id)?.is_away => {
                    return self.fail(id, JobStatus::Failed, error);
                }
                Err(error) => {
                    let note =
                        format!("this message was not delivered ({error}): {}", message.text);
                    service.tell_follower(id, note.clone());
                    let mut progress = service.progress(id)?;
                    progress.notes.push(note);
                    store.transaction(|| {
                        store.drop_next_message(id).and(store.set_progress(id, &progress))
                    })?;
                }
            }
        }
        let mut progress = service.progress(id)?;
        let positions = progress.positions;
        if !self.line.ask::<bool>(&Request::Watch { job: there.job.clone(), positions })? {
            // Its name may lead to another machine, or Withy to another home, only for now.
            progress.is_left_there = true;
            store.set_progress(id, &progress)?;
            let error = Error::failed(Code::OnHost, format!("{} has no record of it", there.host))
                .hint(hint!["if that can be fixed, run ", Verb::Resume.on(id), " afterwards"]);
            return self.fail(id, JobStatus::Lost, error);
        }
        self.watched.insert(there.job, id.clone());
        Ok(())
    }

    /// Gives the path of the job's tree on the host.
    fn start(&mut self, job: &Job) -> Result<Bytes> {
        let (service, there) = (self.service, abroad(job)?);
        let (tree, launch) = (service.trees.record(&job.id)?, service.launch_of(&job.convoy)?);
        let mut spec = job.spec.clone();
        (spec.abroad, spec.terms) = (None, Some(there.terms.clone()));
        // The user has trusted it here.
        spec.check = spec.check.map(|plan| plan.without_trust());
        let (base, watch) = ((there.repo.clone(), tree.base.clone()), there.job.clone());
        // An earlier request may have got through, and then nothing that has changed since may fail it.
        let probe = Request::Watch { job: watch, positions: Default::default() };
        let is_there = self.line.ask::<bool>(&probe)?;
        if !is_there && !job.stopping {
            if !self.shipped.contains(&base) {
                self.line.ship(service, &tree, &tree.base, &there.repo)?;
                self.shipped.insert(base);
            }
            if let Order::Task { attachments, .. } = &mut spec.order {
                self.attach(attachments)?;
            }
        }
        let guest = Guest {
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
        self.line.ask(&Request::Start(Box::new(guest)))
    }

    /// A failure here must not end the job, which the host has by now.
    fn record_start(&self, job: &Job, path: Bytes) -> Result<()> {
        let (service, store, there) = (self.service, self.service.trees.store(), abroad(job)?);
        crash::point("courier.started");
        let (mut spec, mut progress) = (job.spec.clone(), service.progress(&job.id)?);
        spec.abroad = Some(Abroad { path: Some(path), ..there.clone() });
        progress.is_away = true;
        store.transaction(|| {
            store.set_spec(&job.id, &spec).and(store.set_progress(&job.id, &progress))
        })?;
        service.tell_follower(&job.id, format!("handed over to {}", there.host));
        Ok(())
    }

    /// Delivers the job's next message, and before a new turn, what has changed in its tree here.
    /// Gives the progress to record.
    fn send(&mut self, id: &Id, there: &Abroad, mut message: Message) -> Result<Progress> {
        let (service, mut progress) = (self.service, self.service.progress(id)?);
        self.attach(&mut message.attachments)?;
        let (tree, last) = (service.trees.record(id)?, progress.exchanged.clone());
        let offer = (!progress.is_away).then(|| self.offer(&tree, &message, &mut progress));
        let mut edited = offer.transpose()?.filter(|offer| Some(offer) != last.as_ref());
        // They could overwrite a result that only the host has.
        if progress.is_left_there && edited.take().is_some() {
            progress.notes.push(EDITS_KEPT_BACK.into());
        }
        if let Some(edited) = &edited {
            let commit = service.trees.keep_likeness(&tree, edited)?;
            self.line.ship(service, &tree, &commit, &there.repo)?;
        }
        let edits = edited.clone().map(|edited| (edited, last));
        let letter = Letter { job: there.job.clone(), message, edits };
        let notes: Vec<String> = self.line.ask(&Request::Send(Box::new(letter)))?;
        crash::point("courier.sent");
        progress.notes.extend(notes.iter().map(|note| format!("on {}: {note}", there.host)));
        let exchanged = edited.or(progress.exchanged);
        Ok(Progress { is_away: true, exchanged, offer: None, ..progress })
    }

    /// What `tree` was like at the first attempt to deliver `message`.
    fn offer(
        &self,
        tree: &TreeRecord,
        message: &Message,
        progress: &mut Progress,
    ) -> Result<Likeness> {
        if let Some((token, likeness)) = &progress.offer
            && *token == message.token
        {
            return Ok(likeness.clone());
        }
        let (store, (likeness, _)) =
            (self.service.trees.store(), self.service.trees.likeness(tree)?);
        progress.offer = Some((message.token.clone(), likeness.clone()));
        store.transaction(|| store.set_progress(&tree.id, &*progress))?;
        Ok(likeness)
    }

    /// Copies `attachments` to the host, and gives them their paths there.
    fn attach(&mut self, attachments: &mut [Attached]) -> Result<()> {
        for attached in attachments {
            let key = (attached.path.clone(), attached.digest.clone());
            if !self.attached.contains_key(&key) {
                // This refuses one that has changed, and so does the host.
                let path = attached.load(self.service.trees.home())?.path;
                let name = path.file_name().unwrap_or_default().display().to_string();
                let content = withy_os::file::read(&path).at("read", &path)?;
                let (there, _): (Bytes, _) =
                    self.line.exchange(&Request::Attach { name }, &content)?;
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
        self.service.end_job(id, status, &report, true)?;
        self.service.wake_keeper();
        Ok(())
    }
}

pub(super) fn abroad(job: &Job) -> Result<&Abroad> {
    let damaged =
        || Error::failed(Code::Database, format!("the record of {} names no host", job.id));
    job.spec.abroad.as_ref().ok_or_else(damaged)
}
