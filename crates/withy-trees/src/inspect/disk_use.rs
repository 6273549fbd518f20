//! Measuring Withy's disk usage.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use withy_os::raw::Bytes;
use withy_os::{Dir, LogFailure, Space};

use super::read_only::disk_use;
use crate::base::{Context, IoContext, Result};
use crate::provision::spare::spare_dirs;
use crate::snapshot::{Scan, ScanOptions};

/// Sizes in bytes. A block that clones share counts for each of them.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct DiskUse {
    /// The live trees of each source, largest first.
    pub trees: Vec<SourceUse>,
    pub snapshots: u64,
    pub spares: u64,
    /// Logs, and all else that is kept about trees and jobs.
    pub records: u64,
    /// These two are of the home's volume.
    pub free: u64,
    pub total: u64,
}

/// What the trees of one source take.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Share")]
#[non_exhaustive]
pub struct SourceUse {
    pub repo: Bytes,
    pub trees: usize,
    pub bytes: u64,
}

/// Measures disk usage, skipping whatever cannot be read.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn disk(cx: &Context) -> Result<DiskUse> {
    let mut sources: BTreeMap<PathBuf, (usize, u64)> = BTreeMap::new();
    for tree in cx.store.live_trees()? {
        cx.git.cancel().check()?;
        if let Some(bytes) = disk_use(&cx.home, &tree) {
            let share = sources.entry(tree.source).or_default();
            *share = (share.0 + 1, share.1 + bytes);
        }
    }
    let share = |(repo, (trees, bytes)): (PathBuf, _)| SourceUse {
        repo: repo.as_path().into(),
        trees,
        bytes,
    };
    let mut trees: Vec<_> = sources.into_iter().map(share).collect();
    trees.sort_by_key(|share| std::cmp::Reverse(share.bytes));

    let home = cx.home.path();
    let Space { total, free } = Dir::open(home).and_then(|dir| dir.space()).at("read", home)?;
    Ok(DiskUse {
        trees,
        snapshots: size_of(&home.join("objects")),
        spares: spare_dirs(&cx.home)?.iter().map(|directory| size_of(directory)).sum(),
        records: size_of(&home.join("data")) + size_of(&cx.home.private_git()),
        free,
        total,
    })
}

fn size_of(directory: &Path) -> u64 {
    let scan = Dir::open(directory).and_then(|dir| Scan::new(&dir, ScanOptions::default()));
    scan.or_debug(format_args!("cannot measure {}", directory.display()))
        .map_or(0, |scan| scan.allocated)
}
