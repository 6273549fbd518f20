//! Where a job runs, and what is recorded about one that runs on another machine.
//!
//! Code that reads records asks a [`Location`] the question that it cares about. Operations that
//! act differently on a remote job are all in `work::location`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::Rule;
use withy_os::raw::Bytes;
use withy_store::Id;

use super::spec::Job;

/// Where a job runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Location {
    #[default]
    Local,
    Remote(Box<RemoteJob>),
}

/// A job on a host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RemoteJob {
    pub(crate) host: String,
    /// Its id on the host. It differs, because ids name refs and the machines may share a
    /// repository.
    pub(crate) job: Id,
    pub(crate) repo: Bytes,
    /// The path of its tree on the host, once the host has accepted the job.
    pub(crate) path: Option<Bytes>,
    #[serde(rename = "terms")]
    pub(crate) policy: SenderPolicy,
}

/// The restrictions that the sender's config puts on a remote job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SenderPolicy {
    pub(crate) deny: Vec<Rule>,
    pub(crate) allow_read: Vec<Rule>,
    pub(crate) is_supervised: bool,
    pub(crate) approval_timeout: Duration,
    pub(crate) requires_fence: bool,
}

/// A job as its host knows it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RemoteEntry {
    pub id: Id,
    pub path: Option<String>,
    /// Why its status is unknown.
    #[serde(rename = "trouble")]
    pub error: Option<String>,
}

impl Location {
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Local)
    }

    /// Whether this home's keeper starts the job, and its life lock tells if it is lost. For a
    /// remote job, only its host can tell.
    pub(crate) fn has_local_runner(&self) -> bool {
        self.is_local()
    }

    /// Whether its turns run in its tree on this machine. A remote job's tree shows no changes until
    /// a turn has ended, its conversation cannot be opened here, and it cannot be sent an open
    /// merge.
    pub(crate) fn works_in_local_tree(&self) -> bool {
        self.is_local()
    }

    pub(crate) fn remote(&self) -> Option<&RemoteJob> {
        match self {
            Self::Local => None,
            Self::Remote(remote) => Some(remote),
        }
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.remote().map(|remote| remote.host.as_str())
    }
}

impl RemoteEntry {
    pub(crate) fn of(job: &Job) -> Option<Self> {
        let RemoteJob { job: id, path, .. } = job.spec.location.remote()?;
        let path = path.as_ref().map(|path| path.as_path().display().to_string());
        Some(Self { id: id.clone(), path, error: job.host_error.clone() })
    }
}
