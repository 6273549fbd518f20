//! A snapshot's summary, which its file holds.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_store::Id;

use super::backup::Backup;
use crate::snapshot::object_store::Digest;
use crate::tree::BaseState;

/// The format version of the snapshot file, and of its manifest and stat cache.
pub(crate) const FORMAT: u32 = 2;

/// One snapshot of a tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    pub(crate) format: u32,
    pub id: Id,
    pub tree: Id,
    pub created_at: Timestamp,
    pub reason: Reason,
    pub head: Option<Oid>,
    /// How many files differ from the fresh checkout, and their size.
    pub files: usize,
    pub bytes: u64,
    /// What the snapshot leaves out.
    pub dropped: Vec<Dropped>,
    pub(crate) manifest: Digest,
    /// Absent in the oldest snapshots, when a tree's base could not change.
    #[serde(default, rename = "footing")]
    pub(crate) base_state: Option<BaseState>,
    /// If absent, refs pin all of its git objects, and only the repository has them.
    #[serde(default)]
    pub(crate) backup: Option<Backup>,
}

/// What a snapshot was taken for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reason {
    Manual,
    Turn,
    Checkpoint,
    Sync,
    Rewind,
    Rm,
    Discard,
    Gc,
    Close,
    /// A direct job is about to take a turn.
    Start,
    /// The work of a direct job is about to be undone or redone.
    Undo,
    /// The result of a job on a host is about to replace edits that conflict with it.
    Overwrite,
}

/// A file or directory that a snapshot leaves out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Dropped {
    pub path: Bytes,
    pub bytes: u64,
    pub kind: DroppedKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DroppedKind {
    Cache,
    /// Given up on request, or left out of a snapshot of a tree that stays.
    Ignored,
    /// A socket or a device, which has no content.
    Special,
}

impl Snapshot {
    /// The ignored files that the snapshot leaves out. A directory stands for all of its contents,
    /// or for part of them if it holds dependencies.
    pub fn unsaved(&self) -> impl Iterator<Item = &Dropped> {
        self.dropped.iter().filter(|dropped| dropped.kind == DroppedKind::Ignored)
    }

    /// Whether the snapshot dropped files that the included files or a setup script may bring back.
    pub fn lacks_files(&self) -> bool {
        self.dropped.iter().any(|dropped| dropped.kind != DroppedKind::Special)
    }
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Turn => "turn",
            Self::Checkpoint => "checkpoint",
            Self::Sync => "sync",
            Self::Rewind => "rewind",
            Self::Rm => "rm",
            Self::Discard => "discard",
            Self::Gc => "gc",
            Self::Close => "close",
            Self::Start => "start",
            Self::Undo => "undo",
            Self::Overwrite => "overwrite",
        }
    }

    /// Whether Withy, not the user, chose to remove or replace the files. Such a snapshot does not
    /// expire while it has the only copy of some work.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Gc | Self::Close | Self::Overwrite)
    }

    /// Whether the tree's files are deleted after the snapshot.
    pub(crate) fn precedes_deletion(self) -> bool {
        matches!(self, Self::Rewind | Self::Rm | Self::Discard | Self::Gc | Self::Close)
    }
}
