//! Checks: a command whose exit code judges the content of a tree.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The last check of a tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    pub state: CheckState,
    /// What a check that is stale or unknown had found.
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
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The end of what it printed.
    pub output: String,
}

/// What a check says about its tree as that is now. Better news sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
