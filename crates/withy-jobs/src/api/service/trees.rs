//! Operations on trees.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use withy_os::Exit;
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{Created, Destination, Exported, Fingerprint, InRepo, Result, Warmed};

use super::Service;
use crate::api::apply::{self, ApplyResponse, CheckpointResponse, UndoRequest, UndoState};
use crate::api::diff::{self, DiffRequest, DiffResponse};
use crate::api::remove::{
    self as removal, ForgetRequest, PushedRef, RemovalPreview, RemoveRequest, RemoveResponse,
};
use crate::api::snapshot::{self, RestoreResponse, SnapshotEntry, SnapshotList, SnapshotRequest};
use crate::api::trees::{self, CreateRequest};
use crate::model::{LandPlan, LandResult};
use crate::query::paths::PathFilter;
use crate::work::apply::ApplyRequest;
use crate::work::land::{self, LandProgress, LandRequest};
use crate::work::message::{self, Editor};
use crate::work::pull_request::{PrRequest, PullRequest};
use crate::work::restore::{self, RestoreRequest};
use crate::work::sync::{self, SyncReport, SyncRequest};
use crate::work::{adopt, create, exec, remove};

impl Service {
    /// Saves a tree's current state.
    pub fn snapshot(&self, tree: &TreeRecord, request: SnapshotRequest) -> Result<SnapshotEntry> {
        snapshot::snapshot(&self.cx, tree, request)
    }

    /// Lists the snapshots of `tree`, or else those of all trees.
    pub fn snapshots(&self, tree: Option<&TreeRecord>) -> Result<SnapshotList> {
        snapshot::snapshots(&self.cx, tree)
    }

    /// What [`Self::remove`] would do, and why it would refuse, if it would.
    pub fn preview_removal(
        &self,
        tree: &TreeRecord,
        request: &RemoveRequest<'_>,
    ) -> Result<RemovalPreview> {
        removal::preview_removal(&self.cx, tree, request)
    }

    /// Changes with what a removal would take, and with whether a discard would push.
    pub fn removal_fingerprint(&self, tree: &TreeRecord) -> Result<Fingerprint> {
        remove::removal_fingerprint(&self.cx, tree)
    }

    /// The trees that have landed and may be removed, in the repository that contains `dir` or else
    /// in the caller's.
    pub fn landed_trees(&self, dir: Option<&Path>) -> Result<Vec<TreeRecord>> {
        remove::landed_trees(&self.cx, dir)
    }

    /// Removes or discards a tree.
    pub fn remove(&self, tree: &TreeRecord, request: &RemoveRequest<'_>) -> Result<RemoveResponse> {
        removal::remove(&self.cx, tree, request)
    }

    /// Restores a removed tree, rewinds a live one, or forks one.
    pub fn restore(
        &self,
        tree: &TreeRecord,
        request: &RestoreRequest,
        progress: impl Fn(&str),
    ) -> Result<RestoreResponse> {
        snapshot::restore(&self.cx, tree, request, progress)
    }

    /// Writes a snapshot of `tree` to the directory `to`, even if the tree's repository is gone.
    pub fn export(&self, tree: &TreeRecord, snapshot: Option<&Id>, to: &Path) -> Result<Exported> {
        restore::export(&self.cx, tree, snapshot, to)
    }

    /// Excludes a tree from `gc` and `close`, or includes it again.
    pub fn hold(&self, tree: &TreeRecord, held: bool) -> Result<()> {
        remove::hold(&self.cx, tree, held)
    }

    /// Deletes the record and logs of a removed tree.
    pub fn forget(&self, tree: &TreeRecord, request: ForgetRequest) -> Result<()> {
        removal::forget(&self.cx, tree, request)
    }

    /// Whether `request` would close `tree` instead of removing it.
    pub fn would_close(&self, tree: &TreeRecord, request: &RemoveRequest<'_>) -> bool {
        removal::would_close(&self.cx, tree, request)
    }

    /// What [`Self::close`] would push.
    pub fn preview_close(&self, tree: &TreeRecord) -> Result<Vec<PushedRef>> {
        removal::preview_close(&self.cx, tree)
    }

    /// Pushes a clean tree's history to origin, and removes the tree.
    pub fn close(&self, tree: &TreeRecord) -> Result<RemoveResponse> {
        removal::close(&self.cx, tree)
    }

    /// The trees of jobs that have been idle for long enough to be closed.
    pub fn idle_for_close(&self) -> Result<Vec<TreeRecord>> {
        remove::idle_for_close(&self.cx)
    }

