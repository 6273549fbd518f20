//! Looking at a checkout, a tree or a source, without changing it or its index.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use withy_git::{Dirty, Git, Status, Worktree};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, LogFailure, Timestamps};

use crate::home::Scratch;
use crate::{Home, IoContext, Result, files};

/// A larger file goes into git only if someone adds it: what is committed stays for good.
pub(crate) const MAX_UNTRACKED_BYTES: u64 = 10 << 20;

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
    /// The paths whose edits the checkout's own index may hide.
    pub(crate) revealed: Vec<Bytes>,
    /// The untracked files that exceed [`MAX_UNTRACKED_BYTES`].
    pub(crate) large: Vec<Bytes>,
    /// Git with a copy of the index, which may be changed freely.
    pub(crate) git: Git,
    pub(crate) scratch: Scratch,
}

impl Checkout<'_> {
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn survey(&self, home: &Home) -> Result<Survey> {
        let scratch = home.scratch()?;
        let index = scratch.join("index");
        let git = self.with_index_copy(&index)?;
        let reads_all = self.dir.timestamps() == Timestamps::InMemory;
        if reads_all {
            // Git reads each file that is younger than its index.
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
        git.reveal(&revealed.iter().map(|path| &path[..]).collect::<Vec<_>>())?;
        let mut survey =
            Survey { status: git.status()?, revealed, large: Vec::new(), git, scratch };
        if reads_all {
            let changed = survey.paths(|dirty| dirty.worktree == Worktree::Changed);
            survey.revealed.extend(changed);
        }
        survey.large = survey
            .paths(|dirty| dirty.worktree == Worktree::Untracked && self.is_large(&dirty.path));
        Ok(survey)
    }

    fn is_large(&self, path: &[u8]) -> bool {
        let stat =
            self.dir.stat_path(path).or_debug("cannot read an untracked file's size").flatten();
        stat.is_some_and(|stat| stat.kind == Kind::File && stat.size > MAX_UNTRACKED_BYTES)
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
