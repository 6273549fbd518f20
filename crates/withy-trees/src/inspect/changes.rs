//! The outcome of a status check, and the check's time limit.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An inspection that takes longer yields [`Changes::Unknown`].
pub(crate) const INSPECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a tree holds anything that its base does not. Ignored files do not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Changes {
    Changed,
    Unchanged,
    Unknown,
}

impl Changes {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Unknown => "unknown",
        }
    }
}
