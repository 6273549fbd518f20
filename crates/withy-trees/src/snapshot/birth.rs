//! The birth record: which files were, byte for byte, their blobs when the tree was made.
//!
//! It holds each one's inode and ctime, which no program can set. So a file that still has them
//! has not been touched, and a snapshot can leave it to git; a folder that still has them need not
//! be listed. A record that is stale, or of another tree, matches nothing, and only makes snapshots
//! larger.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};
use withy_git::{Git, IndexFile, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, Time, split_path};
use withy_store::Id;

use super::beside;
use super::born_file::{BornFile, Record, Stamp, record, stamp};
use super::scan::{Scan, Walk};
use crate::provide::Provisions;
use crate::vault::{Digest, Packing, Vault};
use crate::{Context, Result, Trees, files};

/// Longer than a tick of the kernel's clock. Where file times are coarser, the youngest files are
/// simply not trusted.
const CLOCK_PATIENCE: Duration = Duration::from_millis(25);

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
    path: Bytes,
    /// While it has this, it has the same names in it: those of `files`, and `others`.
    stamp: Option<Stamp>,
    files: Range<usize>,
    others: Vec<Bytes>,
}

/// A checkout that git has just written, and nobody else knows of.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Newborn<'a> {
    pub(crate) dir: &'a Dir,
    pub(crate) index: &'a Path,
    pub(crate) commit: &'a Oid,
    pub(crate) git: &'a Git,
    /// What is in it besides, and is no part of its birth.
    pub(crate) provided: &'a Provisions,
}

impl Birth {
    /// Records `scan`, with the files for which `blobs` gives a position among `objects`.
    fn new(
        commit: Oid,
        objects: Bytes,
        scan: &Scan,
        blobs: &HashMap<Bytes, usize>,
        now: Time,
    ) -> Self {
        // A change within the same tick of the clock would leave no trace.
        let settled = |stat: &Stat| (stat.changed < now).then(|| stamp(stat));
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        for found in scan.found.iter().skip(1) {
            children.entry(split_path(&found.path).0).or_default().push(found);
        }
        let (mut names, mut folders, mut files) = (Vec::new(), Vec::new(), Vec::new());
        for folder in scan.found.iter().filter(|found| found.stat.kind == Kind::Dir) {
            let (first, mut others) = (files.len(), Vec::new());
            for child in children.get(&folder.path[..]).into_iter().flatten() {
                let name = split_path(&child.path).1;
                if child.stat.kind == Kind::File
                    && let Some((&object, stamp)) = blobs.get(&child.path).zip(settled(&child.stat))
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

    /// Saves the record of a copy, in which the files `as_born` have been written afresh.
    pub(crate) fn again(
        &self,
        as_born: &[bool],
        root: &Dir,
        scan: &Scan,
        vault: &Vault,
    ) -> Result<Digest> {
        let now = tick(root, scan).cannot("read the new checkout")?;
        let blobs = self.paths(as_born).map(|(path, file)| (path, file.object())).collect();
        let mut birth = Self::new(self.commit.clone(), self.objects.clone(), scan, &blobs, now);
        birth.folders.retain(|folder| self.folder(&folder.path).is_some());
        birth.save(vault)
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

    pub(crate) fn blob(&self, file: &BornFile<'_>) -> Option<Oid> {
        Oid::from_raw(self.objects().nth(file.object())?)
    }

    pub(super) fn records(&self) -> &[Record] {
        self.files.as_chunks().0
    }

    fn save(&self, vault: &Vault) -> Result<Digest> {
        let digest = vault.add_value(self, Packing::Later).cannot("save the birth record")?;
        vault.seal().map(|()| digest)
    }

    fn name(&self, record: &Record) -> &[u8] {
        self.names.get(BornFile(record).name()).unwrap_or_default()
    }
}

impl Trees {
    /// Records the birth of a checkout, which is then for its owner to keep.
    pub(crate) fn witness_birth(&self, newborn: Newborn<'_>) -> Result<Digest> {
        let Newborn { dir, index: index_path, commit, git, provided } = newborn;
        let bytes = fs::read(index_path).at("read", index_path)?;
        let index = IndexFile::parse(&bytes, commit.raw_len()).unwrap_or_default();
        let (scan, unfiltered) =
            beside(|| Scan::new(dir, Walk::default()), || git.unfiltered_files());
        let (scan, unfiltered) = (scan.cannot("read the new checkout")?, unfiltered?);

        let mut candidates = Vec::new();
        let files = index.files.iter().filter_map(|file| Some((file, file.object?)));
        for (position, (file, object)) in files.enumerate() {
            // Git noted each file's ctime as it wrote it, so nobody has been at it since.
            if let Some(found) = scan.get(&file.path)
                && found.stat.changed == file.stat.changed()
                && unfiltered.contains(&file.path[..])
            {
                candidates.extend(Oid::from_raw(object).map(|oid| (found, position, oid)));
            }
        }
        // Converting line ends changes the size, if it changes anything.
        let blobs =
            git.look_up(&candidates.iter().map(|(_, _, oid)| oid.as_str()).collect::<Vec<_>>())?;
        let verbatim = candidates.iter().zip(blobs).filter_map(|((found, position, _), blob)| {
            (blob?.size == found.stat.size).then(|| (found.path.clone(), *position))
        });

        let objects = index.objects().flatten().copied().collect::<Vec<_>>().into();
        let now = tick(dir, &scan).cannot("read the new checkout")?;
        // From now on a change shows in the stat data, so no entry needs to look racy any more.
        let mark_settled =
            files::open_parent(index_path).and_then(|(dir, name)| dir.set_modified(name, now));
        mark_settled.at("write", index_path)?;
        let mut birth = Birth::new(commit.clone(), objects, &scan, &verbatim.collect(), now);
        birth.folders.retain(|folder| !provided.has(&folder.path));
        birth.save(&Vault::open(&self.home)?)
    }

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

/// The file system's own time, once it has moved past every file of `scan`.
fn tick(root: &Dir, scan: &Scan) -> io::Result<Time> {
    let youngest = scan.found.iter().map(|found| found.stat.changed).max().unwrap_or_default();
    let start = Instant::now();
    loop {
        let now = root.touch()?.changed;
        if now > youngest || start.elapsed() > CLOCK_PATIENCE {
            return Ok(now);
        }
        thread::sleep(Duration::from_millis(1));
    }
}
