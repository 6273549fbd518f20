//! Stopping jobs, waiting for them, and detecting lost ones.

use std::io;
use std::time::{Duration, Instant};

use withy_os::{Cancel, Mark, Process, Sharing};
use withy_store::{EventKind, Id, JobStatus, TreeRecord, TreeState};
use withy_trees::IoContext;

use crate::send::Message;
use crate::{Code, Entry, Error, Report, Result, Service, Verb, hint};

const STOPPED_EARLY: &str = "it was stopped before it began";
const STOPPED_AT_LIMIT: &str = "it was stopped while it waited for a usage limit";

/// The name of the lock that each process responsible for the job holds, shared.
pub(crate) fn life_lock(id: &Id) -> String {
    format!("{id}.life")
}

impl Service {
    /// Whether a job has ended. If its runner has died, this ends it as lost.
    pub fn has_ended(&self, id: &Id) -> Result<bool> {
        self.recover_job(id)?;
        Ok(self.require_job(id)?.status.has_ended())
    }

    /// Waits for the jobs and checks of `trees`, for at most `timeout`, and returns their entries.
    pub fn wait(&self, trees: &[TreeRecord], timeout: Option<Duration>) -> Result<Vec<Entry>> {
        let cancel = self.caller.cancel.within(timeout.unwrap_or(Duration::MAX));
        for tree in trees {
            self.require_job(&tree.id)?;
        }
        let wait = |id| self.await_end(id, &cancel).and_then(|()| self.await_check(id, &cancel));
        match trees.iter().try_for_each(|tree| wait(&tree.id)) {
            Err(error) if error.code != Code::TimedOut => Err(error),
            _ => self.entries_of(trees),
        }
    }

    /// The trees whose jobs or checks have not ended, or may have left processes.
    pub fn stoppable(&self) -> Result<Vec<TreeRecord>> {
        let mut jobs = self.trees.store().queue_entries()?;
        // A half-created tree is never quarantined, though git may still be running in it.
        jobs.retain(|job| {
            !job.status.has_ended()
                || job.tree == TreeState::Quarantined
                || self.may_have_survivors(&job.id)
        });
        let mut checked = self.trees.store().unfinished_checks()?;
        checked.retain(|id| jobs.iter().all(|job| job.id != *id));
        for host in self.trees.store().busy_hosts()? {
            checked.extend(self.trees.store().remote_jobs(&host)?.into_iter().map(|row| row.id));
        }
        jobs.iter().map(|job| &job.id).chain(&checked).map(|id| self.trees.record(id)).collect()
    }

    /// Whether there is no proof that all processes of the job `id` are gone.
    pub(crate) fn may_have_survivors(&self, id: &Id) -> bool {
        self.job(id)
            .map_or(true, |job| job.and_then(|job| job.mark).is_some_and(|mark| !is_gone(&mark)))
    }

    /// Whether the job `id` was lost, and its processes are not proven gone.
    pub(crate) fn has_survivors(&self, id: &Id) -> Result<bool> {
        let lost = self.job(id)?.filter(|job| job.status == JobStatus::Lost);
        Ok(lost.and_then(|job| job.mark).is_some_and(|mark| !is_gone(&mark)))
    }

    /// Asks a tree's job and check to stop, without waiting. Returns whether either was still
    /// running.
    pub fn request_stop(&self, id: &Id) -> Result<bool> {
        self.request_stops(std::slice::from_ref(id))?.remove(0)
    }

    /// Like [`Self::request_stop`] for many at once, so that none starts in the slot of another.
    pub fn request_stops(&self, ids: &[Id]) -> Result<Vec<Result<bool>>> {
        let mut unfinished = Vec::new();
        let look = |id: &Id| {
            self.require_authority(id)?;
            if self.is_only_checked(id)? {
                return self.request_check_stop(id);
            }
            let is_unfinished = !self.require_job(id)?.status.has_ended();
            unfinished.extend(is_unfinished.then(|| id.clone()));
            Ok(self.request_check_stop(id)? || is_unfinished)
        };
        let outcomes = ids.iter().map(look).collect();
        self.cancel_jobs(&unfinished, None)?;
        Ok(outcomes)
    }

    /// Like [`Self::request_stops`], but leaves alone checks that another caller runs in their
    /// trees.
    pub fn request_job_stops(&self, ids: &[Id]) -> Result<()> {
        ids.iter().try_for_each(|id| self.require_authority(id))?;
        self.cancel_jobs(ids, None)
    }

