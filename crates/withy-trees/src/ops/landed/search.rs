//! Finding the commit with which a branch got a change.
//!
//! Ancestry misses a squash or a rebase, so content decides: a commit has a change if merging the
//! change into it does nothing. Once there, the change stays landed through later edits of the same
//! lines, until a commit lacks all of it again.

use withy_git::{Git, Merge, Oid};
use withy_os::raw::Bytes;

use crate::base::Result;

/// The commits that touch these few of a change's files are the candidates.
const MAX_PATHS: usize = 64;
/// A landing is among the first commits to touch them, and a revert among the next.
const MAX_COMMITS_TRIED: usize = 100;

/// A change from one git tree to another, which is not empty.
pub(super) struct Change<'a> {
    git: &'a Git,
    pub(super) paths: Vec<Bytes>,
    forward: Patch,
    reverse: Patch,
}

/// A change as two commits, which is how git merges it.
struct Patch {
    from: Oid,
    to: Oid,
}

impl<'a> Change<'a> {
    /// Returns `None` if the two commits or git trees have the same files.
    pub(super) fn new(git: &'a Git, from: &Oid, to: &Oid) -> Result<Option<Self>> {
        let paths: Vec<_> = git.changes(from, to)?.into_iter().map(|change| change.path).collect();
        if paths.is_empty() {
            return Ok(None);
        }
        let (from, to) = (git.tree_of(from)?, git.tree_of(to)?);
        let (forward, reverse) = (Patch::new(git, &from, &to)?, Patch::new(git, &to, &from)?);
        Ok(Some(Self { git, paths, forward, reverse }))
    }

    /// Returns what `commit` has changed from its first parent.
    pub(super) fn of_commit(git: &'a Git, commit: &Oid) -> Result<Option<Self>> {
        let Some(parent) = git.summary(commit)?.parents.into_iter().next() else { return Ok(None) };
        Self::new(git, &parent, commit)
    }

    /// Returns the commit as which `tip` has this change, given `landed`, the answer for `since`.
    pub(super) fn follow(
        &self,
        since: &Oid,
        mut landed: Option<Oid>,
        tip: &Oid,
    ) -> Result<Option<Oid>> {
        let paths = &self.paths[..self.paths.len().min(MAX_PATHS)];
        let mut commits = self.git.first_parents(since, tip, paths)?;
        commits.truncate(MAX_COMMITS_TRIED);
        for commit in &commits {
            if landed.is_none() {
                landed = self.forward.is_in(self.git, commit)?.then(|| commit.clone());
            } else if self.reverse.is_in(self.git, commit)? {
                landed = None;
            }
        }
        let last_tried = commits.last().unwrap_or(since);
        if last_tried == tip {
            return Ok(landed);
        }
        match landed {
            Some(_) if self.reverse.is_in(self.git, tip)? => Ok(None),
            // It came later than those, or into a file that has been renamed.
            None if self.forward.is_in(self.git, tip)? => self.bisect(last_tried, tip).map(Some),
            landed => Ok(landed),
        }
    }

    /// Finds the first commit after `since` that has this change, as `tip` does.
    fn bisect(&self, since: &Oid, tip: &Oid) -> Result<Oid> {
        let commits = self.git.first_parents(since, tip, &[])?;
        let (mut found, mut open) = (tip, &commits[..]);
        while let Some(middle) = open.get(open.len() / 2) {
            if self.forward.is_in(self.git, middle)? {
                (found, open) = (middle, &open[..open.len() / 2]);
            } else {
                open = &open[open.len() / 2 + 1..];
            }
        }
        Ok(found.clone())
    }
}

impl Patch {
    fn new(git: &Git, from: &Oid, to: &Oid) -> Result<Self> {
        let from = git.internal_commit(from, &[])?;
        Ok(Self { to: git.internal_commit(to, &[&from])?, from })
    }

    fn is_in(&self, git: &Git, commit: &Oid) -> Result<bool> {
        let files = git.tree_of(commit)?;
        let ours = git.internal_commit(&files, &[&self.from])?;
        Ok(git.merge_commits(&ours, &self.to)? == Merge::Clean(files))
    }
}
