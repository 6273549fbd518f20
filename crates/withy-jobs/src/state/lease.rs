//! Taking a tree's lease, once its job and check are out of the way.

use withy_store::TreeRecord;
use withy_trees::{Code, Error, Lease, Result, Verb, hint};

use super::authority::require_authority;
use super::check::require_no_check;
use super::survivors::{has_survivors, lift_quarantine_if_clear};
use crate::context::Context;

/// Leases a tree, unless processes of its job may still be running.
pub(crate) fn lease_without_survivors(cx: &Context, tree: &TreeRecord) -> Result<Lease> {
    if has_survivors(cx, &tree.id)? && !tree.state.is_gone() {
        let message = format!("processes of {} may still be running", tree.name);
        return Err(Error::refused(Code::Quarantined, message).hint(hint![
            "run ",
            Verb::Stop.on(tree.handle()),
            " to end them"
        ]));
    }
    lease_ended(cx, tree)
}

/// Leases a tree. Refuses while its job or check is running.
pub(crate) fn lease_ended(cx: &Context, tree: &TreeRecord) -> Result<Lease> {
    require_authority(cx, &tree.id)?;
    cx.trees.git().check_version()?;
    if cx.job(&tree.id)?.is_some_and(|job| !job.status.has_ended()) {
        let handle = tree.handle();
        return Err(Error::refused(Code::Running, format!("{} is still running", tree.name))
            .hint(hint!["run ", Verb::Wait.on(handle), " or ", Verb::Stop.on(handle), " first"]));
    }
    require_no_check(cx, tree)?;
    let lease = cx.trees.lease(&lift_quarantine_if_clear(cx, tree.clone())?);
    // A check may have begun while this waited.
    lease.or_else(|error| require_no_check(cx, tree).and(Err(error)))
}
