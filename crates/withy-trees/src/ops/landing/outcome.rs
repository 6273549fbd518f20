//! How work is to land, and what came of it.

use withy_git::{FileStat, Oid};

use super::series::Series;

/// How work lands in the source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LandingMode {
    Uncommitted,
    /// As one commit, with this message.
    Commit(String),
    /// As a merge of these commits, with this message.
    Merge(String, Option<MergeSide>),
}

/// The commits that a merge brings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MergeSide {
    pub(crate) series: Series,
    /// The commit of the source that they build on.
    pub(crate) parent: Oid,
    /// The tree's files when they were made.
    pub(crate) work: Oid,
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
