//! Planning a landing. Nothing here changes the source.

use std::collections::BTreeSet;

use withy_git::{Git, Head, Merge, Oid, TreeChange, Worktree};
use withy_os::raw::Bytes;
use withy_store::Id;

use crate::base::{Code, Error, Flag, Hint, Home, IoContext, Result, Verb, format_paths, hint};
use crate::inspect::{Diff, Selection, differing, keep_hook_edits, spelled};
use crate::ops::landing::obstacles::{self, WriteTo};
use crate::ops::landing::{
    CommitPlan, History, LandingMode, Layer, LockedCheckout, MergeSide, Plan, Series, Step,
    merge_or_ours, no_commits, take_files,
};
use crate::ops::swap::file_at;
use crate::tree::Base;

/// The current state of the source.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SourceState {
    pub(crate) head: Head,
    pub(crate) index: Oid,
    /// Its tracked files, plus the untracked ones that this tree carried or landed.
    pub(crate) working: Oid,
}

/// The inputs of one landing.
pub(crate) struct Merger<'a> {
    pub(super) history: &'a History<'a>,
    pub(super) locked: &'a LockedCheckout,
    pub(super) work: &'a Diff,
    /// The only files to apply, if not all.
    pub(super) only: Option<&'a Selection>,
    pub(crate) source: &'a SourceState,
}

/// A plan, and its changes to working files.
pub(super) type Planned = (Plan, Vec<TreeChange>);

pub(crate) fn source_state(
    home: &Home,
    base: &Base,
    locked: &LockedCheckout,
    earlier: &[Plan],
) -> Result<SourceState> {
    let inspection = locked.checkout().inspect(home)?;
    let unmerged = inspection.paths(|dirty| dirty.worktree == Worktree::Unmerged);
    if !unmerged.is_empty() {
        return Err(Error::refused(Code::SourceBusy, "the source has unresolved conflicts")
            .listing(unmerged)
            .hint("resolve them first"));
    }
    let index = inspection.git.write_tree()?;
    inspection.stage(&inspection.git, |_| false)?;
    let mut brought = Vec::new();
    let carried = carried_files(base, &locked.git)?;
    for path in earlier.iter().flat_map(|plan| &plan.paths.files).chain(&carried) {
        if file_at(&locked.dir, path).at("read", path.as_path())?.is_some() {
            brought.push(&path[..]);
        }
    }
    inspection.git.stage(&brought, &[])?;
    Ok(SourceState { working: inspection.git.write_tree()?, index, head: inspection.status.head })
}

/// Returns the files that the base's carried changes add.
fn carried_files(base: &Base, git: &Git) -> Result<Vec<Bytes>> {
    let changes = git.changes(&base.start, &base.commit)?.into_iter();
    Ok(changes.filter(|change| change.before.is_none()).map(|change| change.path).collect())
}

