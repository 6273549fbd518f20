//! Operations on trees.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use withy_os::Exit;
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{
    Applied, Checkpoint, Collection, Created, Diff, Error, Expected, Exported, Fingerprint,
    Ignored, Landing, Preview, Publication, RemoveOptions, Removed, Restored, Result, Snapshot,
    Warmed,
};

use super::Service;
use crate::model::Placement;
use crate::remote::job;
use crate::work::apply::{self, NewApply};
use crate::work::pull_request::{self, NewPullRequest, PullRequest};
use crate::work::restore::{self, RestoreOptions};
use crate::work::sync::{self, NewSync, SyncReport};
use crate::work::{adopt, create, exec, remove};

impl Service {
    pub fn snapshot(&self, tree: &TreeRecord, ignored: Ignored) -> Result<Snapshot> {
        restore::snapshot(&self.cx, tree, ignored)
    }

    /// What [`Self::remove`] would do, and why it would refuse, if it would.
    pub fn preview_removal(
        &self,
        tree: &TreeRecord,
        removal: &RemoveOptions<'_>,
    ) -> Result<(Preview, Option<Error>)> {
        remove::preview_removal(&self.cx, tree, removal)
    }

    /// Changes with what a removal would take, and with whether a discard would push.
    pub fn removal_fingerprint(&self, tree: &TreeRecord) -> Result<Fingerprint> {
        remove::removal_fingerprint(&self.cx, tree)
    }

    /// Removes a tree.
    pub fn remove(&self, tree: &TreeRecord, removal: &RemoveOptions<'_>) -> Result<Removed> {
        remove::remove(&self.cx, tree, removal)
    }

    /// Like [`Self::remove`], if its [fingerprint](Self::removal_fingerprint) is `expected`.
    pub fn remove_expected(
        &self,
        tree: &TreeRecord,
        removal: &RemoveOptions<'_>,
        expected: &Expected,
    ) -> Result<Removed> {
        remove::remove_expected(&self.cx, tree, removal, expected)
    }

    /// Restores a removed tree, rewinds a live one, or forks one.
    pub fn restore(
        &self,
        tree: &TreeRecord,
        options: &RestoreOptions,
        say: impl Fn(&str),
    ) -> Result<Restored> {
        restore::restore(&self.cx, tree, options, say)
    }

    /// Writes a snapshot of `tree` to the directory `to`, even if the tree's repository is gone.
    pub fn export(&self, tree: &TreeRecord, snapshot: Option<&Id>, to: &Path) -> Result<Exported> {
        restore::export(&self.cx, tree, snapshot, to)
    }

    /// Excludes a tree from `gc` and `close`, or includes it again.
    pub fn hold(&self, tree: &TreeRecord, held: bool) -> Result<()> {
        remove::hold(&self.cx, tree, held)
    }

    /// Finds what is due for collection, and if `act`, removes it.
    pub fn collect(&self, act: bool) -> Result<Collection> {
        remove::collect(&self.cx, act)
    }

    /// Removes what is due, or refuses if that is more than `expected`.
    pub fn collect_expected(&self, expected: &Expected) -> Result<Collection> {
        remove::collect_expected(&self.cx, expected)
    }

    pub fn forget(&self, tree: &TreeRecord) -> Result<()> {
        remove::forget(&self.cx, tree)
    }

    /// Like [`Self::forget`], but first deletes the snapshots of a removed tree.
    pub fn forget_by_force(&self, tree: &TreeRecord) -> Result<()> {
        remove::forget_by_force(&self.cx, tree)
    }

    /// Whether discarding `tree` means closing it.
    pub fn discard_closes(&self, tree: &TreeRecord) -> bool {
        remove::discard_closes(&self.cx.config, tree)
    }

    /// What [`Self::close`] would publish.
    pub fn preview_close(&self, tree: &TreeRecord) -> Result<Publication> {
        remove::preview_close(&self.cx, tree)
    }

