//! The commit that a tree's work is merged with: as a rule, the tip of its target.

use withy_git::{Git, Head, Oid};
use withy_store::TreeRecord;

use super::locked_checkout::find_source;
use super::plan::no_commits;
use crate::base::{Code, Error, Result};
use crate::tree::{self, BranchTip, Source};

/// A commit of a tree's source, and the branch that it is the tip of.
#[derive(Debug, Clone)]
pub(crate) struct Onto {
    pub(crate) head: Head,
    pub(crate) commit: Oid,
    /// The branch name or short id, for messages.
    pub(crate) label: String,
    /// The tree's target from now on, if this is on a branch.
    pub(crate) target: Option<String>,
}

impl Onto {
    /// Returns the tip of the tree's target. Without a target, that is the source's HEAD.
    pub(crate) fn target(git: &Git, record: &TreeRecord) -> Result<Self> {
        let Some(branch) = &record.target else { return Self::source_head(git, record) };
        let repository = find_source(git, record)?;
        let git = git.in_dir(&record.source);
        match tree::find_target(&git, branch)? {
            Some(tip) => Self::tip(&git, tip),
            // A branch that a job made stays with its tree, and out of the repository.
            None if tree::is_tree(&git, &repository)? => Self::source_head(&git, record),
            None => Err(tree::target_gone(&git, record, branch)),
        }
    }

    /// Like [`Self::target`], with the main branch in place of a target that has been deleted.
    pub(crate) fn target_or_main(git: &Git, record: &TreeRecord) -> Result<Self> {
        match Self::target(git, record) {
            Err(error) if error.code == Code::NoTarget => {
                let git = git.in_dir(&record.source);
                Self::tip(&git, tree::main_branch(&git)?.ok_or(error)?)
            }
            found => found,
        }
    }

    pub(crate) fn source_head(git: &Git, record: &TreeRecord) -> Result<Self> {
        find_source(git, record)?;
        let git = git.in_dir(&record.source);
        let head = git.head()?;
        let commit = git.real_commit(head.commit.clone().ok_or_else(no_commits)?)?;
        let label = tree::branch_of(&head).unwrap_or(commit.short()).into();
        Ok(Self { head, commit, label, target: None })
    }

    /// Resolves a revision that the user has named.
    pub(crate) fn named(git: &Git, record: &TreeRecord, revision: &str) -> Result<Self> {
        let source = Source::at_root(find_source(git, record)?);
        let git = git.in_dir(&record.source);
        let target = match tree::target_named(&git, record, revision) {
            Ok(branch) => Some(branch),
            Err(Error { code: Code::UnknownBase, .. }) => None,
            Err(error) => return Err(error),
        };
        // `origin/main` makes `main` the target, but it is that commit which is merged.
        if target.as_deref() == Some(revision)
            && let Some(tip) = tree::find_target(&git, revision)?
        {
            return Self::tip(&git, tip);
        }
        let commit = tree::resolve_base(&git, &source, Some(revision))?;
        let branch = git.full_ref_name(revision)?.map(|name| name.as_bytes().into());
        let head = Head { branch, commit: Some(commit.clone()) };
        Ok(Self { head, commit, label: revision.into(), target })
    }

    fn tip(git: &Git, tip: BranchTip) -> Result<Self> {
        let label = tip.label().into();
        let commit = git.real_commit(tip.commit)?;
        let branch = Some(tip.reference.as_bytes().into());
        let head = Head { branch, commit: Some(commit.clone()) };
        Ok(Self { head, commit, label, target: Some(tip.branch) })
    }
}
