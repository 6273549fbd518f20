//! The operations that differ between a worktree and a direct job, and the one choice between them.

use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use super::create::SetUp;
use super::land::{LandRun, Reach};
use super::landing::{Applied, Landing, LandingMode, Plan};
use super::remove::{self, RemoveOptions, Removed};
use super::restore::{self, Restored};
use super::trial_merge::Landed;
use super::{apply, direct, land, open_merge};
use crate::base::{Code, Context, Error, Home, Lease, Result, files};
use crate::inspect::direct::Baseline;
use crate::inspect::direct::turn_log::{self, TurnLog};
use crate::inspect::{self, Changes, Diff, Expected, Fingerprint, Objects, StatusBatch};
use crate::snapshot::{self, Ignored, Preview, Reason, Snapshot};
use crate::tree::{self, Owned, SourceCheckout, TreeKind};

/// Returns the operations for the kind of tree that `record` is.
pub(crate) fn operations(record: &TreeRecord) -> &'static dyn Operations {
    match TreeKind::of(record) {
        TreeKind::Worktree => &Worktree,
        TreeKind::Direct => &Direct,
    }
}

/// What each kind of tree must provide. Every other operation either works on both kinds alike, or
/// takes an [`Owned`] and so refuses a direct job.
pub(crate) trait Operations {
    /// Refuses, with the reason, a tree that is not available to work in.
    fn require_present(&self, git: &Git, record: &TreeRecord) -> Result<()>;

