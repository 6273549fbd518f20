//! Running the pre-commit hook in the source, and taking in what a formatter makes of the work.
//!
//! A formatter sees the working files, which may also hold the user's uncommitted changes. Those
//! must stay out of the commit, even if the hook stages them.

use std::collections::BTreeSet;

use withy_git::{Git, Merge, Oid};
use withy_os::raw::Bytes;

use crate::base::{Home, IoContext, Result};
use crate::inspect::{differing, take_files};
use crate::ops::landing::{LockedCheckout, MAX_HOOK_RUNS, Plan};
use crate::ops::swap::file_at;

/// The pre-commit hook of one apply.
pub(super) struct PreCommit<'a> {
    pub(super) home: &'a Home,
    pub(super) locked: &'a LockedCheckout,
    /// With the index of the commit.
    pub(super) git: &'a Git,
    pub(super) plan: &'a Plan,
}

impl PreCommit<'_> {
    /// Calls `run` until it passes and leaves no edits. The index starts with the git tree `files`.
    /// Returns the one that has passed, which the index then holds.
    pub(super) fn pass(&self, files: &Oid, run: impl Fn() -> withy_git::Result<()>) -> Result<Oid> {
        let Self { home, git, plan, .. } = *self;
        let mut files = files.clone();
        let mut working = plan.working.after.clone();
        let users = differing(git, &files, &working)?;
        let mut runs = 0;
        loop {
            let rejection = match run() {
                Ok(()) => None,
                Err(rejection @ withy_git::Error::Failed { .. }) => Some(rejection),
                Err(error) => return Err(error.into()),
            };
            runs += 1;
            let staged =
                take_files(home, git, &git.write_tree()?, &files, |it| users.contains(it))?;
            let now = self.with_edits(&working, &staged)?;
            let touched = differing(git, &working, &now)?;
            let edited = take_files(home, git, &staged, &now, |it| touched.contains(it))?;
            let shared = self.without_users(&users, &files, &working, &now)?;
            let kept = shared.as_ref().unwrap_or(&files);
            let edited = take_files(home, git, &edited, kept, |it| users.contains(it))?;

            let is_last = runs == MAX_HOOK_RUNS;
            match rejection {
                None if is_last || edited == staged => {
                    git.reset_index(&staged)?;
                    return Ok(staged);
                }
                Some(rejection) if is_last || shared.is_none() || edited == files => {
                    return Err(rejection.into());
                }
                _ => (files, working) = (edited, now),
            }
            git.reset_index(&files)?;
            git.refresh_index()?;
        }
    }

    /// Returns the git tree `working`, with the files that `staged` changes as they are now.
    fn with_edits(&self, working: &Oid, staged: &Oid) -> Result<Oid> {
        let mut paths = Vec::new();
        for change in self.git.changes(self.plan.head_commit()?, staged)? {
            let file = file_at(&self.locked.dir, &change.path).at("read", change.path.as_path())?;
            paths.extend(file.and(change.after).map(|_| change.path));
        }
        let scratch = self.home.scratch()?;
        let git = self.git.with_index(&scratch.join("index"));
        git.read_tree(working)?;
        git.stage(&paths.iter().map(|path| &path[..]).collect::<Vec<_>>(), &[])?;
        Ok(git.write_tree()?)
    }

    /// Returns the git tree `files` with the edits from `before` to `after` at the paths where the
    /// user has changes too, or `None` if they cannot be told from those.
    fn without_users(
        &self,
        users: &BTreeSet<Bytes>,
        files: &Oid,
        before: &Oid,
        after: &Oid,
    ) -> Result<Option<Oid>> {
        let git = self.git;
        let after = take_files(self.home, git, before, after, |path| users.contains(path))?;
        let Merge::Clean(edited) = git.merge_trees(before, files, &after)? else { return Ok(None) };
        // A line of the user's that was moved merges cleanly too, and is then there twice.
        let is_apart = git.merge_trees(files, before, &edited)? == Merge::Clean(after);
        Ok(is_apart.then_some(edited))
    }
}
