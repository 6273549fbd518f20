//! Ruling out a conflict between two changes from their paths alone.

use std::collections::HashSet;

use withy_git::TreeChange;
use withy_os::raw::Bytes;

use crate::provide::ancestors;

/// The paths that one change touches.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    files: HashSet<Bytes>,
    /// The directories that gain a file.
    entered: HashSet<Bytes>,
    /// The files, and the directories that lose one. These may have been renamed, or replaced by a
    /// file.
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

    /// Returns whether the two changes could conflict, and so need a trial merge.
    pub(super) fn meets(&self, other: &Self) -> bool {
        !(self.files.is_disjoint(&other.files)
            && self.left.is_disjoint(&other.entered)
            && self.entered.is_disjoint(&other.left))
    }

    /// Returns whether the change affects `path`.
    pub(super) fn covers(&self, path: &[u8]) -> bool {
        self.left.contains(path) || self.entered.contains(path)
    }
}
