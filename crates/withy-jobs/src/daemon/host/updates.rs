//! Collecting what has happened to a connection's watched jobs since its last request.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use withy_store::{Id, JobStatus, JobSummary, TreeState};
use withy_trees::{IoContext, Result};

use crate::check::import::finished_check;
use crate::check::request;
use crate::context::Context;
use crate::log::{Chunk, Log};
use crate::model::Job;
use crate::remote::protocol::{JobResult, JobState, JobUpdate, LogExcerpt, Positions, Updates};
use crate::schedule::queue::poll_submitted;
use crate::state::survivors;
use crate::state::transitions::recover_jobs;

/// Short, because the sender cannot send an answer or a stop while it waits for updates.
const MAX_WAIT: Duration = Duration::from_millis(200);

const POLL_INTERVAL: Duration = Duration::from_millis(40);

const MAX_BYTES_PER_LOG: u64 = 512 << 10;

const MAX_BYTES: usize = 8 << 20;

const MAX_CHECK_BYTES: usize = 1 << 20;

/// The results of a large convoy would not fit into one frame.
const MAX_RESULTS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Watches(BTreeMap<Id, Watch>);

/// What the sender already knows of one job.
#[derive(Debug, Default)]
struct Watch {
    positions: Positions,
    state: Option<JobState>,
    /// Whether each approval request had a verdict.
    approvals: HashMap<Id, bool>,
    /// The store's version at the last check.
    version: Option<(i64, u64)>,
}

impl Watches {
    pub(super) fn add(&mut self, cx: &Context, job: Id, positions: Positions) -> Result<bool> {
        let is_known = cx.job(&job)?.is_some();
        self.0.extend(is_known.then(|| (job, Watch { positions, ..Watch::default() })));
        Ok(is_known)
    }

    pub(super) fn updates(
        &mut self,
        cx: &Context,
        may_wait: bool,
        logs: &mut Vec<u8>,
    ) -> Result<Updates> {
        for error in recover_jobs(cx)? {
            // The keeper warns of it, and only once.
            tracing::debug!("cannot recover a job: {error}");
        }
        let start = Instant::now();
        loop {
            let jobs = self.collect(cx, logs)?;
            if !jobs.is_empty() || !may_wait || start.elapsed() > MAX_WAIT {
                return Ok(Updates { now: Timestamp::now(), jobs });
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn collect(&mut self, cx: &Context, logs: &mut Vec<u8>) -> Result<Vec<JobUpdate>> {
        let store = cx.store();
        let mut all = Vec::new();
        let version = (store.version_of_others()?, store.own_changes());
        let (ids, mut results): (Vec<_>, _) = (self.0.keys().cloned().collect(), 0);
        // After a reboot, this also gives queued jobs an environment again.
        for (stage, _) in poll_submitted(cx, &ids)? {
            let Some(watch) = self.0.get_mut(&stage.id) else { continue };
            let told = watch.state.as_ref().map(|state| state.status);
            let is_full = logs.len() > MAX_BYTES || results == MAX_RESULTS;
            if is_full || [told, Some(stage.status)] == [Some(JobStatus::Queued); 2] {
                continue;
            }
            let update = watch.collect(cx, &stage, version, logs)?;
            if update.result.is_some() {
                self.0.remove(&stage.id);
                results += 1;
            }
            let has_changed = update.state.is_some() || update.result.is_some();
            all.extend(
                (has_changed || update.approvals.len() + update.logs.len() > 0).then_some(update),
            );
        }
        Ok(all)
    }
}

impl Watch {
    fn collect(
        &mut self,
        cx: &Context,
        stage: &JobSummary,
        version: (i64, u64),
        logs: &mut Vec<u8>,
    ) -> Result<JobUpdate> {
        let id = &stage.id;
        let mut update = JobUpdate {
            job: id.clone(),
            state: None,
            approvals: vec![],
            logs: vec![],
            result: None,
        };
        let is_stale = self.version.replace(version) != Some(version) || stage.status.has_ended();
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
        has_tree,
        has_survivors: tree.state == TreeState::Quarantined
            || survivors::has_survivors(cx, &job.id)?,
        check,
        check_output: String::from_utf8_lossy(&output).into(),
    })
}
