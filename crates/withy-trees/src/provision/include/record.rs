//! The record of what was copied into a tree.
//!
//! It is stored with postcard, so a change to these types is a new format.

use std::io;
use std::path::Path;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use withy_git::Git;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, Time, split_path};
use withy_store::Id;

use crate::base::{Home, IoContext, Item, ItemKind, Result, SizeEstimate, ancestors, files};
use crate::snapshot::{Scan, ScanEntry, ScanOptions};

/// The file name of the record, which includes its format number.
pub(crate) const RECORD: &str = "provided.1";

/// Included files of the source: those to copy, or those that were copied.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IncludedFiles {
    /// Sorted by path. No group is inside another.
    pub(crate) groups: Vec<FileGroup>,
}

/// One selected file, or one selected directory with its contents.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileGroup {
    pub(crate) path: Bytes,
    /// Sorted by path, so the first is the file or directory itself.
    pub(super) items: Vec<Item>,
}

impl IncludedFiles {
    /// Reads the list of files that Withy has copied into the tree `id`.
    pub(crate) fn of(home: &Home, id: &Id) -> Result<Self> {
        Self::read(&home.data(id).join(RECORD))
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = withy_os::file::read(path)
            .and_then(|bytes| postcard::from_bytes(&bytes).map_err(io::Error::other));
        Ok(files::if_present(read).at("read", path)?.unwrap_or_default())
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        if self.groups.is_empty() {
            return files::remove(path);
        }
        files::replace(
            path,
            &postcard::to_stdvec(self).map_err(io::Error::other).at("write", path)?,
        )
    }

    /// Returns the outermost paths that were copied.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Bytes> {
        self.groups.iter().map(|copied| &copied.path)
    }

    pub(crate) fn size(&self) -> SizeEstimate {
        self.groups.iter().map(FileGroup::size).sum()
    }

    pub(crate) fn has(&self, path: &[u8]) -> bool {
        self.item(path).is_some()
    }

    /// Returns whether the file, or the link to `target`, at `path` is unchanged since it was
    /// copied.
    pub(crate) fn is_as_copied(&self, path: &[u8], stat: &Stat, target: Option<&Bytes>) -> bool {
        self.item(path).is_some_and(|item| match &item.kind {
            ItemKind::File { size, .. } => {
                (Kind::File, item.modified, *size) == (stat.kind, stat.modified, stat.size)
            }
            ItemKind::Link(copied) => target == Some(copied),
            ItemKind::Directory => false,
        })
    }

    /// Returns whether the copy at `path` was given this mtime.
    pub(crate) fn was_copied_with(&self, path: &[u8], modified: Time) -> bool {
        self.item(path).is_some_and(|item| item.modified == modified)
    }

    /// Returns whether these copies are exactly those in `wanted`, and still current.
    pub(crate) fn satisfy(&self, wanted: &Self) -> bool {
        self.groups.len() == wanted.groups.len()
            && self.groups.iter().zip(&wanted.groups).all(|(have, want)| have.satisfies(want))
    }

    /// Deletes from `tree` the copies that are no longer wanted or no longer current.
    pub(crate) fn prune(&mut self, wanted: &Self, tree: &Dir) -> Result<()> {
        for have in &mut self.groups {
            let want = if have.is_in(tree) { wanted.group(&have.path) } else { None };
            if !want.is_some_and(|want| have.satisfies(want)) {
                have.remove_from(tree, |item| {
                    !want
                        .and_then(|want| want.item(&item.path))
                        .is_some_and(|want| is_current_copy(item, want))
                })?;
            }
        }
        self.groups.retain(|group| !group.items.is_empty());
        Ok(())
    }

    /// Keeps the groups that are in `tree` exactly as in `wanted`, and forgets the others.
    pub(crate) fn retain_whole(&mut self, wanted: &Self, tree: &Dir) {
        self.groups.retain(|have| {
            wanted.group(&have.path).is_some_and(|want| have.satisfies(want)) && have.is_in(tree)
        });
    }

    /// Adds the groups of `newer`, replacing those at the same paths.
    pub(crate) fn update(&mut self, newer: Self) {
        self.groups.retain(|group| newer.group(&group.path).is_none());
        self.groups.extend(newer.groups);
        self.groups.sort_by(|a, b| a.path.cmp(&b.path));
    }

    pub(crate) fn group(&self, path: &[u8]) -> Option<&FileGroup> {
        self.groups.get(self.groups.binary_search_by(|group| group.path[..].cmp(path)).ok()?)
    }

    fn item(&self, path: &[u8]) -> Option<&Item> {
        ancestors(path).find_map(|directory| self.group(directory))?.item(path)
    }

    /// Returns the files and links that git does not ignore.
    pub(super) fn unignored(&self, git: &Git) -> Result<HashSet<Bytes>> {
        // The path of an empty group may lead through a link, on which git fails.
        let present = self.groups.iter().filter(|group| !group.items.is_empty());
        let whole = git.ignored(present.map(|group| &group.path))?;
        // A directory such as `.venv` is not ignored itself, but ignores all of its contents.
        let doubtful = self.groups.iter().filter(|group| !whole.contains(&group.path));
        let files =
            doubtful.flat_map(|group| &group.items).filter(|item| item.kind != ItemKind::Directory);
        let files = files.map(|item| &item.path);
        let ignored = git.ignored(files.clone())?;
        Ok(files.filter(|path| !ignored.contains(*path)).cloned().collect())
    }

    /// Lists everything in `directory` of `tree`, as if it had been copied there.
    pub(crate) fn of_directory(tree: &Dir, directory: &Bytes) -> io::Result<Self> {
        let found = Scan::new(&tree.descend(directory)?, ScanOptions::default())?
            .entries
            .into_iter()
            .skip(1);
        let items = found.filter_map(|it| Item::new(directory.join(&it.path), &it.stat, it.target));
        Ok(Self { groups: vec![FileGroup { path: directory.clone(), items: items.collect() }] })
    }
}

