//! The birth record: which files were, byte for byte, their blobs when the tree was made.
//!
//! It holds each one's inode and ctime, which no program can set. So a file that still has them
//! has not been touched, and a snapshot can leave it to git; a folder that still has them need not
//! be listed. A record that is stale, or of another tree, matches nothing, and only makes snapshots
//! larger.
//!
//! That holds only where [timestamps](withy_os::Timestamps) are exact. Elsewhere the record says
//! which blob a file should be, and the file is read.

use std::ops::Range;
use std::path::PathBuf;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, Time, split_path};
use withy_store::Id;

use super::born_file::{BornFile, Record, Stamp, record, stamp};
use super::scan::Scan;
use super::witness::tick;
use crate::create::Weight;
use crate::vault::{Digest, Packing, Vault};
use crate::{IoContext, Result, Trees, files};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Birth {
    pub(crate) commit: Oid,
    /// The binary ids of the commit's blobs and trees, one after the other.
    objects: Bytes,
    /// The names of the files, one after the other.
    names: Bytes,
    /// Every folder that there was, by path.
    folders: Vec<BornFolder>,
    /// The records of the files: folder by folder, and by name within each.
    files: Bytes,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BornFolder {
    pub(super) path: Bytes,
    /// While it has this, it has the same names in it: those of `files`, and `others`.
    stamp: Option<Stamp>,
    files: Range<usize>,
    pub(super) others: Vec<Bytes>,
}

impl Birth {
    /// Records `scan`, with the entries for which `blobs` gives a position among `objects`, and the
    /// folders that `was_born` picks.
    pub(super) fn new(
        commit: Oid,
        objects: Bytes,
        scan: &Scan,
        blobs: &[Option<usize>],
        now: Time,
        was_born: impl Fn(&[u8]) -> bool,
    ) -> Self {
        // A change within the same tick of the clock would leave no trace.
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

    /// Without a record, or with a damaged one, a snapshot simply saves every file.
    pub(super) fn load(digest: Digest, vault: &Vault) -> Option<(Digest, Self)> {
        Some((digest, vault.value(digest).ok()?))
    }

    /// Saves the record of a copy, in which the files `born` of `scan` have been written afresh.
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

    /// For each entry of `scan`, the file of this record at its path, if `accepts` its position.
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

    /// The files of `folder` by name, each with its position.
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

    /// The names in `folder`, if `stat` shows that none has come or gone; each with its position,
    /// if it is one of the files.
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

    /// The position of the file `name` of `folder`.
    pub(crate) fn find(&self, folder: &BornFolder, name: &[u8]) -> Option<usize> {
        let files = self.records().get(folder.files.clone())?;
        Some(folder.files.start + files.binary_search_by(|file| self.name(file).cmp(name)).ok()?)
    }

    /// Whether `stat` shows that nobody has touched the file at `position`.
    pub(crate) fn is_untouched(&self, position: usize, stat: &Stat) -> bool {
        let record = self.records().get(position).filter(|_| stat.kind == Kind::File);
        record.is_some_and(|record| BornFile(record).has(&stamp(stat)))
    }

    /// Whether the file `name` of `dir` has the content of the one at `position`.
    pub(super) fn has_content(&self, position: usize, dir: &Dir, name: &[u8]) -> bool {
        let compare = |file: BornFile<'_>| {
            withy_git::is_blob(self.object(file)?, file.size(), dir.open_file(name).ok()?).ok()
        };
        self.records().get(position).map(BornFile).and_then(compare) == Some(true)
    }

    /// The files that `chosen` marks, with their paths.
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
        Birth::load(self.birth_digest(tree).ok()??, vault)
    }

    fn birth_file(&self, tree: &Id) -> PathBuf {
        self.home.data(tree).join("birth.json")
    }
}
