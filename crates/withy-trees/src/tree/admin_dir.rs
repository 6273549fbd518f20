//! A worktree's admin directory: its registration with git, and Withy's mark on it.
//!
//! The registration stays in the source's repository for as long as the tree lives. To read a
//! tree's HEAD, index, refs or objects, use [`GitData`](super::GitData) instead.

use std::path::{Path, PathBuf};

use withy_store::{Name, Proof, TreeRecord};

use crate::base::{IoContext, Result};

const WORKTREES: &str = "worktrees";
/// The file in a worktree's admin directory that holds its token.
pub(crate) const TOKEN_FILE: &str = "withy-owner";
/// The file that keeps git from pruning a worktree. It holds the reason.
pub(crate) const LOCK_FILE: &str = "locked";

/// Returns the directory that holds the admin directories of the repository `common_dir`.
pub(crate) fn admin_root(common_dir: &Path) -> PathBuf {
    common_dir.join(WORKTREES)
}

pub(crate) fn admin_path(record: &TreeRecord, proof: &Proof) -> PathBuf {
    record.repo.join(relative_admin_path(proof))
}

/// Returns the path of a tree's admin directory within its repository, wherever that is.
pub(crate) fn relative_admin_path(proof: &Proof) -> PathBuf {
    Path::new(WORKTREES).join(proof.admin.as_path())
}

/// Returns a path for an admin directory that git must not see. It is as deep as those in
/// `worktrees`, so that its relative `commondir` stays valid.
pub(crate) fn hidden_admin_path(record: &TreeRecord, name: &str) -> PathBuf {
    record.repo.join("withy").join(name)
}

pub(crate) fn new_token() -> Result<String> {
    withy_os::random_name(26).cannot("make a token")
}

pub(crate) fn has_token(admin: &Path, proof: &Proof) -> bool {
    withy_os::file::read(admin.join(TOKEN_FILE)).is_ok_and(|token| token == proof.token.as_bytes())
}

pub(crate) fn lock_reason(name: &Name, token: &str) -> String {
    format!("managed by Withy as {name} ({token})")
}
