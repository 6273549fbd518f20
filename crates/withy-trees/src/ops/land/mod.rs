//! Moving a tree's target to a commit that holds its work, and back.
//!
//! The commit is made and checked elsewhere. Each move is recorded as a landing, like that of an
//! `apply --commit`, so later applies and syncs know what the branch has.

mod branch_move;
mod checkout;
mod undo;

use serde::{Deserialize, Serialize};
use withy_git::{Head, Oid};
use withy_store::{Id, TreeRecord};

use super::landing::{
    CommitPlan, Plan, Step, Work, find_source, load_landings, release_unrecorded,
};
use crate::base::{Context, IoContext, Lease, Result};
use crate::tree::{self, Base, BranchTip, InRepo, own_branch};
use branch_move::move_branch;

pub(crate) use branch_move::{LandIntent, recover};
pub(crate) use undo::{require_undoable, undo_land};

/// Where a branch may be moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Anywhere,
    /// Only while the tree's source is on it. For a job, that source is its own tree.
    Source,
}

/// One run of `land`, and how far its caller reaches.
#[derive(Debug, Clone, Copy)]
pub struct LandRun<'a> {
    pub id: &'a Id,
    pub reach: Reach,
}

/// Returns where a tree's target is now.
pub(crate) fn target_tip(cx: &Context, record: &TreeRecord) -> Result<BranchTip> {
    find_source(&cx.git, record)?;
    // If the source is the tree of a running job, its branch is ahead of the repository's.
    let git = cx.git.in_dir(&record.source);
    let head = git.head()?;
    match (tree::branch_of(&head), &head.commit) {
        (Some(branch), Some(commit)) if record.target.as_deref() == Some(branch) => Ok(BranchTip {
            branch: branch.into(),
            reference: format!("refs/heads/{branch}"),
            commit: git.real_commit(commit.clone())?,
        }),
        _ => tree::require_target(cx, record),
    }
}

/// Returns the tree whose own commits `record` was started from, unless its target has those.
pub(crate) fn builds_on(cx: &Context, record: &TreeRecord) -> Result<Option<Id>> {
    let git = cx.git.in_repo_of(record);
    let start = Base::read(&git, &record.base)?.start;
    if git.is_ancestor(&start, &target_tip(cx, record)?.commit)? {
        return Ok(None);
    }
    let branches = git.refs_containing(&start)?;
    for other in cx.store.trees()?.into_iter().filter(|it| it.repo == record.repo) {
        if own_branch(&other).is_some_and(|name| branches.contains(&name.to_string()))
            && !git.is_ancestor(&start, &other.base).unwrap_or(true)
        {
            return Ok(Some(other.id));
        }
    }
    Ok(None)
}

/// Moves the branch from `target` to `commit`, which adds `work` to it, as a part of `run`.
/// Refuses with `BranchMoved` if it is no longer at `target`.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn advance(
    cx: &Context,
    lease: &Lease,
    work: &Work,
    target: &BranchTip,
    commit: &Oid,
    run: LandRun<'_>,
) -> Result<Vec<String>> {
    let record = cx.record(lease.id())?;
    let git = cx.git_for(lease).in_dir(&record.source);
    release_unrecorded(&cx.home, &git, &record, &load_landings(cx, &git, &record)?)?;
    let files = Step { before: git.tree_of(&target.commit)?, after: git.tree_of(commit)? };
    let plan = Plan {
        id: Id::random().cannot("make an id")?,
        base: work.landed.clone(),
        result: work.to.clone(),
        is_partial: false,
        tree_base: Some(record.base.clone()),
        origin: Some(work.origin.clone()),
        head: Head {
            branch: Some(target.reference.as_bytes().into()),
            commit: Some(target.commit.clone()),
        },
        commit: Some(CommitPlan {
            tree: files.after.clone(),
            merges: None,
            made: Some(commit.clone()),
            part: None,
        }),
        working: files.clone(),
        index: files,
        paths: Default::default(),
        land: Some(run.id.clone()),
    };
    move_branch(cx, lease, &record, plan, None, run.reach)
}
