//! Stopping a running check.

use std::time::Duration;

use withy_os::Cancel;
use withy_store::Id;
use withy_trees::{Code, IoContext, Result};

use super::run::end_check_processes;
use crate::context::Context;
use crate::state::check::{check_record, is_being_checked};
use crate::state::wait::await_check;

/// Longer than a supervisor takes to end processes that ignore SIGTERM.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);

/// Asks a tree's check to stop, without waiting. Returns whether one was running.
pub(crate) fn request_check_stop(cx: &Context, id: &Id) -> Result<bool> {
    if !is_being_checked(cx, id)? || !cx.store().request_check_stop(id)? {
        return Ok(false);
    }
    tracing::debug!(tree = %id, "stopping a check");
    if let Some(mark) = check_record(cx.store(), id)?.and_then(|record| record.mark) {
        mark.terminate_owner().cannot("signal the check's supervisor")?;
    }
    Ok(true)
}

/// Waits for a check that was asked to stop, and ends whatever its supervisor could not.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %id))]
pub(crate) fn finish_check_stop(cx: &Context, id: &Id) -> Result<()> {
    let Some(record) = check_record(cx.store(), id)?.filter(|record| record.stopping) else {
        return Ok(());
    };
    // The process that runs it may be suspended, and then records the end only later.
    let wait = || match await_check(cx, id, &Cancel::default().within(STOP_TIMEOUT)) {
        Err(error) if error.code == Code::TimedOut => Ok(()),
        waited => waited,
    };
    if record.mark.is_none_or(|mark| mark.owner_is_alive()) {
        wait()?;
    }
    end_check_processes(cx, id)?;
    wait()
}
