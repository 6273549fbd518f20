//! Running a check or a script in a private git directory.

use withy_trees::{Code, Lease, Result, Returned};

use crate::context::Context;

/// Calls `run` while the tree has a git directory of its own. Adds to `notes` what has come of that.
pub(super) fn with_private_git<T>(
    cx: &Context,
    lease: &Lease,
    notes: &mut Vec<String>,
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    cx.trees.enter_private_git(lease)?;
    let result = run();
    // It is recovered once those processes are gone.
    if result.as_ref().is_err_and(|error| error.code == Code::Survivors) {
        return result;
    }
    let Returned { problems, kept, has_changed_kept } = cx.trees.leave_private_git(lease)?;
    notes.extend(problems);
    if has_changed_kept {
        notes.extend(kept);
    }
    result
}
