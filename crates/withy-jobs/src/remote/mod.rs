//! Jobs on another machine, a *host*, which is reached through the user's own `ssh`.
//!
//! Such a job is on record twice. On the host it is an ordinary job, which needs no connection. Here
//! it has no runner: a *courier* hands it over, copies its logs and requests, passes answers,
//! messages and stops on, and when its turn has ended, gives its result a tree. So front ends read
//! and write local records as for any job, and never wait for the network.
//!
//! Every request can be repeated, so after any failure a courier simply connects again.

mod courier;
mod host;
mod line;
mod plan;
mod wire;

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::Rule;
use withy_os::Cancel;
use withy_os::raw::Bytes;
use withy_store::{Id, JobStatus, TreeRecord, TreeState};
use withy_trees::{Diff, Lease};

use crate::config::Config;
use crate::job::Job;
use crate::{Code, Error, Flag, Report, Result, Service, Verb, hint};
use courier::{ATTEMPT, Progress, RECONNECTING};
use line::Line;
use wire::Request;

/// A stop sets off a new attempt to connect, which gets this long for all of its jobs together.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// Where a job runs, if not here.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Abroad {
    pub(crate) host: String,
    /// Its id there. The two machines may share a repository, in which ids name refs.
    job: Id,
    repo: Bytes,
    /// Its tree there, once the host has taken the job.
    path: Option<Bytes>,
    terms: Terms,
}

/// What the config of the machine that has sent a job demands of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    deny: Vec<Rule>,
    allow_read: Vec<Rule>,
    is_supervised: bool,
    approval_timeout: Duration,
    requires_fence: bool,
}

/// A job as its host knows it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RemoteEntry {
    pub id: Id,
    pub path: Option<String>,
    /// Why its status is unknown.
    pub trouble: Option<String>,
}

impl Terms {
    fn of(config: &Config) -> Self {
        Self {
            deny: config.approvals.deny.clone(),
            allow_read: config.approvals.allow_read.clone(),
            is_supervised: config.approvals.enabled,
            approval_timeout: config.approvals.timeout.0,
            requires_fence: config.fence.required,
        }
    }

    /// Makes the host's `config` at least as strict as the sender's.
    pub(crate) fn impose_on(&self, config: &mut Config) {
        let approvals = &mut config.approvals;
        approvals.deny.extend(self.deny.iter().cloned());
        approvals.allow_read.retain(|rule| self.allow_read.contains(rule));
        approvals.enabled &= self.is_supervised;
        approvals.timeout.0 = approvals.timeout.0.min(self.approval_timeout);
        config.fence.required |= self.requires_fence;
    }
}

impl RemoteEntry {
    pub(crate) fn of(job: &Job) -> Option<Self> {
        let Abroad { job: id, path, .. } = job.spec.abroad.as_ref()?;
        let path = path.as_ref().map(|path| path.as_path().display().to_string());
        Some(Self { id: id.clone(), path, trouble: job.host_trouble.clone() })
    }
}

impl Service {
    /// The names of the hosts in the config.
    pub fn hosts(&self) -> Vec<&str> {
        self.config.hosts.keys().map(String::as_str).collect()
    }

    /// All that a tree has changed. For a job that is at work on a host, the user gets that host's.
    pub fn diff(&self, tree: &TreeRecord) -> Result<Diff> {
        let job = self.job(&tree.id)?.filter(|job| !job.status.has_ended());
        let Some((job, abroad)) =
            job.as_ref().and_then(|job| Some((job, job.spec.abroad.as_ref()?)))
        else {
            return self.trees.diff(tree);
        };
        let progress = self.progress(&tree.id)?;
        if !progress.is_away || self.calling_job()?.is_some() {
            return self.trees.diff(tree);
        }
        if let Some(trouble) = job.host_trouble.as_deref().filter(|&it| it != RECONNECTING) {
            return Err(Error::failed(Code::Unreachable, trouble)
                .during(format_args!("the changes of {} are unknown", tree.name)));
        }
        let mut line = Line::open(self, &abroad.host)?;
        let (twin, notes) = line.fetch(self, tree, &abroad.job, progress.exchanged.as_ref())?;
        let mut diff = self.trees.diff_of(tree, &twin);
        diff.notes = notes;
        Ok(diff)
    }

