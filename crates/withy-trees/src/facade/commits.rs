//! The commits that a tree's work lands as, and moving its target to them.

use withy_git::Oid;
use withy_store::{Id, TreeRecord};

use super::Trees;
use crate::base::{Lease, Result};
use crate::inspect;
use crate::ops::land::{self, LandRun};
use crate::ops::landing::{
    self, Committer, Draft, HookFiles, Landing, MergeSide, Work, hook_files,
};
use crate::ops::{apply, trial_tree};
use crate::tree::BranchTip;

impl Trees {
    /// Splits `work` at the agent's own commits, without the checkpoints.
    pub fn drafts(&self, record: &TreeRecord, work: &Work) -> Result<Vec<Draft>> {
        landing::drafts(&self.cx.home, &self.cx.git.in_dir(&record.source), record, work, None)
    }

    /// Commits the work that a merge is to bring. Returns `None` if there is none, or if it conflicts.
    pub fn commit_merge_side(
        &self,
        lease: &Lease,
        committer: Committer<'_>,
    ) -> Result<Option<MergeSide>> {
        apply::commit_merge_side(&self.cx, lease, committer)
    }

    /// Puts a trial tree's HEAD at `parent`, which leaves the difference staged.
    pub fn uncommit(&self, lease: &Lease, parent: &Oid) -> Result<()> {
        hook_files::uncommit(&self.cx, lease, parent)
    }

    /// Reads a trial tree after hooks have run for a commit on top of `parent`.
    pub fn hook_files(&self, lease: &Lease, parent: &Oid) -> Result<HookFiles> {
        hook_files::hook_files(&self.cx, lease, parent)
    }

    /// Records that hooks have turned the git tree `before`, which holds work of `record`, into
    /// `after`.
    pub fn record_hook_edits(&self, record: &TreeRecord, before: &Oid, after: &Oid) -> Result<()> {
        inspect::record_hook_edits(&self.cx.git.in_dir(&record.source), record, before, after)
    }

    /// Returns the git tree `files` with a hook's edits from `before` to `after`, in each file where
    /// they apply cleanly.
    pub fn keep_hook_edits(
        &self,
        record: &TreeRecord,
        before: &Oid,
        after: &Oid,
        files: &Oid,
    ) -> Result<Oid> {
        let git = self.cx.git.in_dir(&record.source);
        inspect::keep_hook_edits(&self.cx.home, &git, before, after, files)
    }

    /// Returns where a tree's target is now.
    pub fn target_tip(&self, record: &TreeRecord) -> Result<BranchTip> {
        land::target_tip(&self.cx, record)
    }

    /// Returns the tree whose own commits `record` was started from, unless its target has those.
    pub fn builds_on(&self, record: &TreeRecord) -> Result<Option<Id>> {
        land::builds_on(&self.cx, record)
    }

    /// Moves a branch from `target` to `commit`, which adds `work` to it, together with the checkout
    /// that is on it. Returns notes for the user.
    pub fn advance(
        &self,
        lease: &Lease,
        work: &Work,
        target: &BranchTip,
        commit: &Oid,
        run: LandRun<'_>,
    ) -> Result<Vec<String>> {
        land::advance(&self.cx, lease, work, target, commit, run)
    }

    /// Refuses unless what `trees` have landed on one branch in the run `land` can be undone.
    pub fn require_land_undoable(&self, trees: &[TreeRecord], land: &Id) -> Result<()> {
        land::require_undoable(&self.cx, trees, land)
    }

    /// Takes back what a tree has landed in `run`.
    pub fn undo_land(&self, lease: &Lease, run: LandRun<'_>) -> Result<Landing> {
        land::undo_land(&self.cx, lease, run)
    }

    /// Returns whether a tree has just the files that a fresh one with its content would get.
    pub fn is_like_a_fresh_tree(&self, lease: &Lease) -> Result<bool> {
        trial_tree::is_like_one(&self.cx, lease)
    }
}