    /// Ends the queued jobs among `ids`, as failed if there is a `cause`, and signals the others to
    /// stop.
    #[tracing::instrument(level = "debug", skip_all, fields(jobs = ids.len()))]
    pub(crate) fn cancel_jobs(&self, ids: &[Id], cause: Option<&Error>) -> Result<()> {
        let (store, mut report) = (self.trees.store(), Report::default());
        let status = cause.map_or(JobStatus::Cancelled, |_| JobStatus::Failed);
        match cause {
            Some(error) => report.fail(&error.message, error.hint.clone()),
            None => report.fail(STOPPED_EARLY, None),
        }
        self.trees.home().release_ballast_if_full();
        let marks = store.transaction(|| {
            let mut marks = Vec::new();
            for id in ids {
                // The flag keeps a runner that has not recorded its mark yet from claiming the job.
                store.request_stop(id)?;
                match self.require_job(id)? {
                    job if job.status == JobStatus::Queued => {
                        let mut so_far = job.report;
                        so_far.iter_mut().for_each(|so_far| so_far.fail(STOPPED_AT_LIMIT, None));
                        self.record_end(id, status, so_far.as_ref().unwrap_or(&report), true)?
                    }
                    job if job.status.has_ended() => {}
                    job => marks.extend(job.mark),
                }
            }
            Ok::<_, Error>(marks)
        })?;
        let asked: Vec<_> = marks.iter().map(Mark::terminate_owner).collect();
        self.wake_keeper();
        self.last_stop.set(Instant::now());
        self.wake_host_syncs(ids)?;
        asked.into_iter().collect::<io::Result<()>>().cannot("signal the job's runner")
    }

    /// Waits for a job that was asked to stop, and kills any processes that its runner left.
    #[tracing::instrument(level = "debug", skip_all, fields(job = %id))]
    pub fn finish_stop(&self, id: &Id) -> Result<()> {
        self.finish_check_stop(id)?;
        if self.is_only_checked(id)? {
            return Ok(());
        }
        if let Some(abroad) = self.require_job(id)?.spec.abroad {
            return self.finish_remote_stop(id, &abroad);
        }
        self.await_end(id, &Cancel::default())?;
        let (job, tree) = (self.require_job(id)?, self.trees.record(id)?);
        let is_quarantined = tree.state == TreeState::Quarantined;
        if (is_quarantined || job.status == JobStatus::Lost)
            && let Some(mark) = job.mark
        {
            match mark.end_all() {
                Ok(()) => {}
                Err(_) if is_invisible(&mark) => self.assume_processes_ended(id)?,
                Err(survivors) => {
                    let message = format!("{}: {}", tree.name, describe_survivors(&survivors.0));
                    return Err(Error::failed(Code::Survivors, message)
                        .hint("end them as a user who may, then stop it again"));
                }
            }
        }
        if is_quarantined {
            self.trees.store().set_tree_state(id, TreeState::Ready)?;
            if tree.is_direct() {
                // Its turn must end before the user works in the source again, even if another
                // command holds the lease just now.
                self.trees.wait_for_lease(id)?;
            }
            self.wake_keeper();
        }
        Ok(())
    }

    /// Takes the user's word that processes which cannot be seen from here have ended. Nothing else
    /// could tell a restarted container from one that runs next to this one.
    fn assume_processes_ended(&self, id: &Id) -> Result<()> {
        self.require_user("declare processes ended that cannot be seen")?;
        let store = self.trees.store();
        let text = "its processes cannot be seen from here, and count as ended since this stop";
        Ok(store.transaction(|| {
            store.add_event(id, EventKind::Repaired, text).and_then(|()| store.clear_mark(id))
        })?)
    }

    /// Whether `id` is a manual tree that has a check.
    fn is_only_checked(&self, id: &Id) -> Result<bool> {
        Ok(self.job(id)?.is_none() && self.recorded_check(id)?.is_some())
    }

    fn await_end(&self, id: &Id, cancel: &Cancel) -> Result<()> {
        cancel.poll(|| Ok(self.has_ended(id)?.then_some(())))
    }

    /// Recovers each job whose runner has died. Returns the errors of those that it could not.
    pub fn recover_jobs(&self) -> Result<Vec<Error>> {
        let jobs = self.trees.store().active_jobs()?;
        Ok(jobs.iter().filter_map(|id| self.recover_job(id).err()).collect())
    }

