//! Garbage collection: the idle trees of jobs, and old snapshots.

mod expiry;
mod only_copy;
mod sweep;

use std::time::Duration;

use jiff::Timestamp;
use withy_git::Git;
use withy_store::{EventKind, Id, TreeRecord, TreeState};

use super::backups::complete_backups;
use super::leases;
use super::trash::empty_trash;
use crate::base::{Code, Context, Error, Home, Lease, Result, Settings, journal};
use crate::inspect::{self, Expected};
use crate::isolation::backup::sweep_copies;
use crate::isolation::tips;
use crate::ops::kind::operations;
use crate::ops::landed;
use crate::ops::remove::trash::empty_trash_of;
use crate::ops::remove::{self, RemoveOptions, remove_for};
use crate::ops::review;
use crate::provision::spare::expire_spares;
use crate::snapshot::{self, Ignored, Inventory, Reason, Snapshot, SnapshotIntent};
use crate::tree;
use expiry::{Kept, partition_expired};
use sweep::sweep_objects;

/// What a collection did, or would do.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Collection {
    pub trees: Vec<Collected>,
    pub expired: Vec<(TreeRecord, Snapshot)>,
    pub kept: Vec<Kept>,
    /// The size of the content that no snapshot needs any more. Zero in a preview.
    pub swept_bytes: u64,
    pub errors: Vec<Error>,
}

/// A tree that is due for removal.
#[derive(Debug)]
#[non_exhaustive]
pub struct Collected {
    pub tree: TreeRecord,
    /// Whether it is due early, because its changes are in the source.
    pub has_landed: bool,
    /// The disk space that its removal frees, or the reason it is kept.
    pub outcome: Result<u64>,
}

impl Collection {
    /// The ids of the trees that it removes and of the snapshots that it deletes.
    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        let trees = self.trees.iter().filter(|due| due.outcome.is_ok()).map(|due| &due.tree.id);
        trees.chain(self.expired.iter().map(|(_, snapshot)| &snapshot.id))
    }
}

/// Returns when a job's tree that was last used at `used_at` becomes due, unless it lands first.
pub(crate) fn idle_from(settings: &Settings, used_at: jiff::Timestamp) -> jiff::Timestamp {
    used_at.checked_add(settings.idle).unwrap_or(jiff::Timestamp::MAX)
}

/// Finds what is due, and removes it if `act` is set.
pub(crate) fn collect(cx: &Context, act: bool) -> Result<Collection> {
    collect_among(cx, act, &Expected::ANYTHING)
}

/// Removes what is due, or refuses if that is more than `expected`.
pub(crate) fn collect_expected(cx: &Context, expected: &Expected) -> Result<Collection> {
    if !expected.is_anything() {
        expected.require("what is due", collect(cx, false)?.ids().map(Id::as_str))?;
    }
    collect_among(cx, true, expected)
}

#[tracing::instrument(name = "gc", level = "debug", skip_all, fields(act))]
fn collect_among(cx: &Context, act: bool, expected: &Expected) -> Result<Collection> {
    let mut collection = Collection::default();
    // A turn that is queued, or runs on another machine, does not hold the lease.
    let mut trees = cx.store.live_trees()?;
    let awaited = cx.store.unfinished_jobs()?;
    trees.retain(|tree| !awaited.contains(&tree.id) && expected.allows(tree.id.as_str()));
    for record in trees {
        cx.git.cancel().check()?;
        match collect_tree(cx, &record, act) {
            Ok(due) => collection.trees.extend(due),
            Err(error) => collection.errors.push(error.during(&record.name)),
        }
    }
    if act {
        collection.errors.extend(empty_trash(cx)?);
        collection.errors.extend(expire_spares(cx).err());
    }
    for record in cx.store.trees()? {
        match expire(cx, &record, act, expected) {
            Ok((expired, kept)) => {
                let expired = expired.into_iter().map(|snapshot| (record.clone(), snapshot));
                collection.expired.extend(expired);
                collection.kept.extend(kept);
            }
            Err(error) => collection.errors.push(error.during(&record.name)),
        }
    }
    if act {
        collection.errors.extend(complete_backups(cx)?);
        collection.errors.extend(sweep_copies(cx).err());
        collection.errors.extend(tips::sweep(&cx.home).err());
        match sweep_objects(cx) {
            Ok(bytes) => collection.swept_bytes = bytes,
            Err(error) => collection.errors.push(error.during("no content was deleted")),
        }
    }
    Ok(collection)
}

/// Whether a tree is eligible for automatic cleanup, and has been unused for `limit`.
pub(crate) fn is_idle(home: &Home, record: &TreeRecord, limit: Duration) -> Result<bool> {
    let is_automatic =
        record.for_job && !record.held && tree::observed_state(record) == TreeState::Ready;
    // People also work in a tree without telling Withy.
    Ok(is_automatic
        && is_past(record.used_at, limit)
        && is_past(inspect::last_change(home, record)?, limit))
}

