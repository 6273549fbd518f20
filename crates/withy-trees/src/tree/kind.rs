//! The two kinds of tree, and the rules by which shared code treats them differently.
//!
//! [`TreeKind::of`] is the only place that tells them apart. Whole operations that differ are in
//! `ops::kind`. Code that only serves worktrees takes an `Owned`, which no direct job can produce.

use std::path::{Path, PathBuf};

use withy_store::{TreeRecord, TreeState};

use crate::base::{Code, Error, Flag, Result, Verb, hint};

/// Where the files of a tree are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TreeKind {
    /// In a git worktree that Withy owns.
    Worktree,
    /// In the source itself. Withy owns only the record, and never moves or deletes the files.
    Direct,
}

/// How snapshots and the watch treat one kind of tree.
#[derive(Debug)]
pub(crate) struct Rules {
    /// Its job may change the source's HEAD, current branch and index. The watch does not report
    /// that, and a backup cannot rely on that branch to keep any commit.
    pub(crate) changes_source_head: bool,
    /// Withy installs its dependencies, and so knows which of their files were edited since.
    pub(crate) records_installs: bool,
    /// Snapshots also save the objects that nested repositories borrow from the repository.
    pub(crate) saves_borrowed_objects: bool,
    /// If a backup fails, refs may keep its staged content instead. That is never allowed for the
    /// user's own, which `git push --mirror` would publish.
    pub(crate) may_pin_staged: bool,
    /// It has the files by which a linked worktree finds its repository. Otherwise its snapshots
    /// add them, so that they can be forked.
    pub(crate) has_worktree_links: bool,
}

impl TreeKind {
    pub fn of(record: &TreeRecord) -> Self {
        if record.is_direct() { Self::Direct } else { Self::Worktree }
    }

    pub(crate) fn rules(self) -> Rules {
        match self {
            Self::Worktree => Rules {
                changes_source_head: false,
                records_installs: true,
                saves_borrowed_objects: true,
                may_pin_staged: true,
                has_worktree_links: true,
            },
            Self::Direct => Rules {
                changes_source_head: true,
                records_installs: false,
                saves_borrowed_objects: false,
                may_pin_staged: false,
                has_worktree_links: false,
            },
        }
    }

    /// Returns the directory that a job works in, given its source and the path for a worktree.
    pub(crate) fn work_dir(self, source: &Path, worktree: PathBuf) -> PathBuf {
        match self {
            Self::Worktree => worktree,
            Self::Direct => source.into(),
        }
    }
}

/// Returns the path of a tree's own worktree, whether or not it exists. A direct job has none.
pub fn worktree_path(record: &TreeRecord) -> Option<&Path> {
    match TreeKind::of(record) {
        TreeKind::Worktree => Some(&record.path),
        TreeKind::Direct => None,
    }
}

/// Returns those of `records` whose path is a worktree of their own.
pub(crate) fn worktrees(records: &[TreeRecord]) -> impl Iterator<Item = &TreeRecord> {
    records.iter().filter(|record| worktree_path(record).is_some())
}

/// Returns the error for an operation that needs a worktree.
pub(crate) fn no_tree_error(record: &TreeRecord) -> Error {
    let message =
        format!("{} works in {} itself, and has no tree", record.name, record.source.display());
    let undo = Verb::Apply.on(record.handle()).with(Flag::Undo);
    Error::refused(Code::Direct, message).hint(hint!["use git there; ", undo, " undoes its work"])
}

/// Refuses a tree that is pending, incomplete or removed.
pub(crate) fn require_created(record: &TreeRecord) -> Result<()> {
    let handle = record.handle();
    let (code, what, hint) = match (TreeKind::of(record), record.state) {
        (TreeKind::Direct, TreeState::Pending | TreeState::Incomplete) => (
            Code::NotReady,
            "has not started to work in its source".into(),
            hint![Verb::Show.on(handle), " shows its status"],
        ),
        (_, TreeState::Pending) => {
            (Code::NotReady, "is still being created".into(), hint!["try again in a moment"])
        }
        (_, TreeState::Incomplete) => (
            Code::Incomplete,
            "was never finished".into(),
            hint!["run ", Verb::Rm.on(handle), " to save and remove what is there"],
        ),
        (_, state) if state.is_gone() => (
            Code::Removed,
            format!("has been {}", state.as_str()),
            hint!["run ", Verb::Restore.on(handle), " to bring it back"],
        ),
        _ => return Ok(()),
    };
    Err(Error::refused(code, format!("{} {what}", record.name)).hint(hint))
}
