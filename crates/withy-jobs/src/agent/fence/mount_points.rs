//! The directories and files that Withy makes for a fence, which has rules only for what exists.
//!
//! Each is listed in Withy's home before it is made, so that a killed process leaves none for good.
//! The last fence to end removes those that nobody has put anything into. Removing one earlier would
//! take its rule from the fences that still stand.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Cancel, Dir, Interrupted, LogFailure, file};

/// A fence has the lock on the user's home to itself only for a moment, but other programs may not.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Keeps all mount points in place, by shared locks.
#[derive(Debug)]
pub(super) struct MountPoints {
    path: PathBuf,
    list: File,
    /// The fences of another home of Withy's may use the same ones.
    users_home: Option<File>,
}

/// A line of the list.
#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    path: Bytes,
    /// A directory has none.
    content: Option<String>,
}

impl MountPoints {
    /// Holds those that are listed at `path`.
    pub(super) fn hold(path: &Path, users_home: Option<&Path>) -> io::Result<Self> {
        let list = OpenOptions::new().create(true).read(true).append(true).open(path)?;
        list.lock_shared()?;
        let users_home = users_home.and_then(|home| File::open(home).ok()).filter(|home| {
            let attempt = || Ok::<_, Interrupted>(home.try_lock_shared().ok());
            Cancel::default().within(LOCK_TIMEOUT).poll(attempt).is_ok()
        });
        Ok(Self { path: path.into(), list, users_home })
    }

    /// Creates the directory `path` and those around it, if they are missing.
    pub(super) fn create_dir(&self, path: &Path) -> io::Result<()> {
        let missing = Vec::from_iter(path.ancestors().take_while(|dir| is_missing(dir)));
        missing.into_iter().rev().try_for_each(|dir| {
            self.add(dir, None)?;
            withy_os::create_private_dir(dir)
        })
    }

    /// Creates the file `path` if it is missing: whole, so that nobody reads half of it.
    pub(super) fn create_file(&self, path: &Path, content: &str) -> io::Result<()> {
        let Some(dir) = path.parent().filter(|_| is_missing(path)) else { return Ok(()) };
        self.create_dir(dir)?;
        self.add(path, Some(content.into()))?;
        let mut new = tempfile::NamedTempFile::new_in(dir)?;
        new.write_all(content.as_bytes())?;
        new.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
    }

    fn add(&self, path: &Path, content: Option<String>) -> io::Result<()> {
        let entry = serde_json::to_string(&Entry { path: path.into(), content })?;
        // The line before it may have been cut short.
        (&self.list).write_all(format!("\n{entry}").as_bytes())
    }

    fn remove_if_last(&self) -> io::Result<()> {
        let locks = || self.users_home.iter().chain([&self.list]);
        locks().try_for_each(File::unlock)?;
        // Of two that end together, the one that gets the list finds the home free.
        if !locks().rev().all(|lock| lock.try_lock().is_ok()) {
            return Ok(());
        }
        let list = file::read(&self.path)?;
        let lines = list.split(|&byte| byte == b'\n');
        let entries: Vec<Entry> = lines.flat_map(serde_json::from_slice).collect();
        for entry in &entries {
            entry.restore_access().or_debug("a mount point stays unreadable");
        }
        for entry in entries.iter().rev() {
            entry.remove_if_unused().or_debug("a mount point stays");
        }
        self.list.set_len(0)
    }
}

impl Drop for MountPoints {
    fn drop(&mut self) {
        self.remove_if_last().or_warn("cannot remove the fence's mount points");
    }
}

impl Entry {
    /// Reverses a job's `chmod -R 0`.
    fn restore_access(&self) -> io::Result<()> {
        let path = self.path.as_path();
        let is_denied = file::open(path).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
        if !is_denied || path.is_symlink() {
            return Ok(());
        }
        let (dir, name) = self.place()?;
        dir.set_mode(name, if path.is_dir() { 0o700 } else { 0o600 })
    }

    fn remove_if_unused(&self) -> io::Result<()> {
        let path = self.path.as_path();
        let Some(content) = &self.content else { return fs::remove_dir(path) };
        let (dir, name) = self.place()?;
        let metadata = path.symlink_metadata()?;
        let is_unused = metadata.is_file()
            && metadata.len() == content.len() as u64
            && !dir.is_open_for_writing(name)
            && file::read(path)? == content.as_bytes();
        if is_unused { fs::remove_file(path) } else { Ok(()) }
    }

    /// Its directory, and its name there.
    fn place(&self) -> io::Result<(Dir, &[u8])> {
        let path = self.path.as_path();
        let (dir, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((Dir::open(&withy_os::real_path(dir)?)?, name.as_encoded_bytes()))
    }
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
