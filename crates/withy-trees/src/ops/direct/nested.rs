//! Other worktrees nested in a checkout. Undoing a direct job leaves them alone.

use std::collections::BTreeSet;

use withy_os::raw::Bytes;

use crate::base::{Context, Result, ancestors};
use crate::snapshot::Listing;
use crate::tree::{SourceCheckout, gitlink};

/// The directories of nested worktrees, relative to the top of the checkout.
#[derive(Debug)]
pub(super) struct NestedWorktrees(BTreeSet<Bytes>);

impl NestedWorktrees {
    /// Finds the repositories in `listings` that are linked worktrees, or trees that Withy has
    /// removed. Any other deleted repository counts as plain files, which an undo restores.
    pub(super) fn find(
        cx: &Context,
        source: &SourceCheckout,
        listings: [&Listing; 2],
    ) -> Result<Self> {
        let paths = listings.iter().flat_map(|listing| listing.entries.keys());
        let mut found = BTreeSet::new();
        for directory in paths.filter_map(|path| path.strip_suffix(b"/.git")).map(Bytes::from) {
            let path = source.path.join(directory.as_path());
            // A submodule's git directory has no `commondir` file.
            let is_linked =
                gitlink::git_dir_of(&path).is_some_and(|admin| admin.join("commondir").exists());
            if is_linked || cx.store.trees_at(&path)?.iter().any(|tree| tree.state.is_gone()) {
                found.insert(directory);
            }
        }
        Ok(Self(found))
    }

    /// Returns the worktree that is or contains `path`.
    pub(super) fn containing(&self, path: &[u8]) -> Option<&Bytes> {
        ancestors(path).find_map(|directory| self.0.get(directory))
    }
}
