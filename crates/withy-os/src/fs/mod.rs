//! File access that never follows a link.

mod copy;
mod dir;
mod remove;
mod stat;
mod subvolume;

use std::fs::{DirBuilder, Permissions};
use std::io;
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

/// Splits a relative path into its folder, which may be empty, and its last name.
pub fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}
