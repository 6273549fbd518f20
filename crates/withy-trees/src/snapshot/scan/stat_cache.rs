//! The stat cache: which files were byte for byte their git blobs when the tree was created.
//!
//! It records each such file's inode and ctime, which no program can set. A file that still has
//! them is untouched, so a snapshot can leave it to git; a directory that still has them need not
//! be listed. A cache that is stale, or belongs to another tree, matches nothing and only makes
//! snapshots larger.
//!
//! This holds only where [timestamps](withy_os::Timestamps) are exact. Elsewhere the cache says
//! which blob a file should equal, and the file is read.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, LogFailure, Stat};
use withy_store::Id;

use super::cached_file::{CachedFile, Record, Stamp, stamp};
use crate::base::{Home, IoContext, Result, SizeEstimate, files};
use crate::snapshot::object_store::{Compression, Digest, ObjectStore};

/// The stat data and blob ids of a checkout's clean files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StatCache {
    pub(crate) commit: Oid,
    /// The binary ids of the commit's blobs and trees, concatenated.
    pub(super) objects: Bytes,
    /// The file names, concatenated.
    pub(super) names: Bytes,
    /// Every directory of the checkout, sorted by path.
    pub(super) dirs: Vec<CachedDir>,
    /// The fixed-width file records, sorted by directory and then by name.
    pub(super) files: Bytes,
}

/// One directory in a stat cache.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CachedDir {
    pub(crate) path: Bytes,
    /// While the directory has this stamp, it contains exactly `files` and `others`.
    pub(super) stamp: Option<Stamp>,
    pub(super) files: Range<usize>,
    /// The names of its entries that are not cached files.
    pub(crate) others: Vec<Bytes>,
}

impl StatCache {
    /// Loads a cache. If it is missing or damaged, a snapshot simply saves every file.
    pub(crate) fn load(digest: Digest, object_store: &ObjectStore) -> Option<(Digest, Self)> {
        Some((digest, object_store.value(digest).or_warn("cannot read the stat cache")?))
    }

    pub(crate) fn size(&self) -> SizeEstimate {
        self.records().iter().map(|record| SizeEstimate::of_file(CachedFile(record).size())).sum()
    }

    pub(crate) fn dirs(&self) -> &[CachedDir] {
        &self.dirs
    }

    /// The files of `dir` in name order, each with its position.
    pub(crate) fn files_in(
        &self,
        dir: &CachedDir,
    ) -> impl Iterator<Item = (usize, &[u8], CachedFile<'_>)> {
        let records = self.records().get(dir.files.clone()).unwrap_or_default();
        dir.files
            .clone()
            .zip(records)
            .map(|(position, record)| (position, self.name(record), CachedFile(record)))
    }

    pub(crate) fn file_count(&self) -> usize {
        self.records().len()
    }

    pub(crate) fn dir(&self, path: &[u8]) -> Option<&CachedDir> {
        let position = self.dirs.binary_search_by(|dir| dir.path[..].cmp(path)).ok()?;
        self.dirs.get(position)
    }

    /// Returns the names in `dir`, if `stat` shows that none was added or removed. The name of a
    /// cached file comes with its position.
    pub(crate) fn listing<'a>(
        &'a self,
        dir: &'a CachedDir,
        stat: &Stat,
    ) -> Option<Vec<(&'a [u8], Option<usize>)>> {
        if dir.stamp != Some(stamp(stat)) {
            return None;
        }
        let records = self.records().get(dir.files.clone())?;
        let files = records
            .iter()
            .zip(dir.files.clone())
            .map(|(record, position)| (self.name(record), Some(position)));
        Some(files.chain(dir.others.iter().map(|name| (&name[..], None))).collect())
    }

    /// Returns the position of the file `name` in `dir`.
    pub(crate) fn find(&self, dir: &CachedDir, name: &[u8]) -> Option<usize> {
        let files = self.records().get(dir.files.clone())?;
        Some(dir.files.start + files.binary_search_by(|file| self.name(file).cmp(name)).ok()?)
    }

    /// Whether `stat` shows that the file at `position` is untouched.
    pub(crate) fn is_untouched(&self, position: usize, stat: &Stat) -> bool {
        let record = self.records().get(position);
        stat.kind == Kind::File && record.is_some_and(|record| CachedFile(record).has(&stamp(stat)))
    }

    /// Whether the file `name` in `dir` has the content of the cached file at `position`.
    pub(super) fn has_content(&self, position: usize, dir: &Dir, name: &[u8]) -> bool {
        let compare = |file: CachedFile<'_>| {
            withy_git::is_blob(self.object(file)?, file.size(), dir.open_file(name).ok()?).ok()
        };
        self.records().get(position).map(CachedFile).and_then(compare) == Some(true)
    }

    /// The files whose position is set in `chosen`, with their paths.
    pub(crate) fn paths<'a>(
        &'a self,
        chosen: &'a [bool],
    ) -> impl Iterator<Item = (Bytes, CachedFile<'a>)> {
        self.dirs.iter().flat_map(move |dir| {
            let positions =
                dir.files.clone().filter(|&position| chosen.get(position) == Some(&true));
            positions
                .filter_map(|position| self.records().get(position))
                .map(|file| (dir.path.join(self.name(file)), CachedFile(file)))
        })
    }

    pub(crate) fn objects(&self) -> std::slice::Chunks<'_, u8> {
        self.objects.chunks(self.commit.raw_len())
    }

    /// The binary id of the blob of `file`.
    pub(crate) fn object(&self, file: CachedFile<'_>) -> Option<&[u8]> {
        self.objects().nth(file.object())
    }

    pub(crate) fn records(&self) -> &[Record] {
        self.files.as_chunks().0
    }

    pub(crate) fn save(&self, object_store: &ObjectStore) -> Result<Digest> {
        let digest =
            object_store.add_value(self, Compression::Later).cannot("save the stat cache")?;
        object_store.persist().map(|()| digest)
    }

    fn name(&self, record: &Record) -> &[u8] {
        self.names.get(CachedFile(record).name()).unwrap_or_default()
    }
}

/// Records or clears the digest of a tree's stat cache.
pub(crate) fn set_stat_cache(home: &Home, tree: &Id, stat_cache: Option<Digest>) -> Result<()> {
    match stat_cache {
        Some(digest) => files::write_json(&stat_cache_file(home, tree), &digest),
        None => files::remove(&stat_cache_file(home, tree)),
    }
}

pub(crate) fn stat_cache_digest(home: &Home, tree: &Id) -> Result<Option<Digest>> {
    files::read_json(&stat_cache_file(home, tree))
}

/// Loads a tree's stat cache, if it has a readable one.
pub(crate) fn stat_cache(
    home: &Home,
    tree: &Id,
    object_store: &ObjectStore,
) -> Option<(Digest, StatCache)> {
    let digest = stat_cache_digest(home, tree).or_warn("cannot find the stat cache")??;
    StatCache::load(digest, object_store)
}

fn stat_cache_file(home: &Home, tree: &Id) -> PathBuf {
    home.data(tree).join("birth.json")
}
