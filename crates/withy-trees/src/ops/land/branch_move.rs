//! Moving a branch by compare-and-swap, together with the checkout that is on it.
//!
//! The files are switched first. The move of the ref is the commit point: before it they go back,
//! and after it the index and the record follow.

use std::slice;

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_store::{EventKind, Id, TreeRecord};

use super::Reach;
use super::checkout::{self, changed_meanwhile, moved};
use crate::base::journal::{self, Intent};
use crate::base::{Code, Context, ErrorKind, Lease, Result, crash};
use crate::ops::apply::base_without;
use crate::ops::landing::{
    LockedCheckout, Plan, load_landings, no_commits, objects, release_landing, save_both_sides,
    swap_for,
};
use crate::ops::open_merge;
use crate::ops::swap::{Side, Skipped};
use crate::tree::{self, BaseState, InRepo, Owned};

/// A move of a branch in the journal: from the HEAD of `plan` to its commit.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LandIntent {
    plan: Plan,
    /// The checkout that is on the branch.
    checkout: Option<Bytes>,
    /// The landing that this move takes back.
    undoes: Option<Id>,
    reach: Reach,
}

impl Intent for LandIntent {
    const OPERATION: &str = "land";
}

/// A move that is under way, with its checkout locked.
struct Move<'a> {
    cx: &'a Context,
    lease: &'a Lease,
    record: &'a TreeRecord,
    intent: &'a LandIntent,
    checkout: Option<&'a LockedCheckout>,
    git: Git,
}

/// Carries out `plan`, which has only the branch's own files so far. Returns notes for the user.
pub(super) fn move_branch(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    mut plan: Plan,
    undone: Option<&Plan>,
    reach: Reach,
) -> Result<Vec<String>> {
    let path = checkout::find(cx, record, branch_of(&plan)?, reach)?;
    let locked = path.as_ref().map(|path| checkout::lock(cx, lease, record, path)).transpose()?;
    let git = git_for(cx, lease, record, locked.as_ref());
    let mut prepare = || {
        objects::pin(&git, record, &plan.id, "commit", destination(&plan)?)?;
        let Some(locked) = &locked else {
            return objects::keep(&cx.home, &git, record, &plan).map(|()| None);
        };
        let earlier = if undone.is_some() { Vec::new() } else { load_landings(cx, &git, record)? };
        let changes = checkout::merge_uncommitted(cx, record, locked, &earlier, undone, &mut plan)?;
        let note = save_both_sides(&cx.home, record, locked, &plan, &changes)?;
        // The copies must be of the same files that were merged.
        checkout::require_as_planned(cx, record, locked, &earlier, &plan).map(|()| note)
    };
    let note = match prepare() {
        Ok(note) => note,
        Err(error) => return release_landing(&cx.home, &git, record, &plan.id).and(Err(error)),
    };

    let undoes = undone.map(|landing| landing.id.clone());
    let intent = &LandIntent { plan, checkout: path.as_deref().map(Bytes::from), undoes, reach };
    journal::begin(&cx.store, lease, intent)?;
    crash::point("land.intent");
    let git = git.uncancellable();
    let this = Move { cx, lease, record, intent, checkout: locked.as_ref(), git };
    let mut skipped = Skipped::default();
    let attempt = this.attempt(&mut skipped);
    let ended = if attempt.is_ok() {
        this.complete().map(|()| Skipped::default())
    } else {
        this.roll_back()
    };
    match (attempt, ended) {
        (Ok(()), Ok(_)) => Ok(Vec::from_iter(note)),
        (Err(error), Ok(left)) => Err(left.after(skipped).explain(error)),
        (attempt, Err(error)) => Err(error
            .with_kind(ErrorKind::Failed)
            .with_code(Code::Unfinished)
            .note(if attempt.is_ok() {
                "The branch has moved."
            } else {
                "The branch has not moved."
            })
            .hint("any later withy command will bring its checkout in line")),
    }
}

/// Completes an interrupted move if the branch has moved, and otherwise rolls it back.
pub(crate) fn recover(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    intent: &LandIntent,
) -> Result<()> {
    let path = intent.checkout.as_ref().map(Bytes::as_path).filter(|path| path.exists());
    let locked = path.map(|path| checkout::lock(cx, lease, record, path)).transpose()?;
    let git = git_for(cx, lease, record, locked.as_ref()).uncancellable();
    objects::restore(&cx.home, &git, record, slice::from_ref(&intent.plan))?;
    let this = Move { cx, lease, record, intent, checkout: locked.as_ref(), git };
    if this.has_moved()? {
        return this.complete();
    }
    this.roll_back()?.record(&cx.store, &record.id, "a land was interrupted and rolled back")
}

