//! Snapshots: everything needed to bring a tree back exactly.
//!
//! Git's view of a tree is incomplete, so a snapshot is read from the disk:
//!
//! 1. `scan` walks the tree once, and sets aside each file that still matches the stat cache. Git
//!    has those already.
//! 2. `inventory` classifies the rest as work or cache, and reads the worktree's admin directory.
//! 3. `take` saves the files in the `object_store`, and has `backup` pack the commits.
//! 4. `unpack` writes a snapshot out again, and verifies the result.
//!
//! `format` has the stored types. Each snapshot is a small file in the home (`catalog`), not a row,
//! so losing the database cannot make a sweep mistake content for unused.
//!
//! It uses `base` and `tree`.

pub(crate) mod backup;
mod catalog;
mod format;
mod inventory;
pub(crate) mod lfs;
mod object_store;
mod saver;
mod scan;
mod source;
mod submodule;
mod take;
mod unpack;

pub(crate) use catalog::{
    PINS, delete, drop_snapshot_if_unwritten, expiry, find, latest, list, list_readable,
    missing_snapshot_error, pin_prefix, read_manifest, removal_snapshot, rewrite, snapshot_file,
};
pub(crate) use format::{Backup, Branch, Content, History, Manifest, SavedAdminDir, SavedEntry};
pub use format::{Dropped, DroppedKind, Reason, Snapshot};
pub use inventory::Preview;
pub(crate) use inventory::{
    Category, Inventory, ids_in_file, inventory_in_place, inventory_of_tree, may_have_script,
    record_installed,
};
pub(crate) use object_store::{Digest, ObjectStore};
pub(crate) use scan::{
    FreshCheckout, Scan, ScanEntry, ScanOptions, StatCache, match_stat_cache, record_stat_cache,
    save_stat_cache_of_copy, scan_into_stat_cache, set_stat_cache, stat_cache, stat_cache_digest,
};
pub use scan::{Link, Links};
pub(crate) use source::record_source_stat_cache;
pub(crate) use submodule::submodule_head;
pub use take::Ignored;
pub(crate) use take::{
    SnapshotInputs, SnapshotIntent, dropped_from_source, recover, save, select, take,
    take_of_source,
};
pub(crate) use unpack::{
    Listing, Overlap, Unpacked, Version, compare, reapply_edits, remove_edits, store_deferred,
    unpack, unpack_admin, write_reflog,
};

#[cfg(test)]
mod formats {
    use serde_json::json;

    use super::*;
    use crate::base::formats::{assert_json, assert_postcard};

    #[test]
    fn snapshots() {
        assert_json::<Snapshot>("trees/snapshot");
        for reason in assert_json::<Reason>("trees/snapshot-reason") {
            assert_eq!(json!(reason), reason.as_str());
        }
        assert_postcard::<Manifest>("trees/manifest");
        assert_postcard::<StatCache>("trees/stat-cache");
    }
}