    pub fn require_close(&self) -> Result<()> {
        remove::require_close(&self.cx)
    }

    /// Creates a manual tree.
    pub fn create(&self, request: &CreateRequest, progress: impl Fn(&str)) -> Result<Created> {
        create::create(&self.cx, request.repo.as_deref(), &request.placement, progress)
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
        request: &PrRequest,
    ) -> Result<Option<PullRequest>> {
        apply::pull_request(&self.cx, tree, request)
    }

    /// Where [`Self::pull_request`] would push by default.
    pub fn push_destination(&self, tree: &TreeRecord) -> Result<Destination> {
        message::destination(&self.cx, tree, None, None, None)
    }

    /// The message with which a tree's work is committed, unless another is given.
    pub fn commit_message(&self, tree: &TreeRecord) -> Result<String> {
        message::commit_message(&self.cx, tree)
    }

    /// Like [`Self::commit_message`], for the work at `paths`.
    pub fn commit_message_for(&self, tree: &TreeRecord, paths: &PathFilter) -> Result<String> {
        message::commit_message_for(&self.cx, tree, &paths.resolve(tree)?)
    }

    /// The editor that git would open for a commit message.
    pub fn editor(&self) -> Result<Editor> {
        message::editor(&self.cx)
    }

    /// The names of the hosts in the config.
    pub fn hosts(&self) -> Vec<&str> {
        self.cx.config.hosts.keys().map(String::as_str).collect()
    }

    /// The changes of a tree, even of a removed one.
    pub fn diff(&self, tree: &TreeRecord, request: DiffRequest) -> Result<DiffResponse> {
        diff::diff(&self.cx, tree, request)
    }

    /// The pager that git would use in a tree's repository.
    pub fn pager(&self, tree: &TreeRecord) -> Result<Option<String>> {
        Ok(self.cx.trees.git().in_repo_of(tree).pager()?)
    }

    /// Merges the tip of a tree's target into it, and makes that its base.
    pub fn sync(&self, tree: &TreeRecord, new: &SyncRequest) -> Result<SyncReport> {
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

    /// Commits a tree's changes on its own branch.
    pub fn checkpoint(&self, tree: &TreeRecord) -> Result<CheckpointResponse> {
        apply::checkpoint(&self.cx, tree)
    }

    /// Brings a tree's changes into its source.
    pub fn apply(&self, tree: &TreeRecord, request: &ApplyRequest) -> Result<ApplyResponse> {
        apply::apply(&self.cx, tree, request)
    }

    /// Takes a tree's last apply back out of its source.
    pub fn undo(&self, tree: &TreeRecord, request: &UndoRequest) -> Result<ApplyResponse> {
        apply::undo(&self.cx, tree, request)
    }

    /// What [`Self::undo`] would take back.
    pub fn undo_state(&self, tree: &TreeRecord) -> Result<UndoState> {
        apply::undo_state(&self.cx, tree)
    }

    /// The path of a tree, which must be on the disk.
    pub fn path_of<'a>(&self, tree: &'a TreeRecord) -> Result<&'a Path> {
        trees::path_of(&self.cx, tree)
    }

    /// The path of a tree's source, which must be on the disk.
    pub fn source_of<'a>(&self, tree: &'a TreeRecord) -> Result<&'a Path> {
        trees::source_of(tree)
    }

    /// Validates a request, and puts its trees in order. This changes nothing.
    pub fn plan_land(&self, request: &LandRequest) -> Result<LandPlan> {
        land::plan_land(&self.cx, request)
    }

    /// What [`Self::land`] would do, if all hooks and checks passed.
    pub fn preview_land(&self, plan: &LandPlan) -> Result<Vec<LandResult>> {
        land::dry_run(&self.cx, plan)
    }

    /// Lands what it can of `plan`, and returns a result for each tree.
    pub fn land(
        &self,
        plan: &LandPlan,
        on_progress: impl FnMut(&LandProgress),
    ) -> Result<Vec<LandResult>> {
        land::land(&self.cx, plan, on_progress)
    }

    /// Leaves `plan` to a background process. Each tree's entry gets its result.
    pub fn start_land(&self, plan: &LandPlan) -> Result<Vec<LandResult>> {
        land::start_land(&self.cx, plan)
    }

    /// Takes back the last run of [`Self::land`], or the last one in which `tree` has landed.
    pub fn undo_land(&self, tree: Option<&TreeRecord>) -> Result<Vec<LandResult>> {
        land::undo_last(&self.cx, tree)
    }
}
