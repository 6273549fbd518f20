//! Garbage collection: the idle trees of jobs, and old snapshots.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use withy_git::Git;
use withy_store::{EventKind, Id, TreeRecord, TreeState};

use crate::journal::Intent;
use crate::land::Base;
use crate::owned::Owned;
use crate::snapshot::{Inventory, Kept, backup, partition_expired};
use crate::vault::ObjectStore;
use crate::{
    Code, Error, Expected, Lease, Reason, RemoveOptions, Result, Snapshot, Trees, crash, files,
};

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

impl Trees {
    /// Returns when a job's tree that was last used at `used_at` becomes due, unless it lands
    /// first.
    pub fn idle_from(&self, used_at: jiff::Timestamp) -> jiff::Timestamp {
        used_at.checked_add(self.settings.idle).unwrap_or(jiff::Timestamp::MAX)
    }

    /// Finds what is due, and removes it if `act` is set.
    pub fn collect(&self, act: bool) -> Result<Collection> {
        self.collect_among(act, &Expected::ANYTHING)
    }

    /// Removes what is due, or refuses if that is more than `expected`.
    pub fn collect_expected(&self, expected: &Expected) -> Result<Collection> {
        if !expected.is_anything() {
            expected.require("what is due", self.collect(false)?.ids().map(Id::as_str))?;
        }
        self.collect_among(true, expected)
    }

    #[tracing::instrument(name = "gc", level = "debug", skip_all, fields(act))]
    fn collect_among(&self, act: bool, expected: &Expected) -> Result<Collection> {
        let mut collection = Collection::default();
        // A turn that is queued, or runs on another machine, does not hold the lease.
        let mut trees = self.store.live_trees()?;
        let awaited = self.store.unfinished_jobs()?;
        trees.retain(|tree| !awaited.contains(&tree.id) && expected.allows(tree.id.as_str()));
        for record in trees {
            self.git.cancel().check()?;
            match self.collect_tree(&record, act) {
                Ok(due) => collection.trees.extend(due),
                Err(error) => collection.errors.push(error.during(&record.name)),
            }
        }
        if act {
            collection.errors.extend(self.empty_trash()?);
            collection.errors.extend(self.expire_spares().err());
        }
        for record in self.store.trees()? {
            match self.expire(&record, act, expected) {
                Ok((expired, kept)) => {
                    let expired = expired.into_iter().map(|snapshot| (record.clone(), snapshot));
                    collection.expired.extend(expired);
                    collection.kept.extend(kept);
                }
                Err(error) => collection.errors.push(error.during(&record.name)),
            }
        }
        if act {
            collection.errors.extend(self.complete_backups()?);
            match self.sweep() {
                Ok(bytes) => collection.swept_bytes = bytes,
                Err(error) => collection.errors.push(error.during("no content was deleted")),
            }
        }
        Ok(collection)
    }

    /// Whether a tree is eligible for automatic cleanup, and has been unused for `limit`.
    pub fn is_idle(&self, record: &TreeRecord, limit: Duration) -> Result<bool> {
        let is_automatic =
            record.for_job && !record.held && self.observed_state(record) == TreeState::Ready;
        // People also work in a tree without telling Withy.
        Ok(is_automatic
            && is_past(record.used_at, limit)
            && is_past(self.last_change(record)?, limit))
    }

    fn collect_tree(&self, record: &TreeRecord, act: bool) -> Result<Option<Collected>> {
        if record.state == TreeState::Incomplete {
            return self.collect_never_created(record, act);
        }
        let settings = &self.settings;
        if !self.is_idle(record, settings.idle.min(settings.landed_idle))? {
            return Ok(None);
        }
        let has_landed = !self.is_idle(record, settings.idle)?;
        if has_landed && !self.has_landed(&Owned::idle(record.clone())?)? {
            return Ok(None);
        }
        let Some(lease) = self.lease_if_unchanged(record)? else { return Ok(None) };
        let outcome =
            if act { self.remove_due(&lease, record) } else { self.preview_due(&lease, record) };
        if let (true, Err(error)) = (act, &outcome) {
            self.store.add_event(
                &record.id,
                EventKind::Kept,
                &format!("not collected: {error}"),
            )?;
        }
        Ok(Some(Collected { tree: record.clone(), has_landed, outcome }))
    }

    /// Removes a job whose tree was never created, such as one that was stopped in the queue.
    fn collect_never_created(&self, record: &TreeRecord, act: bool) -> Result<Option<Collected>> {
        let is_due = record.for_job
            && !record.held
            && is_past(record.used_at, self.settings.idle)
            && self.has_no_files(record)?;
        let lease = is_due.then(|| self.lease_if_unchanged(record)).transpose()?.flatten();
        let Some(lease) = lease else { return Ok(None) };
        if act {
            self.remove(&lease, &RemoveOptions::default())?;
        }
        Ok(Some(Collected { tree: record.clone(), has_landed: false, outcome: Ok(0) }))
    }

    /// Takes the lease, unless the tree is busy or was used or held since `record` was read.
    fn lease_if_unchanged(&self, record: &TreeRecord) -> Result<Option<Lease>> {
        let Some(lease) = self.try_lease(&record.id)? else { return Ok(None) };
        Ok(self.record(&record.id).is_ok_and(|now| now == *record).then_some(lease))
    }

