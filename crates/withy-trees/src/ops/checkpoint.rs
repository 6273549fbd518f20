//! Committing a tree's changes on its own branch.
//!
//! Staging and committing each leave git in an ordinary state, so a checkpoint needs no journal
//! entry. The exception is one that concludes a merge left open by a sync, which Withy does because
//! a sandboxed agent can only edit the files.

use std::collections::HashSet;

use serde::Serialize;
use withy_git::{Git, Head, Oid, Worktree};

use super::open_merge;
use super::prune_guard::PruneGuard;
use crate::base::journal::{self, Intent};
use crate::base::{Context, Lease, Result, crash, format_paths};
use crate::inspect;
use crate::isolation::private;
use crate::tree::{Inspection, Kept, Owned, own_branch};

pub(super) const MESSAGE: &str = "Save worktree changes";

/// The outcome of a checkpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Checkpoint {
    Saved {
        commit: Oid,
        /// Notes on work that the commit could not hold.
        left_out: Vec<String>,
    },
    NothingToSave {
        left_out: Vec<String>,
    },
    /// The tree was left unchanged, for this reason.
    Skipped(String),
}

/// The commit of the merge that a sync has left open, in the journal.
#[derive(Serialize)]
pub(crate) struct ConcludeIntent {}

impl Intent for ConcludeIntent {
    const OPERATION: &str = "conclude";
}

/// Commits a tree's uncommitted changes on its own branch.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn commit_changes(cx: &Context, lease: &Lease) -> Result<Checkpoint> {
    let mut merge = open_merge::refresh_merge(cx, lease)?;
    let owned = Owned::idle(cx.record(lease.id())?)?;
    cx.store.touch_tree(lease.id())?;
    let checkout = owned.checkout(&cx.git_for(lease));
    let git = &checkout.git;
    let inspection = checkout.inspect(&cx.home)?;
    if let Some(open) = &merge {
        let unresolved = open.resolution.blocker(&open.conflicts, &owned, &inspection)?;
        if let Some(reason) = foreign_branch(&owned, &inspection)?.or(unresolved) {
            return Ok(Checkpoint::Skipped(reason));
        }
        open_merge::confirm_resolution(cx, lease)?;
        // The merge may have been committed already.
        merge = open_merge::refresh_merge(cx, lease)?;
    }
    let mut left_out = inspection.left_out();
    let has_changes = inspection.status.dirty.iter().any(|dirty| {
        dirty.head != dirty.index
            || !matches!(dirty.worktree, Worktree::Same | Worktree::Repository)
    });
    if !has_changes && merge.is_none() {
        return Ok(Checkpoint::NothingToSave { left_out });
    }
    if merge.is_none()
        && let Some(reason) =
            head_move_blocker(&owned, git, &inspection)?.or_else(|| staged_loss(&inspection))
    {
        return Ok(Checkpoint::Skipped(reason));
    }
    if let Some(reason) = inspection.unfiltered.describe().next() {
        return Ok(Checkpoint::Skipped(reason));
    }
    let Some(head) = &inspection.status.head.commit else {
        return Ok(Checkpoint::Skipped("its HEAD has no commit".into()));
    };
    let Some(identity) = git.identity()? else {
        return Ok(Checkpoint::Skipped("git has no user.name and user.email for it".into()));
    };

    let dirty: HashSet<_> = inspection.status.dirty.iter().map(|dirty| &dirty.path).collect();
    let edited = inspection.revealed.iter().filter(|path| dirty.contains(path));
    let edited: Vec<_> = edited.map(|path| &path[..]).collect();
    let stage = |git: &Git| {
        git.unhide(&edited)?;
        let excluded = inspect::stage_work(&inspection, &cx.home, &owned.record, git)?;
        Ok((git.write_tree()?, excluded))
    };
    let mut guard = PruneGuard::new(&owned.record);
    guard.stage_ahead(&cx.home, &checkout, head, |git| stage(git).map(|(tree, _)| tree))?;
    let (tree, excluded) = stage(git)?;
    left_out.extend(excluded.notes());
    let mut commit = |parents: &[&Oid], message: &str| -> Result<Oid> {
        let commit = git.commit_tree(&tree, parents, message, &identity)?;
        guard.keep(git, head, &commit)?;
        // Move the branch by name, so that no other one moves if HEAD has just been switched.
        let target = inspection.status.head.branch.as_deref().unwrap_or(b"HEAD");
        git.move_ref(target, Some(head), Some(&commit), &format!("commit: {message}"))?;
        Ok(commit)
    };
    let commit = match merge {
        Some(merge) => {
            journal::begin(&cx.store, lease, &ConcludeIntent {})?;
            crash::point("conclude.intent");
            let made = commit(&[head, &owned.record.base], &merge.message);
            crash::point("conclude.committed");
            finish_merge_commit(cx, lease).and(made)?
        }
        None if tree == git.tree_of(head)? => {
            return Ok(Checkpoint::NothingToSave { left_out });
        }
        None => commit(&[head], MESSAGE)?,
    };
    private::show_branch_to_parent(cx, &owned.record);
    Ok(Checkpoint::Saved { commit, left_out })
}

/// Ends the journal entry of a checkpoint that concludes a merge. Also serves as its recovery.
pub(crate) fn finish_merge_commit(cx: &Context, lease: &Lease) -> Result<()> {
    open_merge::refresh_merge(cx, lease)?;
    journal::finish(&cx.store, lease, || Ok(()))
}

/// Returns the reason why Withy must not move the tree's HEAD, if there is one.
pub(super) fn head_move_blocker(
    owned: &Owned,
    git: &Git,
    inspection: &Inspection,
) -> Result<Option<String>> {
    if let Some(operation) = owned.git_data.operation(git)? {
        return Ok(Some(format!("it is in the middle of {operation}")));
    }
    let unmerged = inspection.paths(|dirty| dirty.worktree == Worktree::Unmerged);
    Ok(foreign_branch(owned, inspection)?.or_else(|| {
        (!unmerged.is_empty())
            .then(|| format!("it has unresolved conflicts in {}", format_paths(&unmerged)))
    }))
}

/// Describes the staged content that committing the working files would destroy, if any.
pub(super) fn staged_loss(inspection: &Inspection) -> Option<String> {
    let only_staged = inspection.only_staged();
    let paths = only_staged.iter().map(|dirty| &dirty.path);
    (!only_staged.is_empty()).then(|| {
        format!("that would destroy content that is only staged, in {}", format_paths(paths))
    })
}

/// Describes the branch that the tree is on, unless that is its own.
fn foreign_branch(owned: &Owned, inspection: &Inspection) -> Result<Option<String>> {
    let Head { branch, commit } = &inspection.status.head;
    let kept = Kept::read(&owned.admin())?;
    // Between turns, HEAD is only detached at a job's branch, so `git switch -` would not do.
    let way_back = match (branch, &owned.record.branch) {
        (None, Some(own)) => format!("; in the tree, `git switch -C {own}` moves its own there"),
        _ => String::new(),
    };
    let branch = branch.as_ref().or_else(|| kept.branch_at(commit.as_ref()?));
    let foreign = branch.filter(|&branch| Some(branch) != own_branch(&owned.record).as_ref());
    Ok(foreign.map(|branch| {
        let branch = branch.to_string();
        let branch = branch.strip_prefix("refs/heads/").unwrap_or(&branch);
        format!("it is on the branch {branch}, which is not its own{way_back}")
    }))
}
