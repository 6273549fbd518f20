//! File access that never follows a link.

mod copy;
mod dir;
mod remove;
mod stat;
mod subvolume;

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use bstr::ByteSlice;

pub use copy::Copier;
pub use dir::{Dir, Space};
pub use stat::{FileId, Kind, Stat, Time};

/// Makes sure that `path` is a folder which only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if path.metadata()?.permissions().mode() & 0o777 != 0o700 {
        std::fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Has the kernel begin to write `file` to its disk, so that a later sync has less to wait for.
pub fn begin_sync(file: &File) {
    // SAFETY: this takes no pointer, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Splits a relative path into its folder, which may be empty, and its last name.
pub fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}
