//! The part of a tree's work that a branch lacks, as a change between git trees.

use withy_git::{Head, Oid};

use super::capture::finished_work;
use super::history::{History, Layer};
use super::plan::no_commits;
use super::saved::load_landings;
use crate::base::{Context, Lease, Result};
use crate::inspect::{Expected, take_files};
use crate::ops::open_merge;
use crate::tree::{Base, Owned};

/// The work of a tree that a commit lacks: the change from `from` to `to`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Work {
    /// The tree's files with only the work that the commit has.
    pub from: Oid,
    /// The tree's files, as `diff` shows them.
    pub to: Oid,
    /// Like `from`, but never with a hook's edits of that work.
    pub(crate) landed: Oid,
    /// The tree's files without any of its work.
    pub(crate) origin: Oid,
    /// The tree's HEAD.
    pub tip: Option<Oid>,
    /// Notes on what `to` leaves out.
    pub notes: Vec<String>,
}

impl Work {
    /// Returns the change between two git trees of a tree whose HEAD is `tip`.
    pub(crate) fn between(from: Oid, to: Oid, tip: Option<Oid>) -> Self {
        Self { landed: from.clone(), origin: from.clone(), from, to, tip, notes: Vec::new() }
    }
}

/// Captures the work of a tree that the commit of `onto` lacks.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn work(cx: &Context, lease: &Lease, onto: &Head) -> Result<Work> {
    open_merge::refresh_merge(cx, lease)?;
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let record = &owned.record;
    let git = &cx.git_for(lease).in_dir(&record.source);
    let commit = onto.commit.as_ref().ok_or_else(no_commits)?;
    let landings = &load_landings(cx, git, record)?;
    let diff = finished_work(cx, &owned, git, &Expected::default())?;
    let base = Base::read(git, &record.base)?;
    let tip = diff.head.as_ref();
    let history = History { home: &cx.home, git, record, base, tip, landings, source: onto };
    let origin = history.origin(commit)?;
    let now = git.tree_of(commit)?;
    let landed = history.landed(&origin, Layer::Committed(&now))?;
    let mut to = diff.result.clone();
    if !diff.too_large.is_empty() {
        // Such a file may have landed while it was small. Do not delete it.
        to = take_files(&cx.home, git, &to, &landed, |path| diff.too_large.contains(path))?;
    }
    let from = history.past_hook_edits(&landed, &now, &to)?;
    Ok(Work { from, to, landed, origin, tip: diff.head.clone(), notes: diff.notes.clone() })
}
