//! The undo or redo of a direct job's work, as the journal stores it.

use serde::{Deserialize, Serialize};
use withy_git::{Head, Oid};
use withy_os::raw::Bytes;

use super::index::IndexChange;
use super::switch::Switch;
use crate::base::journal::Intent;
use crate::inspect::direct::Change;

/// An undo or a redo, as stored in the journal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reversal {
    pub(super) is_undo: bool,
    /// HEAD before and after.
    pub(super) heads: [Head; 2],
    pub(crate) branch: Option<(Bytes, Change<Oid>)>,
    pub(crate) index: Vec<IndexChange>,
    pub(super) files: Switch,
    /// The switch of the `OPERATION_FILES`. In the journal, `operation` is taken by the intent's
    /// tag.
    #[serde(rename = "operation_files")]
    pub(super) operation: Switch,
}

impl Intent for Reversal {
    const OPERATION: &str = "reverse";
}
