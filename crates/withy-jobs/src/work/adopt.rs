//! Making a manual tree of a worktree that the user has created.

use std::path::Path;

use withy_store::{Name, TreeRecord};
use withy_trees::{AdoptRequest, Result};

use crate::context::Context;
use crate::state::authority::require_user;

/// Turns the linked worktree at `path` into a manual tree.
pub(crate) fn adopt(
    cx: &Context,
    path: &Path,
    name: Option<&Name>,
    base: Option<&str>,
) -> Result<TreeRecord> {
    require_user(cx, "adopt a worktree")?;
    cx.trees.adopt(AdoptRequest { path, name, base, here: cx.caller.cwd.as_deref() })
}
