//! A path that the fence leaves writable.

use std::path::PathBuf;

use withy_os::{Fence, LogFailure};

/// A writable file or directory. Only what exists can be opened, and a program cannot create it in
/// a read-only home.
#[derive(Debug, Clone)]
pub(super) struct Opening {
    path: PathBuf,
    if_missing: IfMissing,
}

#[derive(Debug, Clone, Copy)]
enum IfMissing {
    Skip,
    CreateDir,
}

impl Opening {
    /// A file or directory that is opened if it exists.
    pub(super) fn existing(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), if_missing: IfMissing::Skip }
    }

    /// A directory that is created if nothing is at its path.
    pub(super) fn dir(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), if_missing: IfMissing::CreateDir }
    }

    pub(super) fn add_to(&self, fence: &mut Fence) {
        match self.if_missing {
            IfMissing::CreateDir if !self.path.exists() => {
                withy_os::create_private_dir(&self.path)
                    .or_debug("cannot create a writable directory");
            }
            _ => {}
        }
        fence.set(&self.path, true);
    }
}
