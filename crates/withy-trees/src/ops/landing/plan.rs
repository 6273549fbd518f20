//! The stored plan of one apply.

use serde::{Deserialize, Serialize};
use withy_git::{Git, Head, Oid};
use withy_store::Id;

use super::outcome::Landing;
use crate::base::{Code, Error, Result};
use crate::ops::swap::Paths;

/// One apply. It is in the journal while in progress, and in the store once it has landed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) id: Id,
    /// The part of the tree's files that the source already had.
    pub(crate) base: Oid,
    /// The tree's files, which are the base of the next apply.
    pub(crate) result: Oid,
    /// Only some paths were applied. For the others, `result` has what the source had already, and
    /// a commit may lack even that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_partial: bool,
    /// The tree's base at the time, which a sync or a rewind may have changed since.
    #[serde(default)]
    pub(crate) tree_base: Option<Oid>,
    /// The tree's files without its own work. Older plans have only `tree_base` for that.
    #[serde(default)]
    pub(crate) origin: Option<Oid>,
    /// The source's HEAD before the apply.
    pub(crate) head: Head,
    pub(crate) working: Step,
    /// The index changes only with a commit.
    pub(crate) index: Step,
    pub(crate) paths: Paths,
    pub(crate) commit: Option<CommitPlan>,
    /// The run of `land` that it was a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) land: Option<Id>,
}

/// The part of a [`Plan`] that makes a commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct CommitPlan {
    pub(crate) tree: Oid,
    /// The second parent of a merge.
    pub(crate) merges: Option<Oid>,
    pub(crate) made: Option<Oid>,
    /// For a commit of only some paths, the tree's files with just the work that it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<Oid>,
}

/// Two git trees: the content before and after.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) before: Oid,
    pub(crate) after: Oid,
}

impl Plan {
    pub(crate) fn head_commit(&self) -> Result<&Oid> {
        self.head.commit.as_ref().ok_or_else(no_commits)
    }

    pub(crate) fn made_commit(&self) -> Option<&Oid> {
        self.commit.as_ref()?.made.as_ref()
    }

    pub(super) fn committed_part(&self) -> Option<&Oid> {
        self.commit.as_ref()?.part.as_ref()
    }

    /// Returns the second parent, if the plan's commit is a merge.
    pub(crate) fn merged_tip(&self) -> Option<&Oid> {
        self.commit.as_ref()?.merges.as_ref()
    }

    /// Returns the git trees that the plan refers to: those derived from the tree, and those
    /// derived from the source.
    pub(super) fn trees(&self) -> (Vec<&Oid>, Vec<&Oid>) {
        let Self { base, result, origin, working, index, commit, .. } = self;
        let source = [&working.before, &working.after, &index.before, &index.after];
        (
            [base, result].into_iter().chain(origin).chain(self.committed_part()).collect(),
            source.into_iter().chain(commit.as_ref().map(|commit| &commit.tree)).collect(),
        )
    }

    /// Summarises what the plan changes.
    pub(crate) fn landing(&self, git: &Git) -> Result<Landing> {
        let files = match self.made_commit() {
            Some(commit) => git.diffstat(self.head_commit()?, commit)?,
            None => git.diffstat(&self.working.before, &self.working.after)?,
        };
        Ok(Landing { files, commit: self.made_commit().cloned(), notes: Vec::new() })
    }
}

pub(crate) fn no_commits() -> Error {
    Error::refused(Code::NoCommits, "the source is on a branch without commits")
        .hint("switch to the branch that is to get the work")
}