    fn remove_due(&self, lease: &Lease, record: &TreeRecord) -> Result<u64> {
        // Check in place first, so that a tree that must stay is not moved every hour.
        self.preview_due(lease, record)?;
        let final_check = |inventory: &Inventory, _: &Git| require_no_links(inventory, record);
        Ok(self
            .remove_for(lease, Reason::Gc, &RemoveOptions::default(), &final_check)?
            .preview
            .freed_bytes)
    }

    fn preview_due(&self, lease: &Lease, record: &TreeRecord) -> Result<u64> {
        let owned = self.ensure_unused(record.clone())?.owned;
        let inventory = self.inventory(
            &owned,
            &record.path,
            &self.git_for(lease),
            &ObjectStore::open(&self.home)?,
        )?;
        require_no_links(&inventory, record)?;
        Ok(self.select(&inventory, record, crate::Ignored::Save)?.preview.freed_bytes)
    }

    fn expire(
        &self,
        record: &TreeRecord,
        act: bool,
        expected: &Expected,
    ) -> Result<(Vec<Snapshot>, Vec<Kept>)> {
        let (mut old, kept) = partition_expired(self, record)?;
        old.retain(|snapshot| expected.allows(snapshot.id.as_str()));
        // The trash is compared with its snapshot before it is deleted, so the snapshot must stay.
        if old.is_empty() || self.store.trees_with_trash()?.contains(&record.id) {
            return Ok((Vec::new(), kept));
        }
        let Some(lease) = self.lease_if_unchanged(record)? else { return Ok((Vec::new(), kept)) };
        if act {
            self.delete_snapshots(&lease, record, &old)?;
        }
        Ok((old, kept))
    }

    /// Deletes all snapshots of a removed tree, whatever they hold. Does nothing for a live tree.
    pub fn delete_all_snapshots(&self, lease: &Lease) -> Result<()> {
        // Emptying the trash may put the tree back.
        self.empty_trash_of(lease)?;
        let record = self.record(lease.id())?;
        if record.state.is_gone() {
            self.delete_snapshots(lease, &record, &self.snapshots(&record.id)?)?;
        }
        Ok(())
    }

    fn delete_snapshots(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        snapshots: &[Snapshot],
    ) -> Result<()> {
        for snapshot in snapshots {
            self.store.set_intent(&record.id, &Intent::Snapshot { id: snapshot.id.clone() })?;
            // Record the expiry first, or after a crash the snapshot would look lost.
            let text = format!("the snapshot {}", snapshot.id);
            self.store.add_event(&record.id, EventKind::Expired, &text)?;
            self.drop_snapshot(&self.git_for(lease), record, &snapshot.id)?;
            self.store.clear_intent(&record.id)?;
        }
        if record.state.is_gone() && self.snapshots(&record.id)?.is_empty() {
            self.release_base_and_landings(lease, record)?;
        }
        Ok(())
    }

    /// Deletes the stored content that nothing on disk refers to. When in doubt, deletes nothing.
    #[tracing::instrument(level = "debug", skip_all)]
    fn sweep(&self) -> Result<u64> {
        let Some(object_store) = ObjectStore::try_open_exclusive(&self.home)? else { return Ok(0) };
        for id in self.store.trees_with_intent()? {
            if matches!(self.store.intent(&id)?, Some(Intent::Restore(_) | Intent::PutBack(_))) {
                return Ok(0);
            }
        }
        let mut stat_caches = HashSet::from_iter(self.spare_stat_caches()?);
        let mut wanted = HashSet::new();
        for id in self.ids_on_disk()? {
            stat_caches.extend(self.stat_cache_digest(&id)?);
            for snapshot in self.snapshots(&id)? {
                wanted.extend(
                    self.manifest(&snapshot, &object_store)?.digests().chain([snapshot.manifest]),
                );
                if let Some(backup) = &snapshot.backup {
                    wanted.extend(backup.all_digests(&object_store)?);
                }
            }
        }
        crash::point("gc.marked");
        let freed = object_store.sweep(&(&wanted | &stat_caches))?;
        backup::sweep_cache(&self.home, &object_store);
        drop(object_store);
        // Every snapshot of a live tree reads its stat cache, so that stays uncompressed.
        let object_store = ObjectStore::open(&self.home)?;
        wanted.difference(&stat_caches).try_for_each(|&digest| object_store.compress(digest))?;
        Ok(freed)
    }

    /// Returns the ids of the trees that have a data directory, whether or not the database knows
    /// them.
    pub(crate) fn ids_on_disk(&self) -> Result<Vec<Id>> {
        files::ids_in(&self.home.path().join("data"))
    }

    /// Releases a tree's base, and the data needed to undo its landings.
    pub(crate) fn release_base_and_landings(
        &self,
        lease: &Lease,
        record: &TreeRecord,
    ) -> Result<()> {
        self.store.remove_landings(&record.id)?;
        if record.has_base() && record.repo.is_dir() {
            self.git_for(lease)
                .in_git_dir(&record.repo)
                .unpin(&format!("refs/withy/trees/{}", record.id))?;
            Base::release_carried(record)?;
        }
        if record.is_direct() {
            self.remove_turn_log(&record.id)?;
        }
        files::remove(&backup::file::mirror_path(&self.home, &record.id))?;
        files::remove_dir_all(&self.home.data(&record.id).join("landings"))
    }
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
