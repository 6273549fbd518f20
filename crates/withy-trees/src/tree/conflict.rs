//! The conflicts that a sync leaves in a tree.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Stage;
use withy_os::raw::Bytes;

/// The prefix of the labels in a sync's conflict markers, which are refs of Withy's own.
pub(crate) const MARKER_LABEL: &str = "refs/withy/trees/";

/// A file that a tree and its source have changed in ways that do not go together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Conflict {
    pub path: Bytes,
    /// Whether each side has a file at that path. One that has none has deleted or moved it.
    pub in_tree: bool,
    pub in_source: bool,
}

impl Conflict {
    pub(crate) fn all(stages: &[Stage]) -> Vec<Self> {
        let conflict = |versions: &[Stage]| {
            let has = |wanted| versions.iter().any(|(_, stage, _)| *stage == wanted);
            Self { path: versions[0].0.clone(), in_tree: has(2), in_source: has(3) }
        };
        stages.chunk_by(|a, b| a.0 == b.0).map(conflict).collect()
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match (self.in_tree, self.in_source) {
            (true, true) => "changed on both sides",
            (true, false) => "the source has no such file",
            (false, true) => "the tree has no such file",
            (false, false) => "moved on both sides",
        };
        write!(f, "{} ({how})", self.path)
    }
}
