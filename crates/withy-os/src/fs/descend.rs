//! Reaching what lies below a folder, one real folder at a time.

use std::io;

use crate::{Dir, Stat};

impl Dir {
    /// Opens the folder at the relative `path`, through real folders only.
    pub fn descend(&self, path: &[u8]) -> io::Result<Self> {
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let first = match names.next() {
            Some(name) => self.open_dir(name)?,
            None => self.reopen()?,
        };
        names.try_fold(first, |dir, name| dir.open_dir(name))
    }

    /// Like [`Self::descend`], with none if something other than a folder is on the way.
    pub fn try_descend(&self, path: &[u8]) -> io::Result<Option<Self>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        match self.descend(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The data of the entry at the relative `path`, if only real folders lead to it.
    pub fn stat_path(&self, path: &[u8]) -> io::Result<Option<Stat>> {
        let (folder, name) = super::split_path(path);
        self.try_descend(folder)?.map_or(Ok(None), |dir| dir.stat(name))
    }

    /// Opens the folder at the relative `path`, creating what is missing of it.
    pub fn create_path(&self, path: &[u8]) -> io::Result<Self> {
        if path.is_empty() {
            return self.descend(path);
        }
        let (folder, name) = super::split_path(path);
        let parent = self.create_path(folder)?;
        match parent.create_dir(name) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => parent.open_dir(name),
        }
    }

    /// The bytes that an ordinary user can still write to this folder's volume.
    pub fn free_space(&self) -> io::Result<u64> {
        Ok(self.space()?.free)
    }
}
