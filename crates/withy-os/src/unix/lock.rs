//! Kernel file locks. They end with their holder, so nothing ever has to be stolen.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;

use crate::{LogFailure, Sharing};

/// A held lock.
///
/// Dropping it releases it, also for children that inherited it. If its process is killed, those
/// children keep it until they end.
#[derive(Debug)]
pub struct FileLock {
    file: Option<File>,
    stays_with_children: bool,
}

impl FileLock {
    /// Takes the lock on `path`, creating that file. Returns `None` if a conflicting lock is held.
    pub fn try_take(path: &Path, sharing: Sharing) -> io::Result<Option<Self>> {
        let mut options = OpenOptions::new();
        let file = crate::file::open_with(options.write(true).create(true).mode(0o600), path)?;
        let attempt = match sharing {
            Sharing::Exclusive => file.try_lock(),
            Sharing::Shared => file.try_lock_shared(),
        };
        match attempt {
            Ok(()) => Ok(Some(Self { file: Some(file), stays_with_children: false })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Keeps the lock held, even after it is dropped, until the last process that inherited it
    /// exits.
    pub fn kept_by_children(mut self) -> Self {
        self.stays_with_children = true;
        self
    }

    /// Passes the lock to a child as its standard input, so it lasts exactly as long as that child.
    pub fn hand_over(mut self) -> Stdio {
        self.file.take().map_or_else(Stdio::null, Stdio::from)
    }

    pub(crate) fn descriptor(&self) -> Option<RawFd> {
        self.file.as_ref().map(File::as_raw_fd)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing alone would leave it with any daemon that a filter or hook has started.
        if let Some(file) = &self.file
            && !self.stays_with_children
        {
            file.unlock().or_warn("cannot release a lock");
        }
    }
}
