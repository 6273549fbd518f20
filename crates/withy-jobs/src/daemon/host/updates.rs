//! Collecting what has happened to a connection's watched jobs since its last request.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use withy_os::Cancel;
use withy_store::{Id, JobStatus, JobSummary, TreeState};
use withy_trees::{IoContext, Result};

use crate::check::import::finished_check;
use crate::check::request;
use crate::context::Context;
use crate::log::{Chunk, Log};
use crate::model::Job;
use crate::remote::protocol::{JobResult, JobState, JobUpdate, LogExcerpt, Positions, Updates};
use crate::schedule::queue::poll_submitted;
use crate::state::follower::{Follower, Update};
use crate::state::survivors;

/// Short, because the sender cannot send an answer or a stop while it waits for updates.
const MAX_WAIT: Duration = Duration::from_millis(200);

const POLL_INTERVAL: Duration = Duration::from_millis(40);

const MAX_BYTES_PER_LOG: u64 = 512 << 10;

const MAX_BYTES: usize = 8 << 20;

const MAX_CHECK_BYTES: usize = 1 << 20;

/// The results of a large convoy would not fit into one frame.
const MAX_RESULTS: usize = 8;

/// The jobs that a connection watches, and its position in the feed.
#[derive(Debug)]
pub(super) struct Watches<'a> {
    cx: &'a Context,
    follower: Follower<'a>,
    jobs: Watched,
}

#[derive(Debug, Default)]
struct Watched {
    watches: HashMap<Id, Watch>,
    /// The jobs' statuses, oldest job first; none if they must be read again.
    summaries: Option<Vec<JobSummary>>,
}

/// What the sender already knows of one job.
#[derive(Debug, Default)]
struct Watch {
    positions: Positions,
    state: Option<JobState>,
    /// Whether each approval request had a verdict.
    approvals: HashMap<Id, bool>,
    /// The feed has had no change of this job since its records were read.
    is_current: bool,
}

impl<'a> Watches<'a> {
    pub(super) fn new(cx: &'a Context) -> Self {
        let follower = Follower::new(cx).with_max_pause(POLL_INTERVAL);
        Self { cx, follower, jobs: Watched::default() }
    }

    pub(super) fn add(&mut self, job: Id, positions: Positions) -> Result<bool> {
        let is_known = self.cx.job(&job)?.is_some();
        if is_known {
            self.jobs.watches.insert(job, Watch { positions, ..Watch::default() });
            self.jobs.summaries = None;
        }
        Ok(is_known)
    }

    pub(super) fn updates(&mut self, may_wait: bool, logs: &mut Vec<u8>) -> Result<Updates> {
        let deadline = Instant::now() + if may_wait { MAX_WAIT } else { Duration::ZERO };
        self.follower.wait(&Cancel::default(), |update| {
            self.jobs.invalidate(update);
            let jobs = self.jobs.collect(self.cx, logs)?;
            let is_done = !jobs.is_empty() || Instant::now() >= deadline;
            Ok(is_done.then(|| Updates { now: Timestamp::now(), jobs }))
        })
    }
}

impl Watched {
    /// Marks what must be read again after `update`.
    fn invalidate(&mut self, update: &Update) {
        match update {
            Update::Quiet => return,
            Update::Sweep => {}
            Update::Changes(changes) => {
                for id in changes.iter().filter_map(|change| change.tree.as_ref()) {
                    if let Some(watch) = self.watches.get_mut(id) {
                        watch.is_current = false;
                    }
                }
            }
            Update::Reset | Update::Replaced => {
                self.watches.values_mut().for_each(|watch| watch.is_current = false);
            }
        }
        self.summaries = None;
    }

