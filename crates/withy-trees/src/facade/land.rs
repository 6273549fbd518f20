//! Moving a tree's target, and moving it back.

use withy_git::Oid;
use withy_store::{Id, TreeRecord};

use super::Trees;
use crate::base::{Lease, Result};
use crate::ops::land;
use crate::ops::landing::{Landing, Work};
use crate::tree::BranchTip;

impl Trees {
    /// Returns where a tree's target is now.
    pub fn target_tip(&self, record: &TreeRecord) -> Result<BranchTip> {
        land::target_tip(&self.cx, record)
    }

    /// Moves a branch from `target` to `commit`, which adds `work` to it, together with the checkout
    /// that is on it. Returns notes for the user.
    pub fn advance(
        &self,
        lease: &Lease,
        work: &Work,
        target: &BranchTip,
        commit: &Oid,
        land: &Id,
    ) -> Result<Vec<String>> {
        land::advance(&self.cx, lease, work, target, commit, land)
    }

    /// Refuses unless what `trees` have landed on one branch in the run `land` can be undone.
    pub fn require_land_undoable(&self, trees: &[TreeRecord], land: &Id) -> Result<()> {
        land::require_undoable(&self.cx, trees, land)
    }

    /// Takes back what a tree has landed in the run `land`.
    pub fn undo_land(&self, lease: &Lease, land: &Id) -> Result<Landing> {
        land::undo_land(&self.cx, lease, land)
    }
}