impl Move<'_> {
    /// Switches the files, and then moves the ref. `skipped` gets the files that were left alone.
    fn attempt(&self, skipped: &mut Skipped) -> Result<()> {
        let plan = &self.intent.plan;
        if let Some(checkout) = self.checkout {
            let swap = swap_for(&self.cx.home, self.record, plan, checkout);
            *skipped = swap.switch_to(Side::After)?;
            crash::point("land.switched");
            if !swap.differing_from(Side::After)?.is_empty() {
                return Err(changed_meanwhile(checkout));
            }
            if self.git.head()? != plan.head {
                return Err(moved());
            }
        } else if checkout::find(self.cx, self.record, branch_of(plan)?, Reach::Anywhere)?.is_some()
        {
            return Err(moved());
        }
        let (branch, old) = (branch_of(plan)?, plan.head_commit()?);
        let reason = if self.intent.undoes.is_some() { "withy land --undo" } else { "withy land" };
        if let Err(error) = self.git.move_ref(branch, Some(old), Some(destination(plan)?), reason) {
            let is_there = self.git.tip(branch)?.as_ref() == Some(old);
            return Err(if is_there { error.into() } else { moved() });
        }
        crash::point("land.moved");
        Ok(())
    }

    /// Returns whether the ref was moved. The user may have committed on it since.
    fn has_moved(&self) -> Result<bool> {
        let plan = &self.intent.plan;
        let Some(tip) = self.git.tip(branch_of(plan)?)? else { return Ok(false) };
        Ok(match self.intent.undoes {
            None => self.git.is_ancestor(destination(plan)?, &tip)?,
            Some(_) => !self.git.is_ancestor(plan.head_commit()?, &tip)?,
        })
    }

    fn complete(&self) -> Result<()> {
        let Self { cx, lease, record, git, .. } = self;
        let plan = &self.intent.plan;
        // After a kill, the user may have started another branch there.
        if let Some(checkout) = self.checkout
            && let head = git.head()?
            && (head.branch == plan.head.branch || head.commit.as_ref() == plan.made_commit())
        {
            checkout.move_index(&plan.index.before, &plan.index.after)?;
            crash::point("land.indexed");
        }
        let Some(undone) = &self.intent.undoes else {
            return journal::finish(&cx.store, lease, || {
                let branch = branch_of(plan)?.to_string();
                let by_job = (self.intent.reach == Reach::Source).then_some(&*record.source);
                if let Some(land) = &plan.land {
                    cx.store.add_to_land(land, record, &branch, by_job)?;
                }
                Ok(cx.store.add_landing(&plan.id, &record.id, plan)?)
            });
        };
        let landings = load_landings(cx, git, record)?;
        let undone_plan = landings.iter().find(|landing| landing.id == *undone);
        let base = undone_plan.map(|it| base_without(git, record, it)).transpose()?.flatten();
        if let Some(base) = &base {
            open_merge::pin_new_base(cx, git, &Owned::prove((*record).clone())?, base)?;
        }
        journal::finish(&cx.store, lease, || {
            if let Some(base) = base {
                let text = format!("a land was undone; the base is {base}");
                tree::set_base_state(&cx.store, &record.id, &BaseState { base, merge: None })?;
                cx.store.add_event(&record.id, EventKind::Synced, &text)?;
            }
            plan.land.iter().try_for_each(|land| cx.store.remove_from_land(land, &record.id))?;
            Ok(cx.store.remove_landing(undone)?)
        })?;
        [undone, &plan.id].iter().try_for_each(|id| release_landing(&cx.home, git, record, id))
    }

    /// Puts the files back. Returns those that were left alone.
    fn roll_back(&self) -> Result<Skipped> {
        let Self { cx, lease, record, git, .. } = self;
        let plan = &self.intent.plan;
        let mut left = Skipped::default();
        if let Some(checkout) = self.checkout {
            let swap = swap_for(&cx.home, record, plan, checkout);
            left = if self.are_files_committed()? {
                swap.recover()?
            } else {
                swap.switch_to(Side::Before)?
            };
        }
        crash::point("land.rolled-back");
        journal::finish(&cx.store, lease, || Ok(()))?;
        release_landing(&cx.home, git, record, &plan.id).map(|()| left)
    }

    /// Returns whether the user has committed any of the switched files, and so has built on them.
    fn are_files_committed(&self) -> Result<bool> {
        let plan = &self.intent.plan;
        let Some(head) = self.git.resolve_commit("HEAD")? else { return Ok(false) };
        let since = self.git.changes(plan.head_commit()?, &head)?;
        Ok(since.iter().any(|change| plan.paths.files.contains(&change.path)))
    }
}

fn git_for(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    locked: Option<&LockedCheckout>,
) -> Git {
    locked.map_or_else(|| cx.git_for(lease).in_repo_of(record), |locked| locked.git.clone())
}

pub(super) fn branch_of(plan: &Plan) -> Result<&Bytes> {
    plan.head.branch.as_ref().ok_or_else(no_commits)
}

pub(super) fn destination(plan: &Plan) -> Result<&Oid> {
    plan.made_commit().ok_or_else(no_commits)
}
