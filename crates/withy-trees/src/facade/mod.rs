//! [`Trees`], the interface of this crate. Each method forwards to a function of a lower layer,
//! whose comment has the details.
//!
//! This file has leases and inspection; `create`, `work`, `commits` and `cleanup` follow a tree's
//! life.

mod cleanup;
mod commits;
mod create;
mod work;

use rayon::prelude::*;
use withy_git::{FileStat, Git, Oid, Repository};
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, Store, TreeRecord, TreeState};

use crate::base::{Context, Error, Home, Lease, Result, Settings, locks};
use crate::inspect::direct::UncommittedChanges;
use crate::inspect::{
    self, CAPTURE_TIMEOUT, Changes, Content, Diff, DiskUse, Fingerprint, INSPECT_TIMEOUT,
};
use crate::isolation::private::{self, KeptWork};
use crate::maintain::{self, leases};
use crate::ops::describe::{self, WorkSummary};
use crate::ops::kind::{Operations, operations};
use crate::ops::landed;
use crate::ops::review::{self, Elsewhere, Span, TurnContent};
use crate::ops::visit::{self, Visit};
use crate::snapshot::Links;
use crate::tree;

/// The trees of one home.
#[derive(Debug)]
pub struct Trees {
    cx: Context,
}

impl Trees {
    pub fn open(home: Home, git: Git, settings: Settings) -> Result<Self> {
        let cx = Context::open(home, git, settings)?;
        // On a full disk, the commands that make room must still run.
        maintain::fill_targets(&cx).or_warn("cannot give older trees their targets");
        Ok(Self { cx })
    }

    pub fn home(&self) -> &Home {
        &self.cx.home
    }

    pub fn store(&self) -> &Store {
        &self.cx.store
    }

    pub fn git(&self) -> &Git {
        &self.cx.git
    }

    /// Makes all later calls obey the cancellation and the deadline of `git`.
    pub fn set_git(&mut self, git: Git) {
        self.cx.git = git;
    }

    /// Reads a tree's current record.
    pub fn record(&self, id: &Id) -> Result<TreeRecord> {
        self.cx.record(id)
    }

    /// Returns whether any process holds a tree's lease at this moment.
    pub fn is_leased(&self, id: &Id) -> bool {
        locks::is_leased(&self.cx.home, id)
    }

    /// Captures the current content of a tree.
    pub fn content(&self, lease: &Lease) -> Result<Content> {
        let record = self.record(lease.id())?;
        let git = self.cx.git_for(lease).within(CAPTURE_TIMEOUT);
        Content::of(&record, operations(&record).capture(&self.cx.home, &git, &record)?)
    }

    /// Returns whether a tree's content is one of `ids`. Fails after the inspection timeout.
    pub fn has_content(&self, record: &TreeRecord, ids: &[Oid]) -> Result<bool> {
        operations(record).has_content(
            &self.cx.home,
            &self.cx.git.within(INSPECT_TIMEOUT),
            record,
            ids,
        )
    }

    /// Inspects a source for a direct job.
    pub fn uncommitted_changes(&self, repository: &Repository) -> Result<UncommittedChanges> {
        inspect::direct::uncommitted_changes(&self.cx, repository)
    }

    /// Measures disk usage, skipping whatever cannot be read.
    pub fn disk(&self) -> Result<DiskUse> {
        inspect::disk(&self.cx)
    }

    /// Returns the fingerprint of everything that a removal would save or drop, ignoring the
    /// contents of caches.
    pub fn fingerprint_files(&self, lease: &Lease) -> Result<Fingerprint> {
        let record = self.record(lease.id())?;
        operations(&record).fingerprint_files(&self.cx, lease, &record)
    }

    /// Lists the symbolic links that lead out of a tree.
    pub fn links(&self, record: &TreeRecord) -> Links {
        inspect::links(&self.cx.home, record)
    }

    /// Returns the disk space that a tree's files use, if all of them can be read.
    pub fn disk_use(&self, record: &TreeRecord) -> Option<u64> {
        inspect::disk_use(&self.cx.home, record)
    }

    /// Returns the result of [`Self::quick_stat`] for a tree that has just been saved as `commit`.
    pub fn stat_of_checkpoint(&self, record: &TreeRecord, commit: &Oid) -> Result<Vec<FileStat>> {
        inspect::stat_of_checkpoint(&self.cx.git, record, commit)
    }

    /// Captures a tree for review.
    pub fn diff(&self, record: &TreeRecord) -> Result<Diff> {
        operations(record).diff(&self.cx.home, &self.cx.git, record)
    }

    /// Returns what a tree has changed in `span`, even if it has been removed.
    pub fn review(&self, tree: &TreeRecord, span: &Span, elsewhere: Elsewhere<'_>) -> Result<Diff> {
        review::review(&self.cx, tree, span, elsewhere)
    }

    /// Leaves the files out of a tree's `diff` that `paths` do not select.
    pub fn narrow(&self, tree: &TreeRecord, diff: &mut Diff, paths: &[Bytes]) -> Result<()> {
        diff.narrow(&self.cx.home, tree, paths)
    }

    /// Returns the size of the work that each of `trees` had when it was removed, if it was.
    pub fn stats_of_removed(&self, trees: &[TreeRecord]) -> Vec<Option<Vec<FileStat>>> {
        let (home, git) = (&self.cx.home, &self.cx.git);
        let stat = |tree| review::stat_of_removed(home, git, tree);
        if trees.iter().filter(|tree| tree.state.is_gone()).count() < 2 {
            return trees.iter().map(stat).collect();
        }
        trees.par_iter().map(stat).collect()
    }

