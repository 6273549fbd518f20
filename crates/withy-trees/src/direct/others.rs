//! The other worktrees inside a checkout. What changes in them is not the direct job's to take back.

use std::collections::BTreeSet;

use withy_os::raw::Bytes;

use super::Place;
use crate::provide::ancestors;
use crate::snapshot::Listing;
use crate::{Result, Trees, gitlink};

/// Their folders, from the top of the checkout.
#[derive(Debug)]
pub(super) struct OtherWorktrees(BTreeSet<Bytes>);

impl OtherWorktrees {
    /// Those of the repositories in `listings` that are linked worktrees now, or that Withy has
    /// removed. Any other that has been deleted is just files, which an undo brings back.
    pub(super) fn find(trees: &Trees, place: &Place, listings: [&Listing; 2]) -> Result<Self> {
        let paths = listings.iter().flat_map(|listing| listing.entries.keys());
        let mut found = BTreeSet::new();
        for folder in paths.filter_map(|path| path.strip_suffix(b"/.git")).map(Bytes::from) {
            let path = place.path.join(folder.as_path());
            // The git directory of a submodule has no such file.
            let is_linked =
                gitlink::git_dir_of(&path).is_some_and(|admin| admin.join("commondir").exists());
            if is_linked || trees.store.trees_at(&path)?.iter().any(|tree| tree.state.is_gone()) {
                found.insert(folder);
            }
        }
        Ok(Self(found))
    }

    /// The one that `path` is, or lies in.
    pub(super) fn around(&self, path: &[u8]) -> Option<&Bytes> {
        ancestors(path).find_map(|folder| self.0.get(folder))
    }
}
