//! The end of a turn: its result comes as git objects, and the job's tree here is made to match.

use withy_os::LogFailure;
use withy_store::{Id, JobStatus, TreeState};
use withy_trees::{Ignored, Lease, Likeness, Reason, crash};

use super::outward::abroad;
use super::{Courier, Progress};
use crate::job::Job;
use crate::remote::wire::{Ending, Request};
use crate::send::Message;
use crate::{Code, Error, Report, Result, Verb, hint};

impl Courier<'_> {
    /// One a round, since a checkout takes time in which other jobs may ask something. Says whether
    /// there was one.
    pub(super) fn bring_result_home(&mut self) -> Result<bool> {
        let free = self.ended.keys().find(|id| !self.service.trees.is_leased(id)).cloned();
        match free.and_then(|id| self.ended.remove_entry(&id)) {
            Some((id, ending)) => self.conclude(&id, ending).map(|()| true),
            None => Ok(false),
        }
    }

    /// Ends a job, unless it has a message. One that stays is in the news again by the next round.
    #[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
    fn conclude(&mut self, id: &Id, ending: Ending) -> Result<()> {
        let (service, store) = (self.service, self.service.trees.store());
        let Some(job) = service.job(id)?.filter(|job| !job.status.has_ended()) else {
            return Ok(());
        };
        let Ending { mut status, mut report, .. } = ending;
        let (mut progress, there) = (service.progress(id)?, abroad(&job)?);
        let lease = match service.trees.lease(&service.trees.record(id)?) {
            Err(error) if error.code == Code::Busy => return Ok(()),
            lease => lease,
        };
        if let Some(hint) = report.error.as_mut().and_then(|error| error.hint.as_mut()) {
            *hint = hint![format!("on {}: ", there.host), hint.clone()];
        }
        report.snapshot = None;
        (progress.is_left_there, progress.has_survivors) = (false, ending.has_survivors);
        let mut is_all_here = true;
        if ending.has_tree {
            let lease = lease.as_ref().map_err(Error::clone);
            let arrived =
                lease.and_then(|lease| self.fetch_into(lease, &job, &mut progress, &mut report));
            let arrived = self.for_one_job(arrived)?;
            is_all_here = matches!(arrived, Ok(true));
            if let Err(error) = arrived {
                tracing::warn!(job = %id, "cannot fetch a job's result: {error}");
                (status, progress.is_left_there) = (JobStatus::Failed, true);
                self.explain_absence(&job, error, &mut report)?;
            }
        }
        crash::point("courier.fetched");
        if progress.has_survivors {
            report.notes.push(format!(
                "its processes may still be at work on {}; {} ends them, and fetches the rest",
                there.host,
                Verb::Stop.on(id)
            ));
        } else if is_all_here {
            // A tree that stays held costs only space.
            let released = self.line.ask::<()>(&Request::Release { job: there.job.clone() });
            self.for_one_job(released)?.or_warn("cannot release a tree on the host");
        }
        if let (Some(run), Some(plan), Ok(lease)) = (ending.check, &job.spec.check, &lease) {
            service.adopt_run(lease, run, plan, &ending.check_output)?;
        }
        // Whoever sees the end may want the tree at once.
        drop(lease);
        service.trees.home().make_room();
        store.transaction(|| {
            let goes_on = store.next_message::<Message>(id)?.is_some()
                && !service.require_job(id)?.stopping
                && service.trees.record(id)?.state == TreeState::Ready;
            progress.is_away = false;
            if goes_on {
                let mut next = Report::default();
                next.follow(report);
                progress.notes.append(&mut next.notes);
            } else {
                report.notes.append(&mut progress.notes);
                service.record_end(id, status, &report, true)?;
                store.backdate_end(id, ending.ended_at)?;
            }
            Ok::<_, Error>(store.set_progress(id, &progress)?)
        })?;
        service.wake_keeper();
        Ok(())
    }

    /// Says whether that was all of the work: git does not carry what is inside other repositories.
    fn fetch_into(
        &mut self,
        lease: &Lease,
        job: &Job,
        progress: &mut Progress,
        report: &mut Report,
    ) -> Result<bool> {
        let (service, trees, there) = (self.service, &self.service.trees, abroad(job)?);
        service.make_way(lease, progress)?;
        let (tree, last) = (trees.record(&job.id)?, progress.exchanged.as_ref());
        let (twin, notes) = self.line.fetch(service, &tree, &there.job, last)?;
        let commit = trees.keep_likeness(&tree, &twin)?;
        report.notes.retain(|note| !notes.contains(note));
        report.notes.extend(notes.iter().map(|note| format!("on {}: {note}", there.host)));
        if let Some(path) = there.path.as_ref().filter(|_| !notes.is_empty()) {
            report.notes.push(format!("so its tree there stays held: {path}"));
        }
        self.place(lease, job, twin, progress, report).map_err(|error| {
            error.note(format_args!(
                "The commit {} of your repository has its files.",
                commit.short()
            ))
        })?;
        Ok(notes.is_empty())
    }

    fn place(
        &self,
        lease: &Lease,
        job: &Job,
        twin: Likeness,
        progress: &mut Progress,
        report: &mut Report,
    ) -> Result<()> {
        let (service, trees) = (self.service, &self.service.trees);
        // The setup script has run where the work was done.
        if trees.record(&job.id)?.state == TreeState::Pending {
            let created = trees.create_reserved(lease, &job.spec.cone, &|_, _| Ok(()))?;
            report.notes.extend(created.notes.warnings);
        }
        let last = progress.exchanged.as_ref();
        if last != Some(&twin) {
            progress.notes.extend(trees.resemble(lease, &twin, last)?);
            progress.exchanged = Some(twin);
            // At once, or another attempt would take the result for the user's edits.
            trees.store().transaction(|| trees.store().set_progress(&job.id, &*progress))?;
        }
        let tree = trees.record(&job.id)?;
        service.tell_follower(&job.id, format!("its work is here, in {}", tree.path.display()));
        report.links = trees.links(&tree);
        match trees.snapshot(lease, Reason::Turn, Ignored::SaveIfFitting) {
            Ok(snapshot) => report.snapshot = Some(snapshot.id),
            Err(error) => report.notes.push(format!("no snapshot was taken: {error}")),
        }
        Ok(())
    }

    fn explain_absence(&self, job: &Job, error: Error, report: &mut Report) -> Result<()> {
        let (there, tree) = (abroad(job)?, self.service.trees.record(&job.id)?);
        let failure =
            report.error.take().map(|error| format!("its turn failed: {}", error.message));
        report.notes.extend(failure);
        let place = there.path.as_ref().map(|path| format!(", in {path}")).unwrap_or_default();
        report.notes.push(format!("its work is on {} as {}{place}", there.host, there.job));
        report.fail(
            format!("its result was not brought here: {}", error.message),
            Some(hint!["fix that, then run ", Verb::Resume.on(&tree.id)]),
        );
        Ok(())
    }
}
