//! The keeper's side of the queue: it holds the environments of queued jobs, and starts their
//! runners.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use withy_os::{Cancel, Child, Exit, FileLock, LogFailure, Sharing};
use withy_store::{Id, JobStatus, QueueEntry, Store, TreeState};
use withy_trees::{Error, IoContext, Result, worktree_path};

use super::quarantine::Reaper;
use super::standby::{Standbys, Starter};
use crate::config::Limits;
use crate::context::Context;
use crate::log::RUNNER_STDERR;
use crate::model::{RUNNER_COMMAND, Report};
use crate::schedule::protocol::{Request, Submitter};
use crate::schedule::queue::queue_entries;
use crate::schedule::slots::{blocked_by_quarantine, schedule};
use crate::state::authority::ancestors;
use crate::state::check::is_being_checked;
use crate::state::transitions::{
    dispatch_job, end_job, end_unless_claimed, life_lock, recover_jobs,
};

pub(super) struct Dispatcher<'a> {
    cx: &'a Context,
    /// The submitter of each queued job. Environments hold keys, so they are never stored.
    submitters: HashMap<Id, Rc<Submitter>>,
    runners: Vec<(Id, Child)>,
    /// The inputs of the last scheduling round, if repeating it with the same ones would start
    /// nothing.
    last_round: Option<Round>,
    reaper: Reaper,
}

#[derive(PartialEq)]
struct Round {
    version: i64,
    limits: Limits,
    next_pause_end: Option<Timestamp>,
}

impl<'a> Dispatcher<'a> {
    pub(super) fn new(cx: &'a Context) -> Self {
        Self {
            cx,
            submitters: HashMap::new(),
            runners: Vec::new(),
            last_round: None,
            reaper: Reaper::default(),
        }
    }

    pub(super) fn runners(&self) -> impl Iterator<Item = &Child> {
        self.runners.iter().map(|(_, runner)| runner)
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.runners.is_empty() || !self.submitters.is_empty()
    }

    pub(super) fn take(&mut self, jobs: Vec<Id>, submitter: Submitter) -> Result<()> {
        self.cx.store().mark_environment_held(&jobs)?;
        tracing::debug!(jobs = jobs.len(), "received queued jobs");
        self.hold(jobs, submitter);
        Ok(())
    }

    /// Keeps the `submitter` of `jobs`, which are already on record as having one.
    pub(super) fn hold(&mut self, jobs: Vec<Id>, submitter: Submitter) {
        let submitter = Rc::new(submitter);
        self.submitters.extend(jobs.into_iter().map(|job| (job, Rc::clone(&submitter))));
        self.last_round = None;
    }

    /// The queued jobs of each submitter.
    pub(super) fn queued(&self) -> Vec<(Vec<Id>, Submitter)> {
        let mut groups = HashMap::new();
        for (job, submitter) in &self.submitters {
            let new_group = || (Vec::new(), Submitter::clone(submitter));
            groups.entry(Rc::as_ptr(submitter)).or_insert_with(new_group).0.push(job.clone());
        }
        groups.into_values().collect()
    }

    pub(super) fn forget_queued(&mut self) {
        self.submitters.clear();
    }

    /// Reaps the runners that have exited, and ends the job of one that never claimed it.
    pub(super) fn reap(&mut self, errors: &mut Vec<Error>) {
        let cx = self.cx;
        let has_exited = |(_, runner): &mut (Id, Child)| {
            runner.next(Duration::ZERO).or_warn("cannot watch a runner").is_none()
                || runner.exit().is_some()
        };
        for (id, runner) in self.runners.extract_if(.., has_exited) {
            self.last_round = None;
            if runner.exit() == Some(Exit::Code(0)) {
                tracing::debug!(job = %id, "runner exited");
            } else {
                tracing::warn!(job = %id, exit = ?runner.exit(), "runner failed");
                errors.extend(end_unless_claimed(cx, &id).err());
            }
        }
    }

    /// Reaps runners, recovers lost jobs, and fills the free slots if the `limits` are known. A
    /// failure that concerns only one job is added to `errors`.
    pub(super) fn tick(
        &mut self,
        limits: Option<Limits>,
        standbys: &mut Standbys<'_>,
        errors: &mut Vec<Error>,
    ) -> Result<()> {
        let cx = self.cx;
        let store = self.cx.store();
        self.reap(errors);
        let changes = store.own_changes();
        errors.extend(recover_jobs(cx)?);

        let Some(limits) = limits else { return Ok(()) };
        let round = Round {
            version: store.version_of_others()?,
            limits,
            next_pause_end: store.next_pause_end()?,
        };
        let is_stable = self.last_round.as_ref() == Some(&round) && changes == store.own_changes();
        if !self.submitters.is_empty() && !is_stable {
            self.last_round = None;
            self.last_round = self.fill_slots(&round, standbys, errors)?.then_some(round);
        }
        Ok(())
    }

