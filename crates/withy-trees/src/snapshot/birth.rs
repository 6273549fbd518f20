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

use super::born_file::{BornFile, Record, Stamp, record, stamp};
use super::scan::Scan;
use super::witness::tick;
use crate::create::Weight;
use crate::vault::{Digest, Packing, Vault};
use crate::{IoContext, Result, Trees, files};

/// The stat data and blob ids of a checkout's clean files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Birth {
    pub(crate) commit: Oid,
    /// The binary ids of the commit's blobs and trees, concatenated.
    objects: Bytes,
    /// The file names, concatenated.
    names: Bytes,
    /// Every directory of the checkout, sorted by path.
    folders: Vec<BornFolder>,
    /// The fixed-width file records, sorted by directory and then by name.
    files: Bytes,
}

/// One directory in a stat cache.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BornFolder {
    pub(super) path: Bytes,
    /// While the directory has this stamp, it contains exactly `files` and `others`.
    stamp: Option<Stamp>,
    files: Range<usize>,
    /// The names of its entries that are not cached files.
    pub(super) others: Vec<Bytes>,
}

impl Birth {
    /// Builds the cache from `scan`. `blobs` has, for each entry that equals a blob, that blob's
    /// position in `objects`. Only directories for which `includes_dir` returns true are recorded.
    pub(super) fn new(
        commit: Oid,
        objects: Bytes,
        scan: &Scan,
        blobs: &[Option<usize>],
        now: Time,
        was_born: impl Fn(&[u8]) -> bool,
    ) -> Self {
        // A change within the same clock tick would not show in the ctime.
        let settled = |stat: &Stat| (stat.changed < now).then(|| stamp(stat));
        let mut children: HashMap<_, Vec<_>> = HashMap::default();
        for (found, blob) in scan.found.iter().zip(blobs).skip(1) {
            children.entry(split_path(&found.path).0).or_default().push((found, blob));
        }
        let (mut names, mut folders, mut files) = (Vec::new(), Vec::new(), Vec::new());
        for folder in
            scan.found.iter().filter(|found| found.stat.kind == Kind::Dir && was_born(&found.path))
        {
            let (first, mut others) = (files.len(), Vec::new());
            for (child, blob) in children.get(&folder.path[..]).into_iter().flatten() {
                let name = split_path(&child.path).1;
                if child.stat.kind == Kind::File
                    && let Some((object, stamp)) = blob.zip(settled(&child.stat))
                    && let Some(record) =
                        record(stamp, names.len()..names.len() + name.len(), object)
                {
                    files.push(record);
                    names.extend(name);
                } else {
                    others.push(name.into());
                }
            }
            let stamp = settled(&folder.stat).filter(|_| scan.problems.is_empty());
            folders.push(BornFolder {
                path: folder.path.clone(),
                stamp,
                files: first..files.len(),
                others,
            });
        }
        Self { commit, objects, names: names.into(), folders, files: files.into_flattened().into() }
    }

    /// Loads a cache. If it is missing or damaged, a snapshot simply saves every file.
    pub(super) fn load(digest: Digest, vault: &Vault) -> Option<(Digest, Self)> {
        Some((digest, vault.value(digest).or_warn("cannot read the stat cache")?))
    }

    /// Saves a new cache for a copy of the checkout. `cached` has, for each entry of `scan`, the
    /// file of this cache that it was just written from.
    pub(crate) fn again(
        &self,
        scan: &Scan,
        born: &[Option<BornFile<'_>>],
        vault: &Vault,
    ) -> Result<Digest> {
        let blobs: Vec<_> = born.iter().map(|file| file.map(BornFile::object)).collect();
        let was_born = |folder: &[u8]| self.folder(folder).is_some();
        Self::new(self.commit.clone(), self.objects.clone(), scan, &blobs, tick(scan)?, was_born)
            .save(vault)
    }

    /// Returns, for each entry of `scan`, the cached file at the same path, if `accepts` returns
    /// true for its position and stat data.
    pub(crate) fn match_up(
        &self,
        scan: &Scan,
        accepts: impl Fn(usize, &Stat) -> bool + Sync,
    ) -> Vec<Option<BornFile<'_>>> {
        let files = scan.found.par_iter().map_init(
            || None,
            |last: &mut Option<&BornFolder>, found| {
                let (path, name) = split_path(&found.path);
                *last = last.filter(|last| last.path[..] == *path).or_else(|| self.folder(path));
                let position =
                    self.find((*last)?, name).filter(|_| found.stat.kind == Kind::File)?;
                self.records()
                    .get(position)
                    .filter(|_| accepts(position, &found.stat))
                    .map(BornFile)
            },
        );
        files.collect()
    }