    pub fn close(&self, tree: &TreeRecord) -> Result<(Publication, Removed)> {
        remove::close(&self.cx, tree)
    }

    /// Like [`Self::close`], if its [fingerprint](Self::removal_fingerprint) is `expected`.
    pub fn close_expected(
        &self,
        tree: &TreeRecord,
        expected: &Expected,
    ) -> Result<(Publication, Removed)> {
        remove::close_expected(&self.cx, tree, expected)
    }

    /// The trees of jobs that have been idle for long enough to be closed.
    pub fn idle_for_close(&self) -> Result<Vec<TreeRecord>> {
        remove::idle_for_close(&self.cx)
    }

    pub fn require_close(&self) -> Result<()> {
        remove::require_close(&self.cx)
    }

    /// Creates a manual tree.
    pub fn create(&self, placement: &Placement, say: impl Fn(&str)) -> Result<Created> {
        create::create(&self.cx, placement, say)
    }

    /// Builds the spares of the caller's repository, and waits for them.
    pub fn warm(&self) -> Result<Warmed> {
        create::warm(&self.cx)
    }

    /// Turns the linked worktree at `path` into a manual tree.
    pub fn adopt(
        &self,
        path: &Path,
        name: Option<&Name>,
        base: Option<&str>,
    ) -> Result<TreeRecord> {
        adopt::adopt(&self.cx, path, name, base)
    }

    /// Resolves `word`, which may be an agent's name, to a program.
    pub fn program_to_open(&self, word: &OsStr) -> Result<OsString> {
        exec::program_to_open(&self.cx, word)
    }

    /// Pushes a tree's work, and opens or updates its pull request.
    pub fn pull_request(
        &self,
        tree: &TreeRecord,
        new: &NewPullRequest,
    ) -> Result<Option<PullRequest>> {
        pull_request::pull_request(&self.cx, tree, new)
    }

    /// The names of the hosts in the config.
    pub fn hosts(&self) -> Vec<&str> {
        job::hosts(&self.cx.config)
    }

    /// All changes of a tree.
    pub fn diff(&self, tree: &TreeRecord) -> Result<Diff> {
        job::diff(&self.cx, tree)
    }

    /// Merges the source's current HEAD into a tree, and makes that its base.
    pub fn sync(&self, tree: &TreeRecord, new: &NewSync) -> Result<SyncReport> {
        sync::sync(&self.cx, tree, new)
    }

    /// Waits for the agent that was handed the conflicts of `report`, and updates its outcome.
    pub fn await_sync(&self, tree: &TreeRecord, report: &mut SyncReport) -> Result<()> {
        sync::await_sync(&self.cx, tree, report)
    }

    /// Runs a program in a tree, on the caller's terminal.
    pub fn exec(&self, tree: &TreeRecord, program: &OsStr, args: &[OsString]) -> Result<Exit> {
        exec::exec(&self.cx, tree, program, args)
    }

    pub fn checkpoint(&self, tree: &TreeRecord) -> Result<Checkpoint> {
        apply::checkpoint(&self.cx, tree)
    }

    pub fn apply(&self, tree: &TreeRecord, new: &NewApply) -> Result<Applied> {
        apply::apply(&self.cx, tree, new)
    }

    pub fn undo_apply(&self, tree: &TreeRecord) -> Result<Landing> {
        apply::undo_apply(&self.cx, tree)
    }

    /// Like [`Self::undo_apply`], if its [fingerprint](Self::undo_fingerprint) is `expected`.
    pub fn undo_expected(&self, tree: &TreeRecord, expected: &Expected) -> Result<Landing> {
        apply::undo_expected(&self.cx, tree, expected)
    }

    /// Changes with each apply and undo, and with each turn of a direct job.
    pub fn undo_fingerprint(&self, tree: &TreeRecord) -> Result<Fingerprint> {
        self.cx.trees.undo_fingerprint(tree)
    }
}
