//! Copying a git directory into a backup.
//!
//! A hard link survives the deletion of a file, but not a write to it. So files are copied, smallest
//! first, until the budget is spent; a clone costs none of it. The rest are linked, and the fence
//! makes the largest of those read-only. Copies of packs and other large objects are shared by all
//! backups, and outlast them by a day, so only a repository's first turn has to make them.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use withy_os::raw::Bytes;
use withy_os::{Cancel, Copier, Dir, Kind, LogFailure, Stat, split_path};
use withy_store::TreeRecord;

use super::listing::{Listing, ObjectFile, list, stem};
use crate::base::{Context, Home, IoContext, Result, files};

/// A smaller file is always copied anew.
const MIN_SHARED_BYTES: u64 = 64 << 10;
/// Each takes a mount in the fence.
const MAX_FENCED_FILES: usize = 64;
const KEEP_UNUSED_COPIES: Duration = Duration::from_hours(24);
/// How often to look again for the files that a `git gc` of the user's has moved objects to.
const MAX_PASSES: usize = 3;

/// What goes into a backup.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    All,
    /// The user has accepted the loss of the objects.
    WithoutObjects,
}

/// Returns the size of the repository, if it cannot be hard-linked and exceeds the budget.
pub(crate) fn size_over_budget(cx: &Context, tree: &TreeRecord) -> Result<Option<u64>> {
    let scratch = cx.home.scratch()?;
    if std::fs::hard_link(tree.repo.join("HEAD"), scratch.join("HEAD")).is_ok() {
        return Ok(None);
    }
    let listing = Dir::open(&tree.repo).and_then(|dir| list(&dir, &[])).at("read", &tree.repo)?;
    let bytes = listing.values().map(|stat| stat.allocated).sum();
    Ok((bytes > cx.settings.ignored_budget).then_some(bytes))
}

/// Copies the git directory `from` to the new directory `to`. Returns the files for the fence.
pub(super) fn copy_repository(
    cx: &Context,
    from: &Path,
    to: &Path,
    contents: Contents,
    cancel: &Cancel,
) -> Result<Vec<Bytes>> {
    let copy = || {
        withy_os::create_private_dir(to)?;
        let shared = shared_directory(&cx.home);
        withy_os::create_private_dir(&shared)?;
        let to = Dir::open(to)?;
        let mut copying = Copying {
            // The job needs room too.
            budget: cx.settings.ignored_budget.min(to.free_space()? / 4),
            from: Dir::open(from)?,
            shared: Dir::open(&shared)?,
            copier: Copier::new()?,
            done: Listing::new(),
            linked: Vec::new(),
            to,
        };
        for _ in 0..MAX_PASSES {
            if copying.copy_missing(contents, cancel)? {
                break;
            }
        }
        Ok::<_, io::Error>(copying.files_to_fence())
    };
    let copied = copy();
    cancel.check()?;
    copied.cannot(format_args!("copy {} to {}", from.display(), to.display()))
}

/// Deletes the shared copies that no backup has used for a while.
pub(crate) fn sweep_copies(cx: &Context) -> Result<()> {
    let path = shared_directory(&cx.home);
    let keep = KEEP_UNUSED_COPIES.min(cx.settings.keep).as_secs();
    let sweep = || {
        let dir = Dir::open(&path)?;
        for name in dir.names()? {
            // Deleting a link to a file sets its ctime.
            let is_unused = |stat: Stat| {
                stat.links == 1
                    && Timestamp::now().as_second().abs_diff(stat.changed.seconds) >= keep
            };
            if dir.stat(&name)?.is_some_and(is_unused) {
                dir.remove_file(&name)?;
            }
        }
        Ok(())
    };
    files::if_present(sweep()).map(drop).at("clean", &path)
}

/// Copies the entry `name`, which is no directory.
pub(super) fn copy_entry(
    copier: &Copier,
    from: &Dir,
    to: &Dir,
    name: &[u8],
    stat: &Stat,
) -> io::Result<()> {
    match stat.kind {
        Kind::Link => to.create_link(name, &from.read_link(name)?),
        _ => copier.copy(from, to, name, stat.mode, stat.modified),
    }
}

fn shared_directory(home: &Home) -> PathBuf {
    home.path().join("copies")
}

struct Copying {
    from: Dir,
    to: Dir,
    shared: Dir,
    copier: Copier,
    /// The bytes that may still be copied.
    budget: u64,
    done: Listing,
    /// The files of objects that were linked, smallest first.
    linked: Vec<Bytes>,
}

impl Copying {
    /// Copies what has not been copied yet. Returns false if a file vanished meanwhile.
    fn copy_missing(&mut self, contents: Contents, cancel: &Cancel) -> io::Result<bool> {
        let mut missing = Vec::from_iter(list(&self.from, &[])?);
        missing.retain(|(path, _)| {
            !self.done.contains_key(path)
                && (contents == Contents::All || ObjectFile::at(path).is_none())
        });
        missing.sort_by_key(|(_, stat)| stat.size);
        let mut is_complete = true;
        for (path, stat) in missing {
            cancel.check().map_err(io::Error::other)?;
            match files::if_present(self.add(&path, &stat))? {
                Some(()) => _ = self.done.insert(path, stat),
                None => is_complete = false,
            }
        }
        Ok(is_complete)
    }

    fn add(&mut self, path: &Bytes, stat: &Stat) -> io::Result<()> {
        if stat.kind == Kind::Dir {
            return self.to.create_path(path).map(drop);
        }
        let (directory, name) = split_path(path);
        let from = self.from.descend(directory)?;
        let to = self.to.descend(directory).or_else(|_| self.to.create_path(directory))?;
        let is_large = stat.kind == Kind::File && stat.size >= MIN_SHARED_BYTES;
        let is_object = ObjectFile::at(path).is_some();
        if is_large && stat.size > self.budget && from.hard_link(name, &to, name).is_ok() {
            self.linked.extend(is_object.then(|| path.clone()));
            return Ok(());
        }
        if is_large && is_object {
            self.share(&from, &to, name, stat)?;
        } else {
            copy_entry(&self.copier, &from, &to, name, stat)?;
        }
        if !self.copier.has_cloned() {
            self.budget = self.budget.saturating_sub(stat.size);
        }
        Ok(())
    }

    /// Links to the shared copy of a file of objects, making that first if there is none.
    fn share(&self, from: &Dir, to: &Dir, name: &[u8], stat: &Stat) -> io::Result<()> {
        // Git touches these files, so their mtime says nothing.
        let key = [format!("{}-{}-", stat.id.inode, stat.size).as_bytes(), name].concat();
        // A power cut can leave a copy short.
        let is_whole =
            self.shared.stat(&key).is_ok_and(|it| it.is_some_and(|it| it.size == stat.size));
        if is_whole && self.shared.hard_link(&key, to, name).is_ok() {
            return to.set_modified(name, stat.modified);
        }
        copy_entry(&self.copier, from, to, name, stat)?;
        let share =
            self.shared.remove_file(&key).and_then(|()| to.hard_link(name, &self.shared, &key));
        share.or_debug("cannot keep a copy for later turns");
        Ok(())
    }

    fn files_to_fence(&self) -> Vec<Bytes> {
        let largest = self.linked.iter().rev().take(MAX_FENCED_FILES);
        // Without its index, a pack that `git gc` cannot delete would be garbage for good.
        let indexes = largest.clone().filter(|path| path.ends_with(b".pack"));
        let indexes = indexes.map(|pack| [stem(pack), b"idx"].concat().into());
        largest.cloned().chain(indexes).collect()
    }
}
