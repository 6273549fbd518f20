//! Working out what a landing would do. Nothing here changes the source.

use std::collections::HashSet;

use withy_git::{Git, Head, Merge, Oid, TreeChange, Worktree};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use super::{CommitPlan, LandingMode, Plan, Step, Target, no_commits, obstacles};
use crate::{Context, Diff, Error, Result, Trees, checkpoint};

/// The source as it is now.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Present {
    head: Head,
    index: Oid,
    /// Its tracked files, and the untracked ones that earlier landings of this tree have brought.
    working: Oid,
}

/// The inputs of one landing.
pub(super) struct Merger<'a> {
    pub(super) record: &'a TreeRecord,
    pub(super) target: &'a Target,
    pub(super) work: &'a Diff,
    pub(super) present: &'a Present,
    pub(super) earlier: &'a [Plan],
}

impl Trees {
    pub(super) fn present(&self, target: &Target, earlier: &[Plan]) -> Result<Present> {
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
        for path in earlier.iter().flat_map(|plan| &plan.paths.files) {
            if obstacles::file_at(&target.dir, path).at("read", path.as_path())?.is_some() {
                brought.push(&path[..]);
            }
        }
        survey.git.stage(&brought, &[])?;
        Ok(Present { working: survey.git.write_tree()?, index, head: survey.status.head })
    }
}

impl Merger<'_> {
    /// The plan and the changes to working files, or none if there is nothing new.
    pub(super) fn plan(&self, mode: &LandingMode) -> Result<Option<(Plan, Vec<TreeChange>)>> {
        let git = self.git();
        let head = self.present.head.commit.as_ref().ok_or_else(no_commits)?;
        let (standing, taken_back) = self.earlier.split_at(self.first_taken_back()?);
        let (working, index, commit) = if *mode == LandingMode::Uncommitted {
            let base = self.base_after(standing, head)?;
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
            result: self.work.result.clone(),
            head: self.present.head.clone(),
            working: Step { before: self.present.working.clone(), after: working },
            index: Step { before: self.present.index.clone(), after: index },
            paths: obstacles::check(self.record, &self.target.dir, &changes)?,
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
        let (committed, uncommitted) = standing.split_at(self.first_uncommitted(standing, head)?);
        let base = self.base_after(committed, head)?;
        let old = git.tree_of(head)?;
        let merges = matches!(mode, LandingMode::Merge(_)).then(|| self.tip()).transpose()?;
        let tree = match &merges {
            // A merge claims all of the other history, so it must bring all of its content.
            Some(tip) if committed.is_empty() || !git.is_ancestor(&self.record.base, head)? => {
                self.clean(git.merge_commits(head, tip)?)?
            }
            _ => self.merge(&base, &old, &self.work.result)?,
        };
        if tree == old {
            return Ok(None);
        }
        // What is in the working files already, and must not be merged into them twice.
        let arrived = match uncommitted.last() {
            Some(last) => self.merge(&base, &old, &last.result)?,
            None => old.clone(),
        };
        let working = self.merge(&arrived, &self.present.working, &tree)?;
        // The user may have staged any part of that.
        let index = self.merge(&old, &self.present.index, &arrived)?;
        let index = self.merge(&arrived, &index, &tree)?;
        Ok(Some((working, index, CommitPlan { tree, merges, made: None })))
    }

    /// What of the tree's files the source has already, given the landings `done`.
    fn base_after(&self, done: &[Plan], head: &Oid) -> Result<Oid> {
        if let Some(last) = done.last() {
            return Ok(last.result.clone());
        }
        // The job may have merged or rebased onto the source's newer commits.
        let git = self.git();
        let shared = self.work.head.as_ref().map(|tip| git.merge_base(head, tip)).transpose()?;
        Ok(match shared.flatten() {
            Some(shared) if git.is_ancestor(&self.record.base, &shared)? => git.tree_of(&shared)?,
            _ => git.tree_of(&self.record.base)?,
        })
    }

    /// A commit with the tree's history and all of its work.
    fn tip(&self) -> Result<Oid> {
        let git = self.git();
        let head = self.work.head.as_ref().unwrap_or(&self.record.base);
        if git.tree_of(head)? == self.work.result {
            return Ok(head.clone());
        }
        let identity = git.identity()?.ok_or_else(|| {
            Error::refused("no-identity", "git has no user.name and user.email to commit with")
                .hint("set them with `git config`")
        })?;
        Ok(git.commit_tree(&self.work.result, &[head], checkpoint::MESSAGE, &identity)?)
    }

    /// The first landing from which on the source shows no trace, as after `git reset --hard`.
    fn first_taken_back(&self) -> Result<usize> {
        for (position, plan) in self.earlier.iter().enumerate() {
            let later = &self.earlier[position..];
            let has_files = later.iter().any(|plan| !plan.paths.files.is_empty());
            if has_files && !self.touches(later, &plan.working.before, &self.present.working)? {
                return Ok(position);
            }
        }
        Ok(self.earlier.len())
    }

    /// The first of the last landings that no commit has dealt with.
    fn first_uncommitted(&self, standing: &[Plan], head: &Oid) -> Result<usize> {
        for (position, plan) in standing.iter().enumerate().rev() {
            if plan.made_commit().is_some()
                || self.touches(std::slice::from_ref(plan), plan.head_commit()?, head)?
            {
                return Ok(position + 1);
            }
        }
        Ok(0)
    }

    /// Whether any file of `plans` differs between `from` and `to`.
    fn touches(&self, plans: &[Plan], from: &Oid, to: &Oid) -> Result<bool> {
        let paths: HashSet<&Bytes> = plans.iter().flat_map(|plan| &plan.paths.files).collect();
        Ok(self.git().changes(from, to)?.iter().any(|change| paths.contains(&change.path)))
    }

    fn merge(&self, base: &Oid, ours: &Oid, theirs: &Oid) -> Result<Oid> {
        self.clean(self.git().merge_trees(base, ours, theirs)?)
    }

    fn clean(&self, merge: Merge) -> Result<Oid> {
        let name = &self.record.name;
        match merge {
            Merge::Clean(tree) => Ok(tree),
            Merge::Conflicts(paths) => {
                Err(Error::refused("conflict", "its changes conflict with the source's in")
                    .listing(paths)
                    .hint(format!(
                        "commit your own changes, merge them into the tree with \
                     `withy exec {name} -- git merge BRANCH`, and resolve the conflict there"
                    )))
            }
        }
    }

    fn git(&self) -> &Git {
        &self.target.git
    }
}
