//! Bringing a tree's work into its source, and taking it back.
//!
//! All merging happens first, among git objects (`merge`). The files that differ are then copied
//! aside in both versions (`kept`), the [`Plan`] goes into the journal, and only then does the
//! source change (`apply`). So a refusal changes nothing, and a crash can go either way.

mod apply;
mod history;
mod kept;
mod merge;
mod obstacles;
mod plan;
mod swap;
mod target;
mod undo;

use withy_git::{FileStat, Oid};

pub(crate) use plan::Plan;
pub(crate) use swap::{Paths, Side, Swap};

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
