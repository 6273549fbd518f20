//! Merging a tree's target into it: a landing in the opposite direction.
//!
//! Everything is first planned among git objects, and the files are switched as in an apply. A
//! crash up to that point is rolled back. Then the journal records the decision, and HEAD, the
//! index and the base follow in idempotent steps.

use withy_git::FileStat;
use withy_os::LogFailure;
use withy_store::{EventKind, Id};

use super::intent::SyncIntent;
use super::plan::{OnConflict, SyncPlan, TreeContents, plan_sync, tree_contents};
use crate::base::{Code, Context, Error, ErrorKind, Lease, Result, crash, journal};
use crate::isolation::private;
use crate::ops::landing::{
    LockedCheckout, Onto, Plan, load_landings, objects, release_landing, release_unrecorded,
    save_both_sides, swap_for,
};
use crate::ops::swap::{Side, Skipped};
use crate::ops::{landed, open_merge};
use crate::snapshot::{self, Ignored, Reason};
use crate::tree::{self, Base, Conflict, Owned};

/// The outcome of a sync.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Synced {
    /// The name of the branch or commit that it was synced with.
    pub onto: String,
    /// The snapshot of the tree before the sync, or `None` if there was nothing to merge.
    pub snapshot: Option<Id>,
    /// How the tree's files have changed.
    pub files: Vec<FileStat>,
    /// Set while a merge is open, even that of an earlier sync.
    pub conflicts: Option<Vec<Conflict>>,
    /// Notes for the user.
    pub notes: Vec<String>,
}

/// Merges `onto`, or else the tip of its target, into a tree, and makes that its base. A branch also
/// becomes its target.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn merge_target(
    cx: &Context,
    lease: &Lease,
    onto: Option<&str>,
    on_conflict: OnConflict,
) -> Result<Synced> {
    let record = cx.record(lease.id())?;
    let sync = || match open_merge::refresh_merge(cx, lease)? {
        Some(_) if onto.is_some() && onto != record.target.as_deref() => {
            Err(Error::refused(Code::TreeBusy, "the merge of its last sync is still open")
                .hint("conclude or abort that first"))
        }
        Some(open) => {
            let onto = record.target.as_deref().unwrap_or(record.base.short()).into();
            Ok(Synced { onto, conflicts: Some(open.conflicts), ..Synced::default() })
        }
        None => begin_sync(cx, lease, onto, on_conflict),
    };
    sync().map_err(|error: Error| error.during(format_args!("{} was not synced", record.name)))
}

fn begin_sync(
    cx: &Context,
    lease: &Lease,
    onto: Option<&str>,
    on_conflict: OnConflict,
) -> Result<Synced> {
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let record = &owned.record;
    let (locked, local, landings) = prepare_sync(cx, lease, &owned)?;
    let onto = match onto {
        Some(revision) => Onto::named(&locked.git, record, revision)?,
        None => Onto::target(&locked.git, record)?,
    };
    let mut synced = Synced::default();
    if let Some(draft) =
        plan_sync(&cx.home, record, &locked, &local, &landings, &onto, on_conflict)?
    {
        if draft.sync.plan.working.after == draft.sync.plan.result {
            // No change will be left by which to find the commit that its work has landed as.
            landed::has_landed(cx, record)?;
        }
        synced = perform_sync(cx, lease, &owned, &locked, &local, draft, Reason::Sync)?;
        private::show_branch_to_parent(cx, record);
    }
    if let Some(target) = onto.target.filter(|target| Some(target) != record.target.as_ref()) {
        cx.store.transaction(|| cx.store.set_target(&record.id, &target))?;
    }
    Ok(Synced { onto: onto.label, ..synced })
}

/// Returns the tree's checkout, its current state, and its earlier landings.
pub(super) fn prepare_sync(
    cx: &Context,
    lease: &Lease,
    owned: &Owned,
) -> Result<(LockedCheckout, TreeContents, Vec<Plan>)> {
    let locked = LockedCheckout::tree(owned, &cx.git_for(lease))?;
    locked.require_unlocked_index()?;
    let landings = load_landings(cx, &locked.git, &owned.record)?;
    release_unrecorded(&cx.home, &locked.git, &owned.record, &landings)?;
    let local = tree_contents(&cx.home, owned, &locked)?;
    Ok((locked, local, landings))
}

