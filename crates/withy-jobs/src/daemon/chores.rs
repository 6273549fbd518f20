//! The chores process: empties the trash, closes and collects trees, and refills spares.

use withy_os::Sharing;
use withy_store::Chore;
use withy_trees::Result;

use crate::context::Context;
use crate::work::chores::{PAUSE_LOCK, Task, close_due, collect_due, log_errors, record_outcome};
use crate::work::recover::recover;

/// Empties the trash, and does what is due.
#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn run(cx: &Context) -> Result<()> {
    let Some(_alone) = cx.home().try_lock("chores", Sharing::Exclusive)? else {
        return Ok(());
    };
    withy_os::lower_priority();
    let home = cx.home();
    let store = cx.store();
    let at_work = home.lock(PAUSE_LOCK, Sharing::Exclusive, &cx.caller.cancel)?;
    // One chore's failure does not stop the others.
    log_errors("recovering", &recover(cx).unwrap_or_else(|error| vec![error]));
    let is_sweep = cx.config.close.enabled && store.claim_chore(Chore::Close)?;
    if let Some(outcome) = close_due(cx, is_sweep).transpose() {
        record_outcome(cx.store(), Task::Close, outcome);
    }
    record_outcome(cx.store(), Task::Trash, cx.trees.empty_trash());
    let is_hourly = store.claim_chore(Chore::Gc)?;
    if is_hourly {
        record_outcome(cx.store(), Task::Gc, collect_due(cx));
    } else if cx.trees.is_backup_due() {
        record_outcome(cx.store(), Task::Backup, cx.trees.complete_backups());
    }
    // A refill takes long, and changes no tree.
    drop(at_work);
    if is_hourly || cx.trees.is_refill_due() {
        record_outcome(cx.store(), Task::Spares, cx.trees.maintain_spares(is_hourly));
    } else {
        log_errors(Task::Spares.name(), &cx.trees.maintain_spares(false)?);
    }
    Ok(())
}
