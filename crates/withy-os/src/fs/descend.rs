//! Reaching paths below a directory one component at a time, without following links.

use std::io;
use std::path::Path;

use crate::{Dir, Stat};

impl Dir {
    /// Opens the directory at the relative `path`, through real directories only.
    pub fn descend(&self, path: &[u8]) -> io::Result<Self> {
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let first = match names.next() {
            Some(name) => self.open_dir(name)?,
            None => self.reopen()?,
        };
        names.try_fold(first, |dir, name| dir.open_dir(name))
    }

    /// Like [`Self::descend`], but returns `None` if a component is missing or not a directory.
    pub fn try_descend(&self, path: &[u8]) -> io::Result<Option<Self>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.descend(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The metadata of the entry at the relative `path`, if only real directories lead to it.
    pub fn stat_path(&self, path: &[u8]) -> io::Result<Option<Stat>> {
        let (parent_path, name) = super::split_path(path);
        self.try_descend(parent_path)?.map_or(Ok(None), |dir| dir.stat(name))
    }

    /// Opens the directory at the relative `path`, creating any missing components.
    pub fn create_path(&self, path: &[u8]) -> io::Result<Self> {
        if path.is_empty() {
            return self.descend(path);
        }
        let (parent_path, name) = super::split_path(path);
        let parent = self.create_path(parent_path)?;
        match parent.create_dir(name) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => parent.open_dir(name),
        }
    }

    /// Creates a link to the directory at the absolute path `target`. On Windows it is a junction,
    /// which needs no privilege.
    pub fn link_dir(&self, name: &[u8], target: &Path) -> io::Result<()> {
        let ending: &[u8] = if crate::IS_WINDOWS { b"/." } else { b"" };
        self.create_link(name, &[&crate::raw::slashed(target)[..], ending].concat())
    }

    /// The bytes that an ordinary user can still write to this directory's volume.
    pub fn free_space(&self) -> io::Result<u64> {
        Ok(self.space()?.free)
    }
}
