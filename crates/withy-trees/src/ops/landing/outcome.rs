//! Landing a tree's work in its source, and undoing that.
//!
//! All merging happens first, among git objects. The files that differ are then saved in both
//! versions, the [`Plan`] goes into the journal, and only then does the source change. So a refusal
//! changes nothing, and after a crash the landing can be finished or rolled back.
//!
//! The same merges predict conflicts, and sync a tree with its source. Work that lands by a pull
//! request is pushed instead.

#[path = "../apply/mod.rs"]
mod apply;
#[path = "../../tree/base_commit.rs"]
mod base;
#[path = "../apply/commit.rs"]
mod commit;
#[path = "capture.rs"]
mod finished;
#[path = "../open_merge.rs"]
mod footing;
#[path = "../trial_merge/changed_paths.rs"]
mod footprint;
#[path = "../trial_merge/mod.rs"]
mod foresee;
#[path = "history.rs"]
mod history;
#[path = "saved.rs"]
mod kept;
#[path = "../apply/merge.rs"]
mod merge;
#[path = "objects.rs"]
mod objects;
#[path = "obstacles.rs"]
mod obstacles;
#[path = "plan.rs"]
mod plan;
#[path = "../push.rs"]
mod propose;
#[path = "../../tree/resolution.rs"]
mod resolution;
#[path = "../swap/mod.rs"]
mod swap;
#[path = "../sync/merge.rs"]
mod sync;
#[path = "target.rs"]
mod target;
#[path = "../apply/undo.rs"]
mod undo;

use withy_git::{FileStat, Oid};

pub(crate) use base::Base;
pub(crate) use footing::BaseState;
pub use footing::Conflict;
pub use foresee::TrialMerge;
pub(crate) use objects::{exposes_uncommitted, replace_exposing_refs};
pub(crate) use obstacles::require_no_writer;
pub(crate) use plan::Plan;
pub use propose::{Destination, Proposal};
pub(crate) use swap::{Paths, Side, Swap};
pub(crate) use sync::SyncIntent;
pub use sync::{OnConflict, Synced, TreeRevision};

/// How work lands in the source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LandingMode {
    Uncommitted,
    /// As one commit, with this message.
    Commit(String),
    /// As a merge of the tree's history, with this message.
    Merge(String),
}

/// The outcome of an apply.
#[derive(Debug)]
#[non_exhaustive]
pub struct Applied {
    /// The landing, or `None` if there was nothing new.
    pub landing: Option<Landing>,
    /// Notes for the user.
    pub notes: Vec<String>,
}

/// The changes of one apply or one undo.
#[derive(Debug)]
#[non_exhaustive]
pub struct Landing {
    pub files: Vec<FileStat>,
    pub commit: Option<Oid>,
    /// Notes on what an undo left alone.
    pub notes: Vec<String>,
}