    pub(crate) fn weight(&self) -> Weight {
        self.records().iter().map(|record| Weight::of_file(BornFile(record).size())).sum()
    }

    pub(super) fn folders(&self) -> &[BornFolder] {
        &self.folders
    }

    /// The files of `dir` in name order, each with its position.
    pub(super) fn files_in(
        &self,
        folder: &BornFolder,
    ) -> impl Iterator<Item = (usize, &[u8], BornFile<'_>)> {
        let records = self.records().get(folder.files.clone()).unwrap_or_default();
        folder
            .files
            .clone()
            .zip(records)
            .map(|(position, record)| (position, self.name(record), BornFile(record)))
    }

    pub(crate) fn file_count(&self) -> usize {
        self.records().len()
    }

    pub(crate) fn folder(&self, path: &[u8]) -> Option<&BornFolder> {
        let position = self.folders.binary_search_by(|folder| folder.path[..].cmp(path)).ok()?;
        self.folders.get(position)
    }

    /// Returns the names in `dir`, if `stat` shows that none was added or removed. The name of a
    /// cached file comes with its position.
    pub(crate) fn listing<'a>(
        &'a self,
        folder: &'a BornFolder,
        stat: &Stat,
    ) -> Option<Vec<(&'a [u8], Option<usize>)>> {
        let records = self
            .records()
            .get(folder.files.clone())
            .filter(|_| folder.stamp == Some(stamp(stat)))?;
        let files = records
            .iter()
            .zip(folder.files.clone())
            .map(|(record, position)| (self.name(record), Some(position)));
        Some(files.chain(folder.others.iter().map(|name| (&name[..], None))).collect())
    }

    /// Returns the position of the file `name` in `dir`.
    pub(crate) fn find(&self, folder: &BornFolder, name: &[u8]) -> Option<usize> {
        let files = self.records().get(folder.files.clone())?;
        Some(folder.files.start + files.binary_search_by(|file| self.name(file).cmp(name)).ok()?)
    }

    /// Whether `stat` shows that the file at `position` is untouched.
    pub(crate) fn is_untouched(&self, position: usize, stat: &Stat) -> bool {
        let record = self.records().get(position).filter(|_| stat.kind == Kind::File);
        record.is_some_and(|record| BornFile(record).has(&stamp(stat)))
    }

    /// Whether the file `name` in `dir` has the content of the cached file at `position`.
    pub(super) fn has_content(&self, position: usize, dir: &Dir, name: &[u8]) -> bool {
        let compare = |file: BornFile<'_>| {
            withy_git::is_blob(self.object(file)?, file.size(), dir.open_file(name).ok()?).ok()
        };
        self.records().get(position).map(BornFile).and_then(compare) == Some(true)
    }

    /// The files whose position is set in `chosen`, with their paths.
    pub(crate) fn paths<'a>(
        &'a self,
        chosen: &'a [bool],
    ) -> impl Iterator<Item = (Bytes, BornFile<'a>)> {
        self.folders.iter().flat_map(move |folder| {
            let positions =
                folder.files.clone().filter(|&position| chosen.get(position) == Some(&true));
            positions
                .filter_map(|position| self.records().get(position))
                .map(|file| (folder.path.join(self.name(file)), BornFile(file)))
        })
    }

    pub(crate) fn objects(&self) -> std::slice::Chunks<'_, u8> {
        self.objects.chunks(self.commit.raw_len())
    }

    /// The binary id of the blob of `file`.
    pub(crate) fn object(&self, file: BornFile<'_>) -> Option<&[u8]> {
        self.objects().nth(file.object())
    }

    pub(super) fn records(&self) -> &[Record] {
        self.files.as_chunks().0
    }

    pub(super) fn save(&self, vault: &Vault) -> Result<Digest> {
        let digest = vault.add_value(self, Packing::Later).cannot("save the birth record")?;
        vault.seal().map(|()| digest)
    }

    fn name(&self, record: &Record) -> &[u8] {
        self.names.get(BornFile(record).name()).unwrap_or_default()
    }
}

impl Trees {
    pub(crate) fn set_birth(&self, tree: &Id, birth: Option<Digest>) -> Result<()> {
        match birth {
            Some(digest) => files::write_json(&self.birth_file(tree), &digest),
            None => files::remove(&self.birth_file(tree)),
        }
    }

    pub(crate) fn birth_digest(&self, tree: &Id) -> Result<Option<Digest>> {
        files::read_json(&self.birth_file(tree))
    }

    pub(crate) fn birth(&self, tree: &Id, vault: &Vault) -> Option<(Digest, Birth)> {
        Birth::load(self.birth_digest(tree).or_warn("cannot find the stat cache")??, vault)
    }

    fn birth_file(&self, tree: &Id) -> PathBuf {
        self.home.data(tree).join("birth.json")
    }
}
