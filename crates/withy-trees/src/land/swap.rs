//! Switching some of the source's files between two versions, both of which are kept aside.
//!
//! A file is replaced only while it is exactly the other version, and then by a rename. So a
//! switch can be cut short, repeated or reversed at any point, and never destroys an edit.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_git::TreeChange;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, split_path};
use withy_store::Id;

use super::obstacles::file_at;
use crate::{Context, Result, crash};

/// What a landing writes or removes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Paths {
    pub(crate) files: Vec<Bytes>,
    /// The folders that did not exist before.
    pub(crate) new_folders: BTreeSet<Bytes>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Before,
    After,
}

#[derive(Debug)]
pub(crate) struct Swap<'a> {
    folder: PathBuf,
    temporary: String,
    paths: &'a Paths,
    source: &'a Dir,
}

impl Side {
    fn other(self) -> Self {
        if self == Self::Before { Self::After } else { Self::Before }
    }
}

impl<'a> Swap<'a> {
    pub(crate) fn new(folder: PathBuf, id: &Id, paths: &'a Paths, source: &'a Dir) -> Self {
        Self { folder, temporary: format!(".withy-{id}.tmp"), paths, source }
    }

    /// The folder with the files of one side, each at its path.
    pub(crate) fn place(&self, side: Side) -> PathBuf {
        self.folder.join(if side == Side::Before { "before" } else { "after" })
    }

    /// Copies the present files aside and makes both sides durable. Git has written the other one.
    pub(super) fn keep_before(&self, changes: &[TreeChange]) -> Result<()> {
        let (before, after) = (self.open(Side::Before)?, self.open(Side::After)?);
        let keep = |change: &TreeChange| -> io::Result<()> {
            let (folder, name) = split_path(&change.path);
            let old = file_at(self.source, &change.path)?.filter(|_| change.before.is_some());
            if let Some(old) = old {
                let to = before.create_path(folder)?;
                copy(&self.source.descend(folder)?, name, &old, &to, name)?;
                to.sync()?;
            }
            if let Some(new) = file_at(&after, &change.path)? {
                let dir = after.descend(folder)?;
                if new.kind == Kind::File {
                    // Opened first, because the old mode may not allow it.
                    let file = dir.open_file(name)?;
                    if let Some(old) = old.filter(|old| old.kind == Kind::File) {
                        dir.set_mode(name, inherit_mode(old.mode, change))?;
                    }
                    withy_os::sync_file(&file)?;
                }
                dir.sync()?;
            }
            Ok(())
        };
        changes.par_iter().try_for_each(|change| keep(change).at("save", change.path.as_path()))
    }

