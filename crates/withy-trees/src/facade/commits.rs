//! The commits that a tree's work lands as.

use withy_git::Oid;
use withy_store::TreeRecord;

use super::Trees;
use crate::base::{Lease, Result};
use crate::inspect;
use crate::ops::apply;
use crate::ops::landing::{self, Committer, Draft, HookFiles, MergeSide, Work, hook_files};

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
}
