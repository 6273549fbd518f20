//! Putting back the objects that a repository has lost.
//!
//! A file that is gone need not mean a loss: `git gc` moves objects from one file to another.

use std::collections::BTreeSet;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{Kind, split_path};

use super::listing::{Listing, ObjectFile, below, stem};
use super::repository::Repository;
use crate::base::{IoContext, Result, files};

/// With SHA-1, and with SHA-256.
const CHECKSUM_BYTES: [usize; 2] = [20, 32];

/// Git finds the empty tree in every repository, but `git fsck` wants it stored.
const EMPTY_TREES: [&str; 2] = [
    "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
    "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
];

/// Puts back each file that is corrupt, or has an object that the repository lacks. Returns a line
/// for the user if there was one.
pub(super) fn put_back(repository: &Repository) -> Result<Option<String>> {
    let now = repository.list()?;
    let alternates = Bytes::from(&b"objects/info/alternates"[..]);
    let mut count = repository.put_back_lost([&alternates])?.len();
    // Git takes an empty file for the object, and never writes that again.
    for (path, stat) in below(&now, b"objects") {
        if stat.kind == Kind::File
            && stat.size == 0
            && (ObjectFile::at(path).is_some() || is_summary(path))
        {
            repository.remove(path)?;
            count += 1;
        }
    }
    count += remove_broken_packs(repository, &now)?;
    let mut loose = Vec::new();
    let mut packs = BTreeSet::new();
    for (path, saved) in &repository.saved {
        let is_here = saved.kind != Kind::Dir && !path.starts_with(b"worktrees/");
        let Some(kind) = ObjectFile::at(path).filter(|_| is_here) else { continue };
        match (kind, now.get(path)) {
            (ObjectFile::Loose(object), None) => loose.push((path, object)),
            (ObjectFile::Pack, None) => _ = packs.insert(stem(path)),
            (_, now) if repository.differs(path, now)? => {
                repository.put_back(path)?;
                count += 1;
            }
            _ => {}
        }
    }
    if count > 0 || !loose.is_empty() || !packs.is_empty() {
        // One that `git gc` has not rewritten may list objects that are gone.
        now.keys().filter(|path| is_summary(path)).try_for_each(|path| {
            let is_broken = count > 0 || !repository.differs(path, now.get(path))?;
            if is_broken { repository.remove(path) } else { Ok(()) }
        })?;
    }
    for pack in packs {
        if !has_objects_of(repository, pack)? {
            // The index comes last, because git finds a pack by it.
            let files = below(&repository.saved, b"objects/pack").map(|(path, _)| path);
            let mut files = Vec::from_iter(files.filter(|path| stem(path) == pack));
            files.sort_by_key(|path| path.ends_with(b".idx"));
            count += repository.put_back_lost(files)?.len();
        }
    }
    if !loose.is_empty() {
        let names: Vec<_> = loose.iter().map(|(_, object)| object.as_str()).collect();
        for ((path, object), found) in loose.iter().zip(repository.git.look_up(&names)?) {
            if found.is_none() {
                repository.put_back(path)?;
                count += 1;
            } else if EMPTY_TREES.contains(&object.as_str()) {
                repository.put_back(path)?;
            }
        }
    }
    let is_shallow_again = put_back_shallow(repository)?;
    Ok((count > 0 || is_shallow_again).then(|| "objects that were deleted or overwritten".into()))
}

/// Removes the packs that are newer than the backup, and cut short or overwritten. Git would fail on
/// them even when it has their objects elsewhere. Returns their number.
fn remove_broken_packs(repository: &Repository, now: &Listing) -> Result<usize> {
    let mut count = 0;
    for (pack, _) in below(now, b"objects/pack").filter(|(path, _)| path.ends_with(b".pack")) {
        let index = Bytes::from([stem(pack), b"idx"].concat());
        if repository.saved.contains_key(pack) || !now.contains_key(&index) {
            continue;
        }
        // A pack ends with its checksum, which its index has before its own.
        let [of_pack, of_index] = [pack, &index].map(|path| tail(&repository.full(path)));
        let (of_pack, of_index) = (of_pack?, of_index?);
        let is_match = |length: usize| {
            let checksum = of_pack.len().checked_sub(length).map(|start| &of_pack[start..]);
            let noted =
                of_index.len().checked_sub(2 * length).map(|start| &of_index[start..][..length]);
            checksum.is_some() && checksum == noted
        };
        if !CHECKSUM_BYTES.into_iter().any(is_match) {
            repository.remove(&index).and_then(|()| repository.remove(pack))?;
            count += 1;
        }
    }
    Ok(count)
}

/// Returns enough of the end of `file` to hold two checksums.
fn tail(file: &Path) -> Result<Vec<u8>> {
    let read = || {
        let mut file = withy_os::file::open(file)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(64)))?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail).map(|_| tail)
    };
    Ok(files::if_present(read()).at("read", file)?.unwrap_or_default())
}

/// Returns whether `path` is one of the caches that git derives from its objects.
pub(super) fn is_summary(path: &[u8]) -> bool {
    let (directory, name) = split_path(path);
    (directory == b"objects/info" && name.starts_with(b"commit-graph"))
        || directory == b"objects/info/commit-graphs"
        || (directory == b"objects/pack"
            && (name.starts_with(b"multi-pack-index")
                || name.ends_with(b".bitmap")
                || name.ends_with(b".rev")))
}

/// Returns whether the repository has every object of the backup's pack with the [`stem`] `pack`.
fn has_objects_of(repository: &Repository, pack: &[u8]) -> Result<bool> {
    let name = pack.rsplit(|&byte| byte == b'-').next().and_then(|name| name.strip_suffix(b"."));
    let index = repository.read_saved(&[pack, b"idx"].concat())?;
    let (Some(name), Some(index)) = (name.and_then(Oid::parse), index) else { return Ok(false) };
    Ok(repository.git.has_all(&repository.git.objects_in_pack(index, &name)?)?)
}

/// Puts back the list of a shallow clone's oldest commits, unless their history has been fetched.
fn put_back_shallow(repository: &Repository) -> Result<bool> {
    if !repository.has_lost(b"shallow")? {
        return Ok(false);
    }
    let list = repository.read_saved(b"shallow")?.unwrap_or_default();
    let commits: Vec<_> = list.split(|&byte| byte == b'\n').filter_map(Oid::parse).collect();
    let is_needed = !repository.git.is_connected(&commits, &[])?;
    if is_needed {
        repository.put_back(b"shallow")?;
    }
    Ok(is_needed)
}
