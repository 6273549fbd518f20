//! Building a stat cache for a checkout that has already been used.
//!
//! Git's own stat data cannot be trusted there, so each file is read and compared with its blob.

use std::collections::HashSet;

use rayon::prelude::*;
use withy_git::{Git, IndexFile, Oid};
use withy_os::Dir;

use super::holes::{data_size, may_have_holes};
use super::record::{build_stat_cache, wait_for_clock_tick};
use super::walk::{Scan, ScanEntry, ScanOptions};
use crate::base::{Home, IoContext, Result, ancestors};
use crate::snapshot::object_store::{Digest, ObjectStore};

/// Records which files in `dir` are byte for byte those of `commit`.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn scan_into_stat_cache(
    home: &Home,
    dir: &Dir,
    commit: &Oid,
    git: &Git,
) -> Result<Digest> {
    let scratch = home.scratch()?;
    let listing = scratch.join("index");
    git.with_index(&listing).read_tree(commit)?;
    let bytes = withy_os::file::read(&listing).at("read", &listing)?;
    let index = IndexFile::parse(&bytes, commit.raw_len()).unwrap_or_default();
    let files: Vec<_> = index.files.iter().filter(|file| file.object.is_some()).collect();

    let scan = Scan::new(dir, ScanOptions::default()).cannot("read the worktree")?;
    // Take the time before reading, so that any write that the read misses shows in the ctime.
    let now = wait_for_clock_tick(&scan)?;
    let verbatim = scan.entries.par_iter().map(|entry| {
        git.cancel().check()?;
        let position = files.binary_search_by(|file| file.path[..].cmp(&entry.path)).ok();
        let is_blob = |id| scan.is_blob_after_writeback(entry, id) && is_plain(&scan, entry);
        Ok(position.filter(|&position| files[position].object.is_some_and(is_blob)))
    });
    let verbatim: Vec<_> = verbatim.collect::<Result<_>>()?;

    let tracked: HashSet<_> = files.iter().flat_map(|file| ancestors(&file.path)).collect();
    let objects = index.objects().collect::<Vec<_>>().concat().into();
    let includes_dir = |path: &[u8]| path.is_empty() || tracked.contains(path);
    build_stat_cache(commit.clone(), objects, &scan, &verbatim, now, includes_dir)
        .save(&ObjectStore::open(home)?)
}

/// Whether a checkout would restore all of the file: it has no hard links, holes or extended
/// attributes.
fn is_plain(scan: &Scan, file: &ScanEntry) -> bool {
    let is_plain = |opened: std::fs::File| {
        let has_holes = may_have_holes(&file.stat) && data_size(&opened)? < file.stat.size;
        Ok(!has_holes && withy_os::attributes(opened)?.is_empty())
    };
    !file.is_hard_linked() && scan.with_file(file, is_plain).unwrap_or(false)
}
