//! Ruling out a conflict between two changes from their paths alone.

use std::collections::HashSet;

use withy_git::TreeChange;
use withy_os::raw::Bytes;

use crate::base::ancestors;

/// The paths that one change touches.
#[derive(Debug, Default)]
pub(super) struct ChangedPaths {
    files: HashSet<Bytes>,
    /// The directories that gain a file.
    entered: HashSet<Bytes>,
    /// The files, and the directories that lose one. These may have been renamed, or replaced by a
    /// file.
    left: HashSet<Bytes>,
}

impl ChangedPaths {
    pub(super) fn of(changes: &[TreeChange]) -> Self {
        let mut paths = Self::default();
        for TreeChange { path, before, after } in changes {
            let directories = ancestors(path).skip(1).map(Bytes::from);
            match (before, after) {
                (None, _) => paths.entered.extend(directories),
                (_, None) => paths.left.extend(directories),
                _ => {}
            }
            paths.left.insert(path.clone());
            paths.files.insert(path.clone());
        }
        paths
    }

    /// Returns whether the two changes could conflict, and so need a trial merge.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        !(self.files.is_disjoint(&other.files)
            && self.left.is_disjoint(&other.entered)
            && self.entered.is_disjoint(&other.left))
    }

    /// Returns whether the change affects `path`.
    pub(super) fn covers(&self, path: &[u8]) -> bool {
        self.left.contains(path) || self.entered.contains(path)
    }
}
