//! Committing a tree's changes on its own branch.
//!
//! Staging and committing each leave an ordinary state of git, so this needs no journal.

use std::collections::HashSet;

use withy_git::{Git, Oid, Worktree};

use crate::checkout::{Survey, some_of};
use crate::owned::Owned;
use crate::{Lease, Result, Trees};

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
    pub fn checkpoint(&self, lease: &Lease) -> Result<Checkpoint> {
        let owned = Owned::quiet(self.record(lease.id())?)?;
        self.store.touch_tree(lease.id())?;
        let checkout = owned.checkout(&self.git_for(lease));
        let git = &checkout.git;
        let survey = checkout.survey(&self.home)?;
        let mut left_out = survey.left_out();
        let has_news = survey.status.dirty.iter().any(|dirty| {
            dirty.head != dirty.index
                || !matches!(dirty.worktree, Worktree::Same | Worktree::Repository)
        });
        if !has_news {
            return Ok(Checkpoint::NothingToSave { left_out });
        }
        if let Some(reason) = objection(&owned, git, &survey)? {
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
        left_out.extend(self.stage_work(lease.id(), &survey, git)?);
        let tree = git.write_tree()?;
        if tree == git.tree_of(head)? {
            return Ok(Checkpoint::NothingToSave { left_out });
        }
        let commit = git.commit_tree(&tree, &[head], MESSAGE, &identity)?;
        // By name, so that no other branch moves even if HEAD has just been switched.
        let target = survey.status.head.branch.as_deref().unwrap_or(b"HEAD");
        git.move_ref(target, Some(head), Some(&commit), &format!("commit: {MESSAGE}"))?;
        Ok(Checkpoint::Saved { commit, left_out })
    }
}

/// Why a commit now would do harm.
fn objection(owned: &Owned, git: &Git, survey: &Survey) -> Result<Option<String>> {
    if let Some(operation) = git.operation(&owned.admin)? {
        return Ok(Some(format!("it is in the middle of {operation}")));
    }
    let own = owned.record.branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
    if let Some(branch) = &survey.status.head.branch
        && own.as_ref().is_none_or(|own| own.as_bytes() != &branch[..])
    {
        let branch = branch.to_string();
        let branch = branch.strip_prefix("refs/heads/").unwrap_or(&branch);
        return Ok(Some(format!("it is on the branch {branch}, which is not its own")));
    }
    let unmerged = survey.paths(|dirty| dirty.worktree == Worktree::Unmerged);
    if !unmerged.is_empty() {
        return Ok(Some(format!("it has unresolved conflicts in {}", some_of(&unmerged))));
    }
    let only_staged = survey.only_staged();
    let paths = only_staged.iter().map(|dirty| &dirty.path);
    Ok((!only_staged.is_empty())
        .then(|| format!("that would destroy content that is only staged, in {}", some_of(paths))))
}
