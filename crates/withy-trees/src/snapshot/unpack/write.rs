//! Writing a snapshot's contents into a new directory, and verifying the result.

use std::io::{self, Write};
use std::path::Path;

use rayon::prelude::*;
use withy_git::{BlobSink, Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Timestamps, split_path};

use super::reuse::Overlap;
use super::verify::compare;
use crate::base::{Code, Error, IoContext, Result, ancestors, crash};
use crate::snapshot::format::{Content, Extras, Manifest, SavedAdminDir, SavedEntry};
use crate::snapshot::object_store::ObjectStore;
use crate::snapshot::scan::{self, CachedFile, Scan, ScanEntry, ScanOptions, StatCache};

/// Fewer blobs are not worth another git process.
const MIN_BLOBS_PER_CALL: usize = 500;

/// A restored and verified directory.
#[derive(Debug)]
pub(crate) struct Unpacked<'a> {
    pub(crate) scan: Scan,
    /// For each entry of the scan, the cached file that it equals, if any.
    pub(crate) cached: Vec<Option<CachedFile<'a>>>,
}

/// Writes the files of `manifest` into `root`, the working tree of `git`. `root` is either empty,
/// or a spare that has the files of `overlap`.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn unpack<'a>(
    manifest: &Manifest,
    stat_cache: Option<&'a StatCache>,
    root: &Dir,
    overlap: Option<&Overlap>,
    git: &Git,
    object_store: &ObjectStore,
) -> Result<Unpacked<'a>> {
    let matched = |position: usize| *overlap?.matches.get(position)?;
    let is_missing = manifest
        .unchanged
        .iter()
        .enumerate()
        .map(|(position, &is_unchanged)| is_unchanged && matched(position).is_none());
    let is_missing: Vec<_> = is_missing.collect();
    let missing: Vec<_> =
        stat_cache.iter().flat_map(|stat_cache| stat_cache.paths(&is_missing)).collect();
    let blobs = missing.iter().map(|(_, file)| Oid::from_raw(stat_cache?.object(*file)?));
    let blobs = blobs
        .collect::<Option<Vec<_>>>()
        .ok_or_else(|| Error::failed(Code::DamagedSnapshot, "its stat cache is damaged"))?;

    overlap.map_or(Ok(()), |overlap| overlap.clear(root, manifest)).cannot("clear the spare")?;
    let is_there = |entry: &&SavedEntry| {
        entry.content == Content::Dir
            && overlap.is_some_and(|overlap| overlap.spare.dir(&entry.path).is_some())
    };
    let entries = manifest.files.iter().skip(1).filter(|entry| !is_there(entry));
    write_with_links(entries, &manifest.extras, root, object_store)?;
    crash::point("unpack.saved");
    let missing: Vec<_> = missing.into_iter().map(|(path, file)| (path, file.mode())).collect();
    write_blobs(&missing, &blobs, root, git)?;
    manifest.files.iter().try_for_each(|entry| manifest.extras.set_attributes(entry, root))?;
    let scan = finish_dirs(root, &manifest.files)?;

    let cached = match stat_cache {
        Some(stat_cache) => scan::match_stat_cache(stat_cache, &scan, |position, stat| {
            let is_untouched =
                |(matched, overlap): (usize, &Overlap)| overlap.spare.is_untouched(matched, stat);
            manifest.unchanged.get(position) == Some(&true)
                && matched(position).zip(overlap).is_none_or(is_untouched)
        }),
        None => vec![None; scan.entries.len()],
    };
    let is_kept = |path| {
        overlap.is_some_and(|overlap| ancestors(path).any(|up| overlap.keep_dirs.contains(up)))
    };
    let saved = scan
        .entries
        .iter()
        .zip(&cached)
        .filter(|(found, cached)| cached.is_none() && !is_kept(&found.path));
    compare(&scan, &saved.map(|(found, _)| found).collect::<Vec<_>>(), &manifest.files)?;
    if cached.iter().flatten().count()
        != manifest.unchanged.iter().filter(|&&is_unchanged| is_unchanged).count()
    {
        return Err(Error::failed(Code::Changed, "a file was deleted while it was restored"));
    }
    if overlap.is_some() && root.timestamps() != Timestamps::Exact {
        let is_intact = |(found, cached): (&ScanEntry, &Option<CachedFile<'_>>)| {
            cached
                .and_then(|cached| stat_cache?.object(cached))
                .is_none_or(|id| scan.is_blob(found, id))
        };
        if !scan.entries.par_iter().zip(&cached).all(is_intact) {
            return Err(Error::failed(Code::Changed, "a file of the spare has been changed"));
        }
    }
    Ok(Unpacked { scan, cached })
}

/// Writes the admin directory at `path`, which must not exist.
pub(crate) fn unpack_admin(
    admin: &SavedAdminDir,
    path: &Path,
    object_store: &ObjectStore,
) -> Result<()> {
    let root = std::fs::create_dir(path).and_then(|()| Dir::open(path)).at("create", path)?;
    write_entries(admin.files.iter().skip(1), &root, object_store)?;
    let scan = finish_dirs(&root, &admin.files)?;
    compare(&scan, &scan.entries.iter().collect::<Vec<_>>(), &admin.files)
}

