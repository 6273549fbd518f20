//! Writing what a snapshot holds into a new folder, and checking what was written.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use rayon::prelude::*;
use withy_git::{BlobSink, Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, split_path};

use super::birth::Birth;
use super::born_file::BornFile;
use super::manifest::{Content, Manifest, Registration, Saved};
use super::scan::{Scan, Walk};
use super::verify::compare;
use crate::vault::{Digest, Vault};
use crate::{Context, Error, Result, crash, files};

/// Writes the tree of `manifest` at `path`, which must not exist, and is the work tree of `git`.
/// Gives its new birth record.
pub(crate) fn unpack(
    manifest: &Manifest,
    path: &Path,
    git: &Git,
    vault: &Vault,
) -> Result<Option<Digest>> {
    let birth: Option<Birth> =
        manifest.birth.map(|digest| vault.value(digest)).transpose().cannot("read the snapshot")?;
    let born: Vec<_> = birth.iter().flat_map(|birth| birth.paths(&manifest.as_born)).collect();
    let blobs =
        born.iter().map(|(_, file)| birth.as_ref()?.blob(file)).collect::<Option<Vec<Oid>>>();
    let blobs =
        blobs.ok_or_else(|| Error::failed("damaged-snapshot", "its birth record is damaged"))?;

    let root = write_entries(&manifest.files, path, vault)?;
    crash::point("unpack.saved");
    let missing = git.read_blobs(&blobs, &mut Checkout { root: &root, files: &born })?;
    if !missing.is_empty() {
        let paths = missing.iter().map(|&position| &born[position].0);
        return Err(Error::failed(
            "missing-objects",
            "the repository no longer has the content of",
        )
        .listing(paths));
    }
    let written = git.hash_files(born.iter().map(|(path, _)| &path[..]))?;
    if written != blobs {
        return Err(Error::failed(
            "damaged-objects",
            "the repository gave other bytes than it was asked for",
        )
        .hint("run `git fsck` in the source"));
    }

    let born_paths = born.iter().map(|(path, _)| path).collect();
    let scan = finish(&root, &manifest.files, path, &born_paths)?;
    birth.as_ref().map(|birth| birth.again(&manifest.as_born, &root, &scan, vault)).transpose()
}

impl Registration {
    /// Writes the admin directory at `path`, which must not exist.
    pub(crate) fn unpack(&self, path: &Path, vault: &Vault) -> Result<()> {
        let root = write_entries(&self.files, path, vault)?;
        finish(&root, &self.files, path, &HashSet::new()).map(drop)
    }
}

/// Makes all of `entries`. The folders stay open to their owner until [`finish`].
fn write_entries(entries: &[Saved], path: &Path, vault: &Vault) -> Result<Dir> {
    std::fs::create_dir(path).at("create", path)?;
    let root = Dir::open(path).at("open", path)?;
    let write = |entry: &Saved| -> io::Result<()> {
        let (folder, name) = split_path(&entry.path);
        let dir = root.descend(folder)?;
        match &entry.content {
            Content::Folder => {
                return dir.create_dir(name).and_then(|()| dir.set_mode(name, 0o700));
            }
            Content::Link(target) => dir.create_link(name, target)?,
            Content::Fifo => dir.create_fifo(name)?,
            Content::File(digest) => vault.copy_to(*digest, dir.create_file(name, 0o600)?)?,
        }
        // After the content, because a write clears the setuid bit.
        if !matches!(entry.content, Content::Link(_)) {
            dir.set_mode(name, entry.mode)?;
        }
        dir.set_modified(name, entry.modified)
    };
    let write = |entry: &Saved| write(entry).at("restore", entry.path.as_path());
    let (folders, others): (Vec<_>, Vec<_>) =
        entries.iter().skip(1).partition(|entry| entry.content == Content::Folder);
    folders.into_iter().try_for_each(write)?;
    others.into_par_iter().try_for_each(write)?;
    Ok(root)
}

/// Gives the folders their modes and times, and reads everything back.
fn finish(root: &Dir, entries: &[Saved], path: &Path, born: &HashSet<&Bytes>) -> Result<Scan> {
    for entry in entries.iter().rev().filter(|entry| entry.content == Content::Folder) {
        let close = || {
            let (dir, name) = match split_path(&entry.path) {
                (_, b"") => files::open_parent(path)?,
                (folder, name) => (root.descend(folder)?, name),
            };
            dir.set_modified(name, entry.modified)?;
            dir.set_mode(name, entry.mode)
        };
        close().at("restore", entry.path.as_path())?;
    }
    let scan =
        Scan::new(root, Walk { unlock: true, ..Walk::default() }).at("read", path)?.whole()?;
    let saved: Vec<_> = scan.found.iter().filter(|found| !born.contains(&found.path)).collect();
    compare(&scan, &saved, entries)?;
    Ok(scan)
}

/// Takes blobs to their files.
struct Checkout<'a> {
    root: &'a Dir,
    files: &'a [(Bytes, BornFile<'a>)],
}

impl BlobSink for Checkout<'_> {
    fn open(&mut self, position: usize) -> io::Result<Box<dyn Write>> {
        let (path, file) = self.files.get(position).ok_or(io::ErrorKind::InvalidData)?;
        let (folder, name) = split_path(path);
        Ok(Box::new(self.root.descend(folder)?.create_file(name, file.mode())?))
    }
}