impl Merger<'_> {
    /// Returns the plan, or `None` if there is nothing new, and a note if the source will lack part
    /// of the work.
    pub(super) fn plan(&self, mode: &LandingMode) -> Result<(Option<Planned>, Option<String>)> {
        let git = self.git();
        let source = self.source;
        let head = source.head.commit.as_ref().ok_or_else(no_commits)?;
        let origin = self.history.origin(head)?;
        let landed = self.history.landed(&origin, Layer::Working(&source.working))?;
        self.require_changes_at_paths(&landed)?;
        let result = self.with_selected(&landed, &self.work.result)?;
        let (working, index, commit) = if *mode == LandingMode::Uncommitted {
            (self.merge_work(&landed, &source.working, &result)?, source.index.clone(), None)
        } else {
            self.plan_commit(mode, head, &origin, &landed)?
        };
        let withheld =
            if landed == origin { None } else { self.withheld(&origin, &working, &result)? };
        let changes = git.changes(&source.working, &working)?;
        if changes.is_empty() && commit.is_none() {
            return Ok((None, withheld));
        }
        let record = self.history.record;
        let plan = Plan {
            id: Id::random().cannot("make an id")?,
            base: landed,
            is_partial: result != self.work.result
                || commit.as_ref().is_some_and(|commit| commit.part.is_some()),
            result,
            tree_base: Some(record.base.clone()),
            origin: Some(origin),
            head: source.head.clone(),
            working: Step { before: source.working.clone(), after: working },
            index: Step { before: source.index.clone(), after: index },
            paths: obstacles::check(record, WriteTo::Source, &self.locked.dir, &changes)?,
            commit,
            land: None,
        };
        Ok((Some((plan, changes)), withheld))
    }

    /// Plans a commit of only the tree's work: the user's own changes, staged or not, are merged on
    /// top and stay uncommitted. Returns the new working files, the new index and the commit.
    fn plan_commit(
        &self,
        mode: &LandingMode,
        head: &Oid,
        origin: &Oid,
        landed: &Oid,
    ) -> Result<(Oid, Oid, Option<CommitPlan>)> {
        let source = self.source;
        let old = self.git().tree_of(head)?;
        let committed = self.history.landed(origin, Layer::Committed(&old))?;
        let completed = self.with_selected(&old, &self.complete(&old, origin, &committed)?)?;
        let landed = &self.with_selected(&committed, landed)?;
        let mut tree = self.commit_alone(&committed, &completed)?;
        let mut merges = None;
        if let LandingMode::Merge(_, Some(side)) = mode {
            self.require_current(side, head)?;
            let Series { tip, unedited } = &side.series;
            let edited = self.git().tree_of(tip)?;
            tree = keep_hook_edits(self.history.home, self.git(), unedited, &edited, &tree)?;
            merges = Some(tip.clone());
        }
        // This part is in the working files already, and must not be merged into them twice.
        let arrived = self.merge_work(&committed, &completed, landed)?;
        let working = self.merge(&arrived, &source.working, &tree)?;
        if tree == old {
            return Ok((working, source.index.clone(), None));
        }
        // The user may have staged any part of that.
        let index = self.merge(&old, &source.index, &arrived)?;
        let index = self.merge(&arrived, &index, &tree)?;
        let part = self.with_selected(&committed, &self.work.result)?;
        let part = (part != self.work.result).then_some(part);
        Ok((working, index, Some(CommitPlan { tree, merges, made: None, part })))
    }

    /// Returns the git tree `old`, which has some of the work in `committed`, plus the rest of that
    /// work where the working files still have it. The user may have committed only part of a
    /// landing.
    fn complete(&self, old: &Oid, origin: &Oid, committed: &Oid) -> Result<Oid> {
        let home = self.history.home;
        let git = self.git();
        let whole = match merge_or_ours(home, git, origin, old, committed)? {
            Merge::Clean(whole) if whole != *old => whole,
            _ => return Ok(old.clone()),
        };
        // An edit on top of that work is the user's, and stays uncommitted.
        let working = &self.source.working;
        let Merge::Clean(with_it) = merge_or_ours(home, git, old, working, &whole)? else {
            return Ok(old.clone());
        };
        let dropped = self.differing(working, &with_it)?;
        let dirty = self.differing(old, working)?;
        take_files(home, git, old, &whole, |path| dirty.contains(path) && !dropped.contains(path))
    }

    /// Returns the git tree `old` plus the work since `base`, without the user's uncommitted
    /// changes.
    fn commit_alone(&self, base: &Oid, old: &Oid) -> Result<Oid> {
        let result = self.with_selected(base, &self.work.result)?;
        let merge = |ours| self.history.merge_work(base, ours, &result);
        match merge(old)? {
            Merge::Conflicts(paths)
                if self.history.base.is_carried()
                    && matches!(merge(&self.source.working)?, Merge::Clean(_)) =>
            {
                Err(Error::refused(Code::Carried, "its work builds on your uncommitted changes in")
                    .listing(paths)
                    .hint(hint!["commit those first, or leave ", Flag::Commit, " out"]))
            }
            merged => self.clean(merged),
        }
    }

    /// Refuses the commits of a merge if the tree or the source's `head` has moved away from them.
    fn require_current(&self, side: &MergeSide, head: &Oid) -> Result<()> {
        if side.work == self.work.result && self.git().is_ancestor(&side.parent, head)? {
            return Ok(());
        }
        Err(Error::refused(Code::SourceBusy, "the tree or the source changed meanwhile")
            .hint("apply again"))
    }

    /// Returns a note on the files in which `working` lacks work from an earlier apply. That counts
    /// as the user's edit, which surprises a user who ran `git reset --hard` and still has the new
    /// files.
    fn withheld(&self, origin: &Oid, working: &Oid, result: &Oid) -> Result<Option<String>> {
        let paths = match self.history.merge_work(origin, working, result)? {
            Merge::Clean(whole) => Vec::from_iter(self.differing(working, &whole)?),
            Merge::Conflicts(paths) => paths,
        };
        let advice = match self.history.landings.last() {
            Some(last) if last.made_commit().is_none() => {
                hint!["; to get the tree's, use ", Flag::Undo, " and apply again"]
            }
            _ => Hint::default(),
        };
        Ok((!paths.is_empty()).then(|| {
            let paths = format_paths(&paths);
            format!("the source keeps its own edits of earlier applies to {paths}{advice}")
        }))
    }

    /// Returns the git tree `into`, with the files that are to be applied taken from `from`.
    fn with_selected(&self, into: &Oid, from: &Oid) -> Result<Oid> {
        let Some(only) = self.only else { return Ok(from.clone()) };
        take_files(self.history.home, self.git(), into, from, |path| only.has(path))
    }

    /// Refuses a path at which the tree has no change, and has dropped none that has `landed`.
    fn require_changes_at_paths(&self, landed: &Oid) -> Result<()> {
        let Some(only) = self.only else { return Ok(()) };
        let new = Vec::from_iter(self.differing(landed, &self.work.result)?);
        let unmatched: Vec<_> = only.unmatched(&new).into_iter().map(spelled).collect();
        if unmatched.is_empty() {
            return Ok(());
        }
        let diff = Verb::Diff.on(self.history.record.handle());
        Err(Error::usage(Code::BadPath, format!("no change matches {}", unmatched.join(", ")))
            .hint(hint![diff, " shows its changes"]))
    }

    fn differing(&self, one: &Oid, other: &Oid) -> Result<BTreeSet<Bytes>> {
        differing(self.git(), one, other)
    }

    fn merge(&self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Oid> {
        self.clean(self.git().merge_trees(base, ours, theirs)?)
    }

    fn merge_work(&self, landed: &Oid, now: &Oid, result: &Oid) -> Result<Oid> {
        self.clean(self.history.merge_work(landed, now, result)?)
    }

    fn clean(&self, merge: Merge) -> Result<Oid> {
        let paths = match merge {
            Merge::Clean(tree) => return Ok(tree),
            Merge::Conflicts(paths) => paths,
        };
        Err(Error::refused(Code::Conflict, "its changes conflict with the source's in")
            .listing(paths)
            .hint(hint![
                "commit your own changes, and merge them into the tree with ",
                Verb::Sync.on(self.history.record.handle())
            ]))
    }

    fn git(&self) -> &Git {
        &self.locked.git
    }
}
