//! What has happened to the jobs that a connection watches, since it was last told.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use withy_store::{Id, JobStatus, Stage, TreeState};
use withy_trees::IoContext;

use crate::job::Job;
use crate::log::{Chunk, Log};
use crate::remote::wire::{Ending, Excerpt, JobNews, News, Positions, Standing};
use crate::{Result, Service};

/// The sender cannot pass an answer or a stop on while it waits for news.
const LONGEST_WAIT: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(40);
const MOST_BYTES_OF_A_LOG: u64 = 512 << 10;
const MOST_BYTES: usize = 8 << 20;
const MOST_CHECK_BYTES: usize = 1 << 20;
/// Those of a large convoy would not fit into one frame.
const MOST_ENDINGS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Watches(BTreeMap<Id, Watch>);

/// What the sender has of one job.
#[derive(Debug, Default)]
struct Watch {
    positions: Positions,
    standing: Option<Standing>,
    /// Whether each was settled.
    approvals: HashMap<Id, bool>,
    /// The version of the records at the last look.
    version: Option<(i64, u64)>,
}

impl Watches {
    pub(super) fn add(&mut self, service: &Service, job: Id, positions: Positions) -> Result<bool> {
        let is_known = service.job(&job)?.is_some();
        self.0.extend(is_known.then(|| (job, Watch { positions, ..Watch::default() })));
        Ok(is_known)
    }

    pub(super) fn news(
        &mut self,
        service: &Service,
        may_wait: bool,
        logs: &mut Vec<u8>,
    ) -> Result<News> {
        for error in service.settle_jobs()? {
            // The keeper warns of it, and only once.
            tracing::debug!("cannot recover a job: {error}");
        }
        let start = Instant::now();
        loop {
            let jobs = self.look(service, logs)?;
            if !jobs.is_empty() || !may_wait || start.elapsed() > LONGEST_WAIT {
                return Ok(News { now: Timestamp::now(), jobs });
            }
            thread::sleep(PAUSE);
        }
    }

    fn look(&mut self, service: &Service, logs: &mut Vec<u8>) -> Result<Vec<JobNews>> {
        let (store, mut all) = (service.trees.store(), Vec::new());
        let version = (store.version_of_others()?, store.own_changes());
        let (ids, mut endings): (Vec<_>, _) = (self.0.keys().cloned().collect(), 0);
        // After a reboot, this is what gives queued jobs their variables again.
        for (stage, _) in service.attend(&ids)? {
            let Some(watch) = self.0.get_mut(&stage.id) else { continue };
            let told = watch.standing.as_ref().map(|standing| standing.status);
            let is_full = logs.len() > MOST_BYTES || endings == MOST_ENDINGS;
            if is_full || [told, Some(stage.status)] == [Some(JobStatus::Queued); 2] {
                continue;
            }
            let news = watch.look(service, &stage, version, logs)?;
            if news.ending.is_some() {
                self.0.remove(&stage.id);
                endings += 1;
            }
            let is_news = news.standing.is_some() || news.ending.is_some();
            all.extend((is_news || news.approvals.len() + news.logs.len() > 0).then_some(news));
        }
        Ok(all)
    }
}

impl Watch {
    fn look(
        &mut self,
        service: &Service,
        stage: &Stage,
        version: (i64, u64),
        logs: &mut Vec<u8>,
    ) -> Result<JobNews> {
        let id = &stage.id;
        let mut news = JobNews {
            job: id.clone(),
            standing: None,
            approvals: vec![],
            logs: vec![],
            ending: None,
        };
        let is_stale = self.version.replace(version) != Some(version) || stage.status.has_ended();
        // Read before the logs, which are whole by the time that it has ended.
        let job = is_stale.then(|| service.require_job(id)).transpose()?;
        if let Some(job) = &job {
            let standing = Standing {
                status: job.status,
                started_at: job.started_at,
                access: job.spec.access,
                reviewer: job.spec.reviewer,
                session: job.session.clone(),
                turns: service.trees.store().turns(id)?,
            };
            let told = self.standing.replace(standing.clone());
            news.standing = Some(standing).filter(|standing| told.as_ref() != Some(standing));
            news.approvals = service.trees.store().approvals_of(id)?;
            news.approvals.retain(|approval| {
                let is_settled = approval.verdict.is_some();
                self.approvals.insert(approval.id.clone(), is_settled) != Some(is_settled)
            });
        }
        let folder = service.trees.home().data(id);
        for (number, (log, end)) in Log::all(&folder).iter().zip(&mut self.positions).enumerate() {
            // The sender adds lines of its own to the activity.
            let (bytes, follows_gap) = log
                .read_on(end, MOST_BYTES_OF_A_LOG, number == 0)
                .at("read the logs in", &folder)?;
            if !bytes.is_empty() || follows_gap {
                news.logs.push(Excerpt { log: number, bytes: bytes.len(), follows_gap, end: *end });
                logs.extend(bytes);
            }
        }
        if let Some(job) = job.filter(|job| job.status.has_ended() && news.logs.is_empty()) {
            news.ending = Some(Box::new(ending(service, job)?));
        }
        Ok(news)
    }
}

fn ending(service: &Service, job: Job) -> Result<Ending> {
    let tree = service.trees.record(&job.id)?;
    let (check, mut output) = (service.ended_run(&job.id)?, Vec::new());
    if check.is_some() {
        let mut log = service.check_output(&tree)?;
        while let Some(chunk) = log.next_chunk()? {
            if let Chunk::Bytes(bytes) = chunk {
                output.extend(bytes);
                output.drain(..output.len().saturating_sub(MOST_CHECK_BYTES));
            }
        }
    }
    let report = job.report.unwrap_or_default();
    let is_wrapped_up = report.diffstat.is_some() || report.snapshot.is_some();
    let has_tree = match tree.state {
        TreeState::Ready | TreeState::Quarantined => true,
        // One whose setup has failed is gone too, and holds no work.
        state => state.is_gone() && (is_wrapped_up || job.status == JobStatus::Lost),
    };
    Ok(Ending {
        status: job.status,
        ended_at: job.ended_at.unwrap_or_else(Timestamp::now),
        report,
        has_tree,
        has_survivors: tree.state == TreeState::Quarantined || service.has_survivors(&job.id)?,
        check,
        check_output: String::from_utf8_lossy(&output).into(),
    })
}
