//! A snapshot's contents by path, for comparing two snapshots and for extracting single files.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Time, split_path};

use super::birth::Birth;
use super::manifest::{Content, Manifest, Saved};
use super::unpack::{write_blobs, write_entries};
use crate::vault::{Digest, Vault};
use crate::{Code, Error, IoContext, Result};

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
    kept: Kept,
}

/// Where the content of a [`Version`] is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Kept {
    Here(Content),
    InGit(Oid),
}

impl Listing {
    pub(crate) fn of_files(manifest: &Manifest, vault: &Vault) -> Result<Self> {
        let birth = manifest.birth.map(|digest| vault.value::<Birth>(digest)).transpose();
        let mut listing = Self::of(&manifest.files);
        for birth in birth.cannot("read the snapshot")?.iter() {
            for (path, file) in birth.paths(&manifest.as_born) {
                let blob = birth.object(file).and_then(Oid::from_raw).ok_or_else(|| {
                    Error::failed(Code::DamagedSnapshot, "its birth record is damaged")
                })?;
                let (mode, kept) = (file.mode(), Kept::InGit(blob));
                listing.entries.insert(path, Version { mode, modified: Time::default(), kept });
            }
        }
        listing.skipped.extend(manifest.skipped.iter().cloned());
        Ok(listing)
    }

    pub(crate) fn of_admin(manifest: &Manifest) -> Self {
        Self::of(&manifest.admin.files)
    }

    fn of(saved: &[Saved]) -> Self {
        let entries = saved.iter().skip(1).map(|Saved { path, mode, modified, content }| {
            let kept = Kept::Here(content.clone());
            (path.clone(), Version { mode: *mode, modified: *modified, kept })
        });
        Self { entries: entries.collect(), skipped: HashSet::new() }
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        (self.mode, &self.kept) == (other.mode, &other.kept)
    }
}

impl Version {
    pub(crate) fn kind(&self) -> Kind {
        match self.kept {
            Kept::Here(Content::Folder) => Kind::Dir,
            Kept::Here(Content::Link(_)) => Kind::Link,
            Kept::Here(Content::Fifo) => Kind::Fifo,
            Kept::Here(Content::File(_) | Content::Sparse(..)) | Kept::InGit(_) => Kind::File,
        }
    }

    /// Whether this is a git blob, and `other` is a saved file with the same content and mode, as
    /// after a `touch`. The blob must already be written to `path` in `root`.
    pub(crate) fn is_blob_of(&self, other: &Self, root: &Dir, path: &[u8]) -> io::Result<bool> {
        let (folder, name) = split_path(path);
        Ok(match (&self.kept, &other.kept) {
            (Kept::InGit(_), Kept::Here(Content::File(digest))) if self.mode == other.mode => {
                Digest::of(root.descend(folder)?.open_file(name)?)? == *digest
            }
            _ => false,
        })
    }

    /// Durably writes files and links into the new directory `place`, readable by their owner.
    pub(crate) fn write_all<'a>(
        versions: impl Iterator<Item = (&'a Bytes, &'a Self)>,
        place: &Path,
        (git, git_dir): (&Git, &Path),
        vault: &Vault,
    ) -> Result<Dir> {
        let root = withy_os::create_private_dir(place).and_then(|()| Dir::open(place));
        let root = root.at("create", place)?;
        let versions: Vec<_> = versions.collect();
        let (mut saved, mut files, mut blobs) = (Vec::new(), Vec::new(), Vec::new());
        for &(path, Self { mode, modified, kept }) in &versions {
            root.create_path(split_path(path).0).at("create a folder in", place)?;
            let (path, mode, modified) = (path.clone(), mode | 0o400, *modified);
            match kept.clone() {
                Kept::Here(content) => saved.push(Saved { path, mode, modified, content }),
                Kept::InGit(blob) => {
                    files.push((path, mode));
                    blobs.push(blob);
                }
            }
        }
        write_entries(saved.iter(), &root, vault)?;
        write_blobs(&files, &blobs, &root, &git.in_worktree(git_dir, place))?;
        let sync = |(path, version): (&Bytes, &Self)| {
            let (folder, name) = split_path(path);
            let dir = root.descend(folder)?;
            if version.kind() == Kind::File {
                withy_os::sync_file(&dir.open_file(name)?)?;
            }
            dir.sync()
        };
        versions.into_iter().try_for_each(sync).at("write to", place)?;
        Ok(root)
    }
}