    /// Starts every job that can start. Returns whether no more can until the records change.
    fn fill_slots(
        &mut self,
        round: &Round,
        standbys: &mut Standbys<'_>,
        errors: &mut Vec<Error>,
    ) -> Result<bool> {
        let cx = self.cx;
        let store = self.cx.store();
        let mut jobs = queue_entries(cx)?;
        self.adopt_orphans(&mut jobs);
        let queued = jobs.iter().filter(|job| job.status == JobStatus::Queued);
        let handed: HashSet<_> =
            queued.clone().filter(|job| job.has_environment).map(|job| &job.id).collect();
        self.submitters.retain(|id, _| handed.contains(id));
        let checked = self.checked_sources()?;
        let is_leased = |job: &&QueueEntry| {
            // Only its runner can lease a tree that has not been created yet.
            (job.tree != TreeState::Pending && cx.trees.is_leased(&job.id))
                || (job.is_direct && checked.contains(&job.source))
        };
        let leased: HashSet<_> = queued.filter(is_leased).map(|job| &job.id).collect();
        let paused = store.paused_jobs()?;
        let is_ready = |job: &QueueEntry| {
            self.submitters.contains_key(&job.id)
                && !paused.contains_key(&job.id)
                && !leased.contains(&job.id)
        };
        let mut is_stable = leased.is_empty() && jobs.iter().all(|job| !job.status.has_ended());
        let is_blocked = blocked_by_quarantine(&jobs, &round.limits).into_iter().any(is_ready);
        let starting = schedule(&jobs, &round.limits, is_ready);
        let blocking: Vec<_> =
            jobs.iter().filter(|job| is_blocked && job.status.has_ended()).collect();
        errors.extend(self.reaper.tick(cx, &blocking).err());
        for job in starting {
            let Some(submitter) = self.submitters.get(&job.id).cloned() else { continue };
            // If this fails, the job is still queued, and the next round tries again.
            let life = self.lock_life(&job.id)?;
            let is_dispatched = dispatch_job(store, &job.id, &job.convoy)?;
            self.submitters.remove(&job.id);
            if is_dispatched
                && !start_by_standby(standbys, &job.id, &submitter)
                && let Err(error) = self.start_runner(&job.id, &submitter, life)
            {
                tracing::warn!(job = %job.id, "{error}");
                let mut report = Report::default();
                report.fail(error.message, error.hint);
                errors.extend(end_job(cx, &job.id, JobStatus::Failed, &report, true).err());
                is_stable = false;
            }
        }
        Ok(is_stable)
    }

    /// Reparents jobs whose parent has ended to the nearest unfinished ancestor, which may be
    /// waiting for them too.
    fn adopt_orphans(&self, jobs: &mut [QueueEntry]) {
        let unfinished = jobs.iter().filter(|job| !job.status.has_ended());
        let unfinished: HashSet<_> = unfinished.map(|job| job.id.clone()).collect();
        for parent in jobs.iter_mut().filter_map(|job| job.parent.as_mut()) {
            if !unfinished.contains(parent) {
                let above = ancestors(self.cx, parent).find(|id| unfinished.contains(id));
                *parent = above.unwrap_or_else(|| parent.clone());
            }
        }
    }

    /// The checkouts in which a direct job's check is running. Another direct job would wait for
    /// it.
    fn checked_sources(&self) -> Result<HashSet<PathBuf>> {
        let cx = self.cx;
        let mut sources = HashSet::new();
        for id in cx.store().unfinished_checks()? {
            if let Some(tree) = cx.store().tree(&id)?.filter(|tree| worktree_path(tree).is_none())
                // If that is unknown the job starts, and its runner reports the error.
                && is_being_checked(cx, &id).or_debug("cannot look for a check") == Some(true)
            {
                sources.insert(tree.source);
            }
        }
        Ok(sources)
    }

    pub(super) fn lock_life(&self, job: &Id) -> Result<FileLock> {
        self.cx.home().lock(&life_lock(job), Sharing::Shared, &Cancel::default())
    }

    #[tracing::instrument(level = "debug", skip_all, fields(job = %job))]
    pub(super) fn start_runner(
        &mut self,
        job: &Id,
        submitter: &Submitter,
        life: FileLock,
    ) -> Result<()> {
        let trees = &self.cx.trees;
        let program = self.runner_program(submitter);
        withy_trees::crash::point("keeper.dispatched");
        let dir = trees.home().data(job);
        withy_os::create_private_dir(&dir).at("create", &dir)?;
        let path = dir.join(RUNNER_STDERR);
        let log = withy_os::file::append(&path).at("open", &path)?;
        let mut command = submitter.environment.command(&program);
        command.args([RUNNER_COMMAND, job.as_str()]).current_dir("/");
        command.stdin(life.hand_over()).stdout(Stdio::null()).stderr(log);
        if let Some(limits) = &submitter.limits {
            withy_os::set_limits(&mut command, limits);
        }
        let runner = withy_os::detach(command, submitter.umask).at("start", &program)?;
        self.runners.push((job.clone(), runner));
        Ok(())
    }

    /// The keeper's own program, since the submitter's may be too old for the database. If an
    /// upgrade has removed the keeper's or left it behind, the submitter's is the better guess.
    fn runner_program(&self, submitter: &Submitter) -> PathBuf {
        let own = self.cx.caller.program.as_path();
        let theirs = submitter.program.as_path();
        let is_usable = || own.is_file() && Store::open_read_only(self.cx.home().path()).is_some();
        if own == theirs || is_usable() { own.into() } else { theirs.into() }
    }
}

/// Has a standby start the runner of `job`, if the keeper does not cover its limits. Returns
/// whether one did. Should both start one, only the first to claim the job runs it.
fn start_by_standby(standbys: &mut Standbys<'_>, job: &Id, submitter: &Submitter) -> bool {
    match standbys.starter_for(submitter.limits.as_ref()) {
        Starter::This => false,
        Starter::Standby(socket) => {
            let request = Request::Start { job: job.clone(), submitter: submitter.clone() };
            standbys.ask(&socket, &request).or_warn("a standby did not start a job").is_some()
        }
        Starter::Nobody => {
            tracing::warn!(%job, "its standby is gone, so the keeper's limits apply too");
            false
        }
    }
}
