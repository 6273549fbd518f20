//! The objects that nested repositories borrow through alternates, as after `git clone --shared`.
//!
//! The lending repository does not know about the borrower, and prunes what its own refs cannot
//! reach.

use std::collections::BTreeSet;

use withy_git::Oid;
use withy_os::Kind;
use withy_os::raw::Bytes;

use super::admin::full_ids;
use crate::base::{IoContext, Result};
use crate::snapshot::scan::Scan;

const ALTERNATES: &[u8] = b"/objects/info/alternates";
const REFS: [&[u8]; 4] = [b"HEAD", b"packed-refs", b"refs/", b"logs/"];

/// Returns the object ids in the refs and reflogs of each repository in `scan` that has alternates.
pub(super) fn borrowed_ids(scan: &Scan, sample: &Oid) -> Result<BTreeSet<String>> {
    let mut ids = BTreeSet::new();
    for git_dir in scan.entries.iter().filter_map(|entry| entry.path.strip_suffix(ALTERNATES)) {
        for entry in &scan.entries[scan.below(&Bytes::from(git_dir))] {
            let inner = &entry.path[git_dir.len() + 1..];
            if entry.stat.kind == Kind::File && REFS.iter().any(|start| inner.starts_with(start)) {
                let text = scan.read(entry).at("read", entry.path.as_path())?;
                ids.extend(full_ids(&text, sample));
            }
        }
    }
    Ok(ids)
}
