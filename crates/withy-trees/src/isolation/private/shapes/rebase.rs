//! A rebase that a job has left in progress. Its state names the branches that it will move, which
//! between turns would be the user's, and not the job's copies.
//!
//! So in the admin directory it names none but the tree's own. The job's version of each such file
//! is beside it, where git deletes it with the rest.

use std::io;
use std::path::Path;

use withy_os::raw::Bytes;

use crate::base::files;
use crate::isolation::private::site::Site;
use crate::tree::own_branch;

const SUFFIX: &[u8] = b".withy";

/// The files that name branches, and what each says if there is none.
const FILES: [(&str, &str); 3] = [
    ("rebase-apply/head-name", "detached HEAD\n"),
    ("rebase-merge/head-name", "detached HEAD\n"),
    ("rebase-merge/update-refs", ""),
];

/// Returns where the job's version of `path` is kept, if it is such a file.
pub(in super::super) fn original_of(path: &[u8]) -> Option<Bytes> {
    without_branches(path).map(|_| [path, SUFFIX].concat().into())
}

pub(in super::super) fn is_original(path: &[u8]) -> bool {
    path.strip_suffix(SUFFIX).and_then(without_branches).is_some()
}

/// Takes other branches than the tree's out of `copy`, which is about to become `path` in `admin`.
pub(in super::super) fn detach(
    site: &Site<'_>,
    admin: &Path,
    path: &[u8],
    copy: &Path,
) -> io::Result<()> {
    let Some((detached, original)) = without_branches(path).zip(original_of(path)) else {
        return Ok(());
    };
    let (text, original) = (withy_os::file::read(copy)?, admin.join(original.as_path()));
    if own_branch(&site.record).is_some_and(|own| text.trim_ascii_end() == &own[..]) {
        return files::if_present(std::fs::remove_file(original)).map(drop);
    }
    withy_os::file::write(original, text)?;
    withy_os::file::write(copy, detached)
}

fn without_branches(path: &[u8]) -> Option<&'static str> {
    FILES.iter().find(|(name, _)| name.as_bytes() == path).map(|(_, text)| *text)
}