impl FileGroup {
    pub(crate) fn size(&self) -> SizeEstimate {
        self.items.iter().map(|item| SizeEstimate::of_file(item.size())).sum()
    }

    /// Returns whether this is a directory, and its owner has full access to every directory in it.
    pub(crate) fn is_writable_dir(&self) -> bool {
        let mut directories =
            self.items.iter().filter(|item| item.kind == ItemKind::Directory).peekable();
        directories.peek().is_some() && directories.all(|directory| directory.mode & 0o700 == 0o700)
    }

    fn item(&self, path: &[u8]) -> Option<&Item> {
        self.items.get(self.items.binary_search_by(|item| item.path[..].cmp(path)).ok()?)
    }

    /// Returns whether `tree` has this directory, with exactly these entries.
    fn is_in(&self, tree: &Dir) -> bool {
        let is_same = |(item, found): (&Item, &ScanEntry)| {
            item.path.ends_with(&found.path)
                && (found.stat.kind != Kind::File
                    || (item.size(), item.modified) == (found.stat.size, found.stat.modified))
        };
        tree.descend(&self.path).and_then(|dir| Scan::new(&dir, ScanOptions::default())).is_ok_and(
            |scan| {
                scan.entries.len() == self.items.len()
                    && self.items.iter().zip(&scan.entries).all(is_same)
            },
        )
    }

    pub(super) fn satisfies(&self, want: &Self) -> bool {
        self.items.len() == want.items.len()
            && self.items.iter().zip(&want.items).all(|(have, want)| is_current_copy(have, want))
    }

    /// Deletes the copies that `should_remove` selects. A directory is deleted with its contents.
    pub(super) fn remove_from(
        &mut self,
        tree: &Dir,
        should_remove: impl Fn(&Item) -> bool,
    ) -> Result<()> {
        let gone: HashSet<_> = self
            .items
            .iter()
            .filter(|item| should_remove(item))
            .map(|item| item.path.clone())
            .collect();
        for path in gone.iter().filter(|path| !ancestors(path).skip(1).any(|up| gone.contains(up)))
        {
            let (directory, name) = split_path(path);
            tree.descend(directory)
                .and_then(|dir| dir.remove_all(name))
                .at("remove", path.as_path())?;
        }
        self.items.retain(|item| !ancestors(&item.path).any(|up| gone.contains(up)));
        Ok(())
    }
}

fn is_current_copy(have: &Item, want: &Item) -> bool {
    (&have.path, have.mode, &have.kind) == (&want.path, want.mode, &want.kind)
}

/// Reads the list of files that Withy has copied into the tree `id`.
pub(crate) fn provided(home: &Home, id: &Id) -> Result<IncludedFiles> {
    IncludedFiles::of(home, id)
}

pub(crate) fn set_provided(home: &Home, id: &Id, provided: &IncludedFiles) -> Result<()> {
    provided.write(&home.data(id).join(RECORD))
}

#[cfg(test)]
mod formats {
    use super::*;
    use crate::base::formats::assert_postcard;

    #[test]
    fn provisions() {
        assert_postcard::<IncludedFiles>("trees/provisions");
    }
}
