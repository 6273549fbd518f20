//! Merging the source's HEAD into a tree: a landing in the opposite direction.
//!
//! Everything is first planned among git objects, and the files are switched as in an apply. A
//! crash up to that point is rolled back. Then the journal records the decision, and HEAD, the
//! index and the base follow in idempotent steps.

#[path = "plan.rs"]
mod draft;
#[path = "incoming.rs"]
mod incoming;
#[path = "mirror.rs"]
mod twin;

use serde::{Deserialize, Serialize};
use withy_git::{FileStat, Oid, Stage};
use withy_store::{EventKind, Id};

use super::base::Base;
use super::footing::{BaseState, Conflict};
use super::objects;
use super::plan::Plan;
use super::swap::{Side, Skipped};
use super::target::Target;
use crate::journal::Intent;
use crate::owned::Owned;
use crate::{Code, Error, ErrorKind, Ignored, Lease, Reason, Result, Trees, crash};
use draft::{SyncPlan, TreeContents};
pub use twin::TreeRevision;
use withy_os::LogFailure;

/// What a sync does if the tree's work conflicts with the source's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    /// Leave the merge open, with markers in the files.
    Mark,
}

/// The outcome of a sync.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Synced {
    /// The snapshot of the tree before the sync, or `None` if there was nothing to merge.
    pub snapshot: Option<Id>,
    /// How the tree's files have changed.
    pub files: Vec<FileStat>,
    /// Set while a merge is open, even that of an earlier sync.
    pub conflicts: Option<Vec<Conflict>>,
    /// Notes for the user.
    pub notes: Vec<String>,
}

/// A sync, as stored in the journal.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SyncIntent {
    /// The change to the tree's files and index.
    plan: Plan,
    /// The tree's new HEAD.
    head: Oid,
    #[serde(rename = "footing")]
    base_state: BaseState,
    stages: Vec<Stage>,
    /// Set once all files have been switched.
    is_decided: bool,
}

impl Trees {
    /// Merges the source's current HEAD into a tree, and makes that its base.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
    pub fn sync(&self, lease: &Lease, on_conflict: OnConflict) -> Result<Synced> {
        let name = self.record(lease.id())?.name;
        let sync = || match self.refresh_merge(lease)? {
            Some(open) => Ok(Synced { conflicts: Some(open.conflicts), ..Synced::default() }),
            None => self.begin_sync(lease, on_conflict),
        };
        sync().map_err(|error: Error| error.during(format_args!("{name} was not synced")))
    }

    fn begin_sync(&self, lease: &Lease, on_conflict: OnConflict) -> Result<Synced> {
        let owned = Owned::idle(self.record(lease.id())?)?;
        let record = &owned.record;
        let (target, local, landings) = self.prepare_sync(lease, &owned)?;
        let Some(draft) = self.plan_sync(record, &target, &local, &landings, on_conflict)? else {
            return Ok(Synced::default());
        };
        self.perform_sync(lease, &owned, &target, &local, draft, Reason::Sync)
    }

    /// Returns the tree as a target, its current state, and its earlier landings.
    fn prepare_sync(
        &self,
        lease: &Lease,
        owned: &Owned,
    ) -> Result<(Target, TreeContents, Vec<Plan>)> {
        let target = Target::tree(owned, &self.git_for(lease))?;
        target.require_unlocked_index()?;
        let landings = self.landings(&target.git, &owned.record)?;
        self.release_unrecorded(&target.git, &owned.record, &landings)?;
        let local = self.tree_contents(owned, &target)?;
        Ok((target, local, landings))
    }

