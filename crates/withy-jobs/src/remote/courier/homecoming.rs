//! The end of a turn: its result comes as git objects, and the job's tree here is made to match.

use withy_store::{Id, JobStatus, TreeState};
use withy_trees::{Ignored, Lease, Likeness, Reason, crash};

use super::Courier;
use super::outward::abroad;
use crate::job::Job;
use crate::remote::wire::Ending;
use crate::send::Message;
use crate::{Error, Report, Result};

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
    fn conclude(&mut self, id: &Id, ending: Ending) -> Result<()> {
        let (service, store) = (self.service, self.service.trees.store());
        let Some(job) = service.job(id)?.filter(|job| !job.status.has_ended()) else {
            return Ok(());
        };
        let Ending { mut status, mut report, .. } = ending;
        let (mut progress, there) = (service.progress(id)?, abroad(&job)?);
        let lease = match service.trees.lease(&service.trees.record(id)?) {
            Err(error) if error.code == "busy" => return Ok(()),
            lease => lease,
        };
        if let Some(hint) = report.error.as_mut().and_then(|error| error.hint.as_mut()) {
            *hint = format!("on {}: {hint}", there.host);
        }
        report.snapshot = None;
        (progress.is_left_there, progress.has_survivors) = (false, ending.has_survivors);
        if ending.has_tree {
            let last = progress.exchanged.as_ref();
            let lease = lease.as_ref().map_err(Error::clone);
            let arrived = lease.and_then(|lease| self.fetch_into(lease, &job, last, &mut report));
            match self.for_one_job(arrived)? {
                Ok(likeness) => progress.exchanged = Some(likeness),
                Err(error) => {
                    (status, progress.is_left_there) = (JobStatus::Failed, true);
                    self.explain_absence(&job, error, &mut report)?;
                }
            }
        }
        crash::point("courier.fetched");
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
            if !goes_on {
                report.notes.append(&mut progress.notes);
                service.record_end(id, status, &report, true)?;
                store.backdate_end(id, ending.ended_at)?;
            }
            Ok::<_, Error>(store.set_progress(id, &progress)?)
        })?;
        service.wake_keeper();
        Ok(())
    }

    fn fetch_into(
        &mut self,
        lease: &Lease,
        job: &Job,
        last: Option<&Likeness>,
        report: &mut Report,
    ) -> Result<Likeness> {
        let (service, trees, there) = (self.service, &self.service.trees, abroad(job)?);
        let tree = trees.record(&job.id)?;
        let (twin, notes) = self.line.fetch(service, &tree, &there.job, last)?;
        let commit = trees.keep_likeness(&tree, &twin)?;
        let notes: Vec<_> = notes.into_iter().filter(|note| !report.notes.contains(note)).collect();
        report.notes.extend(notes);
        self.place(lease, job, &twin, last, report).map_err(|error| {
            error.note(format_args!(
                "The commit {} of your repository has its files.",
                commit.short()
            ))
        })?;
        Ok(twin)
    }

    fn place(
        &self,
        lease: &Lease,
        job: &Job,
        twin: &Likeness,
        last: Option<&Likeness>,
        report: &mut Report,
    ) -> Result<()> {
        let (service, trees) = (self.service, &self.service.trees);
        let tree = trees.record(&job.id)?;
        // The setup script has run where the work was done.
        if tree.state == TreeState::Pending {
            let created = trees.create_reserved(lease, &job.spec.cone, &|_, _| Ok(()))?;
            report.notes.extend(created.notes.warnings);
        } else if tree.state.is_gone() {
            trees.restore(lease, None, &|_, _| Ok(()))?;
        }
        report.notes.extend(trees.resemble(lease, twin, last)?);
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
            Some(format!(
                "see to that, then run `withy resume {}`",
                self.service.handle(&tree.id, &tree.name)
            )),
        );
        Ok(())
    }
}
