//! Why a queued job waits, and renewing the environment of one that has lost it.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Id, JobStatus, JobSummary, QueueEntry};
use withy_trees::Result;

use super::keeper;
use super::keeper::hand_to_keeper;
use super::slots::{blocked_by_quarantine, blocking_pairs};
use crate::context::Context;
use crate::state::authority::require_authority;
use crate::state::survivors::may_have_survivors;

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
    /// The reset of a usage limit of its agent or its model.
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
    paused: HashMap<Id, Timestamp>,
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
        self.wait_reason_of(&job.id, job.status, job.has_environment, !job.is_remote)
    }

    pub(crate) fn wait_reason_of(
        &self,
        id: &Id,
        status: JobStatus,
        has_environment: bool,
        has_local_runner: bool,
    ) -> Option<WaitReason> {
        (status == JobStatus::Queued).then(|| match self.paused.get(id) {
            _ if !has_local_runner => WaitReason::Turn,
            _ if !(has_environment && self.has_keeper) => WaitReason::Resume,
            Some(&until) => WaitReason::UsageLimit { until },
            None if self.behind_quarantine.contains(id) => WaitReason::Quarantine,
            None => WaitReason::Turn,
        })
    }
}

pub(crate) fn queue_state(cx: &Context) -> Result<QueueState> {
    let store = cx.store();
    let jobs = if store.may_wait_for_quarantine()? { queue_entries(cx)? } else { Vec::new() };
    let blocked = blocked_by_quarantine(&jobs, &cx.config.limits());
    Ok(QueueState {
        has_keeper: keeper::has_keeper(cx.home())?,
        paused: store.paused_jobs()?,
        behind_quarantine: blocked.into_iter().map(|job| job.id.clone()).collect(),
    })
}

/// The jobs that have a slot or want one, oldest first.
pub(crate) fn queue_entries(cx: &Context) -> Result<Vec<QueueEntry>> {
    let mut jobs = cx.store().queue_entries()?;
    jobs.retain(|job| !job.status.has_ended() || may_have_survivors(cx, &job.id));
    Ok(jobs)
}

/// For each of the `queued` jobs, the handles of those that have what it needs to start.
pub(crate) fn jobs_ahead(cx: &Context, queued: &HashSet<&Id>) -> Result<HashMap<Id, Vec<String>>> {
    if queued.is_empty() {
        return Ok(HashMap::new());
    }
    let (jobs, limits) = (queue_entries(cx)?, cx.config.limits());
    let mut handles = HashMap::new();
    let mut ahead = HashMap::<_, Vec<_>>::new();
    for (job, other) in blocking_pairs(&jobs, &limits) {
        if queued.contains(&job.id) {
            let handle = handles.entry(&other.id).or_insert_with(|| cx.handle(&other.id));
            ahead.entry(job.id.clone()).or_default().push(handle.clone());
        }
    }
    Ok(ahead)
}

/// The queued jobs that have lost their environment.
pub(crate) fn jobs_without_environment(cx: &Context) -> Result<Vec<Id>> {
    let jobs = with_wait_reasons(cx, &cx.store().unfinished_jobs()?)?;
    let stranded = jobs.into_iter().filter(|(_, reason)| *reason == Some(WaitReason::Resume));
    Ok(stranded.map(|(job, _)| job.id).collect())
}

/// The status of `jobs`, for their submitter. If the keeper has lost their environment, this
/// hands it to the next keeper at once.
pub(crate) fn poll_submitted(
    cx: &Context,
    jobs: &[Id],
) -> Result<Vec<(JobSummary, Option<WaitReason>)>> {
    let summaries = with_wait_reasons(cx, jobs)?;
    if renew_environment(cx, &summaries)? { with_wait_reasons(cx, jobs) } else { Ok(summaries) }
}

pub(crate) fn with_wait_reasons(
    cx: &Context,
    jobs: &[Id],
) -> Result<Vec<(JobSummary, Option<WaitReason>)>> {
    let summaries = cx.store().job_summaries(jobs)?;
    let queue_state = queue_state(cx)?;
    Ok(summaries
        .into_iter()
        .map(|job| {
            let reason = queue_state.wait_reason(&job);
            (job, reason)
        })
        .collect())
}

/// Hands the caller's environment to those `jobs` that have lost theirs. Returns whether any
/// had.
pub(crate) fn renew_environment(
    cx: &Context,
    jobs: &[(JobSummary, Option<WaitReason>)],
) -> Result<bool> {
    let stranded = jobs.iter().filter(|(_, reason)| *reason == Some(WaitReason::Resume));
    let stranded: Vec<_> = stranded.map(|(job, _)| job.id.clone()).collect();
    if stranded.is_empty() {
        return Ok(false);
    }
    stranded.iter().try_for_each(|id| require_authority(cx, id))?;
    hand_to_keeper(cx, &stranded).map(|()| true)
}
