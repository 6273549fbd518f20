//! What only some repositories have.

pub(super) mod lfs;
pub(super) mod rebase;
pub(super) mod tables;
pub(super) mod worktrees;