    /// Waits for a job that was asked to stop, has its host end whatever its runner could not, and
    /// fetches what that has written since.
    pub(crate) fn finish_stop_abroad(&self, id: &Id, abroad: &Abroad) -> Result<()> {
        self.await_stop_abroad(id)?;
        if !self.progress(id)?.has_survivors {
            return Ok(());
        }
        let request = Request::EndSurvivors { job: abroad.job.clone() };
        Line::open(self, &abroad.host)?.ask::<()>(&request)?;
        if self.trees.record(id)?.state.is_gone() {
            return Ok(());
        }
        self.last_stop.set(Instant::now());
        self.resume_abroad(std::slice::from_ref(id))?;
        self.await_stop_abroad(id)
    }

    /// Waits until the host of the job `id` has stopped it, unless that cannot be reached.
    fn await_stop_abroad(&self, id: &Id) -> Result<()> {
        Cancel::default().poll(|| {
            let job = self.require_job(id)?;
            let is_overdue = self.last_stop.get().elapsed() > STOP_PATIENCE;
            let Some(trouble) = job.host_trouble.filter(|_| is_overdue) else {
                return Ok(job.status.has_ended().then_some(()));
            };
            let name = self.trees.record(id)?.name;
            Err(Error::failed(Code::Unreachable, format!("{name} may still be running: {trouble}"))
                .note("It is stopped as soon as its host can be reached.")
                .hint(hint![
                    "if that host is gone for good, ",
                    Verb::Rm.on(self.handle(id)).with(Flag::Force),
                    " gives the job up"
                ]))
        })
    }

    /// Ends a job as lost if its host cannot be reached. The host is never told. Says whether it
    /// did.
    pub(crate) fn give_up_abroad(&self, id: &Id) -> Result<bool> {
        let trouble = self.caller.cancel.within(ATTEMPT).poll(|| {
            let trouble = self.job(id)?.and_then(|job| job.host_trouble);
            Ok::<_, Error>((trouble.as_deref() != Some(RECONNECTING)).then_some(trouble))
        })?;
        let Some(trouble) = trouble else { return Ok(false) };
        let (store, mut report) = (self.trees.store(), Report::default());
        report.fail(format!("it was given up: {trouble}"), None);
        self.trees.home().make_room();
        store.transaction(|| {
            let mut progress = self.progress(id)?;
            progress.is_left_there |= progress.is_away;
            store.set_progress(id, &progress)?;
            self.record_end(id, JobStatus::Lost, &report, true).map(|()| true)
        })
    }

    /// Has the hosts of `jobs` tried again at once, with the caller's variables, and asked once more
    /// for results that have not come back. Gives the jobs that this is about.
    pub(crate) fn resume_abroad(&self, jobs: &[Id]) -> Result<Vec<Id>> {
        let (store, mut resumed) = (self.trees.store(), Vec::new());
        for id in jobs {
            let Some(job) = self.job(id)?.filter(|job| job.spec.abroad.is_some()) else { continue };
            let progress = self.progress(id)?;
            let lacks_work =
                job.status.has_ended() && (progress.is_left_there || progress.has_survivors);
            if lacks_work {
                let lease = self.lease(&self.trees.record(id)?)?;
                self.make_way(&lease, &progress)?;
                store.transaction(|| store.touch_tree(id).and(store.reopen_job(id)))?;
            }
            resumed.extend((lacks_work || job.host_trouble.is_some()).then(|| id.clone()));
        }
        self.summon_couriers(&resumed).map(|_| resumed)
    }

    /// Sees that a tree which is to take a result is there, or can be made.
    fn make_way(&self, lease: &Lease, progress: &Progress) -> Result<()> {
        let state = self.trees.record(lease.id())?.state;
        if state.is_gone() && progress.exchanged.is_some() {
            self.trees.restore(lease, None, &|_, _| Ok(()))?;
        } else if state.is_gone() || state == TreeState::Incomplete {
            self.trees.reserve_again(lease)?;
            self.request_chores_if_any();
        }
        Ok(())
    }

    fn progress(&self, id: &Id) -> Result<Progress> {
        Ok(self.trees.store().progress(id)?.unwrap_or_default())
    }
}
