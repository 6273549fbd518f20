//! Read-only scans of a tree's files, which need no lease.

use jiff::Timestamp;
use withy_os::{Dir, LogFailure, Time};
use withy_store::TreeRecord;

use super::Links;
use super::scan::{Scan, ScanOptions};
use crate::owned::Owned;
use crate::vault::ObjectStore;
use crate::{IoContext, Result, Trees};

impl Trees {
    /// Lists the symbolic links that lead out of a tree.
    pub fn links(&self, record: &TreeRecord) -> Links {
        match self.scan_unlocked(record) {
            Ok(scan) => Links::of(&scan, &record.path),
            Err(error) => Links { leaving: Vec::new(), unscanned: vec![error.message] },
        }
    }

    /// Returns the disk space that a tree's files use, if all of them can be read.
    pub fn disk_use(&self, record: &TreeRecord) -> Option<u64> {
        let scan = self.scan_unlocked(record).and_then(Scan::require_complete);
        Some(scan.or_debug("cannot measure a tree")?.allocated)
    }

    /// Returns when a file of the tree last changed, or its HEAD last moved.
    pub(crate) fn last_change(&self, record: &TreeRecord) -> Result<Timestamp> {
        let scan = self.scan_unlocked(record)?;
        let reflog = Dir::open(&Owned::usable(record.clone())?.admin)
            .and_then(|admin| admin.stat_path(b"logs/HEAD"));
        let stats = scan.found.iter().map(|found| found.stat).chain(reflog.ok().flatten());
        let Time { seconds, nanos } = stats.map(|stat| stat.modified).max().unwrap_or_default();
        Ok(Timestamp::new(seconds, nanos.try_into().unwrap_or_default()).unwrap_or(Timestamp::MAX))
    }

    fn scan_unlocked(&self, record: &TreeRecord) -> Result<Scan> {
        let owned = Owned::usable(record.clone())?;
        let stat_cache = self.stat_cache(&record.id, &ObjectStore::open(&self.home)?);
        let options = ScanOptions {
            stat_cache: stat_cache.as_ref().map(|(_, stat_cache)| stat_cache),
            trust_dirs: true,
            trust_files: true,
            ..ScanOptions::default()
        };
        Scan::new(&owned.dir, options).at("read", &record.path)
    }
}
