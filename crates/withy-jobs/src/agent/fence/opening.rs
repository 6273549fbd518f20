//! A path that the fence leaves writable, or an exception inside one.

use std::path::PathBuf;

use withy_os::{Fence, LogFailure};

use super::MountPoints;

/// A writable file or directory. Only what exists can be opened, and a program cannot create it in
/// a read-only home.
#[derive(Debug, Clone)]
pub(super) struct Opening {
    path: PathBuf,
    if_missing: IfMissing,
    is_writable: bool,
}

#[derive(Debug, Clone)]
enum IfMissing {
    Skip,
    CreateDir,
    CreateFile(String),
}

impl Opening {
    /// A file or directory that is opened if it exists.
    pub(super) fn existing(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), if_missing: IfMissing::Skip, is_writable: true }
    }

    /// A directory that is created if nothing is at its path.
    pub(super) fn dir(path: impl Into<PathBuf>) -> Self {
        Self { if_missing: IfMissing::CreateDir, ..Self::existing(path) }
    }

    /// A file that is created with `content` if nothing is at its path.
    pub(super) fn file(path: impl Into<PathBuf>, content: impl Into<String>) -> Self {
        Self { if_missing: IfMissing::CreateFile(content.into()), ..Self::existing(path) }
    }

    /// Makes it an exception: a path inside another opening that stays read-only.
    pub(super) fn closed(self) -> Self {
        Self { is_writable: false, ..self }
    }

    pub(super) fn add_to(&self, fence: &mut Fence, mount_points: &MountPoints) {
        let created = match &self.if_missing {
            IfMissing::Skip => Ok(()),
            IfMissing::CreateDir => mount_points.create_dir(&self.path),
            IfMissing::CreateFile(content) => mount_points.create_file(&self.path, content),
        };
        created.or_debug("cannot create a mount point");
        fence.set(&self.path, self.is_writable);
    }
}
