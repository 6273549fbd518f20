//! Which two changes cannot conflict, by their paths alone.

use std::collections::HashSet;

use withy_git::TreeChange;
use withy_os::raw::Bytes;

use crate::provide::ancestors;

/// The paths of one change.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    files: HashSet<Bytes>,
    /// The folders that get a new file.
    entered: HashSet<Bytes>,
    /// Its files, and the folders that lose one: these may have been moved, or become a file.
    left: HashSet<Bytes>,
}

impl Footprint {
    pub(super) fn of(changes: &[TreeChange]) -> Self {
        let mut footprint = Self::default();
        for TreeChange { path, before, after } in changes {
            let folders = ancestors(path).skip(1).map(Bytes::from);
            match (before, after) {
                (None, _) => footprint.entered.extend(folders),
                (_, None) => footprint.left.extend(folders),
                _ => {}
            }
            footprint.left.insert(path.clone());
            footprint.files.insert(path.clone());
        }
        footprint
    }

    /// Whether the two changes need a trial merge.
    pub(super) fn meets(&self, other: &Self) -> bool {
        !(self.files.is_disjoint(&other.files)
            && self.left.is_disjoint(&other.entered)
            && self.entered.is_disjoint(&other.left))
    }

    /// Whether the change has to do with `path`.
    pub(super) fn covers(&self, path: &[u8]) -> bool {
        self.left.contains(path) || self.entered.contains(path)
    }
}
