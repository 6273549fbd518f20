//! Summing file sizes, without holes, and counting a hard-linked file once.

use std::collections::HashSet;

use withy_os::Kind;

use crate::snapshot::scan::{Scan, ScanEntry, data_size, may_have_holes};

/// The size of each entry of a scan.
#[derive(Debug)]
pub(super) struct Sizes(Vec<Size>);

#[derive(Debug, Clone, Copy)]
struct Size {
    bytes: u64,
    /// Set if the file has several hard links.
    inode: Option<u64>,
}

impl Sizes {
    pub(super) fn of(scan: &Scan) -> Self {
        let bytes = |entry: &ScanEntry| match entry.stat.kind {
            Kind::File if may_have_holes(&entry.stat) => {
                scan.open(entry).and_then(|file| data_size(&file)).unwrap_or(entry.stat.size)
            }
            Kind::File => entry.stat.size,
            _ => 0,
        };
        let inode = |entry: &ScanEntry| entry.is_hard_linked().then_some(entry.stat.id.inode);
        Self(scan.entries.iter().map(|it| Size { bytes: bytes(it), inode: inode(it) }).collect())
    }

    pub(crate) fn get(&self, at: usize) -> u64 {
        self.0[at].bytes
    }

    pub(super) fn total(&self, positions: impl Iterator<Item = usize>) -> u64 {
        let mut seen = HashSet::new();
        let sizes = positions.map(|at| self.0[at]);
        let distinct = sizes.filter(|size| size.inode.is_none_or(|inode| seen.insert(inode)));
        distinct.map(|size| size.bytes).sum()
    }

    /// Fills `budget` with `positions` in order, and returns those that do not fit.
    pub(super) fn exceeding(&self, mut positions: Vec<usize>, budget: u64) -> Vec<usize> {
        let mut room = budget;
        let mut taken = HashSet::new();
        positions.retain(|&at| {
            let Size { bytes, inode } = self.0[at];
            if inode.is_some_and(|inode| taken.contains(&inode)) {
                return false;
            }
            let Some(rest) = room.checked_sub(bytes) else { return true };
            room = rest;
            taken.extend(inode);
            false
        });
        positions
    }
}
