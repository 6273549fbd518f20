//! The options and the result of a removal.

use withy_git::Git;

use crate::base::{Error, Result};
use crate::snapshot::{Ignored, Inventory, Preview, Snapshot};

/// How to remove a tree.
#[derive(Default)]
#[non_exhaustive]
pub struct RemoveOptions<'a> {
    /// Give up the ignored files, instead of saving them.
    pub drop_ignored: bool,
    /// Delete the tree's branch as well.
    pub discard: bool,
    /// Remove the tree even while processes use it. It stays in the trash until they exit, and is
    /// put back if they wrote to it.
    pub even_if_in_use: bool,
    /// Called if the snapshot fails. Returns whether to remove the tree anyway.
    pub force: Option<&'a dyn Fn(&Error) -> bool>,
}

/// The result of a removal.
#[derive(Debug)]
#[non_exhaustive]
pub struct Removed {
    /// `None` if the tree had no files, or was removed by force after its snapshot failed.
    pub snapshot: Option<Snapshot>,
    pub preview: Preview,
    /// Whether the tree's branch is gone.
    pub deleted_branch: bool,
}

/// A last check of the tree in the trash, which can still cancel the removal.
pub(crate) type FinalCheck<'a> = &'a dyn Fn(&Inventory, &Git) -> Result<()>;

impl std::fmt::Debug for RemoveOptions<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RemoveOptions")
            .field("drop_ignored", &self.drop_ignored)
            .field("discard", &self.discard)
            .finish_non_exhaustive()
    }
}

impl RemoveOptions<'_> {
    pub(super) fn ignored(&self) -> Ignored {
        if self.drop_ignored { Ignored::Drop } else { Ignored::Save }
    }
}
