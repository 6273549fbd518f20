//! What comes from the host while a job runs: its status, its requests and its logs.

use std::io;

use jiff::{SignedDuration, Timestamp};
use withy_store::{Approval, Errand, Id, JobStatus, NewApproval, Verdict};

use super::Courier;
use crate::log::Log;
use crate::remote::wire::{Excerpt, News, Request, Standing};
use crate::{Code, Error, Result};

impl Courier<'_> {
    pub(super) fn take_news(&mut self, errands: &[Errand], may_wait: bool) -> Result<()> {
        let (News { now, jobs }, logs) = self.line.exchange(&Request::News { may_wait }, &[])?;
        let (mut logs, skew) = (&logs[..], Timestamp::now().duration_since(now));
        for news in jobs {
            let unasked =
                || Error::failed(Code::OnHost, "the host tells of a job that it was not given");
            let id = self.watched.get(&news.job).ok_or_else(unasked)?.clone();
            if news.standing.is_some() && errands.iter().any(|it| it.id == id && it.is_unknown) {
                self.service.tell_follower(&id, format!("{} answers again", self.line.host));
            }
            // Requests first, so that one who sees that the job waits finds what for.
            for approval in news.approvals {
                self.copy_approval(&id, approval, news.standing.as_ref())?;
            }
            if let Some(standing) = news.standing {
                self.copy_standing(&id, standing, skew)?;
            }
            for excerpt in &news.logs {
                let bytes = logs.split_off(..excerpt.bytes).ok_or_else(unasked)?;
                self.copy_excerpt(&id, excerpt, bytes)?;
            }
            if let Some(mut ending) = news.ending {
                ending.ended_at = ending.ended_at.checked_add(skew).unwrap_or(ending.ended_at);
                self.watched.remove(&news.job);
                self.ended.insert(id, *ending);
            }
        }
        Ok(())
    }

    fn copy_standing(&self, id: &Id, standing: Standing, skew: SignedDuration) -> Result<()> {
        let (store, mut job) = (self.service.trees.store(), self.service.require_job(id)?);
        if (job.spec.access, job.spec.reviewer) != (standing.access, standing.reviewer) {
            (job.spec.access, job.spec.reviewer) = (standing.access, standing.reviewer);
            store.set_spec(id, &job.spec)?;
        }
        if let Some(session) = standing.session.filter(|it| job.session.as_ref() != Some(it)) {
            store.set_session(id, &session)?;
        }
        for mut turn in standing.turns {
            turn.started_at = turn.started_at.checked_add(skew).unwrap_or(turn.started_at);
            store.copy_turn(id, &turn)?;
        }
        let started_at = standing.started_at.and_then(|time| time.checked_add(skew).ok());
        // It has not ended here until its result is back.
        let status = if standing.status.has_ended() { JobStatus::Running } else { standing.status };
        Ok(store.set_host_status(id, status, started_at)?)
    }

    /// Answers that are to count again are remembered here, so the host hears each as a single one.
    fn copy_approval(
        &mut self,
        job: &Id,
        Approval { id, action, rationale, repeatable, questions, answers, verdict, reason, .. }: Approval,
        standing: Option<&Standing>,
    ) -> Result<()> {
        let (service, store) = (self.service, self.service.trees.store());
        let known = store.approval(&id)?;
        if known.as_ref().is_some_and(|known| known.job != *job) {
            return Ok(());
        }
        let access = standing.map_or(service.require_job(job)?.spec.access, |it| it.access);
        let repo = service.trees.record(job)?.repo;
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
                    store.overrule(&id, verdict, reason.as_deref())?;
                    store.set_answers(&id, &answers)?;
                }
                None if known.is_some() => {}
                None if repeatable && store.is_remembered(&repo, job, &action, access as u8)? => {
                    store.settle_approval(&id, Verdict::Allowed, Some("it was allowed before"))?;
                }
                None => service.notify(job, "approval", &action, Some(&id), None)?,
            }
            Ok::<_, Error>(())
        })?;
        if verdict.is_some() {
            self.open.remove(&id);
        } else {
            self.open.insert(id);
            service.wake_keeper();
        }
        Ok(())
    }

    fn copy_excerpt(&self, id: &Id, excerpt: &Excerpt, bytes: &[u8]) -> Result<()> {
        let (service, mut progress) = (self.service, self.service.progress(id)?);
        let folder = service.trees.home().data(id);
        let mut logs = Log::all(&folder).into_iter().zip(&mut progress.positions);
        let Some((log, position)) = logs.nth(excerpt.log) else { return Ok(()) };
        if excerpt.follows_gap {
            service.tell_follower(id, "output is left out here, to bound the log".into());
        }
        *position = excerpt.end;
        let write = || -> io::Result<()> {
            withy_os::create_private_dir(&folder)?;
            log.append()?.write(bytes)
        };
        // A full disk costs log lines, never the job.
        if let Err(error) = write() {
            let note = format!("the logs are incomplete: {error}");
            if !progress.notes.contains(&note) {
                tracing::warn!(job = %id, "{note}");
                progress.notes.push(note);
            }
        }
        Ok(service.trees.store().set_progress(id, &progress)?)
    }
}
