//! Detecting whether a tree's changes have reached the repository's main branch, by any route.

use withy_git::{Git, Merge, Oid};
use withy_os::LogFailure;
use withy_store::TreeRecord;

use super::diff::{self, Objects};
use crate::base::{Context, Result};
use crate::tree::{Kept, Owned};

const MAIN_BRANCHES: &[&str] =
    &["refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master"];

/// A squash merge is among the first commits to touch one of the tree's files.
const MAX_COMMITS_TRIED: usize = 30;

/// Returns whether the tree has changes, and a commit of the source already contains them all.
pub(crate) fn has_landed(cx: &Context, owned: &Owned) -> Result<bool> {
    let record = &owned.record;
    // A stash or another branch never lands.
    if Kept::read(&owned.admin())?.made().next().is_some() {
        return Ok(false);
    }
    let work = diff::capture(&cx.home, owned, &cx.git, Objects::Scratch)?;
    let base = &record.base;
    let head = work.head.as_ref();
    Ok(work.notes.is_empty()
        && is_in_main_branch(cx, work.git(), record, base, head, &work.result)?)
}

/// Returns whether the git tree `result` differs from `base`, and a commit of the source has those
/// changes.
///
/// Ancestry misses a squash merge. A trial merge finds it, but only until the same lines change
/// again, so the earlier commits that touch the tree's files are tried as well.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn is_in_main_branch(
    cx: &Context,
    git: &Git,
    record: &TreeRecord,
    base: &Oid,
    head: Option<&Oid>,
    result: &Oid,
) -> Result<bool> {
    let changes = git.changes(base, result)?;
    let Some(first) = changes.first() else { return Ok(false) };

    let mut lines = Vec::from_iter(
        cx.git
            .in_dir(&record.source)
            .past_stand_in()
            .resolve_commit("HEAD")
            .or_debug("cannot read the source's HEAD")
            .flatten(),
    );
    for name in MAIN_BRANCHES {
        lines.extend(git.resolve_commit(name)?.filter(|tip| !lines.contains(tip)));
    }
    let base_tree = git.tree_of(base)?;
    let contains_work = |commit: &Oid| -> Result<bool> {
        let tree = git.tree_of(commit)?;
        Ok(git.merge_trees(&base_tree, &tree, result)? == Merge::Clean(tree))
    };
    for tip in lines {
        let touching = git.commits_changing(base, &tip, first.path.as_path())?;
        let merged = head.filter(|head| {
            git.is_ancestor(head, &tip).or_debug("cannot compare commits") == Some(true)
        });
        for commit in
            [&tip].into_iter().chain(merged).chain(touching.iter().take(MAX_COMMITS_TRIED))
        {
            if contains_work(commit)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
