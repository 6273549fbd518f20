//! A sync in the journal.

use serde::{Deserialize, Serialize};
use withy_git::{Oid, Stage};

use crate::base::journal::Intent;
use crate::ops::landing::Plan;
use crate::tree::BaseState;

/// A sync, as stored in the journal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SyncIntent {
    /// The change to the tree's files and index.
    pub(super) plan: Plan,
    /// The tree's new HEAD.
    pub(super) head: Oid,
    #[serde(rename = "footing")]
    pub(super) base_state: BaseState,
    pub(super) stages: Vec<Stage>,
    /// Set once all files have been switched.
    pub(super) is_decided: bool,
}

impl Intent for SyncIntent {
    const OPERATION: &str = "sync";
}