fn collect_tree(cx: &Context, record: &TreeRecord, act: bool) -> Result<Option<Collected>> {
    if record.state == TreeState::Incomplete {
        return collect_never_created(cx, record, act);
    }
    let settings = &cx.settings;
    if !is_idle(&cx.home, record, settings.idle.min(settings.landed_idle))? {
        return Ok(None);
    }
    let has_landed = !is_idle(&cx.home, record, settings.idle)?;
    // Also asked of an idle tree, because a removed one keeps the last answer.
    if !landed::has_landed(cx, record)? && has_landed {
        return Ok(None);
    }
    let Some(lease) = lease_if_unchanged(cx, record)? else { return Ok(None) };
    let outcome =
        if act { remove_due(cx, &lease, record) } else { preview_due(cx, &lease, record) };
    if let (true, Err(error)) = (act, &outcome) {
        cx.store.add_event(&record.id, EventKind::Kept, &format!("not collected: {error}"))?;
    }
    Ok(Some(Collected { tree: record.clone(), has_landed, outcome }))
}

/// Removes a job whose tree was never created, such as one that was stopped in the queue.
fn collect_never_created(
    cx: &Context,
    record: &TreeRecord,
    act: bool,
) -> Result<Option<Collected>> {
    let is_due = record.for_job
        && !record.held
        && is_past(record.used_at, cx.settings.idle)
        && operations(record).has_no_files(record)?;
    let lease = is_due.then(|| lease_if_unchanged(cx, record)).transpose()?.flatten();
    let Some(lease) = lease else { return Ok(None) };
    if act {
        operations(record).remove(cx, &lease, &RemoveOptions::default())?;
    }
    Ok(Some(Collected { tree: record.clone(), has_landed: false, outcome: Ok(0) }))
}

/// Takes the lease, unless the tree is busy or was used or held since `record` was read.
fn lease_if_unchanged(cx: &Context, record: &TreeRecord) -> Result<Option<Lease>> {
    let Some(lease) = leases::try_take(cx, &record.id)? else { return Ok(None) };
    Ok(cx.record(&record.id).is_ok_and(|now| now == *record).then_some(lease))
}

fn remove_due(cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<u64> {
    // Check in place first, so that a tree that must stay is not moved every hour.
    preview_due(cx, lease, record)?;
    let final_check = |inventory: &Inventory, _: &Git| require_no_links(inventory, record);
    let removed = remove_for(cx, lease, Reason::Gc, &RemoveOptions::default(), &final_check)?;
    Ok(removed.preview.freed_bytes)
}

fn preview_due(cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<u64> {
    let owned = remove::ensure_unused(cx, record.clone())?.owned;
    let inventory = snapshot::inventory_in_place(cx, lease, &owned)?;
    require_no_links(&inventory, record)?;
    Ok(snapshot::select(&cx.settings, &inventory, record, Ignored::Save)?.preview.freed_bytes)
}

fn expire(
    cx: &Context,
    record: &TreeRecord,
    act: bool,
    expected: &Expected,
) -> Result<(Vec<Snapshot>, Vec<Kept>)> {
    let (mut old, kept) = partition_expired(cx, record)?;
    old.retain(|snapshot| expected.allows(snapshot.id.as_str()));
    // The trash is compared with its snapshot before it is deleted, so the snapshot must stay.
    if old.is_empty() || cx.store.trees_with_trash()?.contains(&record.id) {
        return Ok((Vec::new(), kept));
    }
    let Some(lease) = lease_if_unchanged(cx, record)? else { return Ok((Vec::new(), kept)) };
    if act {
        delete_snapshots(cx, &lease, record, &old)?;
    }
    Ok((old, kept))
}

/// Deletes all snapshots of a removed tree, whatever they hold. Does nothing for a live tree.
pub(crate) fn delete_all_snapshots(cx: &Context, lease: &Lease) -> Result<()> {
    // Emptying the trash may put the tree back.
    empty_trash_of(cx, lease)?;
    let record = cx.record(lease.id())?;
    if record.state.is_gone() {
        delete_snapshots(cx, lease, &record, &snapshot::list(&cx.home, &record.id)?)?;
    }
    Ok(())
}

fn delete_snapshots(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    snapshots: &[Snapshot],
) -> Result<()> {
    for snapshot in snapshots {
        if record.removal.as_ref() == Some(&snapshot.id) {
            // This is the last chance to measure it.
            review::stat_of_removed(&cx.home, &cx.git, record);
        }
        journal::write(&cx.store, &record.id, &SnapshotIntent { id: snapshot.id.clone() })?;
        // Record the expiry first, or after a crash the snapshot would look lost.
        let text = format!("the snapshot {}", snapshot.id);
        cx.store.add_snapshot_event(&record.id, EventKind::Expired, &text, &snapshot.id)?;
        snapshot::delete(&cx.home, &cx.git_for(lease), record, &snapshot.id)?;
        cx.store.clear_intent(&record.id)?;
    }
    if record.state.is_gone() && snapshot::list(&cx.home, &record.id)?.is_empty() {
        operations(record).release(cx, lease, record)?;
    }
    Ok(())
}

fn is_past(since: Timestamp, limit: Duration) -> bool {
    since.checked_add(limit).is_ok_and(|due| due <= Timestamp::now())
}

/// Refuses a tree with links that leave it: their targets may be work that no snapshot would hold.
fn require_no_links(inventory: &Inventory, record: &TreeRecord) -> Result<()> {
    match inventory.links(record).leaving {
        links if links.is_empty() => Ok(()),
        links => Err(Error::refused(Code::Links, "it has links that leave it").listing(links)),
    }
}
