//! What of a tree's work its source has already. The user may have committed, edited or discarded
//! earlier landings, and the tree may have merged the source since.

use std::collections::HashSet;
use std::slice;

use withy_git::{Git, Merge, Oid};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::plan::Plan;
use crate::{Error, Home, Result};

/// A tree, and where its commits stand.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub(super) home: &'a Home,
    pub(super) git: &'a Git,
    pub(super) record: &'a TreeRecord,
    /// The tree's HEAD.
    pub(super) tip: Option<&'a Oid>,
}

/// The commit below the changes that the tree has carried, if it has.
pub(super) fn carried_onto(record: &TreeRecord, git: &Git) -> Result<Option<Oid>> {
    let parent = record.carried.then(|| git.resolve_commit(&format!("{}^", record.base)));
    Ok(parent.transpose()?.flatten())
}

impl History<'_> {
    /// The commit of the source that the tree stands on. Carried changes are in no history of it.
    pub(super) fn start(&self) -> Result<Oid> {
        Ok(carried_onto(self.record, self.git)?.unwrap_or_else(|| self.record.base.clone()))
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
    pub(super) fn split_off_absent<'p>(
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
                || self.git.merge_trees(newest, now, &first.base)? == Merge::Clean(now.clone())
            {
                return Ok(plans.split_at(position));
            }
        }
        Ok((plans, &[]))
    }

    /// What of the tree's files the commit `head` has already, given all landings of the tree.
    pub(super) fn base_in(&self, landings: &[Plan], head: &Oid) -> Result<Oid> {
        if landings.is_empty() {
            return self.base_after(landings, head);
        }
        self.base_after(self.split_off_uncommitted(landings, &self.git.tree_of(head)?)?.0, head)
    }

    /// What of the tree's files the source has already, given the landings `done`.
    pub(super) fn base_after(&self, done: &[Plan], head: &Oid) -> Result<Oid> {
        let shared = self.shared_commit(head)?;
        let Some(last) = done.last() else { return self.with_carried(&shared) };
        let has_them = match self.former_base(last) {
            Some(_) => self.split_off_uncommitted(done, &self.git.tree_of(&shared)?)?.1.is_empty(),
            None => self.follows(&shared, last)?,
        };
        if has_them { self.with_carried(&shared) } else { self.result_of(last) }
    }

    /// The tree's files at the landing `plan`, moved to the base that it has now. Without that, what
    /// a sync has brought would count as new work, and what a rewind has taken, as a removal.
    pub(super) fn result_of(&self, plan: &Plan) -> Result<Oid> {
        let Some(former) = self.former_base(plan) else { return Ok(plan.result.clone()) };
        let (former, now) = (self.git.tree_of(former)?, self.git.tree_of(&self.record.base)?);
        Ok(match self.git.merge_trees(&former, &now, &plan.result)? {
            Merge::Clean(moved) => moved,
            Merge::Conflicts(_) => now,
        })
    }

    fn former_base<'p>(&self, plan: &'p Plan) -> Option<&'p Oid> {
        plan.tree_base.as_ref().filter(|&base| *base != self.record.base)
    }

    /// The files of `shared` with the changes that the tree has carried, which are not its work.
    pub(super) fn with_carried(&self, shared: &Oid) -> Result<Oid> {
        let (git, base) = (self.git, &self.record.base);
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
        match git.merge_trees(&below, &files, &draft.write_tree()?)? {
            Merge::Clean(both) => Ok(both),
            Merge::Conflicts(paths) => Err(Error::refused(
                "conflict",
                "the changes that it carried conflict with later commits in",
            )
            .listing(paths)
            .hint(format!("take its work as a patch, with `withy diff {}`", self.record.handle()))),
        }
    }

    /// The tree's base, or the later commit of the source that it has merged or rebased onto.
    fn shared_commit(&self, head: &Oid) -> Result<Oid> {
        let shared = self.tip.map(|tip| self.git.merge_base(head, tip)).transpose()?;
        let start = self.start()?;
        Ok(match shared.flatten() {
            Some(shared) if shared != start && self.git.is_ancestor(&start, &shared)? => shared,
            _ => self.record.base.clone(),
        })
    }

    /// Whether the source made `commit` after `plan` had landed, and dealt with its work in it.
    fn follows(&self, commit: &Oid, plan: &Plan) -> Result<bool> {
        let (git, before) = (self.git, plan.head_commit()?);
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

    /// Whether any file of `plans` differs between `from` and `to`.
    fn touches(&self, plans: &[Plan], from: &Oid, to: &Oid) -> Result<bool> {
        let paths: HashSet<&Bytes> = plans.iter().flat_map(|plan| &plan.paths.files).collect();
        Ok(self.git.changes(from, to)?.iter().any(|change| paths.contains(&change.path)))
    }
}
