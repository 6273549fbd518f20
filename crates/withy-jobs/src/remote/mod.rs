//! Jobs on another machine, a *host*, which is reached through the user's own `ssh`.
//!
//! A remote job has two records. On the host it is an ordinary job, which needs no connection. Here
//! it has no runner: the *host sync* hands it over, copies its logs and requests, sends answers,
//! messages and stops, and fetches the result of each turn into a local tree. So front ends use
//! local records as for any job, and never wait for the network.
//!
//! Every request can be repeated, so after any failure the sync simply reconnects.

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
use courier::{CONNECT_TIMEOUT, RECONNECTING, SyncState};
use line::Connection;
use wire::Request;

/// A stop triggers a new connection attempt, which gets this long for all of its jobs together.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// Where a remote job runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RemoteJob {
    pub(crate) host: String,
    /// Its id on the host. It differs, because ids name refs and the machines may share a
    /// repository.
    job: Id,
    repo: Bytes,
    /// The path of its tree on the host, once the host has accepted the job.
    path: Option<Bytes>,
    #[serde(rename = "terms")]
    policy: SenderPolicy,
}

/// The restrictions that the sender's config puts on a remote job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SenderPolicy {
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

impl SenderPolicy {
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
    pub(crate) fn apply_to(&self, config: &mut Config) {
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
        let RemoteJob { job: id, path, .. } = job.spec.abroad.as_ref()?;
        let path = path.as_ref().map(|path| path.as_path().display().to_string());
        Some(Self { id: id.clone(), path, trouble: job.host_error.clone() })
    }
}

impl Service {
    /// The names of the hosts in the config.
    pub fn hosts(&self) -> Vec<&str> {
        self.config.hosts.keys().map(String::as_str).collect()
    }

    /// All changes of a tree. For a job that is running on a host, the user gets those made there.
    pub fn diff(&self, tree: &TreeRecord) -> Result<Diff> {
        let job = self.job(&tree.id)?.filter(|job| !job.status.has_ended());
        let Some((job, abroad)) =
            job.as_ref().and_then(|job| Some((job, job.spec.abroad.as_ref()?)))
        else {
            return self.trees.diff(tree);
        };
        let progress = self.progress(&tree.id)?;
        if !progress.is_on_host || self.calling_job()?.is_some() {
            return self.trees.diff(tree);
        }
        if let Some(trouble) = job.host_error.as_deref().filter(|&it| it != RECONNECTING) {
            return Err(Error::failed(Code::Unreachable, trouble)
                .during(format_args!("the changes of {} are unknown", tree.name)));
        }
        let mut connection = Connection::open(self, &abroad.host)?;
        let (revision, notes) =
            connection.fetch(self, tree, &abroad.job, progress.exchanged.as_ref())?;
        let mut diff = self.trees.diff_of(tree, &revision);
        diff.notes = notes;
        Ok(diff)
    }

    /// Waits for a remote job that was asked to stop, has its host kill what its runner left
    /// behind, and fetches what those processes have written.
    pub(crate) fn finish_remote_stop(&self, id: &Id, abroad: &RemoteJob) -> Result<()> {
        self.await_remote_stop(id)?;
        if !self.progress(id)?.has_survivors {
            return Ok(());
        }
        let request = Request::EndSurvivors { job: abroad.job.clone() };
        Connection::open(self, &abroad.host)?.ask::<()>(&request)?;
        if self.trees.record(id)?.state.is_gone() {
            return Ok(());
        }
        self.last_stop.set(Instant::now());
        self.resume_remote(std::slice::from_ref(id))?;
        self.await_remote_stop(id)
    }

    /// Waits until the host has stopped the job `id`. Fails if it cannot be reached.
    fn await_remote_stop(&self, id: &Id) -> Result<()> {
        Cancel::default().poll(|| {
            let job = self.require_job(id)?;
            let is_overdue = self.last_stop.get().elapsed() > STOP_TIMEOUT;
            let Some(trouble) = job.host_error.filter(|_| is_overdue) else {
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

    /// Ends a job as lost if its host cannot be reached, and returns whether it did. The host is
    /// never told.
    pub(crate) fn give_up_remote(&self, id: &Id) -> Result<bool> {
        let trouble = self.caller.cancel.within(CONNECT_TIMEOUT).poll(|| {
            let trouble = self.job(id)?.and_then(|job| job.host_error);
            Ok::<_, Error>((trouble.as_deref() != Some(RECONNECTING)).then_some(trouble))
        })?;
        let Some(trouble) = trouble else { return Ok(false) };
        let (store, mut report) = (self.trees.store(), Report::default());
        report.fail(format!("it was given up: {trouble}"), None);
        self.trees.home().release_ballast_if_full();
        store.transaction(|| {
            let mut progress = self.progress(id)?;
            progress.has_unfetched_result |= progress.is_on_host;
            store.set_progress(id, &progress)?;
            self.record_end(id, JobStatus::Lost, &report, true).map(|()| true)
        })
    }

    /// Reconnects to the hosts of `jobs` with the caller's environment, and fetches missing results
    /// again. Returns the jobs that this affects.
    pub(crate) fn resume_remote(&self, jobs: &[Id]) -> Result<Vec<Id>> {
        let (store, mut resumed) = (self.trees.store(), Vec::new());
        for id in jobs {
            let Some(job) = self.job(id)?.filter(|job| job.spec.abroad.is_some()) else { continue };
            let progress = self.progress(id)?;
            let lacks_work =
                job.status.has_ended() && (progress.has_unfetched_result || progress.has_survivors);
            if lacks_work {
                let lease = self.lease(&self.trees.record(id)?)?;
                self.prepare_tree_for_result(&lease, &progress)?;
                store.transaction(|| store.touch_tree(id).and(store.reopen_job(id)))?;
            }
            resumed.extend((lacks_work || job.host_error.is_some()).then(|| id.clone()));
        }
        self.wake_host_syncs(&resumed).map(|_| resumed)
    }

    /// Restores or reserves a tree, so that it can receive a result.
    fn prepare_tree_for_result(&self, lease: &Lease, progress: &SyncState) -> Result<()> {
        let state = self.trees.record(lease.id())?.state;
        if state.is_gone() && progress.exchanged.is_some() {
            self.trees.restore(lease, None, &|_, _| Ok(()))?;
        } else if state.is_gone() || state == TreeState::Incomplete {
            self.trees.reserve_again(lease)?;
            self.request_chores_if_any();
        }
        Ok(())
    }

    fn progress(&self, id: &Id) -> Result<SyncState> {
        Ok(self.trees.store().progress(id)?.unwrap_or_default())
    }
}
