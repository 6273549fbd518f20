//! Read-only scans of a tree's files, which need no lease.

use jiff::Timestamp;
use withy_os::{LogFailure, Time};
use withy_store::TreeRecord;

use crate::base::{Home, IoContext, Result};
use crate::snapshot::{self, Links, ObjectStore, Scan, ScanOptions};
use crate::tree::Owned;

/// Lists the symbolic links that lead out of a tree.
pub(crate) fn links(home: &Home, record: &TreeRecord) -> Links {
    match scan_unlocked(home, record) {
        Ok(scan) => Links::of(&scan, &record.path),
        Err(error) => Links { leaving: Vec::new(), unscanned: vec![error.message] },
    }
}

/// Returns the disk space that a tree's files use, if all of them can be read.
pub(crate) fn disk_use(home: &Home, record: &TreeRecord) -> Option<u64> {
    let scan = scan_unlocked(home, record).and_then(Scan::require_complete);
    Some(scan.or_debug("cannot measure a tree")?.allocated)
}

/// Returns when a file of the tree last changed, or its HEAD last moved.
pub(crate) fn last_change(home: &Home, record: &TreeRecord) -> Result<Timestamp> {
    let scan = scan_unlocked(home, record)?;
    let reflog = Owned::usable(record.clone())?.git_data.stat_head_reflog();
    let stats = scan
        .entries
        .iter()
        .map(|entry| entry.stat)
        .chain(reflog.or_debug("cannot read the reflog").flatten());
    let Time { seconds, nanos } = stats.map(|stat| stat.modified).max().unwrap_or_default();
    Ok(Timestamp::new(seconds, nanos.try_into().unwrap_or_default()).unwrap_or(Timestamp::MAX))
}

fn scan_unlocked(home: &Home, record: &TreeRecord) -> Result<Scan> {
    let owned = Owned::usable(record.clone())?;
    let stat_cache = snapshot::stat_cache(home, &record.id, &ObjectStore::open(home)?);
    let options = ScanOptions {
        stat_cache: stat_cache.as_ref().map(|(_, stat_cache)| stat_cache),
        trust_dirs: true,
        trust_files: true,
        ..ScanOptions::default()
    };
    Scan::new(&owned.dir, options).at("read", &record.path)
}
