//! The birth record: which files were, byte for byte, their blobs when the tree was made.
//!
//! It holds each one's inode and ctime, which no program can set. So a file that still has them
//! has not been touched, and a snapshot can leave it to git. A record that is stale, or of another
//! tree, matches nothing, and only makes snapshots larger.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};
use withy_git::{Git, IndexFile, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, Time, split_path};
use withy_store::Id;

use super::scan::{Scan, Walk};
use crate::owned::Owned;
use crate::vault::{Digest, Vault};
use crate::{Context, Result, Trees, files};

/// Longer than a tick of the kernel's clock. Where file times are coarser, the youngest files are
/// simply not trusted.
const CLOCK_PATIENCE: Duration = Duration::from_millis(25);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Birth {
    pub(crate) commit: Oid,
    /// The binary ids of the commit's blobs and trees, one after the other.
    objects: Bytes,
    /// Every folder that there was, by path.
    folders: Vec<(Bytes, Range<usize>)>,
    /// Folder by folder, and by name within each.
    pub(crate) files: Vec<BornFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BornFile {
    name: Bytes,
    /// Its position among the objects.
    object: usize,
    pub(crate) mode: u32,
    size: u64,
    inode: u64,
    changed: Time,
}

/// The files that were born in one folder.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BornFolder<'a> {
    first: usize,
    files: &'a [BornFile],
}

impl Birth {
    /// Records the files of `scan` for which `blobs` gives a position among `objects`.
    fn new(
        commit: Oid,
        objects: Bytes,
        scan: &Scan,
        blobs: &HashMap<Bytes, usize>,
        now: Time,
    ) -> Self {
        let folders = scan.found.iter().filter(|found| found.stat.kind == Kind::Dir);
        let mut by_folder: std::collections::BTreeMap<_, Vec<_>> =
            folders.map(|found| (&found.path[..], Vec::new())).collect();
        // A change within the same tick of the clock would leave no trace.
        for found in scan
            .found
            .iter()
            .filter(|found| found.stat.kind == Kind::File && found.stat.changed < now)
        {
            let (folder, name) = split_path(&found.path);
            if let (Some(&object), Some(files)) =
                (blobs.get(&found.path), by_folder.get_mut(folder))
            {
                let Stat { mode, size, changed, id, .. } = found.stat;
                files.push(BornFile {
                    name: name.into(),
                    object,
                    mode,
                    size,
                    inode: id.inode,
                    changed,
                });
            }
        }
        let mut birth = Self { commit, objects, folders: Vec::new(), files: Vec::new() };
        for (path, files) in by_folder {
            let first = birth.files.len();
            birth.files.extend(files);
            birth.folders.push((path.into(), first..birth.files.len()));
        }
        birth
    }

    /// The record of a restored copy, in which the files `as_born` have been written afresh.
    pub(crate) fn again(&self, as_born: &[bool], root: &Dir, scan: &Scan) -> io::Result<Self> {
        let blobs = self.paths(as_born).map(|(path, file)| (path, file.object)).collect();
        let mut birth =
            Self::new(self.commit.clone(), self.objects.clone(), scan, &blobs, tick(root, scan)?);
        birth.folders.retain(|(path, _)| self.folder(path).is_some());
        Ok(birth)
    }

    pub(crate) fn folder(&self, path: &[u8]) -> Option<BornFolder<'_>> {
        let position = self.folders.binary_search_by(|(folder, _)| folder[..].cmp(path)).ok()?;
        let range = self.folders[position].1.clone();
        Some(BornFolder { first: range.start, files: self.files.get(range)? })
    }

    /// The files that `chosen` marks, with their paths.
    pub(crate) fn paths<'a>(
        &'a self,
        chosen: &'a [bool],
    ) -> impl Iterator<Item = (Bytes, &'a BornFile)> {
        self.folders.iter().flat_map(move |(folder, range)| {
            let files = range.clone().filter(|&position| chosen.get(position) == Some(&true));
            files
                .filter_map(|position| self.files.get(position))
                .map(|file| (folder.join(&file.name), file))
        })
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &[u8]> {
        self.objects.chunks(self.commit.raw_len())
    }

    pub(crate) fn blob(&self, file: &BornFile) -> Option<Oid> {
        Oid::from_raw(self.objects.chunks(self.commit.raw_len()).nth(file.object)?)
    }
}

impl BornFolder<'_> {
    /// The position of the file `name` in the birth record, if `stat` shows it untouched.
    pub(crate) fn find(&self, name: &[u8], stat: &Stat) -> Option<usize> {
        let position = self.files.binary_search_by(|file| file.name[..].cmp(name)).ok()?;
        let BornFile { mode, size, inode, changed, .. } = self.files[position];
        let is_untouched = (Kind::File, mode, size, inode, changed)
            == (stat.kind, stat.mode, stat.size, stat.id.inode, stat.changed);
        is_untouched.then_some(self.first + position)
    }
}

impl Trees {
    /// Records the birth of a tree that git has just checked out.
    pub(crate) fn record_birth(&self, owned: &Owned, git: &Git) -> Result<()> {
        let (path, commit) = (&owned.record.path, &owned.record.base);
        let bytes = fs::read(owned.admin.join("index")).at("read the index of", path)?;
        let index = IndexFile::parse(&bytes, commit.raw_len()).unwrap_or_default();
        let scan = Scan::new(&owned.dir, Walk::default()).at("read", path)?;
        let unfiltered = git.unfiltered_files()?;

        let mut candidates = Vec::new();
        let files = index.files.iter().filter_map(|file| Some((file, file.object?)));
        for (position, (file, object)) in files.enumerate() {
            // Git noted each file's ctime as it wrote it, so nobody has been at it since.
            if let Some(found) = scan.position(&file.path).map(|at| &scan.found[at])
                && found.stat.changed == file.changed
                && unfiltered.contains(&file.path)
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
        let now = tick(&owned.dir, &scan).at("read", path)?;
        let birth = Birth::new(commit.clone(), objects, &scan, &verbatim.collect(), now);
        let vault = Vault::open(&self.home)?;
        let digest = vault.add_value(&birth).cannot("save the birth record")?;
        vault.seal()?;
        self.set_birth(&owned.record.id, Some(digest))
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

    /// A tree's birth record. Without one, or with a damaged one, a snapshot saves every file.
    pub(crate) fn birth(&self, tree: &Id, vault: &Vault) -> Option<(Digest, Birth)> {
        let digest = self.birth_digest(tree).ok()??;
        Some((digest, vault.value(digest).ok()?))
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
