//! Snapshots of the user's own checkout, for a direct job.
//!
//! Most of its git directory belongs to the whole repository, so only the checkout's own part is
//! saved.

use std::collections::HashSet;
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind};
use withy_store::{Store, TreeRecord};

use super::inventory::{Inventory, Skip, read_inventory};
use super::object_store::{Digest, ObjectStore};
use super::scan::{self, Scan, ScanOptions, wait_for_clock_tick};
use crate::base::{Context, Home, IoContext, Result};
use crate::tree::{Inspection, OPERATION_FILES, SourceCheckout, require_no_quarantine};

pub(super) fn inventory_of_source(
    cx: &Context,
    record: &TreeRecord,
    git: &Git,
    object_store: &ObjectStore,
) -> Result<Inventory> {
    require_no_quarantine(record)?;
    let source = SourceCheckout::open(record, git)?;
    let is_its_own = |name: &Bytes| {
        let mut known = OPERATION_FILES.iter().chain(&["HEAD", "index"]);
        known.any(|known| known.as_bytes() == &name[..]) || name.starts_with(b"sharedindex.")
    };
    let names = Dir::open(source.git_data.git_dir()).and_then(|dir| dir.names());
    let names = names.at("read", source.git_data.git_dir())?.into_iter();
    let shared = names.filter(|name| !is_its_own(name)).collect();
    let mut not_files = git_link();
    not_files.extend(trash_in(&cx.store, &source.path)?);
    let skip = Skip { in_tree: Some(&not_files), in_git_dir: Some(&shared) };
    read_inventory(cx, record, &source.checkout(), skip, object_store)
}

/// Lists the removed trees that wait for deletion inside `checkout`, relative to it. They have
/// snapshots of their own, and may vanish at any moment.
fn trash_in(store: &Store, checkout: &Path) -> Result<Vec<Bytes>> {
    #[derive(Deserialize)]
    struct Trash {
        #[serde(rename = "folder")]
        path: Bytes,
    }
    let mut inside = Vec::new();
    for tree in store.trees_with_trash()? {
        for trash in store.trash_of::<Trash>(&tree)? {
            inside.extend(trash.path.as_path().strip_prefix(checkout).map(Bytes::from));
        }
    }
    Ok(inside)
}

/// Records which files of a source are byte for byte those of `commit`, its HEAD. Each file is
/// read, because the index of a used checkout may have missed a write.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn record_source_stat_cache(
    home: &Home,
    source: &SourceCheckout,
    inspection: &Inspection,
    commit: &Oid,
) -> Result<Digest> {
    let git = &inspection.git;
    let skip = git_link();
    let scan = Scan::new(&source.dir, ScanOptions { skip: Some(&skip), ..ScanOptions::default() });
    let scan = scan.at("read", &source.path)?;
    // In another user's directory the clock cannot be read, and then no file is cached.
    let now = wait_for_clock_tick(&scan).unwrap_or_default();
    let dirty: HashSet<_> = inspection.status.dirty.iter().map(|dirty| &dirty.path).collect();

    let clean = git.index_entries()?.into_iter().filter(|(path, _)| !dirty.contains(path));
    let is_readable = |&at: &usize| {
        scan.entries[at].stat.kind == Kind::File && scan.entries[at].stat.mode & 0o400 != 0
    };
    let files: Vec<_> = clean
        .filter_map(|(path, entry)| Some((scan.position(&path).filter(is_readable)?, entry.oid)))
        .collect();
    // A partial clone may not have the blob.
    let blobs = git.look_up(&Vec::from_iter(files.iter().map(|(_, blob)| blob.as_str())))?;
    let verbatim = files.into_par_iter().zip(blobs).filter(|((at, id), blob)| {
        git.cancel().check().is_ok()
            && blob.as_ref().is_some_and(|blob| blob.size == scan.entries[*at].stat.size)
            && scan.is_blob_after_writeback(&scan.entries[*at], &id.to_raw())
    });
    let files: Vec<_> = verbatim.map(|(file, _)| file).collect();
    git.cancel().check()?;

    let mut verbatim = vec![None; scan.entries.len()];
    files.iter().enumerate().for_each(|(position, &(at, _))| verbatim[at] = Some(position));
    let objects: Vec<u8> = files.iter().flat_map(|(_, blob)| blob.to_raw()).collect();
    scan::build_stat_cache(commit.clone(), objects.into(), &scan, &verbatim, now, |_| true)
        .save(&ObjectStore::open(home)?)
}

fn git_link() -> HashSet<Bytes> {
    HashSet::from([b".git"[..].into()])
}
