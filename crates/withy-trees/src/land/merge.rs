//! Working out what a landing would do. Nothing here changes the source.

use std::collections::HashSet;

use withy_git::{Git, Head, Merge, Oid, TreeChange, Worktree};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use super::history::{History, carried_onto};
use super::obstacles::Place;
use super::plan::{CommitPlan, Plan, Step, no_commits};
use super::target::Target;
use super::{LandingMode, obstacles};
use crate::checkout::some_of;
use crate::{Context, Diff, Error, Result, Trees, checkpoint};

/// The source as it is now.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Present {
    head: Head,
    index: Oid,
    /// Its tracked files, and the untracked ones that this tree has carried or its landings brought.
    working: Oid,
}

/// The inputs of one landing.
pub(super) struct Merger<'a> {
    pub(super) history: History<'a>,
    pub(super) record: &'a TreeRecord,
    pub(super) target: &'a Target,
    pub(super) work: &'a Diff,
    pub(super) present: &'a Present,
    pub(super) earlier: &'a [Plan],
}

impl Trees {
    pub(super) fn present(
        &self,
        record: &TreeRecord,
        target: &Target,
        earlier: &[Plan],
    ) -> Result<Present> {
        let survey = target.checkout().survey(&self.home)?;
        let unmerged = survey.paths(|dirty| dirty.worktree == Worktree::Unmerged);
        if !unmerged.is_empty() {
            return Err(Error::refused("source-busy", "the source has unresolved conflicts")
                .listing(unmerged)
                .hint("resolve them first"));
        }
        let index = survey.git.write_tree()?;
        survey.stage(&survey.git, |_| false)?;
        let mut brought = Vec::new();
        let carried = carried_files(record, &target.git)?;
        for path in earlier.iter().flat_map(|plan| &plan.paths.files).chain(&carried) {
            if obstacles::file_at(&target.dir, path).at("read", path.as_path())?.is_some() {
                brought.push(&path[..]);
            }
        }
        survey.git.stage(&brought, &[])?;
        Ok(Present { working: survey.git.write_tree()?, index, head: survey.status.head })
    }
}

/// The files that the tree's base has from the source's uncommitted changes, and git had not.
fn carried_files(record: &TreeRecord, git: &Git) -> Result<Vec<Bytes>> {
    let Some(parent) = carried_onto(record, git)? else { return Ok(Vec::new()) };
    let changes = git.changes(&parent, &record.base)?.into_iter();
    Ok(changes.filter(|change| change.before.is_none()).map(|change| change.path).collect())
}

