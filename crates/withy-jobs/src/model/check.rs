//! The result of a check, as it is shown and as it is stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;

use super::check_plan::CheckPlan;

/// The last check of a tree.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    pub state: CheckState,
    /// The result that a stale or unknown check had. For a running or cancelled one, `failed` if
    /// the check before it failed.
    pub was: Option<CheckState>,
    /// The command, as one would type it.
    pub command: String,
    pub preset: Option<String>,
    /// 128 plus the signal's number if a signal ended it.
    pub exit_code: Option<i32>,
    /// Why it has not passed.
    pub cause: Option<String>,
    /// Notes for the user.
    pub notes: Vec<String>,
    /// How many times its output was sent back to the agent before this run.
    pub fixes: u32,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    /// The end of its output.
    pub output: String,
}

/// What a check says about the tree's current content. Better results sort first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Passed,
    Running,
    /// The tree no longer has the content that was checked.
    Stale,
    /// The tree cannot be compared with the content that was checked.
    Unknown,
    /// It was stopped, or the process that ran it died.
    Cancelled,
    Failed,
}

/// A check as it is stored.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CheckRun {
    pub(crate) check: Check,
    pub(crate) plan: CheckPlan,
    /// The content that the result is valid for: the tree's before the check, and after it if that
    /// counts too.
    #[serde(rename = "holds_for")]
    pub(crate) valid_for: Vec<Oid>,
    /// The files that the tree's checks have created. Later checks may rewrite them.
    #[serde(rename = "leavings")]
    pub(crate) created_files: BTreeSet<Bytes>,
}

impl CheckRun {
    pub(crate) fn new(plan: CheckPlan) -> Self {
        let check = Check {
            state: CheckState::Running,
            was: None,
            command: plan.command.clone(),
            preset: plan.preset.clone(),
            exit_code: None,
            cause: None,
            notes: Vec::new(),
            fixes: 0,
            started_at: Timestamp::now(),
            ended_at: None,
            output: String::new(),
        };
        Self { check, plan, valid_for: Vec::new(), created_files: BTreeSet::new() }
    }
}

impl Check {
    /// Whether the tree's last verdict is a failure, even if the tree has changed since.
    pub fn has_failed(&self) -> bool {
        self.state == CheckState::Failed || self.was == Some(CheckState::Failed)
    }

    pub(crate) fn conclude(&mut self, state: CheckState, cause: impl Into<String>) {
        (self.state, self.cause) = (state, Some(cause.into()));
    }

    /// Like [`Self::conclude`], but keeps the earlier result in `was`.
    pub(crate) fn invalidate(&mut self, state: CheckState, cause: impl Into<String>) {
        self.was = Some(self.state);
        self.conclude(state, cause);
    }
}

impl CheckState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Running => "running",
            Self::Stale => "stale",
            Self::Unknown => "unknown",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }
}
