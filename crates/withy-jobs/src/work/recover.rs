//! Recovering from killed processes.

use withy_trees::{Error, Result};

use crate::context::Context;
use crate::remote::sync::restart_host_syncs;
use crate::state::survivors::lift_quarantine_if_clear;
use crate::state::transitions::recover_jobs;

/// Finishes or undoes the operations of killed processes. Returns the errors of those that it
/// could not recover.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn recover(cx: &Context) -> Result<Vec<Error>> {
    let mut errors = recover_jobs(cx)?;
    // The turn of a direct job stays in the journal until its quarantine has been lifted.
    for id in cx.store().trees_with_intent()? {
        errors.extend(
            cx.store().tree(&id)?.and_then(|tree| lift_quarantine_if_clear(cx, tree).err()),
        );
    }
    errors.extend(cx.trees.recover()?);
    errors.extend(restart_host_syncs(cx).err());
    errors.extend(cx.trees.lost_records()?);
    Ok(errors)
}
