//! Creating, listing, locating and holding trees.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use withy_os::LogFailure;
use withy_store::{Id, TreeRecord, TreeState};
use withy_trees::{Code, Error, Result, Verb, hint};

use crate::context::Context;
use crate::model::Placement;
use crate::query::compare::{self, Compared};
use crate::query::entry::{self, Entry};

/// How many other trees [`conflicts`] tries to merge a tree with.
const MAX_SIBLINGS: usize = 12;

#[derive(Debug, Clone, Default)]
pub struct CreateRequest {
    /// A directory in the repository, if not the caller's.
    pub repo: Option<PathBuf>,
    pub placement: Placement,
}

#[derive(Debug, Clone, Default)]
pub struct ListRequest {
    /// Include removed and closed trees.
    pub all: bool,
    /// Measure each tree's disk use.
    pub with_size: bool,
    /// Words that must each occur in a tree's id, name, source, agent, status, convoy or task.
    pub search: String,
    pub newest_first: bool,
    pub offset: usize,
    pub limit: Option<usize>,
}

pub(crate) fn list(cx: &Context, request: &ListRequest) -> Result<Vec<Entry>> {
    if request.search.is_empty()
        && !request.newest_first
        && request.offset == 0
        && request.limit.is_none()
    {
        return entry::list(cx, request.all, request.with_size);
    }
    let store = cx.store();
    let mut trees = if request.all { store.trees()? } else { store.live_trees()? };
    if trees.is_empty()
        && let Some(lost) = cx.trees.lost_records()?
    {
        return Err(lost);
    }
    if !request.search.is_empty() {
        let found: HashSet<_> =
            store.outlines(&request.search)?.into_iter().map(|it| it.id).collect();
        trees.retain(|tree| found.contains(&tree.id));
    }
    if request.newest_first {
        trees.reverse();
    }
    let page = trees.into_iter().skip(request.offset).take(request.limit.unwrap_or(usize::MAX));
    let trees: Vec<_> = page.collect();
    let mut entries = entry::entries_of(cx, &trees)?;
    if request.with_size {
        for (entry, tree) in entries.iter_mut().zip(&trees) {
            entry.disk_bytes = cx.trees.disk_use(tree);
        }
    }
    Ok(entries)
}

/// Returns the path of a tree, which must be on the disk.
pub(crate) fn path_of<'a>(cx: &Context, tree: &'a TreeRecord) -> Result<&'a Path> {
    cx.trees.require_present(tree)?;
    Ok(&tree.path)
}

/// Returns the path of the checkout that a tree was created from, which must be on the disk.
pub(crate) fn source_of(tree: &TreeRecord) -> Result<&Path> {
    if tree.source.is_dir() {
        return Ok(&tree.source);
    }
    let message = format!("its source {} is gone", tree.source.display());
    Err(Error::failed(Code::SourceMissing, message).hint(hint!["run ", Verb::Doctor]))
}

/// Compares `tree` with the newest other trees of its repository.
pub(crate) fn conflicts(cx: &Context, tree: &TreeRecord) -> Result<Vec<Compared>> {
    let mut siblings = cx.store().live_trees()?;
    siblings.retain(|other| {
        other.repo == tree.repo && other.id != tree.id && other.state == TreeState::Ready
    });
    let ids = siblings.iter().rev().take(MAX_SIBLINGS).chain([tree]).map(|it| it.id.to_string());
    compare::compare(cx, &ids.collect::<Vec<_>>())
}

pub(crate) fn current_repository_root(cx: &Context) -> Option<PathBuf> {
    let source =
        cx.trees.discover(cx.caller.cwd.as_ref()?).or_debug("the caller is in no repository")?;
    Some(source.repository.root().into())
}

pub(crate) fn saved_bytes(cx: &Context, id: &Id) -> Option<u64> {
    let snapshot = cx.trees.record(id).and_then(|tree| cx.trees.removal_snapshot(&tree));
    snapshot.or_debug("cannot read the snapshot of a removal").map(|snapshot| snapshot.bytes)
}
