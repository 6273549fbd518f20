//! What a job was asked to do.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_agents::{Access, Agent, Reviewer, Rules, WindowsSandbox};
use withy_os::Drive;
use withy_os::raw::Bytes;
use withy_store::JobRecord;
use withy_trees::{Baseline, Cone};

use super::check_plan::CheckPlan;
use super::message::Attached;
use super::remote::{Location, SenderPolicy};
use super::report::Report;

pub(crate) type Job = JobRecord<Spec, Report>;

/// A job's settings, frozen when it is submitted. A message may change the access and the reviewer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Spec {
    pub(crate) order: JobKind,
    pub(crate) access: Access,
    /// Each turn adds the config's current deny rules.
    pub(crate) rules: Rules,
    pub(crate) reviewer: Reviewer,
    pub(crate) is_fenced: bool,
    #[serde(default)]
    pub(crate) is_direct: bool,
    /// The state of the source that a direct job was launched on.
    #[serde(default)]
    pub(crate) baseline: Option<Baseline>,
    #[serde(rename = "subfolder")]
    pub(crate) subdir: Bytes,
    pub(crate) timeout: Option<Duration>,
    pub(crate) checkpoint: bool,
    pub(crate) cone: Cone,
    pub(crate) setup: Option<Setup>,
    /// Runs after each turn that succeeds.
    #[serde(default)]
    pub(crate) check: Option<CheckPlan>,
    /// How many times in a row the agent may be asked to fix a failed check.
    #[serde(default)]
    pub(crate) fixes: u32,
    #[serde(rename = "abroad", default, skip_serializing_if = "Location::is_local")]
    pub(crate) location: Location,
    /// Set if another machine sent this job, or the job that started it.
    #[serde(rename = "terms", default, skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<SenderPolicy>,
    /// The `subst` drives that it was submitted on, or that its task and messages have named.
    #[serde(default)]
    pub(crate) drives: Vec<Drive>,
}

/// What a job runs.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobKind {
    Task { profile: Profile, text: String, model: Option<String>, attachments: Vec<Attached> },
    Command { program: Bytes, args: Vec<Bytes> },
}

/// How to start an agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) agent: Agent,
    pub(crate) program: String,
    /// Arguments that follow Withy's own.
    pub(crate) args: Vec<String>,
    #[serde(default)]
    pub(crate) windows_sandbox: WindowsSandbox,
}

/// The setup script for a new tree, as decided before anything is created.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The digest of the trusted content.
    pub(crate) digest: String,
    pub(crate) limit: Duration,
}

impl JobKind {
    /// The agent's name, or `command`.
    pub(crate) fn agent_name(&self) -> &str {
        match self {
            Self::Task { profile, .. } => &profile.name,
            Self::Command { .. } => "command",
        }
    }

    /// Whether its program starts a sandbox of its own with `access`.
    pub(crate) fn has_sandbox(&self, access: Access) -> bool {
        let Self::Task { profile, .. } = self else { return false };
        matches!(profile.agent, Agent::Codex | Agent::CodexExec) && access != Access::Full
    }

    /// The task, or the command as one would type it.
    pub(crate) fn text(&self) -> String {
        match self {
            Self::Task { text, .. } => text.clone(),
            Self::Command { program, args } => shell_quote([program].into_iter().chain(args)),
        }
    }
}

/// Quotes a command as one would type it.
pub(crate) fn shell_quote<'a>(words: impl IntoIterator<Item = &'a Bytes>) -> String {
    let words: Vec<_> = words.into_iter().map(|word| String::from_utf8_lossy(word)).collect();
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