    fn perform_sync(
        &self,
        lease: &Lease,
        owned: &Owned,
        target: &Target,
        local: &TreeContents,
        draft: SyncPlan,
        reason: Reason,
    ) -> Result<Synced> {
        let record = &owned.record;
        let (mut sync, mut notes) = (draft.sync, draft.notes);
        let snapshot = self.snapshot(lease, reason, Ignored::SaveIfFitting)?;

        let plan = &sync.plan;
        let mut keep = || {
            notes.extend(self.save_both_sides(record, target, plan, &draft.changes)?);
            // No branch leads to that commit yet.
            objects::pin(&target.git, record, &plan.id, "commit", &sync.head)?;
            let name = format!("{}/base", objects::pins(record, &plan.id));
            Base::read(&target.git, &sync.base_state.base)?.pin(&target.git, record, &name)?;
            // The copies must be of the same files that were merged.
            (self.tree_contents(owned, target)? == *local)
                .then_some(())
                .ok_or_else(changed_meanwhile)
        };
        if let Err(error) = keep() {
            return self.release_landing(&target.git, record, &plan.id).and(Err(error));
        }

        self.begin(lease, &sync.intent())?;
        crash::point("sync.intent");
        let mut skipped = Skipped::default();
        let mut switch = || {
            let swap = self.swap(record, plan, target);
            skipped = swap.switch_to(Side::After)?;
            crash::point("sync.switched");
            if !swap.differing_from(Side::After)?.is_empty() || target.git.head()? != plan.head {
                return Err(changed_meanwhile());
            }
            self.begin(lease, &SyncIntent { is_decided: true, ..sync.clone() }.intent())
        };
        let switched = switch();
        sync.is_decided = switched.is_ok();
        crash::point("sync.decided");
        match (switched, self.end_sync(lease, &sync)) {
            (Ok(()), Ok(_)) => {}
            (Err(error), Ok(left)) => return Err(left.after(skipped).explain(error)),
            (_, Err(error)) => {
                return Err(error
                    .with_kind(ErrorKind::Failed)
                    .note("The tree is partly changed.")
                    .hint("any later withy command will finish this, or roll it back"));
            }
        }

        let working = &sync.plan.working;
        Ok(Synced {
            snapshot: Some(snapshot.id),
            files: target.git.uncancellable().diffstat(&working.before, &working.after)?,
            conflicts: sync.base_state.merge.map(|merge| merge.conflicts),
            notes,
        })
    }

    /// Recovers an interrupted sync.
    pub(crate) fn recover_sync(&self, lease: &Lease, sync: &SyncIntent) -> Result<()> {
        let left = self.end_sync(lease, sync)?;
        left.record(&self.store, lease.id(), "a sync was interrupted and rolled back")
    }

    /// Ends a sync: completes it if it is decided, and otherwise rolls it back.
    #[tracing::instrument(level = "debug", skip_all, fields(is_decided = sync.is_decided))]
    fn end_sync(&self, lease: &Lease, sync: &SyncIntent) -> Result<Skipped> {
        let mut left = Skipped::default();
        let owned = Owned::prove(self.record(lease.id())?)?;
        let target = Target::tree(&owned, &self.git_for(lease).uncancellable())?;
        let (record, plan) = (&owned.record, &sync.plan);
        objects::restore(&self.home, &target.git, record, std::slice::from_ref(plan))?;
        if sync.is_decided && advance(&target, sync)? {
            self.pin_new_base(&target.git, &owned, &sync.base_state.base)?;
            crash::point("sync.pinned");
            self.finish(lease, || {
                self.set_base_state(&record.id, &sync.base_state)?;
                if record.base == sync.base_state.base {
                    return Ok(());
                }
                let text = format!("from the base {} to {}", record.base, sync.base_state.base);
                Ok(self.store.add_event(&record.id, EventKind::Synced, &text)?)
            })?;
        } else {
            if !sync.is_decided {
                left = self.swap(record, plan, &target).switch_to(Side::Before)?;
            }
            self.finish(lease, || Ok(()))?;
        }
        self.release_landing(&target.git, record, &plan.id).map(|()| left)
    }
}

/// Moves HEAD and the index. Returns false if someone has moved the tree's HEAD elsewhere since a
/// crash.
fn advance(target: &Target, sync: &SyncIntent) -> Result<bool> {
    let SyncIntent { plan, head, base_state, stages, .. } = sync;
    let (git, now) = (&target.git, target.git.head()?);
    if now.branch != plan.head.branch {
        return Ok(false);
    }
    let Some(commit) = now.commit else { return Ok(false) };
    if commit != *head {
        if commit != *plan.head_commit()? {
            return Ok(git.is_ancestor(head, &commit)?);
        }
        git.move_head(&commit, head, "withy sync")?;
    }
    crash::point("sync.head");
    git.reset_index(&plan.index.after)?;
    // The refresh only helps speed.
    git.refresh_index().or_debug("cannot refresh the index");
    crash::point("sync.index");
    if let Some(merge) = &base_state.merge {
        git.start_merge(&target.git_dir, &base_state.base, &merge.message, stages)?;
    }
    Ok(true)
}

impl SyncIntent {
    fn intent(&self) -> Intent {
        Intent::Sync(Box::new(self.clone()))
    }
}

fn changed_meanwhile() -> Error {
    Error::refused(Code::TreeBusy, "the tree changed meanwhile").hint("sync it again")
}
