//! Fresh file systems to measure on.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::bench::SCRATCH_DIR;

/// A loop-mounted image. It is unmounted and deleted when dropped.
pub(crate) struct Volume {
    pub(crate) path: PathBuf,
    _directory: TempDir,
}

impl Volume {
    /// Returns `None` where no image may be mounted, or `mkfs` is missing.
    pub(crate) fn mount(file_system: &str) -> Option<Self> {
        let directory = TempDir::new_in(SCRATCH_DIR).unwrap();
        // Without direct I/O, every block would be cached twice, and written back at any time.
        let script = format!(
            "mkdir mount && truncate -s 48G image && mkfs.{file_system} -q image &&
             mount -o loop image mount && losetup --direct-io=on $(findmnt -no SOURCE mount)"
        );
        let made =
            Command::new("sh").args(["-c", &script]).current_dir(&directory).output().unwrap();
        let volume = Self { path: directory.path().join("mount"), _directory: directory };
        made.status.success().then_some(volume)
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&self.path).output();
    }
}

/// The bytes that are in use on the volume of `path`.
pub(crate) fn used(path: &Path) -> f64 {
    let volume = rustix::fs::statvfs(path).unwrap();
    ((volume.f_blocks - volume.f_bfree) * volume.f_frsize) as f64
}
