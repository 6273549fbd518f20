//! Why a queued job waits, and resuming it.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Id, JobStatus, JobSummary, QueueEntry, TreeRecord};

use crate::schedule::blocked_by_quarantine;
use crate::{Code, Error, Result, Service, Verb, hint};

/// What a queued job is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[non_exhaustive]
#[schemars(rename = "Hindrance")]
pub enum WaitReason {
    /// A slot, its tree or its repository.
    Turn,
    /// `withy resume`, because its environment was lost when the keeper exited.
    Resume,
    /// The reset of its agent's usage limit.
    UsageLimit {
        #[schemars(with = "String")]
        until: Timestamp,
    },
    /// The end of a quarantined job's processes, which hold its slot or its repository.
    Quarantine,
}

/// A snapshot of what blocks queued jobs.
#[derive(Debug)]
pub struct QueueState {
    has_keeper: bool,
    pauses: HashMap<String, Timestamp>,
    behind_quarantine: HashSet<Id>,
}

impl WaitReason {
    /// Whether `withy resume` ends this wait.
    pub fn is_resumable(self) -> bool {
        matches!(self, Self::Resume | Self::UsageLimit { .. })
    }
}

impl QueueState {
    pub fn wait_reason(&self, job: &JobSummary) -> Option<WaitReason> {
        self.wait_reason_of(&job.id, job.status, job.has_environment, &job.agent, job.is_remote)
    }

    pub(crate) fn wait_reason_of(
        &self,
        id: &Id,
        status: JobStatus,
        has_environment: bool,
        agent: &str,
        is_remote: bool,
    ) -> Option<WaitReason> {
        (status == JobStatus::Queued).then(|| match self.pauses.get(agent) {
            _ if is_remote => WaitReason::Turn,
            _ if !(has_environment && self.has_keeper) => WaitReason::Resume,
            Some(&until) => WaitReason::UsageLimit { until },
            None if self.behind_quarantine.contains(id) => WaitReason::Quarantine,
            None => WaitReason::Turn,
        })
    }
}

impl Service {
    pub fn queue_state(&self) -> Result<QueueState> {
        let store = self.trees.store();
        let jobs =
            if store.may_wait_for_quarantine()? { self.queue_entries()? } else { Vec::new() };
        let blocked = blocked_by_quarantine(&jobs, &self.config.limits());
        Ok(QueueState {
            has_keeper: self.has_keeper()?,
            pauses: store.pauses()?,
            behind_quarantine: blocked.into_iter().map(|job| job.id.clone()).collect(),
        })
    }

    /// The jobs that have a slot or want one, oldest first.
    pub(crate) fn queue_entries(&self) -> Result<Vec<QueueEntry>> {
        let mut jobs = self.trees.store().queue_entries()?;
        jobs.retain(|job| !job.status.has_ended() || self.may_have_survivors(&job.id));
        Ok(jobs)
    }

    /// Refuses a job that would only fail, because its directories have gone since it was queued.
    fn require_directories(&self, id: &Id) -> Result<()> {
        let tree = self.trees.record(id)?;
        let places = [tree.repo.as_path(), tree.path.parent().unwrap_or(&tree.path)];
        let Some(gone) = places.iter().find(|place| tree.has_base() && !place.is_dir()) else {
            return Ok(());
        };
        let message = format!("{} cannot start: {} is gone", tree.name, gone.display());
        Err(Error::refused(Code::Missing, message).hint(hint![
            "run ",
            Verb::Doctor,
            ", or give the job up with ",
            Verb::Stop.on(tree.handle())
        ]))
    }

    /// The queued jobs that have lost their environment.
    pub fn jobs_without_environment(&self) -> Result<Vec<Id>> {
        let jobs = self.with_wait_reasons(&self.trees.store().unfinished_jobs()?)?;
        let stranded = jobs.into_iter().filter(|(_, reason)| *reason == Some(WaitReason::Resume));
        Ok(stranded.map(|(job, _)| job.id).collect())
    }

    /// Resumes the queued jobs among `trees`, or else all. One that has lost its environment gets
    /// the caller's, and an agent that waits for its usage limit is tried again. Returns those
    /// jobs' trees.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn resume(&self, trees: Option<&[TreeRecord]>) -> Result<Vec<TreeRecord>> {
        self.require_user("resume the queue")?;
        let store = self.trees.store();
        let ids = match trees {
            Some(trees) => trees.iter().map(|tree| tree.id.clone()).collect(),
            None => store.unfinished_jobs()?,
        };
        let mut jobs = self.with_wait_reasons(&ids)?;
        jobs.retain(|(_, reason)| reason.is_some_and(WaitReason::is_resumable));
        jobs.iter().try_for_each(|(job, _)| self.require_directories(&job.id))?;
        for agent in jobs.iter().map(|(job, _)| &job.agent).collect::<BTreeSet<_>>() {
            store.end_pause(agent)?;
        }
        self.renew_environment(&jobs)?;
        self.wake_keeper();
        let abroad = self.resume_remote(&ids).map_err(|error| {
            if ids.len() > 1 { error.after("Other jobs may have been resumed.") } else { error }
        })?;
        jobs.iter().map(|(job, _)| &job.id).chain(&abroad).map(|id| self.trees.record(id)).collect()
    }

    /// The status of `jobs`, for their submitter. If the keeper has lost their environment, this
    /// hands it to the next keeper at once.
    pub fn poll_submitted(&self, jobs: &[Id]) -> Result<Vec<(JobSummary, Option<WaitReason>)>> {
        let stages = self.with_wait_reasons(jobs)?;
        if self.renew_environment(&stages)? { self.with_wait_reasons(jobs) } else { Ok(stages) }
    }

    fn with_wait_reasons(&self, jobs: &[Id]) -> Result<Vec<(JobSummary, Option<WaitReason>)>> {
        let (stages, queue_state) = (self.trees.store().job_summaries(jobs)?, self.queue_state()?);
        Ok(stages
            .into_iter()
            .map(|job| {
                let reason = queue_state.wait_reason(&job);
                (job, reason)
            })
            .collect())
    }

    /// Hands the caller's environment to those `jobs` that have lost theirs. Returns whether any
    /// had.
    fn renew_environment(&self, jobs: &[(JobSummary, Option<WaitReason>)]) -> Result<bool> {
        let stranded = jobs.iter().filter(|(_, reason)| *reason == Some(WaitReason::Resume));
        let stranded: Vec<_> = stranded.map(|(job, _)| job.id.clone()).collect();
        if stranded.is_empty() {
            return Ok(false);
        }
        stranded.iter().try_for_each(|id| self.require_authority(id))?;
        self.hand_to_keeper(&stranded).map(|()| true)
    }

    /// Hands the queued `jobs` to the keeper or their host sync. If that fails, ends them.
    #[tracing::instrument(level = "debug", skip_all, fields(jobs = jobs.len()))]
    pub(crate) fn enqueue(&self, jobs: &[Id]) -> Result<()> {
        let handed = self
            .wake_host_syncs(jobs)
            .and_then(|local| if local.is_empty() { Ok(()) } else { self.hand_to_keeper(&local) });
        let Err(error) = handed else { return Ok(()) };
        // The keeper may have taken them after all.
        self.cancel_jobs(jobs, Some(&error).filter(|error| error.code != Code::Cancelled))?;
        Err(error.during("nothing was started"))
    }
}
