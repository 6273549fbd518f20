//! Checks: a command whose exit code judges the content of a tree.
//!
//! A check runs under the tree's lease, behind a supervisor, and inside the fence of the tree's job.
//! Its result names the content that it holds for. Nothing ever marks it stale: whoever reads it
//! compares, so it is good again when that content comes back.
//!
//! Whoever runs a check holds its *check lock*, and so does the supervisor. A check that has not
//! ended, whose lock is free and none of whose processes lives, is cancelled.

mod abroad;
mod ask;
mod gate;
mod plan;
mod run;
mod standing;

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_store::Id;

pub use ask::NewCheck;
pub(crate) use gate::{require_no_failure, warning};
pub use plan::CheckCommand;
pub(crate) use plan::LIMIT;
pub(crate) use plan::Plan;
pub(crate) use run::{Checked, Checker};

use crate::log::Log;

/// The last check of a tree.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    pub state: CheckState,
    /// What a check that is stale or unknown had found. One that is running or cancelled has
    /// `failed` here if the check before it had failed.
    pub was: Option<CheckState>,
    /// As one would type it.
    pub command: String,
    pub preset: Option<String>,
    /// 128 and the signal's number if a signal ended it.
    pub exit_code: Option<i32>,
    /// Why it has not passed.
    pub cause: Option<String>,
    /// What the user should know besides.
    pub notes: Vec<String>,
    /// How often its output had been sent back to the agent before this run.
    pub fixes: u32,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
    /// The end of what it printed.
    pub output: String,
}

/// What a check says about its tree as that is now. Better news sorts first.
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
    /// It was stopped, or whoever ran it died.
    Cancelled,
    Failed,
}

/// A check as it is stored.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    check: Check,
    plan: Plan,
    /// The content that it began with, and that which it left if the result holds for that too.
    holds_for: Vec<Oid>,
    /// The files that the tree's checks have made. They may write these again.
    leavings: BTreeSet<Bytes>,
}

impl Run {
    fn new(plan: Plan) -> Self {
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
        Self { check, plan, holds_for: Vec::new(), leavings: BTreeSet::new() }
    }
}

impl Check {
    /// Whether the tree's last verdict is a failure, even if the tree has changed since.
    pub fn has_failed(&self) -> bool {
        self.state == CheckState::Failed || self.was == Some(CheckState::Failed)
    }

    fn conclude(&mut self, state: CheckState, cause: impl Into<String>) {
        (self.state, self.cause) = (state, Some(cause.into()));
    }

    /// Like [`Self::conclude`], and keeps what it had found.
    fn doubt(&mut self, state: CheckState, cause: impl Into<String>) {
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

fn check_lock(id: &Id) -> String {
    format!("{id}.check")
}

pub(crate) fn check_log(folder: &Path) -> Log {
    Log::new(folder, "check")
}
