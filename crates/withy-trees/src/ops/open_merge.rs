//! A tree's base, and the open merge, if any, that will bring the tree up to that base.
//!
//! A sync pins the new base immediately, even while its conflicts are open. The merge is an
//! ordinary git merge that anyone may commit or abort, so the record is updated to follow its
//! outcome.

use withy_git::{Git, Oid};
use withy_store::EventKind;

use crate::base::{Context, Lease, Result};
use crate::tree::{self, Base, BaseState, OpenMerge, Owned, base_pin, record_file, stat_cache_pin};

/// Records that the next turn of the tree's agent is meant to resolve its open merge.
pub(crate) fn hand_over_merge(cx: &Context, lease: &Lease) -> Result<()> {
    update_merge(cx, lease, |merge| {
        merge.resolution.ask_agent();
        Ok(())
    })
}

/// Records the start of a turn in the tree's open merge, if it has one.
pub(crate) fn note_turn_in_merge(cx: &Context, lease: &Lease) -> Result<()> {
    update_merge(cx, lease, |merge| {
        let owned = Owned::usable(cx.record(lease.id())?)?;
        let git = owned.checkout(&cx.git_for(lease)).git;
        merge.resolution.begin_turn(&merge.conflicts, &git)
    })
}

/// Accepts what is staged or committed as the resolution of the tree's open merge.
pub(crate) fn confirm_resolution(cx: &Context, lease: &Lease) -> Result<()> {
    update_merge(cx, lease, |merge| {
        merge.resolution.confirm();
        Ok(())
    })
}

fn update_merge(
    cx: &Context,
    lease: &Lease,
    update: impl FnOnce(&mut OpenMerge) -> Result<()>,
) -> Result<()> {
    let Some(mut merge) = refresh_merge(cx, lease)? else { return Ok(()) };
    update(&mut merge)?;
    let base_state = BaseState { base: cx.record(lease.id())?.base, merge: Some(merge) };
    cx.store.transaction(|| tree::set_base_state(&cx.store, lease.id(), &base_state))
}

/// Pins a new base and updates the tree's record file. It is idempotent, and leaves the
/// database's base to the caller.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %owned.record.id, %base))]
pub(super) fn pin_new_base(cx: &Context, git: &Git, owned: &Owned, base: &Oid) -> Result<()> {
    let mut record = owned.record.clone();
    // Snapshots still rely on git for the files of the first base.
    if git.tip(stat_cache_pin(&record.id).as_bytes())?.is_none() {
        Base::read(git, &record.base)?.pin(git, &record, &stat_cache_pin(&record.id))?;
    }
    Base::read(git, base)?.pin(git, &record, &base_pin(&record.id))?;
    record.base = base.clone();
    record_file::set_proof(cx, &record, &owned.proof)
}

/// Returns the tree's open merge, after updating the record if it has been committed or
/// aborted.
pub(crate) fn refresh_merge(cx: &Context, lease: &Lease) -> Result<Option<OpenMerge>> {
    let Some(merge) = cx.store.merge::<OpenMerge>(lease.id())? else { return Ok(None) };
    let owned = Owned::usable(cx.record(lease.id())?)?;
    let git = owned.checkout(&cx.git_for(lease)).git;
    let base = &owned.record.base;
    // Read these in this order, because a commit moves HEAD before it ends the merge.
    let is_open = owned.git_data.is_merging(base)?;
    let head = git.resolve_commit("HEAD")?;
    let has_base = head.map(|head| git.is_ancestor(base, &head)).transpose()? == Some(true);
    let (base, outcome) = match (has_base, is_open) {
        (true, _) if merge.resolution.awaits_confirmation() => return Ok(Some(merge)),
        (true, _) => {
            owned.git_data.abandon_merge(base)?;
            (base, "concluded")
        }
        (false, true) => return Ok(Some(merge)),
        (false, false) => {
            pin_new_base(cx, &git, &owned, &merge.former_base)?;
            (&merge.former_base, "aborted")
        }
    };
    cx.store.transaction(|| {
        tree::set_base_state(
            &cx.store,
            lease.id(),
            &BaseState { base: base.clone(), merge: None },
        )?;
        let text = format!("the merge was {outcome}; the base is {base}");
        cx.store.add_event(lease.id(), EventKind::Synced, &text)?;
        Ok(None)
    })
}
