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

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, LogFailure, Stat, Time, split_path};
use withy_store::Id;

use super::born_file::{CachedFile, Record, Stamp, record, stamp};
use super::scan::Scan;
use super::witness::wait_for_clock_tick;
use crate::create::SizeEstimate;
use crate::vault::{Compression, Digest, ObjectStore};
use crate::{IoContext, Result, Trees, files};

/// The stat data and blob ids of a checkout's clean files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StatCache {
    pub(crate) commit: Oid,
    /// The binary ids of the commit's blobs and trees, concatenated.
    objects: Bytes,
    /// The file names, concatenated.
    names: Bytes,
    /// Every directory of the checkout, sorted by path.
    dirs: Vec<CachedDir>,
    /// The fixed-width file records, sorted by directory and then by name.
    files: Bytes,
}

/// One directory in a stat cache.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CachedDir {
    pub(super) path: Bytes,
    /// While the directory has this stamp, it contains exactly `files` and `others`.
    stamp: Option<Stamp>,
    files: Range<usize>,
    /// The names of its entries that are not cached files.
    pub(super) others: Vec<Bytes>,
}

impl StatCache {
    /// Builds the cache from `scan`. `blobs` has, for each entry that equals a blob, that blob's
    /// position in `objects`. Only directories for which `includes_dir` returns true are recorded.
    pub(super) fn new(
        commit: Oid,
        objects: Bytes,
        scan: &Scan,
        blobs: &[Option<usize>],
        now: Time,
        includes_dir: impl Fn(&[u8]) -> bool,
    ) -> Self {
        // A change within the same clock tick would not show in the ctime.
        let stable_stamp = |stat: &Stat| (stat.changed < now).then(|| stamp(stat));
        let mut children: HashMap<_, Vec<_>> = HashMap::default();
        for (found, blob) in scan.found.iter().zip(blobs).skip(1) {
            children.entry(split_path(&found.path).0).or_default().push((found, blob));
        }
        let mut names = Vec::new();
        let mut dirs = Vec::new();
        let mut files = Vec::new();
        for dir in scan
            .found
            .iter()
            .filter(|found| found.stat.kind == Kind::Dir && includes_dir(&found.path))
        {
            let first = files.len();
            let mut others = Vec::new();
            for (child, blob) in children.get(&dir.path[..]).into_iter().flatten() {
                let name = split_path(&child.path).1;
                if child.stat.kind == Kind::File
                    && let Some((object, stamp)) = blob.zip(stable_stamp(&child.stat))
                    && let Some(record) =
                        record(stamp, names.len()..names.len() + name.len(), object)
                {
                    files.push(record);
                    names.extend(name);
                } else {
                    others.push(name.into());
                }
            }
            let stamp = if scan.problems.is_empty() { stable_stamp(&dir.stat) } else { None };
            dirs.push(CachedDir {
                path: dir.path.clone(),
                stamp,
                files: first..files.len(),
                others,
            });
        }
        Self { commit, objects, names: names.into(), dirs, files: files.into_flattened().into() }
    }

    /// Loads a cache. If it is missing or damaged, a snapshot simply saves every file.
    pub(super) fn load(digest: Digest, object_store: &ObjectStore) -> Option<(Digest, Self)> {
        Some((digest, object_store.value(digest).or_warn("cannot read the stat cache")?))
    }

    /// Saves a new cache for a copy of the checkout. `cached` has, for each entry of `scan`, the
    /// file of this cache that it was just written from.
    pub(crate) fn save_for_copy(
        &self,
        scan: &Scan,
        cached: &[Option<CachedFile<'_>>],
        object_store: &ObjectStore,
    ) -> Result<Digest> {
        let blobs: Vec<_> = cached.iter().map(|file| file.map(CachedFile::object)).collect();
        let includes_dir = |dir: &[u8]| self.dir(dir).is_some();
        Self::new(
            self.commit.clone(),
            self.objects.clone(),
            scan,
            &blobs,
            wait_for_clock_tick(scan)?,
            includes_dir,
        )
        .save(object_store)
    }

    /// Returns, for each entry of `scan`, the cached file at the same path, if `accepts` returns
    /// true for its position and stat data.
    pub(crate) fn match_scan(
        &self,
        scan: &Scan,
        accepts: impl Fn(usize, &Stat) -> bool + Sync,
    ) -> Vec<Option<CachedFile<'_>>> {
        let files = scan.found.par_iter().map_init(
            || None,
            |last: &mut Option<&CachedDir>, found| {
                let (path, name) = split_path(&found.path);
                *last = last.filter(|last| last.path[..] == *path).or_else(|| self.dir(path));
                let position = self.find((*last)?, name)?;
                let record = self.records().get(position)?;
                (found.stat.kind == Kind::File && accepts(position, &found.stat))
                    .then_some(CachedFile(record))
            },
        );
        files.collect()
    }

    pub(crate) fn weight(&self) -> SizeEstimate {
        self.records().iter().map(|record| SizeEstimate::of_file(CachedFile(record).size())).sum()
    }

    pub(super) fn dirs(&self) -> &[CachedDir] {
        &self.dirs
    }

    /// The files of `dir` in name order, each with its position.
    pub(super) fn files_in(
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

    pub(super) fn records(&self) -> &[Record] {
        self.files.as_chunks().0
    }

    pub(super) fn save(&self, object_store: &ObjectStore) -> Result<Digest> {
        let digest =
            object_store.add_value(self, Compression::Later).cannot("save the stat cache")?;
        object_store.persist().map(|()| digest)
    }

    fn name(&self, record: &Record) -> &[u8] {
        self.names.get(CachedFile(record).name()).unwrap_or_default()
    }
}

impl Trees {
    pub(crate) fn set_stat_cache(&self, tree: &Id, stat_cache: Option<Digest>) -> Result<()> {
        match stat_cache {
            Some(digest) => files::write_json(&self.stat_cache_file(tree), &digest),
            None => files::remove(&self.stat_cache_file(tree)),
        }
    }

    pub(crate) fn stat_cache_digest(&self, tree: &Id) -> Result<Option<Digest>> {
        files::read_json(&self.stat_cache_file(tree))
    }

    pub(crate) fn stat_cache(
        &self,
        tree: &Id,
        object_store: &ObjectStore,
    ) -> Option<(Digest, StatCache)> {
        StatCache::load(
            self.stat_cache_digest(tree).or_warn("cannot find the stat cache")??,
            object_store,
        )
    }

    fn stat_cache_file(&self, tree: &Id) -> PathBuf {
        self.home.data(tree).join("birth.json")
    }
}
