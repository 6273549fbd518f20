//! Removing a tree that may be too damaged for an ordinary removal.

use withy_os::LogFailure;

use super::doctor::remove_remains;
use crate::base::{Context, Lease, Result};
use crate::ops::kind::operations;
use crate::ops::remove::{RemoveOptions, Removed, explain};
use crate::snapshot::{Preview, removal_snapshot};
use crate::tree::worktree_path;

/// Removes a tree so that it can be restored. With force, it first repairs or sets aside what an
/// ordinary removal cannot handle.
pub(crate) fn remove(cx: &Context, lease: &Lease, options: &RemoveOptions<'_>) -> Result<Removed> {
    let record = cx.record(lease.id())?;
    if let Some(accepts) = options.force
        && worktree_path(&record).is_some()
        && remove_remains(cx, lease, accepts).map_err(|error| explain(error, &record, options))?
    {
        let snapshot = removal_snapshot(&cx.home, &cx.record(lease.id())?)
            .or_debug("cannot read the last snapshot");
        return Ok(Removed { snapshot, preview: Preview::default(), deleted_branch: false });
    }
    operations(&record).remove(cx, lease, options)
}