    /// The files that are not exactly as on `side`.
    pub(super) fn unlike(&self, side: Side) -> Result<Vec<&'a Bytes>> {
        let kept = self.open(side)?;
        let mut unlike = Vec::new();
        for path in &self.paths.files {
            if !is_same(self.source, &kept, path).at("read", path.as_path())? {
                unlike.push(path);
            }
        }
        Ok(unlike)
    }

    /// The files that are as on neither side: someone has edited them.
    pub(crate) fn edited(&self) -> Result<Vec<&'a Bytes>> {
        let not_before: BTreeSet<_> = self.unlike(Side::Before)?.into_iter().collect();
        Ok(self.unlike(Side::After)?.into_iter().filter(|path| not_before.contains(path)).collect())
    }

    /// Brings every file that has not been edited to `side`.
    pub(crate) fn switch_to(&self, side: Side) -> Result<()> {
        let (wanted, other) = (self.open(side)?, self.open(side.other())?);
        // Removals first: a file may make way for a folder, or a folder for a file.
        for removing in [true, false] {
            for path in &self.paths.files {
                let switch = || -> io::Result<()> {
                    let version = file_at(&wanted, path)?;
                    if version.is_none() != removing {
                        return Ok(());
                    }
                    self.remove_temporary(path)?;
                    let is_due = is_same(self.source, &other, path)?;
                    match version {
                        Some(version) if is_due => self.write(&wanted, path, &version),
                        Some(_) => Ok(()),
                        None if is_due => {
                            self.remove(path)?;
                            self.prune(path, side, &wanted)
                        }
                        None => self.prune(path, side, &wanted),
                    }
                };
                switch().at("write", path.as_path())?;
                crash::point("swap.file");
            }
        }
        Ok(())
    }

    /// Moves the edits to `paths` into the folder `aside`, so that these files can be switched.
    pub(super) fn set_aside(&self, paths: &[&Bytes], aside: &Path) -> Result<()> {
        withy_os::create_private_dir(aside).at("create", aside)?;
        let (aside, after) = (Dir::open(aside).at("open", aside)?, self.open(Side::After)?);
        paths.iter().try_for_each(|path| {
            let (folder, name) = split_path(path);
            let set_aside = || {
                if let Some(stat) = file_at(self.source, path)? {
                    copy(
                        &self.source.descend(folder)?,
                        name,
                        &stat,
                        &aside.create_path(folder)?,
                        name,
                    )?;
                }
                match file_at(&after, path)? {
                    Some(version) => self.write(&after, path, &version),
                    None => self.remove(path),
                }
            };
            set_aside().at("save", path.as_path())
        })
    }

    /// Build tools go by the time, so even a file that comes back gets a new one.
    fn write(&self, kept: &Dir, path: &[u8], version: &Stat) -> io::Result<()> {
        let (folder, name) = split_path(path);
        let (dir, temporary) = (self.source.create_path(folder)?, self.temporary.as_bytes());
        let written = copy(&kept.descend(folder)?, name, version, &dir, temporary);
        crash::point("swap.temporary");
        written.and_then(|()| dir.replace(temporary, &dir, name)).inspect_err(|_| {
            let _ = dir.remove_file(temporary);
        })
    }

    fn remove(&self, path: &[u8]) -> io::Result<()> {
        let (folder, name) = split_path(path);
        self.source.try_descend(folder)?.map_or(Ok(()), |dir| dir.remove_file(name))
    }

    /// Removes the empty folders above `path`, unless `side`, whose files are `wanted`, has them.
    /// Making one anew would lose its permissions, and strand a shell that is in it.
    fn prune(&self, path: &[u8], side: Side, wanted: &Dir) -> io::Result<()> {
        let mut folder = split_path(path).0;
        while !folder.is_empty()
            && (side == Side::After || self.paths.new_folders.contains(folder))
            && wanted.try_descend(folder)?.is_none()
        {
            let (parent, name) = split_path(folder);
            if self.source.try_descend(parent)?.is_some_and(|dir| dir.remove_dir(name).is_err()) {
                break;
            }
            folder = parent;
        }
        Ok(())
    }

    fn remove_temporary(&self, path: &[u8]) -> io::Result<()> {
        let (dir, name) = (self.source.try_descend(split_path(path).0)?, self.temporary.as_bytes());
        match dir {
            Some(dir) if dir.stat(name)?.is_some() => dir.remove_file(name),
            _ => Ok(()),
        }
    }

    fn open(&self, side: Side) -> Result<Dir> {
        let place = self.place(side);
        Dir::open(&place).at("open", &place)
    }
}

/// The user's own permissions, such as 0600, with only the change that the tree has made.
fn inherit_mode(old: u32, change: &TreeChange) -> u32 {
    let is_executable =
        |entry: &Option<withy_git::Entry>| entry.as_ref().is_some_and(|e| e.is_executable());
    match (is_executable(&change.before), is_executable(&change.after)) {
        (false, true) => old | (old & 0o444) >> 2,
        (true, false) => old & !0o111,
        _ => old,
    }
}

/// Copies a file, durably, or a link.
fn copy(from: &Dir, name: &[u8], stat: &Stat, to: &Dir, new_name: &[u8]) -> io::Result<()> {
    if stat.kind == Kind::Link {
        return to.create_link(new_name, &from.read_link(name)?);
    }
    let mut copy = to.create_file(new_name, stat.mode)?;
    io::copy(&mut from.open_file(name)?, &mut copy)?;
    copy.sync_all()
}

/// Whether two folders have the same at `path`, as far as git would care.
fn is_same(one: &Dir, other: &Dir, path: &[u8]) -> io::Result<bool> {
    let (ours, theirs) = match (file_at(one, path)?, file_at(other, path)?) {
        (Some(ours), Some(theirs)) => (ours, theirs),
        (ours, theirs) => return Ok(ours.is_none() && theirs.is_none()),
    };
    let outline = |stat: Stat| (stat.kind, stat.size, stat.mode & 0o100);
    if outline(ours) != outline(theirs) {
        return Ok(false);
    }
    let (folder, name) = split_path(path);
    let (one, other) = (one.descend(folder)?, other.descend(folder)?);
    if ours.kind == Kind::Link {
        return Ok(one.read_link(name)? == other.read_link(name)?);
    }
    let hash = |dir: &Dir| {
        io::Result::Ok(blake3::Hasher::new().update_reader(dir.open_file(name)?)?.finalize())
    };
    Ok(hash(&one)? == hash(&other)?)
}
