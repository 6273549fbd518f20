//! Switching a set of files between two versions, both of which are saved elsewhere.
//!
//! A file is replaced atomically, and only while it exactly matches the other version. So a switch
//! can be interrupted, repeated or reversed at any point, and never destroys an edit.

mod files;
mod slot;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_git::TreeChange;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, split_path};
use withy_store::{EventKind, Id, Store};

use crate::base::{Error, IoContext, Result, crash, format_list};
use slot::Slot;

pub(crate) use files::{file_at, require_no_writer};

/// The paths that a landing writes or removes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Paths {
    pub(crate) files: Vec<Bytes>,
    /// The directories that did not exist before.
    #[serde(rename = "new_folders")]
    pub(crate) new_directories: BTreeSet<Bytes>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Before,
    After,
}

/// A set of files in a checkout, and the directory that holds both of their versions.
#[derive(Debug)]
pub(crate) struct Swap<'a> {
    directory: PathBuf,
    id: &'a Id,
    paths: &'a Paths,
    source: &'a Dir,
}

/// The files that a switch left alone, because someone wrote to them meanwhile.
#[derive(Debug, Default)]
pub(crate) struct Skipped {
    edited: BTreeSet<Bytes>,
    /// The new paths of displaced edits whose own path a newer edit had taken.
    copies: Vec<Bytes>,
}

impl Skipped {
    /// Returns what stays changed after this switch has reversed `first`. A file that `first` left
    /// alone was never changed.
    pub(super) fn after(mut self, first: Self) -> Self {
        self.edited.retain(|path| !first.edited.contains(path));
        self.copies.extend(first.copies);
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.edited.is_empty() && self.copies.is_empty()
    }

    /// Adds the notes to the events of `tree`, since a recovery has no user to report to.
    pub(crate) fn record(&self, store: &Store, tree: &Id, operation: &str) -> Result<()> {
        for note in self.notes() {
            store.add_event(tree, EventKind::Kept, &format!("{operation}; {note}"))?;
        }
        Ok(())
    }

    /// Describes the skipped files of a switch that was meant to revert a change.
    pub(crate) fn notes(&self) -> Vec<String> {
        let lists = [
            (
                "these files were edited meanwhile or are open for writing, so they stay as they \
                 are, and may have the change",
                Vec::from_iter(&self.edited),
            ),
            (
                "of files that were saved twice meanwhile, the other version is in",
                Vec::from_iter(&self.copies),
            ),
        ];
        let lists = lists.into_iter().filter(|(_, paths)| !paths.is_empty());
        lists.map(|(heading, paths)| format_list(heading, paths)).collect()
    }

    /// Adds the notes to the error that caused a rollback. If there are any, it is no longer a
    /// refusal.
    pub(super) fn explain(&self, error: Error) -> Error {
        self.notes().iter().fold(error, Error::after)
    }
}

impl Side {
    fn other(self) -> Self {
        if self == Self::Before { Self::After } else { Self::Before }
    }
}

impl<'a> Swap<'a> {
    pub(crate) fn new(directory: PathBuf, id: &'a Id, paths: &'a Paths, source: &'a Dir) -> Self {
        Self { directory, id, paths, source }
    }

    /// Returns the directory with the files of one side, each at its own path.
    pub(crate) fn side_dir(&self, side: Side) -> PathBuf {
        self.directory.join(if side == Side::Before { "before" } else { "after" })
    }

