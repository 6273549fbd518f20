//! Small helpers for paths.

use std::path::Path;

use withy_os::raw::Bytes;
use withy_os::split_path;

/// Formats the first few of `paths` for use inside a sentence.
pub fn format_paths<'a>(paths: impl IntoIterator<Item = &'a Bytes>) -> String {
    let mut paths = paths.into_iter();
    let shown: Vec<_> = paths.by_ref().take(3).map(Bytes::to_string).collect();
    match paths.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Returns a short hash of `path`, for use in a file name.
pub(crate) fn digest(path: &Path) -> String {
    blake3::hash(&withy_os::raw::slashed(path)).to_hex()[..16].to_owned()
}

/// Returns `path`, and each directory above it.
pub(crate) fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(path), |path| Some(split_path(path).0))
        .take_while(|path| !path.is_empty())
}
