//! A job's spec and its report. Both are stored as JSON.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::{Access, Agent, Reviewer, Rules};
use withy_git::FileStat;
use withy_os::Drive;
use withy_os::raw::Bytes;
use withy_store::{Id, JobRecord};
use withy_trees::{Baseline, Cone, Links};

use crate::Hint;
use crate::attachment::Attached;
use crate::check;
use crate::profile::Profile;
use crate::remote::{RemoteJob, SenderPolicy};
use crate::setup::Setup;

const MAX_FILES_LISTED: usize = 100;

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
    pub(crate) subfolder: Bytes,
    pub(crate) timeout: Option<Duration>,
    pub(crate) checkpoint: bool,
    pub(crate) cone: Cone,
    pub(crate) setup: Option<Setup>,
    /// Runs after each turn that succeeds.
    #[serde(default)]
    pub(crate) check: Option<check::Plan>,
    /// How many times in a row the agent may be asked to fix a failed check.
    #[serde(default)]
    pub(crate) fixes: u32,
    /// Set if it runs on another machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) abroad: Option<RemoteJob>,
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

/// The result of a job.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// The exit code of the agent or command; 128 plus the signal's number if a signal ended it.
    pub exit_code: Option<i32>,
    pub answer: Option<String>,
    /// Why it did not succeed.
    pub error: Option<Failure>,
    /// What the agent wanted to do and was not allowed to.
    pub declined: Vec<Declined>,
    /// Withy's own notes on the result.
    pub notes: Vec<String>,
    /// The links that led out of the tree when the job ended.
    pub links: Links,
    /// The snapshot that was taken after the turn.
    pub snapshot: Option<Id>,
    /// The tree against its base, when the job ended.
    pub diffstat: Option<Diffstat>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Declined {
    pub action: String,
    pub reason: Option<String>,
    /// A flag of `withy run` that would have allowed it.
    pub remedy: Option<String>,
}

/// The size of a change.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diffstat {
    pub files_changed: usize,
    pub insertions: u64,
    pub deletions: u64,
    /// In a job's report, only the first hundred.
    pub files: Vec<FileStat>,
}

impl Diffstat {
    pub fn new(files: Vec<FileStat>) -> Self {
        let lines = || files.iter().filter_map(|file| file.lines);
        Self {
            files_changed: files.len(),
            insertions: lines().map(|(added, _)| added).sum(),
            deletions: lines().map(|(_, removed)| removed).sum(),
            files,
        }
    }

    /// Keeps only the first files.
    pub fn shortened(mut self) -> Self {
        self.files.truncate(MAX_FILES_LISTED);
        self
    }
}

/// Why a turn did not succeed, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub message: String,
    pub hint: Option<Hint>,
}

impl From<withy_agents::Failure> for Failure {
    fn from(failure: withy_agents::Failure) -> Self {
        Self { message: failure.message, hint: failure.hint.map(Hint::from) }
    }
}

impl Report {
    /// Merges in the report of the turn before, which nobody has seen.
    pub(crate) fn merge_earlier(&mut self, earlier: Self) {
        let answer = earlier.answer.map(|text| format!("the turn before answered: {text}"));
        let error = earlier.error.map(|error| format!("the turn before failed: {}", error.message));
        self.notes.retain(|note| !earlier.notes.contains(note));
        self.notes.splice(..0, earlier.notes.into_iter().chain(answer).chain(error));
        self.declined.splice(..0, earlier.declined);
    }

    pub(crate) fn fail(&mut self, message: impl Into<String>, hint: Option<Hint>) {
        self.error = Some(Failure { message: message.into(), hint });
    }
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
