//! Finding which parts of a tree's work its source already has.
//!
//! The user may have committed, edited or discarded earlier landings, or switched to a branch that
//! has only some of them. So the records are not trusted: a landing counts only where its content
//! is found.

use std::collections::HashSet;

use withy_git::{Git, Head, Merge, Oid};
use withy_store::TreeRecord;

use super::plan::Plan;
use crate::base::{Code, Error, Home, Result, Verb, hint};
use crate::inspect::{differing, merge_or_ours, take_files, with_hook_edits};
use crate::tree::Base;

/// A tree's base and landings, relative to the source's current HEAD.
pub(crate) struct History<'a> {
    pub(crate) home: &'a Home,
    pub(crate) git: &'a Git,
    pub(crate) record: &'a TreeRecord,
    pub(crate) base: Base,
    /// The tree's HEAD.
    pub(crate) tip: Option<&'a Oid>,
    /// Oldest first.
    pub(crate) landings: &'a [Plan],
    pub(crate) source: &'a Head,
}

/// The git tree of the source in which to look for landings.
#[derive(Clone, Copy)]
pub(crate) enum Layer<'a> {
    Committed(&'a Oid),
    Working(&'a Oid),
}

impl Layer<'_> {
    fn is_as_left_by(self, plan: &Plan) -> bool {
        match self {
            Self::Committed(_) if plan.is_partial => false,
            Self::Committed(now) => plan.commit.as_ref().is_some_and(|commit| commit.tree == *now),
            Self::Working(now) => plan.working.after == *now,
        }
    }
}

