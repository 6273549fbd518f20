//! Deleting the stored content that no snapshot needs.

use std::collections::HashSet;

use crate::base::{Context, Result, crash};
use crate::maintain::recover::Pending;
use crate::provision::spare::spare_stat_caches;
use crate::snapshot::{self, ObjectStore, backup};
use crate::tree::record_file;

/// Deletes the stored content that nothing on disk refers to. When in doubt, deletes nothing.
#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn sweep_objects(cx: &Context) -> Result<u64> {
    let Some(object_store) = ObjectStore::try_open_exclusive(&cx.home)? else { return Ok(0) };
    for id in cx.store.trees_with_intent()? {
        if matches!(cx.store.intent(&id)?, Some(Pending::Restore(_) | Pending::PutBack(_))) {
            return Ok(0);
        }
    }
    let mut stat_caches = HashSet::from_iter(spare_stat_caches(&cx.home)?);
    let mut wanted = HashSet::new();
    for id in record_file::ids_on_disk(&cx.home)? {
        stat_caches.extend(snapshot::stat_cache_digest(&cx.home, &id)?);
        for snapshot in snapshot::list(&cx.home, &id)? {
            wanted.insert(snapshot.manifest);
            wanted.extend(snapshot::read_manifest(&snapshot, &object_store)?.digests());
            if let Some(backup) = &snapshot.backup {
                wanted.extend(backup.all_digests(&object_store)?);
            }
        }
    }
    crash::point("gc.marked");
    let freed = object_store.sweep(&(&wanted | &stat_caches))?;
    backup::sweep_cache(&cx.home, &object_store);
    drop(object_store);
    // Every snapshot of a live tree reads its stat cache, so that stays uncompressed.
    let object_store = ObjectStore::open(&cx.home)?;
    wanted.difference(&stat_caches).try_for_each(|&digest| object_store.compress(digest))?;
    Ok(freed)
}
