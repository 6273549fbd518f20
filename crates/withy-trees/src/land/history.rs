//! What became of a tree's earlier landings: the user may have committed, edited or discarded them.

use std::collections::HashSet;
use std::slice;

use withy_git::{Merge, Oid};
use withy_os::raw::Bytes;

use super::merge::{Merger, carried_onto};
use super::plan::Plan;
use crate::Result;
use crate::checkout::some_of;

impl Merger<'_> {
    /// The landings that stand, and those that are gone from the files, as after a hard reset.
    pub(super) fn split_off_taken_back(&self) -> Result<(&[Plan], &[Plan])> {
        self.split_off_absent(self.earlier, &self.present.working, |plan| Ok(&plan.working.before))
    }

    /// Those of `plans` that commits have dealt with, and those that the tree `head` lacks.
    pub(super) fn split_off_uncommitted<'p>(
        &self,
        plans: &'p [Plan],
        head: &Oid,
    ) -> Result<(&'p [Plan], &'p [Plan])> {
        self.split_off_absent(plans, head, Plan::head_commit)
    }

    /// Splits `plans` where the tree `now` shows no trace of the rest. `then` gives what `now` was
    /// before a landing.
    fn split_off_absent<'p>(
        &self,
        plans: &'p [Plan],
        now: &Oid,
        then: fn(&Plan) -> Result<&Oid>,
    ) -> Result<(&'p [Plan], &'p [Plan])> {
        for (position, first) in plans.iter().enumerate() {
            let rest = &plans[position..];
            if rest.iter().all(|plan| plan.paths.files.is_empty()) {
                break;
            }
            // Their files may have changed for other reasons; then reverting them changes nothing.
            let newest = &rest.last().unwrap_or(first).result;
            if !self.touches(rest, then(first)?, now)?
                || self.git().merge_trees(newest, now, &first.base)? == Merge::Clean(now.clone())
            {
                return Ok(plans.split_at(position));
            }
        }
        Ok((plans, &[]))
    }

    /// What of the tree's files the source has already, given the landings `done`.
    pub(super) fn base_after(&self, done: &[Plan], head: &Oid) -> Result<Oid> {
        let shared = self.shared_commit(head)?;
        match done.last() {
            Some(last) if !self.follows(&shared, last)? => Ok(last.result.clone()),
            _ => self.with_carried(&shared),
        }
    }

    /// The files of `shared` with the changes that the tree has carried, which are not its work.
    fn with_carried(&self, shared: &Oid) -> Result<Oid> {
        let (git, base) = (self.git(), &self.record.base);
        let files = git.tree_of(shared)?;
        let Some(below) = carried_onto(self.record, git)? else { return Ok(files) };
        if git.is_ancestor(base, shared)? {
            return Ok(files);
        }
        let (below, carried) = (git.tree_of(&below)?, git.tree_of(base)?);
        let outdated = match git.merge_trees(&below, &files, &carried)? {
            Merge::Clean(both) => return Ok(both),
            Merge::Conflicts(paths) => paths,
        };
        // Of these files the user has committed a later version.
        let changes = git.changes(&carried, &files)?;
        let later = changes.iter().filter(|change| outdated.contains(&change.path));
        let scratch = self.home.scratch()?;
        let draft = git.with_index(&scratch.join("index"));
        draft.read_tree(&carried)?;
        draft.edit_index(
            &later.map(|change| (&change.path[..], change.after.as_ref())).collect::<Vec<_>>(),
        )?;
        self.merge(&below, &files, &draft.write_tree()?)
    }

    /// The tree's base, or the later commit of the source that it has merged or rebased onto.
    fn shared_commit(&self, head: &Oid) -> Result<Oid> {
        let (git, base) = (self.git(), &self.record.base);
        let shared = self.work.head.as_ref().map(|tip| git.merge_base(head, tip)).transpose()?;
        // The commit of carried changes is in no history of the source.
        let start = carried_onto(self.record, git)?.unwrap_or_else(|| base.clone());
        Ok(match shared.flatten() {
            Some(shared) if shared != start && git.is_ancestor(&start, &shared)? => shared,
            _ => base.clone(),
        })
    }

    /// Whether the source made `commit` after `plan` had landed, and dealt with its work in it.
    fn follows(&self, commit: &Oid, plan: &Plan) -> Result<bool> {
        let (git, before) = (self.git(), plan.head_commit()?);
        if let Some(made) = plan.made_commit()
            && git.is_ancestor(made, commit)?
        {
            return Ok(true);
        }
        // After a merge, the tree's own earlier commits would pass this test too.
        Ok(plan.merged_tip().is_none()
            && git.is_ancestor(before, commit)?
            && self.touches(slice::from_ref(plan), before, commit)?)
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

    /// Whether any file of `plans` differs between `from` and `to`.
    fn touches(&self, plans: &[Plan], from: &Oid, to: &Oid) -> Result<bool> {
        let paths: HashSet<&Bytes> = plans.iter().flat_map(|plan| &plan.paths.files).collect();
        Ok(self.git().changes(from, to)?.iter().any(|change| paths.contains(&change.path)))
    }
}