    fn collect(&mut self, cx: &Context, logs: &mut Vec<u8>) -> Result<Vec<JobUpdate>> {
        if self.summaries.is_none() {
            // After a reboot, this also gives queued jobs an environment again.
            let jobs = poll_submitted(cx, &Vec::from_iter(self.watches.keys().cloned()))?;
            self.summaries = Some(jobs.into_iter().map(|(summary, _)| summary).collect());
        }
        let mut all = Vec::new();
        let mut results = 0;
        for summary in self.summaries.iter().flatten() {
            let Some(watch) = self.watches.get_mut(&summary.id) else { continue };
            let told = watch.state.as_ref().map(|state| state.status);
            let is_full = logs.len() > MAX_BYTES || results == MAX_RESULTS;
            if is_full || [told, Some(summary.status)] == [Some(JobStatus::Queued); 2] {
                continue;
            }
            let update = watch.collect(cx, summary, logs)?;
            if update.result.is_some() {
                self.watches.remove(&summary.id);
                results += 1;
            }
            let has_changed = update.state.is_some() || update.result.is_some();
            if has_changed || !update.approvals.is_empty() || !update.logs.is_empty() {
                all.push(update);
            }
        }
        Ok(all)
    }
}

impl Watch {
    fn collect(
        &mut self,
        cx: &Context,
        summary: &JobSummary,
        logs: &mut Vec<u8>,
    ) -> Result<JobUpdate> {
        let id = &summary.id;
        let mut update = JobUpdate {
            job: id.clone(),
            state: None,
            approvals: vec![],
            logs: vec![],
            result: None,
        };
        let is_stale = !std::mem::replace(&mut self.is_current, true) || summary.status.has_ended();
        // Read before the logs, so that they are complete if the job has ended.
        let job = is_stale.then(|| cx.require_job(id)).transpose()?;
        if let Some(job) = &job {
            let state = JobState {
                status: job.status,
                started_at: job.started_at,
                access: job.spec.access,
                reviewer: job.spec.reviewer,
                session: job.session.clone(),
                turns: cx.store().turns(id)?,
            };
            let told = self.state.replace(state.clone());
            update.state = Some(state).filter(|state| told.as_ref() != Some(state));
            update.approvals = cx.store().approvals_of(id)?;
            update.approvals.retain(|approval| {
                let is_settled = approval.verdict.is_some();
                self.approvals.insert(approval.id.clone(), is_settled) != Some(is_settled)
            });
        }
        let dir = cx.home().data(id);
        for (number, (log, end)) in Log::all(&dir).iter().zip(&mut self.positions).enumerate() {
            // The activity goes in whole lines, because the sender adds lines of its own.
            let (bytes, follows_gap) =
                log.read_from(end, MAX_BYTES_PER_LOG, number == 0).at("read the logs in", &dir)?;
            if !bytes.is_empty() || follows_gap {
                update.logs.push(LogExcerpt {
                    log: number,
                    bytes: bytes.len(),
                    follows_gap,
                    end: *end,
                });
                logs.extend(bytes);
            }
        }
        if let Some(job) = job.filter(|job| job.status.has_ended() && update.logs.is_empty()) {
            update.result = Some(Box::new(job_result(cx, job)?));
        }
        Ok(update)
    }
}

fn job_result(cx: &Context, job: Job) -> Result<JobResult> {
    let tree = cx.trees.record(&job.id)?;
    let check = finished_check(cx.store(), &job.id)?;
    let mut output = Vec::new();
    if check.is_some() {
        let mut log = request::check_output(cx, &tree)?;
        while let Some(chunk) = log.next_chunk()? {
            if let Chunk::Bytes(bytes) = chunk {
                output.extend(bytes);
                output.drain(..output.len().saturating_sub(MAX_CHECK_BYTES));
            }
        }
    }
    let report = job.report.unwrap_or_default();
    let is_wrapped_up = report.diffstat.is_some() || report.snapshot.is_some();
    let has_tree = match tree.state {
        TreeState::Ready | TreeState::Quarantined => true,
        // A tree whose setup failed is gone too, but holds no work.
        state => state.is_gone() && (is_wrapped_up || job.status == JobStatus::Lost),
    };
    Ok(JobResult {
        status: job.status,
        ended_at: job.ended_at.unwrap_or_else(Timestamp::now),
        report,
        commit_message: job.commit_message,
        has_tree,
        has_survivors: tree.state == TreeState::Quarantined
            || survivors::has_survivors(cx, &job.id)?,
        check,
        check_output: String::from_utf8_lossy(&output).into(),
    })
}
