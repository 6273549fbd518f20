//! Bringing a tree's work into its source, and taking it back.
//!
//! All merging happens first, among git objects (`merge`). The files that differ are then copied
//! aside in both versions (`kept`), the [`Plan`] goes into the journal, and only then does the
//! source change (`apply`). So a refusal changes nothing, and a crash can go either way.
//!
//! The same merges tell beforehand what would conflict (`foresee`), and bring the source into a
//! tree (`sync`). Work that is to land by a pull request is pushed instead (`propose`).

mod apply;
mod base;
mod commit;
mod finished;
mod footing;
mod footprint;
mod foresee;
mod history;
mod kept;
mod merge;
mod objects;
mod obstacles;
mod plan;
mod propose;
mod resolution;
mod swap;
mod sync;
mod target;
mod undo;

use withy_git::{FileStat, Oid};

pub(crate) use base::Base;
pub use footing::Conflict;
pub(crate) use footing::Footing;
pub use foresee::Forecast;
pub(crate) use objects::{is_revealing, replace_revealing};
pub(crate) use obstacles::require_no_writer;
pub(crate) use plan::Plan;
pub use propose::{Destination, Proposal};
pub(crate) use swap::{Paths, Side, Swap};
pub(crate) use sync::Syncing;
pub use sync::{Likeness, OnConflict, Synced};

/// How work is to arrive in the source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LandingMode {
    Uncommitted,
    /// As one commit, with this message.
    Commit(String),
    /// As a merge of the tree's history, with this message.
    Merge(String),
}

/// What came of an apply.
#[derive(Debug)]
#[non_exhaustive]
pub struct Applied {
    /// None if there was nothing new.
    pub landing: Option<Landing>,
    /// What the user should know besides.
    pub notes: Vec<String>,
}

/// What one apply brought, or one undo took back.
#[derive(Debug)]
#[non_exhaustive]
pub struct Landing {
    pub files: Vec<FileStat>,
    pub commit: Option<Oid>,
    /// What an undo has left as it is.
    pub notes: Vec<String>,
}