    /// Saves the current files as the `Before` side, and makes both sides durable. Git has already
    /// written the other side.
    pub(super) fn save_before(&self, changes: &[TreeChange]) -> Result<()> {
        let before = self.open(Side::Before)?;
        let after = self.open(Side::After)?;
        let keep = |change: &TreeChange| -> io::Result<()> {
            let (directory, name) = split_path(&change.path);
            let old = if change.before.is_some() {
                files::file_at(self.source, &change.path)?
            } else {
                None
            };
            if let Some(old) = old {
                let to = before.create_path(directory)?;
                files::copy(&self.source.descend(directory)?, name, &old, &to, name)?;
                to.sync()?;
            }
            if let Some(new) = files::file_at(&after, &change.path)? {
                let dir = after.descend(directory)?;
                if new.kind == Kind::File {
                    // Open it first, because the old mode may forbid that.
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

    /// Returns the files that differ from their version on `side`.
    pub(super) fn differing_from(&self, side: Side) -> Result<Vec<&'a Bytes>> {
        let saved = self.open(side)?;
        let mut differing_from = Vec::new();
        for path in &self.paths.files {
            if !files::is_same(self.source, &saved, path).at("read", path.as_path())? {
                differing_from.push(path);
            }
        }
        Ok(differing_from)
    }

    /// Returns the files that match neither side, because someone has edited them.
    pub(crate) fn edited(&self) -> Result<Vec<&'a Bytes>> {
        let not_before: BTreeSet<_> = self.differing_from(Side::Before)?.into_iter().collect();
        Ok(self
            .differing_from(Side::After)?
            .into_iter()
            .filter(|path| not_before.contains(path))
            .collect())
    }

    /// Switches every unedited file to `side`.
    #[tracing::instrument(level = "debug", skip_all, fields(?side, files = self.paths.files.len()))]
    pub(crate) fn switch_to(&self, side: Side) -> Result<Skipped> {
        let wanted = self.open(side)?;
        let other = self.open(side.other())?;
        let mut skipped = self.recover()?;
        // Remove first: a file may replace a directory, or a directory a file.
        for removing in [true, false] {
            for path in &self.paths.files {
                let mut switch = || -> io::Result<()> {
                    if files::file_at(&wanted, path)?.is_none() != removing {
                        return Ok(());
                    }
                    let is_switched = files::is_same(self.source, &other, path)?
                        && self.switch(path, &other, &wanted, &mut skipped)?;
                    if !is_switched && !files::is_same(self.source, &wanted, path)? {
                        skipped.edited.insert(path.clone());
                    }
                    if removing { self.prune(path, side, &wanted) } else { Ok(()) }
                };
                switch().at("write", path.as_path())?;
                crash::point("swap.file");
            }
        }
        Ok(skipped)
    }

    /// Puts back the files that a killed switch displaced, and removes its temporary files.
    pub(crate) fn recover(&self) -> Result<Skipped> {
        let saved = [&self.open(Side::Before)?, &self.open(Side::After)?];
        let mut skipped = Skipped::default();
        for path in &self.paths.files {
            let recover = || match self.source.try_descend(split_path(path).0)? {
                Some(dir) => Slot::new(&dir, path, self.id, &saved).recover(),
                None => Ok(None),
            };
            skipped.copies.extend(recover().at("write", path.as_path())?);
        }
        Ok(skipped)
    }

    /// Moves the edited versions of `paths` into the directory `aside`, so that these files can be
    /// switched.
    pub(super) fn set_aside(&self, paths: &[&Bytes], aside: &Path) -> Result<Skipped> {
        withy_os::create_private_dir(aside).at("create", aside)?;
        let aside = Dir::open(aside).at("open", aside)?;
        let after = self.open(Side::After)?;
        let mut skipped = Skipped::default();
        for path in paths {
            let (directory, name) = split_path(path);
            let mut set_aside = || {
                if let Some(stat) = files::file_at(self.source, path)? {
                    let from = self.source.descend(directory)?;
                    let to = aside.create_path(directory)?;
                    files::copy(&from, name, &stat, &to, name)?;
                }
                self.switch(path, &aside, &after, &mut skipped)
            };
            set_aside().at("save", path.as_path())?;
        }
        Ok(skipped)
    }

    /// Switches `path` from its version in `from` to that in `to`. Returns false, and leaves it
    /// alone, if it turns out to be neither.
    fn switch(&self, path: &[u8], from: &Dir, to: &Dir, skipped: &mut Skipped) -> io::Result<bool> {
        let (directory, name) = split_path(path);
        let saved = [from, to];
        let old = files::file_at(from, path)?;
        let new = files::file_at(to, path)?;
        let dir = match new {
            Some(_) => Some(self.source.create_path(directory)?),
            None => self.source.try_descend(directory)?,
        };
        let Some(dir) = dir else { return Ok(true) };
        let slot = Slot::new(&dir, path, self.id, &saved);
        let attempt = || {
            let Some(new) = new else {
                crash::point("swap.removing");
                return slot.remove();
            };
            // Build tools compare mtimes, so even a restored file gets a new one.
            files::copy(&to.descend(directory)?, name, &new, &dir, slot.draft())?;
            crash::point("swap.temporary");
            if old.is_some() { slot.replace() } else { slot.create() }
        };
        let outcome = attempt();
        if !matches!(outcome, Ok(true)) {
            skipped.copies.extend(slot.recover()?);
        }
        outcome
    }

    /// Removes the empty directories above `path`, unless `side`, whose files are `wanted`, has
    /// them. Recreating one would lose its permissions, and strand a shell that is in it.
    fn prune(&self, path: &[u8], side: Side, wanted: &Dir) -> io::Result<()> {
        let mut directory = split_path(path).0;
        while !directory.is_empty()
            && (side == Side::After || self.paths.new_directories.contains(directory))
            && wanted.try_descend(directory)?.is_none()
        {
            let (parent, name) = split_path(directory);
            if self.source.try_descend(parent)?.is_some_and(|dir| dir.remove_dir(name).is_err()) {
                break;
            }
            directory = parent;
        }
        Ok(())
    }

    fn open(&self, side: Side) -> Result<Dir> {
        let path = self.side_dir(side);
        Dir::open(&path).at("open", &path)
    }
}

/// Returns the user's own mode, such as 0600, with only the tree's change to the executable bit.
fn inherit_mode(old: u32, change: &TreeChange) -> u32 {
    let is_executable =
        |entry: &Option<withy_git::Entry>| entry.as_ref().is_some_and(|e| e.is_executable());
    match (is_executable(&change.before), is_executable(&change.after)) {
        (false, true) => old | (old & 0o444) >> 2,
        (true, false) => old & !0o111,
        _ => old,
    }
}
