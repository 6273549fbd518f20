//! Locks that end with their holder, so nothing ever has to be stolen.
//!
//! A lock is the share mode of an open file. Unlike one from `LockFileEx`, that belongs to the
//! handle and not to a process, so a child can be given it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;

use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_GENERIC_READ, FILE_SHARE_DELETE, FILE_SHARE_READ,
};

use super::call::is;
use crate::Sharing;

/// A held lock. A child that was given it keeps it until it ends; its own children do not get it.
#[derive(Debug)]
pub struct FileLock(pub(super) File);

impl FileLock {
    /// Takes the lock on `path`, creating that file. Returns `None` if a conflicting lock is held.
    pub fn try_take(path: &Path, sharing: Sharing) -> io::Result<Option<Self>> {
        let shared = if sharing == Sharing::Shared { FILE_SHARE_READ } else { 0 };
        let mut options = OpenOptions::new();
        // The access mode overrides `write`, without which `create` is refused.
        options.write(true).create(true).truncate(false).access_mode(FILE_GENERIC_READ);
        match options.share_mode(shared | FILE_SHARE_DELETE).open(path) {
            Err(error) if is(&error, &[ERROR_SHARING_VIOLATION]) => Ok(None),
            other => Ok(Some(Self(other?))),
        }
    }

    /// Here every lock lasts until the last child that was given it has ended.
    pub fn kept_by_children(self) -> Self {
        self
    }

    /// Passes the lock to a child as its standard input, so it lasts exactly as long as that child.
    pub fn hand_over(self) -> Stdio {
        self.0.into()
    }
}
