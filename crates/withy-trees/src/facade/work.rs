//! A job's turns, and landing its work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use withy_git::{Head, Oid, Repository};
use withy_os::Fence;
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use super::Trees;
use crate::base::{Lease, Result};
use crate::inspect::direct::Baseline;
use crate::inspect::{Diff, Expected, Fingerprint};
use crate::isolation::private::{self, Returned};
use crate::isolation::{self, Watch};
use crate::maintain::leases;
use crate::ops::checkpoint::{self, Checkpoint};
use crate::ops::direct::{self, EndedTurn, Unsaved};
use crate::ops::kind::operations;
use crate::ops::landing::{self, Applied, Committer, Landing, LandingMode, Work};
use crate::ops::open_merge;
use crate::ops::outgoing::Split;
use crate::ops::push::{self, Destination, Proposal};
use crate::ops::sync::{self, Bundle, OnConflict, Synced, TreeRevision};
use crate::ops::trial_merge::{self, TrialMerge};
use crate::tree::{self, Conflict};

impl Trees {
    /// Adds the tree `record` to `fence`, and closes the other checkouts. Returns those.
    pub fn fence(
        &self,
        fence: &mut Fence,
        record: &TreeRecord,
        may_write: bool,
    ) -> Result<BTreeSet<PathBuf>> {
        isolation::fence(&self.cx, fence, record, may_write)
    }

    /// Gives a tree a git directory of its own, for a turn, a check or a script. A direct job gets
    /// none.
    pub fn enter_private_git(&self, lease: &Lease) -> Result<()> {
        private::enter(&self.cx, lease)
    }

    /// Brings back what was done in that directory. All the processes that used it must be gone.
    pub fn leave_private_git(&self, lease: &Lease) -> Result<Returned> {
        private::leave(&self.cx, lease)
    }

    /// Returns the directories that git writes to while a tree has a git directory of its own.
    pub fn private_git_dirs(&self, record: &TreeRecord) -> Vec<PathBuf> {
        private::writable_dirs(&self.cx, record)
    }

    /// Returns a watch that has not begun.
    pub fn watch(&self, lease: &Lease) -> Result<Watch> {
        isolation::watch(&self.cx, lease)
    }

    /// Applies a tree's new work to its source, either completely or not at all. With `paths`,
    /// that is only the files that they select.
    pub fn apply(
        &self,
        lease: &Lease,
        mode: &LandingMode,
        paths: &[Bytes],
        expected: &Expected,
    ) -> Result<Applied> {
        self.operations(lease)?.apply(&self.cx, lease, mode, paths, expected)
    }

    /// Captures the work of a tree that the commit of `onto` lacks.
    pub fn work(&self, lease: &Lease, onto: &Head) -> Result<Work> {
        landing::work(&self.cx, lease, onto)
    }

    /// Returns whether the tree has a landing that has not been undone.
    pub fn has_landing(&self, tree: &TreeRecord) -> Result<bool> {
        operations(tree).has_landing(&self.cx, tree)
    }

    /// Undoes a tree's last landing, unless the source has moved on since.
    pub fn undo_apply(&self, lease: &Lease) -> Result<Landing> {
        self.operations(lease)?.undo(&self.cx, lease)
    }

    /// Returns a fingerprint of what [`Self::undo_apply`] would undo.
    pub fn undo_fingerprint(&self, tree: &TreeRecord) -> Result<Fingerprint> {
        operations(tree).undo_fingerprint(&self.cx, tree)
    }

    /// Refuses a kind of tree that cannot be synced with its source.
    pub fn require_syncable(&self, tree: &TreeRecord) -> Result<()> {
        operations(tree).require_syncable(tree)
    }

    /// Refuses a kind of tree whose work cannot be pushed.
    pub fn require_pushable(&self, tree: &TreeRecord) -> Result<()> {
        operations(tree).require_pushable(tree)
    }

    /// Commits a tree's uncommitted changes on its own branch.
    pub fn checkpoint(&self, lease: &Lease) -> Result<Checkpoint> {
        checkpoint::commit_changes(&self.cx, lease)
    }

    /// Records the start of a job's turn, and returns notes for the user. A direct job's source is
    /// saved, and before its first turn must still match `baseline`.
    pub fn begin_turn(&self, lease: &Lease, baseline: Option<Baseline>) -> Result<Vec<String>> {
        self.operations(lease)?.begin_turn(&self.cx, lease, baseline)
    }

    /// Waits until a direct job's open turn has been saved, even if another command holds its lease,
    /// so that the user can work in the source again. Returns at once for any other tree.
    pub fn await_open_turn(&self, id: &Id) -> Result<()> {
        leases::await_open_turn(&self.cx, id)
    }

    /// Saves the source after a turn of a direct job, unless no turn is open.
    pub fn end_turn(&self, lease: &Lease) -> Result<EndedTurn> {
        direct::end_turn(&self.cx, lease)
    }

    /// Finds what a snapshot of `repository`'s checkout, which is at `head`, would leave out.
    pub fn find_unsaved(&self, repository: &Repository, head: &Oid) -> Result<Unsaved> {
        direct::find_unsaved(&self.cx, repository, head)
    }