    /// Returns whether the tree has any work.
    fn changes(&self, batch: &StatusBatch<'_>, record: &TreeRecord) -> Result<Changes>;

    /// Captures the tree's work for review, without writing to the tree or its repository.
    fn diff(&self, home: &Home, git: &Git, record: &TreeRecord) -> Result<Diff>;

    /// Captures all the working files, no matter who changed them.
    fn capture(&self, home: &Home, git: &Git, record: &TreeRecord) -> Result<Diff>;

    /// Returns whether [`Self::capture`] would result in one of `ids`.
    fn has_content(&self, home: &Home, git: &Git, record: &TreeRecord, ids: &[Oid])
    -> Result<bool>;

    /// Takes a snapshot without removing anything.
    fn snapshot(
        &self,
        cx: &Context,
        lease: &Lease,
        reason: Reason,
        ignored: Ignored,
    ) -> Result<Snapshot>;

    /// Records the start of a job's turn, and returns notes for the user.
    fn begin_turn(
        &self,
        cx: &Context,
        lease: &Lease,
        baseline: Option<Baseline>,
    ) -> Result<Vec<String>>;

    /// Prepares for a check outside the job's turns, and may return a note for its log.
    fn prepare_check(&self, cx: &Context, lease: &Lease) -> Result<Option<String>>;

    /// Ends what [`Self::prepare_check`] began, and returns notes for the check's result.
    fn finish_check(&self, cx: &Context, lease: &Lease) -> Result<Vec<String>>;

    /// Brings the tree's work into its source: all of it, or what `paths` select.
    fn apply(
        &self,
        cx: &Context,
        lease: &Lease,
        mode: &LandingMode,
        paths: &[Bytes],
        expected: &Expected,
    ) -> Result<Applied>;

    /// Takes the work that landed last out of the source.
    fn undo(&self, cx: &Context, lease: &Lease) -> Result<Landing>;

    /// Returns a fingerprint of what [`Self::undo`] would undo.
    fn undo_fingerprint(&self, cx: &Context, record: &TreeRecord) -> Result<Fingerprint>;

    /// Returns whether the source has work of the tree that has not been undone.
    fn has_landing(&self, cx: &Context, record: &TreeRecord) -> Result<bool>;

    /// Returns what a trial merge must know of the work that the source has already.
    fn landed(&self, cx: &Context, record: &TreeRecord) -> Result<Landed>;

    fn require_syncable(&self, record: &TreeRecord) -> Result<()>;

    fn require_pushable(&self, record: &TreeRecord) -> Result<()>;

    fn require_forkable(&self, record: &TreeRecord) -> Result<()>;

    /// Returns whether nothing of the tree is on disk, although it is not removed.
    fn has_no_files(&self, record: &TreeRecord) -> Result<bool>;

    /// Returns a fingerprint of everything that a removal would save or drop.
    fn fingerprint_files(
        &self,
        cx: &Context,
        lease: &Lease,
        record: &TreeRecord,
    ) -> Result<Fingerprint>;

    /// Returns what [`Self::remove`] would do, and the refusal that it would meet, if any.
    fn preview_removal(
        &self,
        cx: &Context,
        lease: &Lease,
        options: &RemoveOptions<'_>,
    ) -> Result<(Preview, Option<Error>)>;

    /// Removes the tree so that it can be restored.
    fn remove(&self, cx: &Context, lease: &Lease, options: &RemoveOptions<'_>) -> Result<Removed>;

    /// Restores a removed tree, or rewinds a live one to `snapshot`.
    fn restore(
        &self,
        cx: &Context,
        lease: &Lease,
        snapshot: Option<&Id>,
        set_up: SetUp<'_>,
    ) -> Result<Restored>;

    /// Deletes the refs and files that were kept for a removed tree with no snapshots left.
    fn release(&self, cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<()>;
}

/// A tree with a worktree of its own. Its work reaches the source by an apply.
struct Worktree;

impl Operations for Worktree {
    fn require_present(&self, _: &Git, record: &TreeRecord) -> Result<()> {
        Owned::usable(record.clone()).map(drop)
    }

    fn changes(&self, batch: &StatusBatch<'_>, record: &TreeRecord) -> Result<Changes> {
        batch.compare(&Owned::usable(record.clone())?)
    }

    fn diff(&self, home: &Home, git: &Git, record: &TreeRecord) -> Result<Diff> {
        self.capture(home, git, record)
    }

    fn capture(&self, home: &Home, git: &Git, record: &TreeRecord) -> Result<Diff> {
        inspect::capture(home, &Owned::usable(record.clone())?, git, Objects::Scratch)
    }

    fn has_content(
        &self,
        home: &Home,
        git: &Git,
        record: &TreeRecord,
        ids: &[Oid],
    ) -> Result<bool> {
        Ok(inspect::is_committed_content(git, &Owned::usable(record.clone())?, ids)
            || ids.contains(&self.capture(home, git, record)?.result))
    }

    fn snapshot(
        &self,
        cx: &Context,
        lease: &Lease,
        reason: Reason,
        ignored: Ignored,
    ) -> Result<Snapshot> {
        snapshot::take(cx, lease, reason, ignored)
    }

    fn begin_turn(&self, cx: &Context, lease: &Lease, _: Option<Baseline>) -> Result<Vec<String>> {
        open_merge::note_turn_in_merge(cx, lease).map(|()| Vec::new())
    }

    fn prepare_check(&self, _: &Context, _: &Lease) -> Result<Option<String>> {
        Ok(None)
    }

    fn finish_check(&self, _: &Context, _: &Lease) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn apply(
        &self,
        cx: &Context,
        lease: &Lease,
        mode: &LandingMode,
        paths: &[Bytes],
        expected: &Expected,
    ) -> Result<Applied> {
        apply::apply_tree(cx, lease, mode, paths, expected)
    }

    fn undo(&self, cx: &Context, lease: &Lease) -> Result<Landing> {
        match cx.store.landings::<Plan>(lease.id())?.pop().and_then(|plan| plan.land) {
            Some(id) => land::undo_land(cx, lease, LandRun { id: &id, reach: Reach::Source }),
            None => apply::undo_apply(cx, lease),
        }
    }

    fn undo_fingerprint(&self, cx: &Context, record: &TreeRecord) -> Result<Fingerprint> {
        Ok(Fingerprint::new(record.id.as_str(), &cx.store.landings::<Plan>(&record.id)?))
    }

    fn has_landing(&self, cx: &Context, record: &TreeRecord) -> Result<bool> {
        Ok(!cx.store.landings::<Plan>(&record.id)?.is_empty())
    }

    fn landed(&self, cx: &Context, record: &TreeRecord) -> Result<Landed> {
        Ok(Landed::Landings(cx.store.landings(&record.id)?))
    }

    fn require_syncable(&self, _: &TreeRecord) -> Result<()> {
        Ok(())
    }

    fn require_pushable(&self, _: &TreeRecord) -> Result<()> {
        Ok(())
    }

    fn require_forkable(&self, _: &TreeRecord) -> Result<()> {
        Ok(())
    }

    fn has_no_files(&self, record: &TreeRecord) -> Result<bool> {
        remove::has_no_files(record)
    }

    fn fingerprint_files(
        &self,
        cx: &Context,
        lease: &Lease,
        record: &TreeRecord,
    ) -> Result<Fingerprint> {
        inspect::fingerprint_files(cx, lease, record)
    }

    fn preview_removal(
        &self,
        cx: &Context,
        lease: &Lease,
        options: &RemoveOptions<'_>,
    ) -> Result<(Preview, Option<Error>)> {
        remove::preview(cx, lease, options)
    }

    fn remove(&self, cx: &Context, lease: &Lease, options: &RemoveOptions<'_>) -> Result<Removed> {
        remove::remove_tree(cx, lease, options)
    }

    fn restore(
        &self,
        cx: &Context,
        lease: &Lease,
        snapshot: Option<&Id>,
        set_up: SetUp<'_>,
    ) -> Result<Restored> {
        restore::restore_tree(cx, lease, snapshot, set_up)
    }

    fn release(&self, cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<()> {
        remove::release_base_and_landings(cx, lease, record)
    }
}

/// A direct job. Its work is in the source from the start, and only its record can be removed.
struct Direct;

impl Operations for Direct {
    fn require_present(&self, git: &Git, record: &TreeRecord) -> Result<()> {
        tree::require_created(record)?;
        SourceCheckout::open(record, git).map(drop)
    }

    fn changes(&self, batch: &StatusBatch<'_>, record: &TreeRecord) -> Result<Changes> {
        inspect::direct::changes(batch.home, record, &batch.git())
    }

    fn diff(&self, home: &Home, git: &Git, record: &TreeRecord) -> Result<Diff> {
        inspect::direct::diff(home, record, git)
    }

    fn capture(&self, home: &Home, git: &Git, record: &TreeRecord) -> Result<Diff> {
        tree::require_created(record)?;
        let source = SourceCheckout::open(record, git)?;
        Diff::of_checkout(home, record, &source.checkout(), Objects::Scratch)
    }

    fn has_content(
        &self,
        home: &Home,
        git: &Git,
        record: &TreeRecord,
        ids: &[Oid],
    ) -> Result<bool> {
        Ok(ids.contains(&self.capture(home, git, record)?.result))
    }

    fn snapshot(
        &self,
        cx: &Context,
        lease: &Lease,
        reason: Reason,
        ignored: Ignored,
    ) -> Result<Snapshot> {
        snapshot::take_of_source(cx, lease, reason, ignored)
    }

    fn begin_turn(
        &self,
        cx: &Context,
        lease: &Lease,
        baseline: Option<Baseline>,
    ) -> Result<Vec<String>> {
        direct::begin_turn(cx, lease, baseline)
    }

    fn prepare_check(&self, cx: &Context, lease: &Lease) -> Result<Option<String>> {
        direct::begin_check(cx, lease).map(Some)
    }

    fn finish_check(&self, cx: &Context, lease: &Lease) -> Result<Vec<String>> {
        direct::end_check(cx, lease)
    }

    fn apply(
        &self,
        cx: &Context,
        lease: &Lease,
        mode: &LandingMode,
        paths: &[Bytes],
        expected: &Expected,
    ) -> Result<Applied> {
        let record = cx.record(lease.id())?;
        if !paths.is_empty() {
            let source = record.source.display();
            let message =
                format!("{} works in {source} itself, so it has no parts to apply", record.name);
            return Err(Error::refused(Code::Direct, message)
                .hint("apply all of it, and take back what you do not want with git"));
        }
        if !expected.is_anything() {
            expected.require_diff(&record, &self.diff(&cx.home, &cx.git, &record)?)?;
        }
        direct::redo(cx, lease, &record, mode)
    }

    fn undo(&self, cx: &Context, lease: &Lease) -> Result<Landing> {
        direct::undo(cx, lease, &cx.record(lease.id())?)
    }

    fn undo_fingerprint(&self, cx: &Context, record: &TreeRecord) -> Result<Fingerprint> {
        let turn_log = TurnLog::read(&cx.home, &record.id)?;
        let ends: Vec<_> = turn_log.turns.iter().map(|turn| &turn.after.snapshot).collect();
        let open = turn_log.open.as_ref().map(|start| &start.snapshot);
        Ok(Fingerprint::new(record.id.as_str(), &(ends, open)))
    }

    fn has_landing(&self, cx: &Context, record: &TreeRecord) -> Result<bool> {
        Ok(inspect::direct::changes(&cx.home, record, &cx.git)? == Changes::Changed)
    }

    fn landed(&self, cx: &Context, record: &TreeRecord) -> Result<Landed> {
        let files = self.diff(&cx.home, &cx.git, record)?.stat()?;
        Ok(Landed::Direct { files, is_undone: !self.has_landing(cx, record)? })
    }

    fn require_syncable(&self, record: &TreeRecord) -> Result<()> {
        let source = record.source.display();
        let message =
            format!("{} works in {source} itself, so there is nothing to sync", record.name);
        Err(Error::refused(Code::Direct, message)
            .hint("its next turn finds that checkout as it is by then"))
    }

    fn require_pushable(&self, record: &TreeRecord) -> Result<()> {
        let message = format!("its work is in {} itself, among yours", record.source.display());
        Err(Error::refused(Code::Direct, message).hint("commit and push there, with git"))
    }

    fn require_forkable(&self, record: &TreeRecord) -> Result<()> {
        restore::require_forkable_source(record)
    }

    fn has_no_files(&self, record: &TreeRecord) -> Result<bool> {
        Ok(remove::has_no_files(record)? && !files::exists(&record.source)?)
    }

    fn fingerprint_files(
        &self,
        _: &Context,
        _: &Lease,
        record: &TreeRecord,
    ) -> Result<Fingerprint> {
        Ok(Fingerprint::new(record.id.as_str(), &record.state.is_gone()))
    }

    fn preview_removal(
        &self,
        cx: &Context,
        lease: &Lease,
        options: &RemoveOptions<'_>,
    ) -> Result<(Preview, Option<Error>)> {
        let refusal = remove::check_remove_direct(&cx.home, &cx.record(lease.id())?, options).err();
        Ok((Preview::default(), refusal))
    }

    fn remove(&self, cx: &Context, lease: &Lease, options: &RemoveOptions<'_>) -> Result<Removed> {
        remove::remove_direct(cx, lease, &cx.record(lease.id())?, options)
    }

    fn restore(
        &self,
        cx: &Context,
        lease: &Lease,
        snapshot: Option<&Id>,
        _: SetUp<'_>,
    ) -> Result<Restored> {
        restore::restore_direct(cx, &cx.record(lease.id())?, snapshot)
    }

    fn release(&self, cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<()> {
        remove::release_base_and_landings(cx, lease, record)?;
        turn_log::remove_turn_log(&cx.home, &record.id)
    }
}