    /// Records the content with which the turn `number` starts. A turn goes ahead without that.
    pub fn record_turn_start(&self, tree: &TreeRecord, number: u32, content: TurnContent<'_>) {
        review::record_turn_start(&self.cx, tree, number, content)
            .or_warn("cannot record the start of a turn");
    }

    /// Records the content with which the turn `number` has ended.
    pub fn record_turn_end(&self, tree: &TreeRecord, number: u32, content: TurnContent<'_>) {
        review::record_turn_end(&self.cx, tree, number, content)
            .or_warn("cannot record the end of a turn");
    }

    pub fn quick_stat(&self, record: &TreeRecord) -> Result<Vec<FileStat>> {
        self.quick_diff(record)?.stat()
    }

    /// Like [`Self::diff`], but fails after the inspection timeout.
    pub fn quick_diff(&self, record: &TreeRecord) -> Result<Diff> {
        operations(record).diff(&self.cx.home, &self.cx.git.within(INSPECT_TIMEOUT), record)
    }

    /// Returns what a tree's commit message is to describe: all its work, or `only` some paths.
    pub fn summarize(&self, record: &TreeRecord, only: &[Bytes]) -> Result<WorkSummary> {
        describe::summarize(&self.cx.git, record, &self.diff(record)?, only)
    }

    /// Returns the subjects of the commits that a tree's work has landed as.
    pub fn landed_subjects(&self, record: &TreeRecord) -> Result<Vec<String>> {
        describe::landed_subjects(&self.cx, record)
    }

    /// Returns the last subjects of the history that a tree starts from.
    pub fn recent_subjects(&self, record: &TreeRecord) -> Result<Vec<String>> {
        describe::recent_subjects(&self.cx.git, record)
    }

    /// Returns whether each of `trees` has changes, inspecting several at a time.
    pub fn changes(&self, trees: &[TreeRecord]) -> Vec<Changes> {
        inspect::changes(&self.cx, trees, |batch, record| operations(record).changes(batch, record))
    }

    /// Returns the commit as which each of `trees`, which have `changes`, has landed on its target.
    /// Updates the names of renamed targets.
    pub fn landed_as(
        &self,
        trees: &mut [TreeRecord],
        changes: &[Changes],
    ) -> Result<Vec<Option<Oid>>> {
        landed::landed_as(&self.cx, trees, changes)
    }

    /// Returns whether a tree's target has all of its work.
    pub fn has_landed(&self, record: &TreeRecord) -> Result<bool> {
        landed::has_landed(&self.cx, record)
    }

    /// Lists the refs that stay with a live tree, or would if its turn ended now.
    pub fn kept_work(&self, record: &TreeRecord) -> Vec<KeptWork> {
        private::kept_work(&self.cx, record)
    }

    /// Recovers every operation whose process has died.
    pub fn recover(&self) -> Result<Vec<Error>> {
        leases::recover_all(&self.cx)
    }

    /// Updates the records of merges that git no longer has open.
    pub fn refresh_merges(&self) -> Result<Vec<Error>> {
        leases::refresh_merges(&self.cx)
    }

    /// Takes a tree's lease, or refuses because the tree is busy.
    pub fn lease(&self, tree: &TreeRecord) -> Result<Lease> {
        leases::take(&self.cx, tree)
    }

    /// Waits for a tree's lease.
    pub fn wait_for_lease(&self, id: &Id) -> Result<Lease> {
        leases::wait_for(&self.cx, id)
    }

    /// Returns the state of a tree, checked against the disk.
    pub fn observed_state(&self, record: &TreeRecord) -> TreeState {
        tree::observed_state(record)
    }

    /// Like [`Self::require_present`], and also refuses a quarantined tree.
    pub fn require_idle(&self, record: &TreeRecord) -> Result<()> {
        tree::require_no_quarantine(record)?;
        self.require_present(record)
    }

    /// Refuses, with the reason, a tree that is not available to work in.
    pub fn require_present(&self, record: &TreeRecord) -> Result<()> {
        operations(record).require_present(&self.cx.git, record)
    }

    /// Protects a tree from removal while a command runs in it, and returns its record.
    pub fn visit(&self, id: &Id) -> Result<(Visit, TreeRecord)> {
        visit::visit(&self.cx, id)
    }

    /// Returns the operations for the kind of tree that `lease` is for.
    fn operations(&self, lease: &Lease) -> Result<&'static dyn Operations> {
        self.record(lease.id()).map(|record| operations(&record))
    }
}

#[cfg(test)]
mod formats {
    use serde_json::json;

    use crate::base::formats::assert_json;
    use crate::inspect::Changes;
    use crate::maintain::{Closed, PathIssue};
    use crate::provision::spare::Method;

    /// The parts of the JSON output that its snapshots do not reach.
    #[test]
    fn json_output() {
        for changes in assert_json::<Changes>("trees/changes") {
            assert_eq!(json!(changes), changes.as_str());
        }
        assert_eq!(
            json!([Method::Checkout, Method::Clone, Method::Snapshot]),
            json!(["checkout", "clone", "snapshot"])
        );
        assert_eq!(
            json!(Closed { path: b"a".to_vec().into(), original: "0666".into() }),
            json!({ "path": "a", "original": "0666" })
        );
        assert_eq!(
            json!(PathIssue { path: b"a".to_vec().into(), reason: "a link".into() }),
            json!({ "path": "a", "reason": "a link" })
        );
    }
}
