//! The state of the source that the user has approved for a direct job.

use std::io;

use serde::{Deserialize, Serialize};
use withy_git::{Dirty, Repository, Worktree};
use withy_os::{Dir, Kind, split_path};

use crate::base::{Code, Context, Error, Flag, IoContext, Result, hint};
use crate::snapshot::Digest;
use crate::tree::{Checkout, GitData, Inspection, is_tree};

/// A hash of a checkout's HEAD and all its uncommitted changes. Ignored files do not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline(Digest);

/// The uncommitted changes that a direct job would find in a source.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct UncommittedChanges {
    pub baseline: Baseline,
    /// The uncommitted paths, in the format of `git status --short`.
    pub lines: Vec<String>,
}

/// Inspects a source for a direct job. Refuses a source in which no such job can run.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn uncommitted_changes(
    cx: &Context,
    repository: &Repository,
) -> Result<UncommittedChanges> {
    let refuse = |why: &str| {
        let message = format!("no job can run directly in {}: {why}", repository.root().display());
        Err(Error::usage(Code::NotDirect, message).hint(hint!["leave ", Flag::Direct, " out"]))
    };
    let Some(root) = &repository.work_tree else {
        return refuse("it is a bare repository, which has no files");
    };
    if is_tree(&cx.git, repository)? {
        return refuse("it is one of Withy's trees");
    }
    if cx.home.path().starts_with(root) {
        return refuse("Withy's home is inside it");
    }
    let git = cx.git.in_dir(root);
    let git_data = GitData::discover(&git, &repository.common_dir)?;
    let dir = Dir::open(root).at("open", root)?;
    let inspection = Checkout { git, git_data: &git_data, dir: &dir }.inspect(&cx.home)?;
    let lines = inspection.status.dirty.iter().map(describe).collect();
    Ok(UncommittedChanges { baseline: Baseline::of(&inspection, &dir)?, lines })
}

impl Baseline {
    pub(crate) fn of(inspection: &Inspection, root: &Dir) -> Result<Self> {
        let mut entries = Vec::new();
        for dirty in &inspection.status.dirty {
            inspection.git.cancel().check()?;
            let content = content(root, &dirty.path).at("read", dirty.path.as_path())?;
            entries.push((describe(dirty), &dirty.index, content));
        }
        Digest::of_value(&(&inspection.status.head, entries))
            .map(Self)
            .cannot("record the source's state")
    }
}

fn content(root: &Dir, path: &[u8]) -> io::Result<Option<(u32, Digest)>> {
    let (Some(stat), (directory, name)) = (root.stat_path(path)?, split_path(path)) else {
        return Ok(None);
    };
    let digest = match stat.kind {
        Kind::File if stat.mode & 0o400 != 0 => {
            Digest::of(root.descend(directory)?.open_file(name)?)
        }
        Kind::Link => Digest::of(&root.descend(directory)?.read_link(name)?[..]),
        _ => Digest::of(io::empty()),
    };
    Ok(Some((stat.mode, digest?)))
}

fn describe(dirty: &Dirty) -> String {
    let staged = match (&dirty.head, &dirty.index) {
        (head, index) if head == index => ' ',
        (None, _) => 'A',
        (_, None) => 'D',
        _ => 'M',
    };
    let [staged, unstaged] = match dirty.worktree {
        Worktree::Untracked | Worktree::Repository => ['?'; 2],
        Worktree::Unmerged => ['U'; 2],
        Worktree::Deleted => [staged, 'D'],
        Worktree::Same if !dirty.has_work_inside => [staged, ' '],
        Worktree::Same | Worktree::Changed => [staged, 'M'],
    };
    format!("{staged}{unstaged} {}", dirty.path)
}