    /// Recovers a job that no process is responsible for: ends it as lost, or requeues it if it has
    /// not begun.
    pub(crate) fn recover_job(&self, id: &Id) -> Result<()> {
        let Some(orphaned) = self.trees.home().try_lock(&life_lock(id), Sharing::Exclusive)? else {
            return Ok(());
        };
        let Some(job) = self.job(id)?.filter(|job| !job.status.has_ended()) else { return Ok(()) };
        // Only its host can tell.
        if job.spec.abroad.is_some() {
            return Ok(());
        }
        if job.mark.is_some() && self.trees.store().restore_newer_copy(id)? {
            drop(orphaned);
            return self.recover_job(id);
        }
        let mut report = Report::default();
        let mark = match job.mark {
            Some(mark) => mark,
            None if job.stopping => {
                report.fail(STOPPED_EARLY, None);
                return self.end_job(id, JobStatus::Cancelled, &report, true);
            }
            None if job.status == JobStatus::Queued => return Ok(()),
            None => {
                tracing::debug!(job = %id, "requeueing a job that no runner has claimed");
                return Ok(self.trees.store().requeue_job(id)?);
            }
        };
        let processes_gone = is_gone(&mark);
        tracing::warn!(job = %id, processes_gone = processes_gone, "a job is lost: its runner died");
        let hint = if processes_gone {
            hint!["its work so far is in the tree: see ", Verb::Diff.on(id)]
        } else {
            hint!["run ", Verb::Stop.on(id), " to end the processes that it left"]
        };
        report.fail("its runner died", Some(hint));
        report.notes.extend(self.runner_stderr(id));
        self.end_job(id, JobStatus::Lost, &report, processes_gone)
    }

    /// Ends a job whose runner failed before claiming it. Another runner would fail too.
    pub(crate) fn end_unless_claimed(&self, id: &Id) -> Result<()> {
        if self.job(id)?.is_none_or(|job| job.mark.is_some() || job.stopping) {
            return Ok(());
        }
        let mut report = Report::default();
        report.fail("it was never started", None);
        report.notes.extend(self.runner_stderr(id));
        self.end_job(id, JobStatus::Lost, &report, true)
    }

    /// Records the end of a job. Its tree is quarantined unless its processes are proven gone.
    pub(crate) fn end_job(
        &self,
        id: &Id,
        status: JobStatus,
        report: &Report,
        processes_gone: bool,
    ) -> Result<()> {
        let store = self.trees.store();
        // The job may have ended because it filled the disk.
        self.trees.home().release_ballast_if_full();
        store.transaction(|| self.record_end(id, status, report, processes_gone))
    }

    /// The part of [`Self::end_job`] that is inside its transaction.
    pub(crate) fn record_end(
        &self,
        id: &Id,
        status: JobStatus,
        report: &Report,
        processes_gone: bool,
    ) -> Result<()> {
        let (store, mut report) = (self.trees.store(), report.clone());
        self.trees.abandon(id)?;
        if !processes_gone && self.trees.record(id)?.state == TreeState::Ready {
            store.set_tree_state(id, TreeState::Quarantined)?;
        }
        while let Some(Message { text, repeat, .. }) = store.next_message(id)? {
            if repeat.is_none() {
                report.notes.push(format!("this message was not delivered: {text}"));
            }
            store.drop_next_message(id)?;
        }
        store.withdraw_approvals(id)?;
        store.touch_tree(id)?;
        if store.end_job(id, status, &report)? {
            tracing::debug!(job = %id, status = status.as_str(), "job ended");
            self.notify_of_end(id, status, &report)?;
        }
        Ok(())
    }

    /// Lifts a quarantine whose processes have ended by themselves.
    pub(crate) fn lift_quarantine_if_clear(&self, mut tree: TreeRecord) -> Result<TreeRecord> {
        if tree.state == TreeState::Quarantined
            && let Some(mark) = self.job(&tree.id)?.and_then(|job| job.mark)
            && is_gone(&mark)
        {
            tracing::debug!(tree = %tree.id, "lifting the quarantine");
            tree.state = TreeState::Ready;
            self.trees.store().set_tree_state(&tree.id, tree.state)?;
        }
        Ok(tree)
    }

    /// What a runner printed before it died.
    fn runner_stderr(&self, id: &Id) -> Option<String> {
        let words = withy_os::file::read_to_string(
            self.trees.home().data(id).join(crate::keeper::RUNNER_STDERR),
        )
        .ok()?;
        Some(words.trim().to_owned()).filter(|words| !words.is_empty())
    }
}

/// Whether it is proven that no process with `mark` lives.
fn is_gone(mark: &Mark) -> bool {
    mark.live_processes().is_ok_and(|living| living.is_empty())
}

/// Whether the processes with `mark` were started in a namespace that this one cannot see.
pub(crate) fn is_invisible(mark: &Mark) -> bool {
    mark.live_processes().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported)
}

/// Describes the processes that could not be proven gone.
pub(crate) fn describe_survivors(survivors: &[Process]) -> String {
    match survivors {
        [] => "Withy cannot see whether its processes have ended".into(),
        _ => {
            let names: Vec<_> = survivors.iter().map(Process::to_string).collect();
            format!("these processes could not be ended: {}", names.join(", "))
        }
    }
}
