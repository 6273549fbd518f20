//! Inspecting a checkout (a tree or a source) without changing its files or its index.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use withy_git::{Dirty, Git, Status, Worktree};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, LogFailure, Timestamps};

use super::admin_dir::TOKEN_FILE;
use super::git_data::GitData;
use super::unfiltered::Unfiltered;
use crate::base::{Code, Error, Home, IoContext, Result, Scratch, files};

/// Larger untracked files are committed only after an explicit `git add`, because a commit is
/// permanent.
pub(crate) const MAX_UNTRACKED_BYTES: u64 = 10 << 20;

/// A working directory, and the git handle that operates on it.
#[derive(Debug)]
pub(crate) struct Checkout<'a> {
    pub(crate) git: Git,
    pub(crate) git_data: &'a GitData,
    pub(crate) dir: &'a Dir,
}

/// The status of a checkout, including edits that index flags hide from `git status`.
#[derive(Debug)]
pub(crate) struct Inspection {
    pub(crate) status: Status,
    /// Paths whose edits the checkout's own index may hide.
    pub(crate) revealed: Vec<Bytes>,
    /// The untracked files that exceed [`MAX_UNTRACKED_BYTES`].
    pub(crate) large: Vec<Bytes>,
    /// The changed files that cannot be staged.
    pub(crate) unfiltered: Unfiltered,
    /// A git handle that uses a private copy of the index, which callers may modify.
    pub(crate) git: Git,
    pub(crate) scratch: Scratch,
}

impl Checkout<'_> {
    /// Reads the checkout's status, using a copy of its index.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn inspect(&self, home: &Home) -> Result<Inspection> {
        let scratch = home.scratch()?;
        let index = scratch.join("index");
        let git = self.with_index_copy(&index)?;
        let reads_all = self.dir.timestamps() == Timestamps::InMemory;
        if reads_all {
            // Git rereads every file that is newer than its index, so make the index old.
            let age = |file: File| file.set_modified(UNIX_EPOCH + Duration::from_secs(1));
            files::if_present(withy_os::file::open(&index).and_then(age)).at("write", &index)?;
        }
        let mut revealed = Vec::new();
        for entry in git.hidden_entries()? {
            let is_there = || self.dir.stat_path(&entry.path).at("read", entry.path.as_path());
            if !entry.may_be_absent || is_there()?.is_some() {
                revealed.push(entry.path);
            }
        }
        git.unhide(&revealed.iter().map(|path| &path[..]).collect::<Vec<_>>())?;
        // A job may have written the config of a tree's submodules.
        let status =
            if self.is_tree() { git.without_submodule_filters()?.status() } else { git.status() }?;
        let (large, unfiltered) = Default::default();
        let mut inspection = Inspection { status, revealed, large, unfiltered, git, scratch };
        if reads_all {
            let changed = inspection.paths(|dirty| dirty.worktree == Worktree::Changed);
            inspection.revealed.extend(changed);
        }
        inspection.large = inspection
            .paths(|dirty| dirty.worktree == Worktree::Untracked && self.is_large(&dirty.path));
        inspection.unfiltered = self.unfiltered(&inspection.paths(|dirty| {
            matches!(dirty.worktree, Worktree::Changed | Worktree::Unmerged | Worktree::Untracked)
        }))?;
        Ok(inspection)
    }

    /// Finds the `paths` that need a filter which only the turns of this tree have.
    pub(crate) fn unfiltered(&self, paths: &[Bytes]) -> Result<Unfiltered> {
        Unfiltered::among(paths, &self.git, self.git_data.git_dir())
    }

    fn is_tree(&self) -> bool {
        self.git.stood_in_for().is_some() || self.git_data.git_dir().join(TOKEN_FILE).exists()
    }

    /// Refuses if another git process has locked the index.
    pub(crate) fn require_unlocked_index(&self) -> Result<()> {
        if files::exists(&self.git_data.index_lock())? {
            return Err(self.index_locked_error());
        }
        Ok(())
    }

    pub(crate) fn index_locked_error(&self) -> Error {
        let lock = self.git_data.index_lock();
        Error::refused(Code::SourceBusy, format!("{} exists", lock.display()))
            .hint("wait for the other git process, or remove that file if there is none")
    }

    fn is_large(&self, path: &[u8]) -> bool {
        let stat =
            self.dir.stat_path(path).or_debug("cannot read an untracked file's size").flatten();
        stat.is_some_and(|stat| stat.kind == Kind::File && stat.size > MAX_UNTRACKED_BYTES)
    }

    /// Copies the index to `copy`, and returns a git handle that uses the copy.
    pub(crate) fn with_index_copy(&self, copy: &Path) -> Result<Git> {
        let index = self.git_data.index();
        // Git treats a missing index as an empty one.
        files::if_present(files::copy_with_time(&index, copy)).at("copy", &index)?;
        Ok(self.git.with_index(copy))
    }
}

impl Inspection {
    /// Returns the dirty paths for which `which` is true.
    pub(crate) fn paths(&self, which: impl Fn(&Dirty) -> bool) -> Vec<Bytes> {
        self.status
            .dirty
            .iter()
            .filter(|dirty| which(dirty))
            .map(|dirty| dirty.path.clone())
            .collect()
    }

    /// Stages the working files in the index of `git`, except untracked ones that `is_wanted`
    /// rejects. Nested repositories are skipped: git would store only a dangling commit id.
    pub(crate) fn stage(&self, git: &Git, is_wanted: impl Fn(&Bytes) -> bool) -> Result<()> {
        let mut present = Vec::new();
        let mut absent = Vec::new();
        for dirty in &self.status.dirty {
            match dirty.worktree {
                Worktree::Changed | Worktree::Untracked
                    if self.unfiltered.contains(&dirty.path) => {}
                Worktree::Changed | Worktree::Unmerged => present.push(&dirty.path[..]),
                Worktree::Untracked if is_wanted(&dirty.path) => present.push(&dirty.path[..]),
                Worktree::Deleted => absent.push(&dirty.path[..]),
                _ => {}
            }
        }
        Ok(git.stage(&present, &absent)?)
    }

    /// Returns the entries whose staged content is in neither HEAD nor the working file.
    pub(crate) fn only_staged(&self) -> Vec<&Dirty> {
        let dirty = &self.status.dirty;
        // A file that was moved keeps its content in HEAD under the old path.
        let in_head: HashSet<_> =
            dirty.iter().filter_map(|dirty| Some(&dirty.head.as_ref()?.oid)).collect();
        let is_only_staged = |dirty: &&Dirty| {
            matches!(dirty.worktree, Worktree::Changed | Worktree::Deleted)
                && !self.unfiltered.contains(&dirty.path)
                && dirty.index.as_ref().is_some_and(|entry| !in_head.contains(&entry.oid))
        };
        dirty.iter().filter(is_only_staged).collect()
    }

    /// Returns a note for each piece of [`Self::unstageable`] work in a tree.
    pub(crate) fn left_out(&self) -> Vec<String> {
        self.unstageable().map(|what| format!("left out, and still in the tree: {what}")).collect()
    }

    /// Describes the work that no commit of this repository can hold.
    pub(crate) fn unstageable(&self) -> impl Iterator<Item = String> {
        let nested = self.status.dirty.iter().filter_map(|dirty| match dirty.worktree {
            Worktree::Repository => Some(format!("{} is a repository of its own", dirty.path)),
            _ if dirty.has_work_inside => {
                Some(format!("the submodule {} has uncommitted changes", dirty.path))
            }
            _ => None,
        });
        nested.chain(self.unfiltered.describe()).chain(self.status.read_error.clone())
    }
}
