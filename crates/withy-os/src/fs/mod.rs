//! File access that never follows a link.

mod descend;
mod extended;
mod remove;
mod stat;
mod timestamps;
mod writers;

use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::raw::Bytes;
pub use extended::{Attributes, attributes, data_ranges, set_attributes};
pub use stat::{FileId, Kind, Space, Stat, Time};
pub use timestamps::Timestamps;

/// Resolves links in `path` and, on Windows, `subst` drives, into a form that git accepts.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    #[expect(clippy::disallowed_methods, reason = "this is what stands in for it")]
    let real = path.canonicalize()?;
    #[cfg(windows)]
    let real = real.to_str().and_then(crate::dos::names::plain).map_or(real, PathBuf::from);
    Ok(real)
}

/// Splits a relative path into its directory, which may be empty, and its last name.
pub fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

/// Refuses a name that could lead out of its directory.
pub(crate) fn require_file_name(name: &[u8]) -> io::Result<&[u8]> {
    let is_path = name.contains(&b'/') || cfg!(windows) && crate::dos::names::is_path(name);
    if is_path || matches!(name, b"" | b"." | b"..") {
        let message = format!("`{}` is not a file name", Bytes::from(name));
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok(name)
}
