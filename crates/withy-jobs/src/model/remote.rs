//! What is recorded about a job that runs on another machine.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::Rule;
use withy_os::raw::Bytes;
use withy_store::Id;

use super::spec::Job;

/// Where a remote job runs.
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
    pub trouble: Option<String>,
}

impl RemoteEntry {
    pub(crate) fn of(job: &Job) -> Option<Self> {
        let RemoteJob { job: id, path, .. } = job.spec.abroad.as_ref()?;
        let path = path.as_ref().map(|path| path.as_path().display().to_string());
        Some(Self { id: id.clone(), path, trouble: job.host_error.clone() })
    }
}