/// Writes `files` with their modes from their `blobs`, and verifies them.
pub(super) fn write_blobs(
    files: &[(Bytes, u32)],
    blobs: &[Oid],
    root: &Dir,
    git: &Git,
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let share = files.len().div_ceil(rayon::current_num_threads()).max(MIN_BLOBS_PER_CALL);
    files.par_chunks(share).zip(blobs.par_chunks(share)).try_for_each(|(files, blobs)| {
        let missing = git.read_blobs(blobs, &mut BlobWriter { root, files, open: None })?;
        if !missing.is_empty() {
            let paths = missing.iter().map(|&position| &files[position].0);
            return Err(Error::failed(
                Code::MissingObjects,
                "the repository no longer has the content of",
            )
            .listing(paths));
        }
        if git.hash_files(files.iter().map(|(path, _)| &path[..]))? != blobs {
            return Err(Error::failed(
                Code::DamagedObjects,
                "the repository returned corrupt content",
            )
            .hint("run `git fsck` in the source"));
        }
        Ok(())
    })
}

/// Like [`write_entries`], but also recreates hard links.
pub(super) fn write_with_links<'a>(
    entries: impl Iterator<Item = &'a SavedEntry>,
    extras: &Extras,
    root: &Dir,
    object_store: &ObjectStore,
) -> Result<()> {
    let (links, others): (Vec<_>, Vec<_>) = entries.partition(|entry| extras.is_hard_link(entry));
    write_entries(others.into_iter(), root, object_store)?;
    // Where the file system has no hard links, a copy will do.
    let copies = links.into_iter().filter(|entry| extras.link(entry, root).is_err());
    write_entries(copies, root, object_store)
}

/// Creates `entries`. Directories stay writable by their owner until [`set_dir_modes`].
pub(super) fn write_entries<'a>(
    entries: impl Iterator<Item = &'a SavedEntry>,
    root: &Dir,
    object_store: &ObjectStore,
) -> Result<()> {
    let write = |entry: &SavedEntry| -> io::Result<()> {
        let (parent, name) = split_path(&entry.path);
        let dir = root.descend(parent)?;
        match &entry.content {
            Content::Dir => {
                return dir.create_dir(name).and_then(|()| dir.set_mode(name, 0o700));
            }
            Content::Link(target) => dir.create_link(name, target)?,
            Content::Fifo => dir.create_fifo(name)?,
            Content::File(digest) => {
                object_store.copy_to(*digest, dir.create_file(name, 0o600)?)?
            }
            Content::Sparse(digest, layout) => {
                object_store.copy_to(*digest, layout.create(dir.create_file(name, 0o600)?)?)?;
            }
        }
        // After the content, because a write clears the setuid bit.
        if !matches!(entry.content, Content::Link(_)) {
            dir.set_mode(name, entry.mode)?;
        }
        dir.set_modified(name, entry.modified)
    };
    let write = |entry: &SavedEntry| write(entry).at("restore", entry.path.as_path());
    let (dirs, others): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.content == Content::Dir);
    dirs.into_iter().try_for_each(write)?;
    others.into_par_iter().try_for_each(write)
}

/// Sets the modes and mtimes of the directories among `entries`.
pub(super) fn set_dir_modes<'a>(
    root: &Dir,
    entries: impl Iterator<Item = &'a SavedEntry>,
) -> Result<()> {
    let set = |entry: &SavedEntry| {
        let result = root
            .descend(&entry.path)
            .and_then(|dir| dir.set_own_metadata(entry.mode, entry.modified));
        result.at("restore", entry.path.as_path())
    };
    let dirs = entries.filter(|entry| entry.content == Content::Dir);
    let (open, locked): (Vec<_>, Vec<_>) = dirs.partition(|entry| entry.mode & 0o500 == 0o500);
    open.into_par_iter().try_for_each(set)?;
    // Innermost first, since these cannot be entered afterwards.
    locked.into_iter().rev().try_for_each(set)
}

/// Sets the modes and mtimes of the directories, and scans the result.
fn finish_dirs(root: &Dir, entries: &[SavedEntry]) -> Result<Scan> {
    set_dir_modes(root, entries.iter())?;
    Scan::new(root, ScanOptions::unlocking()).cannot("read what was restored")?.require_complete()
}

/// Writes blobs to their files.
struct BlobWriter<'a> {
    root: &'a Dir,
    files: &'a [(Bytes, u32)],
    /// The directory of the previous file, which is usually that of the next one too.
    open: Option<(&'a [u8], Dir)>,
}

impl BlobSink for BlobWriter<'_> {
    fn open(&mut self, position: usize) -> io::Result<Box<dyn Write>> {
        let (path, mode) = self.files.get(position).ok_or(io::ErrorKind::InvalidData)?;
        let (parent, name) = split_path(path);
        let dir = match self.open.take() {
            Some((last, dir)) if last == parent => dir,
            _ => self.root.descend(parent)?,
        };
        Ok(Box::new(self.open.insert((parent, dir)).1.create_file(name, *mode)?))
    }
}