pub(super) fn perform_sync(
    cx: &Context,
    lease: &Lease,
    owned: &Owned,
    locked: &LockedCheckout,
    local: &TreeContents,
    draft: SyncPlan,
    reason: Reason,
) -> Result<Synced> {
    let record = &owned.record;
    let paths: Vec<_> = draft.changes.iter().map(|change| change.path.clone()).collect();
    if let Some(reason) = locked.checkout().unfiltered(&paths)?.describe().next() {
        return Err(Error::refused(Code::TreeBusy, reason)
            .hint("set that filter up in your checkout, or have the job merge"));
    }
    let mut sync = draft.sync;
    let mut notes = draft.notes;
    let snapshot = snapshot::take(cx, lease, reason, Ignored::SaveIfFitting)?;

    let plan = &sync.plan;
    let mut keep = || {
        notes.extend(save_both_sides(&cx.home, record, locked, plan, &draft.changes)?);
        // No branch leads to that commit yet.
        objects::pin(&locked.git, record, &plan.id, "commit", &sync.head)?;
        let name = format!("{}/base", objects::pins(record, &plan.id));
        Base::read(&locked.git, &sync.base_state.base)?.pin(&locked.git, record, &name)?;
        // The copies must be of the same files that were merged.
        (tree_contents(&cx.home, owned, locked)? == *local)
            .then_some(())
            .ok_or_else(changed_meanwhile)
    };
    if let Err(error) = keep() {
        return release_landing(&cx.home, &locked.git, record, &plan.id).and(Err(error));
    }

    journal::begin(&cx.store, lease, &sync)?;
    crash::point("sync.intent");
    let mut skipped = Skipped::default();
    let mut switch = || {
        let swap = swap_for(&cx.home, record, plan, locked);
        skipped = swap.switch_to(Side::After)?;
        crash::point("sync.switched");
        if !swap.differing_from(Side::After)?.is_empty() || locked.git.head()? != plan.head {
            return Err(changed_meanwhile());
        }
        journal::begin(&cx.store, lease, &SyncIntent { is_decided: true, ..sync.clone() })
    };
    let switched = switch();
    sync.is_decided = switched.is_ok();
    crash::point("sync.decided");
    match (switched, end_sync(cx, lease, &sync)) {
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
        onto: String::new(),
        snapshot: Some(snapshot.id),
        files: locked.git.uncancellable().diffstat(&working.before, &working.after)?,
        conflicts: sync.base_state.merge.map(|merge| merge.conflicts),
        notes,
    })
}

/// Recovers an interrupted sync.
pub(crate) fn recover(cx: &Context, lease: &Lease, sync: &SyncIntent) -> Result<()> {
    let left = end_sync(cx, lease, sync)?;
    left.record(&cx.store, lease.id(), "a sync was interrupted and rolled back")
}

/// Ends a sync: completes it if it is decided, and otherwise rolls it back.
#[tracing::instrument(level = "debug", skip_all, fields(is_decided = sync.is_decided))]
fn end_sync(cx: &Context, lease: &Lease, sync: &SyncIntent) -> Result<Skipped> {
    let mut left = Skipped::default();
    let owned = Owned::prove(cx.record(lease.id())?)?;
    let locked = LockedCheckout::tree(&owned, &cx.git_for(lease).uncancellable())?;
    let record = &owned.record;
    let plan = &sync.plan;
    objects::restore(&cx.home, &locked.git, record, std::slice::from_ref(plan))?;
    if sync.is_decided && advance(&locked, sync)? {
        open_merge::pin_new_base(cx, &locked.git, &owned, &sync.base_state.base)?;
        crash::point("sync.pinned");
        journal::finish(&cx.store, lease, || {
            tree::set_base_state(&cx.store, &record.id, &sync.base_state)?;
            if record.base == sync.base_state.base {
                return Ok(());
            }
            let text = format!("from the base {} to {}", record.base, sync.base_state.base);
            Ok(cx.store.add_event(&record.id, EventKind::Synced, &text)?)
        })?;
    } else {
        if !sync.is_decided {
            left = swap_for(&cx.home, record, plan, &locked).switch_to(Side::Before)?;
        }
        journal::finish(&cx.store, lease, || Ok(()))?;
    }
    release_landing(&cx.home, &locked.git, record, &plan.id).map(|()| left)
}

/// Moves HEAD and the index. Returns false if someone has moved the tree's HEAD elsewhere since a
/// crash.
fn advance(locked: &LockedCheckout, sync: &SyncIntent) -> Result<bool> {
    let SyncIntent { plan, head, base_state, stages, .. } = sync;
    let git = &locked.git;
    let now = locked.git.head()?;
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
        git.start_merge(locked.git_data.git_dir(), &base_state.base, &merge.message, stages)?;
    }
    Ok(true)
}

fn changed_meanwhile() -> Error {
    Error::refused(Code::TreeBusy, "the tree changed meanwhile").hint("sync it again")
}