impl History<'_> {
    /// Returns the tree's files without its own work: its base, or a later commit of the source
    /// that it has merged or rebased onto by itself. `head` is the source's commit.
    pub(crate) fn origin(&self, head: &Oid) -> Result<Oid> {
        let git = self.git;
        let base = &self.base;
        let shared = self.tip.map(|tip| git.merge_base(head, tip)).transpose()?.flatten();
        let Some(shared) = shared.filter(|shared| *shared != base.start) else {
            return Ok(base.files.clone());
        };
        if !git.is_ancestor(&base.start, &shared)? {
            return Ok(base.files.clone());
        }
        // After `--merge`, that commit holds the tree's own work, which may have been reverted.
        for plan in self.landings {
            if let Some(merged) = plan.merged_tip()
                && plan.tree_base.as_ref() == Some(&base.commit)
                && git.is_ancestor(&shared, merged)?
                && !git.is_ancestor(&shared, plan.head_commit()?)?
            {
                return Ok(plan.origin.as_ref().unwrap_or(&base.files).clone());
            }
        }
        let files = self.with_carried(&shared)?;
        let now = git.tree_of(head)?;
        let is_reverted = git.merge_trees(&files, &now, &base.files)? == Merge::Clean(now);
        Ok(if is_reverted { base.files.clone() } else { files })
    }

    /// Returns `origin` plus the work that `layer` has from earlier landings. Using this as the
    /// merge base preserves the user's edits of that work.
    pub(crate) fn landed(&self, origin: &Oid, layer: Layer<'_>) -> Result<Oid> {
        if let Some(last) = self.landings.last().filter(|last| layer.is_as_left_by(last)) {
            return self.moved(&self.origin_of(last)?, &last.result, origin);
        }
        let mut landed = origin.clone();
        for plan in self.landings {
            let follows = self.follows(plan)?;
            // On an unrelated branch, a part may match by chance, as when a file is absent.
            let is_there = |from: &Oid, to: &Oid| {
                if follows {
                    self.has_any(layer, plan, from, to)
                } else {
                    self.has_all(layer, from, to)
                }
            };
            // A branch may have any of these without the others: what the source had received in
            // other ways by then, what the landing brought, and everything that the tree had.
            let had = self.moved(&plan.working.after, &plan.working.before, &plan.result)?;
            for (from, to) in [(&plan.base, &had), (&had, &plan.result)] {
                let next = self.moved(from, to, &landed)?;
                if is_there(&landed, &next)? {
                    landed = next;
                }
            }
            let whole = self.moved(&self.origin_of(plan)?, &plan.result, origin)?;
            if is_there(&landed, &whole)? {
                landed = whole;
            }
            // A commit of some paths is no sign that the rest of an earlier apply is there.
            if let (Layer::Committed(_), Some(part)) = (layer, plan.committed_part()) {
                let less = self.moved(&plan.result, part, &landed)?;
                if !is_there(&less, &landed)? {
                    landed = less;
                }
            }
        }
        Ok(landed)
    }

    /// Merges the tree's work from `landed` to `result` into the source's files `now`.
    pub(crate) fn merge_work(&self, landed: &Oid, now: &Oid, result: &Oid) -> Result<Merge> {
        let merged = self.git.merge_trees(landed, now, result)?;
        if let Merge::Conflicts(_) = merged {
            let base = self.past_hook_edits(landed, now, result)?;
            if base != *landed {
                return Ok(self.git.merge_trees(&base, now, result)?);
            }
        }
        Ok(merged)
    }

    /// Returns the base for merging the tree's `result` with the source's files `now`. That is
    /// `landed`, except in files where the two conflict only because a hook has edited the work.
    pub(crate) fn past_hook_edits(&self, landed: &Oid, now: &Oid, result: &Oid) -> Result<Oid> {
        let Self { home, git, record, .. } = *self;
        let edited_result = with_hook_edits(home, git, record, result)?;
        let edited = with_hook_edits(home, git, record, landed)?;
        if edited_result == *result && edited == *landed {
            return Ok(landed.clone());
        }
        let Merge::Conflicts(paths) = git.merge_trees(landed, now, result)? else {
            return Ok(landed.clone());
        };
        // The tree's later version replaces the edited one, and the hook will see it again.
        let base = take_files(home, git, landed, &edited, |path| paths.contains(path))?;
        // The work may also have arrived by a pull request, of which no landing knows.
        let lacking = match git.merge_trees(landed, now, &edited_result)? {
            Merge::Clean(whole) => differing(git, now, &whole)?,
            Merge::Conflicts(paths) => paths.into_iter().collect(),
        };
        take_files(home, git, &base, result, |path| paths.contains(path) && !lacking.contains(path))
    }

    /// Returns the files of the source's `commit`, plus the tree's carried changes.
    pub(crate) fn with_carried(&self, commit: &Oid) -> Result<Oid> {
        if !self.base.is_carried() || self.git.is_ancestor(&self.base.commit, commit)? {
            return Ok(self.git.tree_of(commit)?);
        }
        self.carry(&self.base.start, &self.base.files, commit)
    }

    /// Returns the files of `commit`, plus the changes from the commit `below` to `files`. Where
    /// the two conflict, the user has committed a later version.
    pub(crate) fn carry(&self, below: &Oid, files: &Oid, commit: &Oid) -> Result<Oid> {
        let below = self.git.tree_of(below)?;
        let onto = self.git.tree_of(commit)?;
        match merge_or_ours(self.home, self.git, &below, &onto, files)? {
            Merge::Clean(both) => Ok(both),
            Merge::Conflicts(paths) => Err(Error::refused(
                Code::Conflict,
                "the changes that it carried conflict with later commits in",
            )
            .listing(paths)
            .hint(hint![
                "take its work as a patch, with ",
                Verb::Diff.on(self.record.handle()).in_terminal()
            ])),
        }
    }

    fn origin_of(&self, plan: &Plan) -> Result<Oid> {
        Ok(match (&plan.origin, &plan.tree_base) {
            (Some(origin), _) => origin.clone(),
            (None, Some(commit)) => self.git.tree_of(commit)?,
            (None, None) => self.base.files.clone(),
        })
    }

    /// Returns `onto` with as much of the change from `from` to `to` as applies cleanly.
    fn moved(&self, from: &Oid, to: &Oid, onto: &Oid) -> Result<Oid> {
        Ok(match merge_or_ours(self.home, self.git, from, onto, to)? {
            Merge::Clean(moved) => moved,
            Merge::Conflicts(_) => onto.clone(),
        })
    }

    /// Returns whether `layer` has any part of the change from `from` to `to`, which `plan` landed.
    /// It has none if reverting the change does nothing.
    fn has_any(&self, layer: Layer<'_>, plan: &Plan, from: &Oid, to: &Oid) -> Result<bool> {
        let (now, before) = match layer {
            Layer::Committed(now) => (now, plan.head_commit()?),
            Layer::Working(now) => (now, &plan.working.before),
        };
        let conflicts = match self.git.merge_trees(to, now, from)? {
            Merge::Clean(without) => return Ok(without != *now),
            Merge::Conflicts(paths) => HashSet::<_>::from_iter(paths),
        };
        // Those lines hold something else. If that is new, it is an edit of the landing.
        let changes = self.git.changes(before, now)?;
        Ok(changes.iter().any(|change| conflicts.contains(&change.path)))
    }

    fn has_all(&self, layer: Layer<'_>, from: &Oid, to: &Oid) -> Result<bool> {
        let (Layer::Committed(now) | Layer::Working(now)) = layer;
        Ok(self.git.merge_trees(from, now, to)? == Merge::Clean(now.clone()))
    }

    /// Returns whether the source has continued from where `plan` landed, and not switched to an
    /// unrelated branch.
    fn follows(&self, plan: &Plan) -> Result<bool> {
        if plan.head.branch.is_some() && plan.head.branch == self.source.branch {
            return Ok(true);
        }
        let Some(head) = &self.source.commit else { return Ok(false) };
        let branch =
            plan.head.branch.as_ref().map(|name| self.git.tip(name)).transpose()?.flatten();
        let place = plan.made_commit().or(branch.as_ref()).unwrap_or(plan.head_commit()?);
        Ok(self.git.is_ancestor(place, head)?)
    }
}
