//! Committing a tree's changes on its own branch.
//!
//! Staging and committing each leave an ordinary state of git, so this needs no journal, unless it
//! concludes the merge that a sync has left open: an agent in a sandbox can only edit the files.

use std::collections::HashSet;

use withy_git::{Git, Identity, Oid, Worktree};

use crate::checkout::{Survey, some_of};
use crate::journal::Intent;
use crate::owned::{Owned, own_branch};
use crate::{Code, Error, Lease, Result, Trees, crash};

pub(crate) const MESSAGE: &str = "Save worktree changes";

/// What came of a checkpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Checkpoint {
    Saved {
        commit: Oid,
        /// Sentences about work that the commit could not hold.
        left_out: Vec<String>,
    },
    NothingToSave {
        left_out: Vec<String>,
    },
    /// The tree was left as it is, for this reason.
    Skipped(String),
}

impl Trees {
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
    pub fn checkpoint(&self, lease: &Lease) -> Result<Checkpoint> {
        let mut merge = self.review_merge(lease)?;
        let owned = Owned::quiet(self.record(lease.id())?)?;
        self.store.touch_tree(lease.id())?;
        let checkout = owned.checkout(&self.git_for(lease));
        let git = &checkout.git;
        let survey = checkout.survey(&self.home)?;
        if let Some(open) = &merge {
            let unresolved = open.resolution.objection(&open.conflicts, &owned, &survey)?;
            if let Some(reason) = foreign_branch(&owned, &survey).or(unresolved) {
                return Ok(Checkpoint::Skipped(reason));
            }
            self.confirm_resolution(lease)?;
            // It may have been committed already.
            merge = self.review_merge(lease)?;
        }
        let mut left_out = survey.left_out();
        let has_news = survey.status.dirty.iter().any(|dirty| {
            dirty.head != dirty.index
                || !matches!(dirty.worktree, Worktree::Same | Worktree::Repository)
        });
        if !has_news && merge.is_none() {
            return Ok(Checkpoint::NothingToSave { left_out });
        }
        if merge.is_none()
            && let Some(reason) = objection(&owned, git, &survey)?.or_else(|| loss(&survey))
        {
            return Ok(Checkpoint::Skipped(reason));
        }
        let Some(head) = &survey.status.head.commit else {
            return Ok(Checkpoint::Skipped("its HEAD has no commit".into()));
        };
        let Some(identity) = git.identity()? else {
            return Ok(Checkpoint::Skipped("git has no user.name and user.email for it".into()));
        };

        let dirty: HashSet<_> = survey.status.dirty.iter().map(|dirty| &dirty.path).collect();
        let edited = survey.revealed.iter().filter(|path| dirty.contains(path));
        git.reveal(&edited.map(|path| &path[..]).collect::<Vec<_>>())?;
        left_out.extend(survey.stage_work(&self.home, &owned.record, git)?.notes());
        let tree = git.write_tree()?;
        let commit = |parents: &[&Oid], message: &str| -> Result<Oid> {
            let commit = git.commit_tree(&tree, parents, message, &identity)?;
            // By name, so that no other branch moves even if HEAD has just been switched.
            let target = survey.status.head.branch.as_deref().unwrap_or(b"HEAD");
            git.move_ref(target, Some(head), Some(&commit), &format!("commit: {message}"))?;
            Ok(commit)
        };
        let commit = match merge {
            Some(merge) => {
                self.begin(lease, &Intent::Conclude)?;
                crash::point("conclude.intent");
                let made = commit(&[head, &owned.record.base], &merge.message);
                crash::point("conclude.committed");
                self.settle_conclusion(lease).and(made)?
            }
            None if tree == git.tree_of(head)? => {
                return Ok(Checkpoint::NothingToSave { left_out });
            }
            None => commit(&[head], MESSAGE)?,
        };
        Ok(Checkpoint::Saved { commit, left_out })
    }

    pub(crate) fn settle_conclusion(&self, lease: &Lease) -> Result<()> {
        self.review_merge(lease)?;
        self.finish(lease, || Ok(()))
    }
}

/// Who commits in the checkout of `git`.
pub(crate) fn identity(git: &Git) -> Result<Identity> {
    git.identity()?.ok_or_else(|| {
        Error::refused(Code::NoIdentity, "git has no user.name and user.email to commit with")
            .hint("set them with `git config`")
    })
}

/// Why Withy must not move the tree's HEAD now.
pub(crate) fn objection(owned: &Owned, git: &Git, survey: &Survey) -> Result<Option<String>> {
    if let Some(operation) = git.operation(&owned.admin)? {
        return Ok(Some(format!("it is in the middle of {operation}")));
    }
    let unmerged = survey.paths(|dirty| dirty.worktree == Worktree::Unmerged);
    Ok(foreign_branch(owned, survey).or_else(|| {
        (!unmerged.is_empty())
            .then(|| format!("it has unresolved conflicts in {}", some_of(&unmerged)))
    }))
}

/// What a commit of the working files would cost.
pub(crate) fn loss(survey: &Survey) -> Option<String> {
    let only_staged = survey.only_staged();
    let paths = only_staged.iter().map(|dirty| &dirty.path);
    (!only_staged.is_empty())
        .then(|| format!("that would destroy content that is only staged, in {}", some_of(paths)))
}

fn foreign_branch(owned: &Owned, survey: &Survey) -> Option<String> {
    let branch = survey.status.head.branch.as_ref();
    let branch =
        branch.filter(|&branch| Some(branch) != own_branch(&owned.record).as_ref())?.to_string();
    let branch = branch.strip_prefix("refs/heads/").unwrap_or(&branch);
    Some(format!("it is on the branch {branch}, which is not its own"))
}