    /// Prepares a tree for a check that runs outside its job's turns. May return a note for the
    /// check's log.
    pub fn prepare_check(&self, lease: &Lease) -> Result<Option<String>> {
        self.operations(lease)?.prepare_check(&self.cx, lease)
    }

    /// Ends what [`Self::prepare_check`] began, and returns notes for the check's result.
    pub fn finish_check(&self, lease: &Lease) -> Result<Vec<String>> {
        self.operations(lease)?.finish_check(&self.cx, lease)
    }

    /// Records that the next turn of the tree's agent is meant to resolve its open merge.
    pub fn hand_over_merge(&self, lease: &Lease) -> Result<()> {
        open_merge::hand_over_merge(&self.cx, lease)
    }

    /// Accepts what is staged or committed as the resolution of the tree's open merge.
    pub fn confirm_resolution(&self, lease: &Lease) -> Result<()> {
        open_merge::confirm_resolution(&self.cx, lease)
    }

    /// Returns where to push a tree's work: as requested, else where it went last, else to
    /// `origin`.
    pub fn destination(
        &self,
        record: &TreeRecord,
        remote: Option<&str>,
        branch: Option<&str>,
    ) -> Result<Destination> {
        push::destination(&self.cx, record, remote, branch)
    }

    /// Returns the URLs of one of the source's remotes: first as git pushes to it, then as
    /// configured.
    pub fn remote_urls(&self, record: &TreeRecord, remote: &str) -> Result<Vec<Bytes>> {
        push::remote_urls(&self.cx.git, record, remote)
    }

    /// Returns the branch of `remote` to propose a tree's work into, unless that is its default.
    pub fn target_on(&self, record: &TreeRecord, remote: &str) -> Result<Option<String>> {
        push::target_on(&self.cx, record, remote)
    }

    /// Pushes everything that `diff` shows of a tree, never by force.
    pub fn propose(
        &self,
        lease: &Lease,
        to: &Destination,
        split: Split,
        committer: Committer<'_>,
        expected: &Expected,
    ) -> Result<Option<Proposal>> {
        push::propose(&self.cx, lease, to, split, committer, expected)
    }

    /// Writes `commit` to `path`, leaving out what a repository with the commits `known` already
    /// has.
    pub fn write_bundle(
        &self,
        repo: &Path,
        commit: &Oid,
        known: &[Oid],
        path: &Path,
    ) -> Result<Bundle> {
        sync::write_bundle(&self.cx.git, repo, commit, known, path)
    }

    /// Adds the objects in the file at `path` to `repo`.
    pub fn read_bundle(&self, repo: &Path, layout: &Bundle, path: &Path) -> Result<()> {
        sync::read_bundle(&self.cx.git, repo, layout, path)
    }

    /// Merges the tip of a tree's target into it, and makes that its base.
    pub fn sync(&self, lease: &Lease, on_conflict: OnConflict) -> Result<Synced> {
        sync::merge_target(&self.cx, lease, None, on_conflict)
    }

    /// Like [`Self::sync`], with any revision. A branch becomes the tree's target.
    pub fn sync_onto(&self, lease: &Lease, onto: &str, on_conflict: OnConflict) -> Result<Synced> {
        sync::merge_target(&self.cx, lease, Some(onto), on_conflict)
    }

    /// Captures a tree's revision as `diff` shows it, even while its job runs.
    pub fn revision(&self, record: &TreeRecord) -> Result<(TreeRevision, Vec<String>)> {
        sync::revision(&self.cx, record)
    }

    /// Refuses a tree that [`Self::mirror`] could not change.
    pub fn require_mirrorable(&self, lease: &Lease) -> Result<()> {
        sync::require_mirrorable(&self.cx, lease)
    }

    /// Returns one commit that leads to all of `revision`.
    pub fn commit_of(&self, record: &TreeRecord, revision: &TreeRevision) -> Result<Oid> {
        sync::commit_of(&self.cx.git, record, revision)
    }

    /// Saves the last revision that a tree and its mirror have exchanged.
    pub fn save_revision(&self, record: &TreeRecord, revision: &TreeRevision) -> Result<Oid> {
        sync::save_revision(&self.cx, record, revision)
    }

    /// Returns what a mirror has changed since its base.
    pub fn diff_of(&self, record: &TreeRecord, mirror: &TreeRevision) -> Diff {
        sync::diff_of(&self.cx.git, record, mirror)
    }

    /// Updates a tree to the commits and files of `mirror`, keeping its edits `since` the last
    /// exchange if they merge cleanly.
    pub fn mirror(
        &self,
        lease: &Lease,
        mirror: &TreeRevision,
        since: Option<&TreeRevision>,
    ) -> Result<Vec<String>> {
        sync::mirror(&self.cx, lease, mirror, since)
    }

    /// Trial-merges each of `trees` with its source and with the others of its repository,
    /// including uncommitted work.
    pub fn trial_merge(&self, trees: &[TreeRecord]) -> Result<Vec<Result<TrialMerge>>> {
        trial_merge::try_all_trees(&self.cx, trees, |tree| operations(tree).landed(&self.cx, tree))
    }

    /// Returns the conflicts of the tree's last sync, while its merge is open.
    pub fn open_conflicts(&self, tree: &Id) -> Result<Option<Vec<Conflict>>> {
        tree::open_conflicts(&self.cx.store, tree)
    }
}
