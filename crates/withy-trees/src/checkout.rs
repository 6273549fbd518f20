//! Looking at a checkout, a tree or a source, without changing it or its index.

use std::collections::HashSet;
use std::path::Path;

use withy_git::{Dirty, Git, Status, Worktree};
use withy_os::Dir;
use withy_os::raw::Bytes;

use crate::home::Scratch;
use crate::{Context, Home, Result, files};

/// A folder of working files, and the git that belongs to it.
#[derive(Debug)]
pub(crate) struct Checkout<'a> {
    pub(crate) git: Git,
    pub(crate) git_dir: &'a Path,
    pub(crate) dir: &'a Dir,
}

/// The true state of a checkout, with edits that flags hide from `git status`.
#[derive(Debug)]
pub(crate) struct Survey {
    pub(crate) status: Status,
    /// The paths that were hidden.
    pub(crate) revealed: Vec<Bytes>,
    /// Git with a copy of the index, which may be changed freely.
    pub(crate) git: Git,
    pub(crate) scratch: Scratch,
}

impl Checkout<'_> {
    pub(crate) fn survey(&self, home: &Home) -> Result<Survey> {
        let scratch = home.scratch()?;
        let git = self.with_index_copy(&scratch.join("index"))?;
        let mut revealed = Vec::new();
        for entry in git.hidden_entries()? {
            let is_there = || self.dir.stat_path(&entry.path).at("read", entry.path.as_path());
            if !entry.may_be_absent || is_there()?.is_some() {
                revealed.push(entry.path);
            }
        }
        git.reveal(&revealed.iter().map(|path| &path[..]).collect::<Vec<_>>())?;
        Ok(Survey { status: git.status()?, revealed, git, scratch })
    }

    /// Copies the index to `copy`, and gives the git that uses the copy.
    pub(crate) fn with_index_copy(&self, copy: &Path) -> Result<Git> {
        let index = self.git_dir.join("index");
        // Git takes a missing index for an empty one.
        files::if_present(files::copy_with_time(&index, copy)).at("copy", &index)?;
        Ok(self.git.with_index(copy))
    }
}

impl Survey {
    pub(crate) fn paths(&self, which: impl Fn(&Dirty) -> bool) -> Vec<Bytes> {
        self.status
            .dirty
            .iter()
            .filter(|dirty| which(dirty))
            .map(|dirty| dirty.path.clone())
            .collect()
    }

    /// Makes the index of `git` match the working files, leaving out the untracked ones that
    /// `is_wanted` rejects. Nested repositories stay out: git would store only a dangling id.
    pub(crate) fn stage(&self, git: &Git, is_wanted: impl Fn(&Bytes) -> bool) -> Result<()> {
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        for dirty in &self.status.dirty {
            match dirty.worktree {
                Worktree::Changed | Worktree::Unmerged => present.push(&dirty.path[..]),
                Worktree::Untracked if is_wanted(&dirty.path) => present.push(&dirty.path[..]),
                Worktree::Deleted => absent.push(&dirty.path[..]),
                _ => {}
            }
        }
        Ok(git.stage(&present, &absent)?)
    }

    /// The entries whose staged content is in neither HEAD nor the working file.
    pub(crate) fn only_staged(&self) -> Vec<&Dirty> {
        let dirty = &self.status.dirty;
        // A file that was moved keeps its content in HEAD under the old path.
        let in_head: HashSet<_> =
            dirty.iter().filter_map(|dirty| Some(&dirty.head.as_ref()?.oid)).collect();
        let is_only_staged = |dirty: &&Dirty| {
            matches!(dirty.worktree, Worktree::Changed | Worktree::Deleted)
                && dirty.index.as_ref().is_some_and(|entry| !in_head.contains(&entry.oid))
        };
        dirty.iter().filter(is_only_staged).collect()
    }

    /// Says what is [`Self::unstageable`] in a tree.
    pub(crate) fn left_out(&self) -> Vec<String> {
        self.unstageable().map(|what| format!("left out, and still in the tree: {what}")).collect()
    }

    /// Work that no commit of this repository can hold, as sentences.
    pub(crate) fn unstageable(&self) -> impl Iterator<Item = String> {
        let nested = self.status.dirty.iter().filter_map(|dirty| match dirty.worktree {
            Worktree::Repository => Some(format!("{} is a repository of its own", dirty.path)),
            _ if dirty.has_work_inside => {
                Some(format!("the submodule {} has uncommitted changes", dirty.path))
            }
            _ => None,
        });
        nested.chain(self.status.blind_spot.clone())
    }
}

/// A few of `paths`, for use inside a sentence.
pub fn some_of<'a>(paths: impl IntoIterator<Item = &'a Bytes>) -> String {
    let mut paths = paths.into_iter();
    let shown: Vec<_> = paths.by_ref().take(3).map(Bytes::to_string).collect();
    match paths.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
