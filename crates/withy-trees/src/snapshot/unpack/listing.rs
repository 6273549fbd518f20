//! A snapshot's contents by path, for comparing two snapshots and for extracting single files.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use withy_git::{Entry, Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Time, split_path};

use super::write::{write_blobs, write_entries};
use crate::base::{Code, Error, IoContext, Result};
use crate::snapshot::format::{Content, Manifest, SavedEntry};
use crate::snapshot::object_store::{Digest, ObjectStore};
use crate::tree::GitData;

/// The entries of a snapshot's working tree or admin directory, without the root.
#[derive(Debug)]
pub(crate) struct Listing {
    pub(crate) entries: BTreeMap<Bytes, Version>,
    pub(crate) skipped: HashSet<Bytes>,
}

/// The entry at one path. Equality ignores the mtime.
#[derive(Debug, Clone)]
pub(crate) struct Version {
    pub(crate) mode: u32,
    modified: Time,
    storage: Storage,
}

/// Where the content of a [`Version`] is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Storage {
    Stored(Content),
    InGit(Oid),
}

impl Listing {
    pub(crate) fn of_files(manifest: &Manifest, object_store: &ObjectStore) -> Result<Self> {
        let mut listing = Self::of(&manifest.files);
        if let Some(stat_cache) = manifest.read_stat_cache(object_store)? {
            for (path, file) in stat_cache.paths(&manifest.unchanged) {
                let blob = stat_cache.object(file).and_then(Oid::from_raw).ok_or_else(|| {
                    Error::failed(Code::DamagedSnapshot, "its stat cache is damaged")
                })?;
                let mode = file.mode();
                let storage = Storage::InGit(blob);
                listing.entries.insert(path, Version { mode, modified: Time::default(), storage });
            }
        }
        listing.skipped.extend(manifest.skipped.iter().cloned());
        Ok(listing)
    }

    pub(crate) fn of_admin(manifest: &Manifest) -> Self {
        Self::of(&manifest.admin.files)
    }

    fn of(saved: &[SavedEntry]) -> Self {
        let entries = saved.iter().skip(1).map(|SavedEntry { path, mode, modified, content }| {
            let storage = Storage::Stored(content.clone());
            (path.clone(), Version { mode: *mode, modified: *modified, storage })
        });
        Self { entries: entries.collect(), skipped: HashSet::new() }
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        (self.mode, &self.storage) == (other.mode, &other.storage)
    }
}

impl Version {
    pub(crate) fn kind(&self) -> Kind {
        match self.storage {
            Storage::Stored(Content::Dir) => Kind::Dir,
            Storage::Stored(Content::Link(_)) => Kind::Link,
            Storage::Stored(Content::Fifo) => Kind::Fifo,
            Storage::Stored(Content::File(_) | Content::Sparse(..)) | Storage::InGit(_) => {
                Kind::File
            }
        }
    }

    /// Whether this is a git blob, and `other` is a saved file with the same content and mode, as
    /// after a `touch`. The blob must already be written to `path` in `root`.
    pub(crate) fn is_blob_of(&self, other: &Self, root: &Dir, path: &[u8]) -> io::Result<bool> {
        let (parent, name) = split_path(path);
        Ok(match (&self.storage, &other.storage) {
            (Storage::InGit(_), Storage::Stored(Content::File(digest)))
                if self.mode == other.mode =>
            {
                Digest::of(root.descend(parent)?.open_file(name)?)? == *digest
            }
            _ => false,
        })
    }

    /// Whether this is the file that a checkout wrote from `entry`.
    pub(crate) fn is_checkout_of(&self, entry: &Entry) -> bool {
        matches!(&self.storage, Storage::InGit(blob) if *blob == entry.oid)
            && (self.mode & 0o100 != 0) == entry.is_executable()
    }

    /// Whether this is a saved file of more than `limit` bytes.
    pub(crate) fn exceeds(&self, limit: u64, object_store: &ObjectStore) -> io::Result<bool> {
        match &self.storage {
            Storage::Stored(Content::File(digest)) => object_store.exceeds(*digest, limit),
            Storage::Stored(Content::Sparse(_, layout)) => Ok(layout.size() > limit),
            _ => Ok(false),
        }
    }

    /// Writes files and links into `root`, the working tree of `git`, readable by their owner.
    pub(crate) fn write_into<'a>(
        versions: impl Iterator<Item = (&'a Bytes, &'a Self)>,
        root: &Dir,
        git: &Git,
        object_store: &ObjectStore,
    ) -> Result<()> {
        let mut saved = Vec::new();
        let mut files = Vec::new();
        let mut blobs = Vec::new();
        for (path, Self { mode, modified, storage }) in versions {
            root.create_path(split_path(path).0).at("create a directory for", path.as_path())?;
            let path = path.clone();
            let mode = mode | 0o400;
            let modified = *modified;
            match storage.clone() {
                Storage::Stored(content) => {
                    saved.push(SavedEntry { path, mode, modified, content })
                }
                Storage::InGit(blob) => {
                    files.push((path, mode));
                    blobs.push(blob);
                }
            }
        }
        write_entries(saved.iter(), root, object_store)?;
        write_blobs(&files, &blobs, root, git)
    }

    /// Durably writes files and links into the new directory `place`, readable by their owner.
    pub(crate) fn write_all<'a>(
        versions: impl Iterator<Item = (&'a Bytes, &'a Self)>,
        place: &Path,
        (git, git_data): (&Git, &GitData),
        object_store: &ObjectStore,
    ) -> Result<Dir> {
        let root = withy_os::create_private_dir(place).and_then(|()| Dir::open(place));
        let root = root.at("create", place)?;
        let versions: Vec<_> = versions.collect();
        Self::write_into(versions.iter().copied(), &root, &git_data.git(git, place), object_store)?;
        let sync = |(path, version): (&Bytes, &Self)| {
            let (parent, name) = split_path(path);
            let dir = root.descend(parent)?;
            if version.kind() == Kind::File {
                withy_os::sync_file(&dir.open_file(name)?)?;
            }
            dir.sync()
        };
        versions.into_iter().try_for_each(sync).at("write to", place)?;
        Ok(root)
    }
}