impl Merger<'_> {
    /// The plan and the changes to working files, or none if there is nothing new.
    pub(super) fn plan(&self, mode: &LandingMode) -> Result<Option<(Plan, Vec<TreeChange>)>> {
        let git = self.git();
        let head = self.present.head.commit.as_ref().ok_or_else(no_commits)?;
        // Landings may be gone from the files, as after a hard reset.
        let (standing, taken_back) =
            self.history.split_off_absent(self.earlier, &self.present.working, |plan| {
                Ok(&plan.working.before)
            })?;
        let base = self.history.base_after(standing, head)?;
        let (working, index, commit) = if *mode == LandingMode::Uncommitted {
            let working = self.merge(&base, &self.present.working, &self.work.result)?;
            (working, self.present.index.clone(), None)
        } else {
            match self.plan_commit(mode, standing, head)? {
                Some((working, index, commit)) => (working, index, Some(commit)),
                None => return Ok(None),
            }
        };
        let changes = git.changes(&self.present.working, &working)?;
        if changes.is_empty() && commit.is_none() {
            return Ok(None);
        }
        let plan = Plan {
            id: Id::random().cannot("make an id")?,
            base,
            result: self.work.result.clone(),
            tree_base: Some(self.record.base.clone()),
            head: self.present.head.clone(),
            working: Step { before: self.present.working.clone(), after: working },
            index: Step { before: self.present.index.clone(), after: index },
            paths: obstacles::check(self.record, Place::Source, &self.target.dir, &changes)?,
            commit,
            supersedes: taken_back.iter().map(|plan| plan.id.clone()).collect(),
        };
        Ok(Some((plan, changes)))
    }

    /// The commit holds the tree's work alone: the user's own changes, staged or not, are merged
    /// on top of it and stay uncommitted. Gives the new working files and index too.
    fn plan_commit(
        &self,
        mode: &LandingMode,
        standing: &[Plan],
        head: &Oid,
    ) -> Result<Option<(Oid, Oid, CommitPlan)>> {
        let git = self.git();
        let old = git.tree_of(head)?;
        let (committed, uncommitted) = self.history.split_off_uncommitted(standing, &old)?;
        let base = self.history.base_after(committed, head)?;
        let merges = matches!(mode, LandingMode::Merge(_)).then(|| self.tip()).transpose()?;
        let tree = match &merges {
            // A merge claims all of the other history, so it must bring all of its content.
            Some(tip) if committed.is_empty() || !git.is_ancestor(&self.record.base, head)? => {
                self.clean(git.merge_commits(head, tip)?)?
            }
            _ => self.commit_alone(&base, &old)?,
        };
        if tree == old {
            return Ok(None);
        }
        // What is in the working files already, and must not be merged into them twice.
        let arrived = match uncommitted.last() {
            Some(last) => self.merge(&base, &old, &self.history.result_of(last)?)?,
            None => old.clone(),
        };
        let working = self.merge(&arrived, &self.present.working, &tree)?;
        // The user may have staged any part of that.
        let index = self.merge(&old, &self.present.index, &arrived)?;
        let index = self.merge(&arrived, &index, &tree)?;
        Ok(Some((working, index, CommitPlan { tree, merges, made: None })))
    }

    /// The git tree `old` with the work since `base`, and none of the user's uncommitted changes.
    fn commit_alone(&self, base: &Oid, old: &Oid) -> Result<Oid> {
        let merge = |ours| self.git().merge_trees(base, ours, &self.work.result);
        match merge(old)? {
            Merge::Conflicts(paths)
                if self.record.carried
                    && matches!(merge(&self.present.working)?, Merge::Clean(_)) =>
            {
                Err(Error::refused("carried", "its work builds on your uncommitted changes in")
                    .listing(paths)
                    .hint("commit those first, or leave `--commit` out"))
            }
            merged => self.clean(merged),
        }
    }

    /// A commit with the tree's history and all of its work.
    fn tip(&self) -> Result<Oid> {
        let git = self.git();
        let head = self.work.head.as_ref().unwrap_or(&self.record.base);
        if self.record.carried && git.is_ancestor(&self.record.base, head)? {
            return Err(Error::refused(
                "carried",
                "a merge would commit the changes that the tree carried",
            )
            .hint("use `--commit`, which takes only the tree's own work"));
        }
        if git.tree_of(head)? == self.work.result {
            return Ok(head.clone());
        }
        let identity = checkpoint::identity(git)?;
        Ok(git.commit_tree(&self.work.result, &[head], checkpoint::MESSAGE, &identity)?)
    }

    /// Names the files of the last landing that are back as they were. That counts as the user's
    /// edit, which surprises whoever ran `git reset --hard` and still has the new files.
    pub(super) fn note_on_reverted(&self) -> Result<Option<String>> {
        let Some(last) = self.earlier.last().filter(|plan| plan.made_commit().is_none()) else {
            return Ok(None);
        };
        let changes = self.git().changes(&last.working.before, &self.present.working)?;
        let changed: HashSet<_> = changes.iter().map(|change| &change.path).collect();
        let reverted: Vec<_> =
            last.paths.files.iter().filter(|path| !changed.contains(path)).collect();
        Ok((!reverted.is_empty()).then(|| {
            format!(
                "the source has dropped the last apply's changes to {}; to get them back, \
                 use `--undo` and apply again",
                some_of(reverted)
            )
        }))
    }

    fn merge(&self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Oid> {
        self.clean(self.git().merge_trees(base, ours, theirs)?)
    }

    fn clean(&self, merge: Merge) -> Result<Oid> {
        let paths = match merge {
            Merge::Clean(tree) => return Ok(tree),
            Merge::Conflicts(paths) => paths,
        };
        Err(Error::refused("conflict", "its changes conflict with the source's in")
            .listing(paths)
            .hint(format!(
                "commit your own changes, and merge them into the tree with `withy sync {}`",
                self.record.handle()
            )))
    }

    fn git(&self) -> &Git {
        &self.target.git
    }
}
