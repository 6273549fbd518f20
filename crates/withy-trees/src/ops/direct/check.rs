//! Guarding the source against a check that runs outside a direct job's turns, since the check runs
//! code that the job wrote.

use super::turn::{open_locked_source, repair_repository};
use super::unsaved::{AcceptedLoss, Unsaved};
use crate::base::{Context, Flag, Lease, Result, Verb, journal};
use crate::isolation::backup::{self, Purpose};
use crate::snapshot::{self, Ignored, Reason};
use crate::tree::{self, TurnIntent};

/// Saves the source and backs up its repository. Returns a note on how to restore the files.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn begin_check(cx: &Context, lease: &Lease) -> Result<String> {
    let record = cx.record(lease.id())?;
    let source = open_locked_source(cx, lease, &record)?;
    tree::require_no_direct_job(&cx.store, &record)?;
    let snapshot = snapshot::take_of_source(cx, lease, Reason::Manual, Ignored::SaveIfFitting)?;
    let accepted = AcceptedLoss::read(&cx.home, &record.id)?;
    let unsaved = Unsaved::new(cx, &record, &snapshot.dropped)?;
    unsaved.require_accepted(&accepted, &record.source).map_err(|error| {
        error.hint("raise `[snapshots] ignored-budget` in the config, or run the command yourself")
    })?;
    let contents = unsaved.backup_contents();
    let backup = backup::make(cx, &record, &source.git, (&snapshot.id, Purpose::Check), contents)?;
    // If this process is killed, the recovery of a turn repairs the repository.
    journal::begin(&cx.store, lease, &TurnIntent {})?;
    backup.commit()?;
    let restore = Verb::Restore.on(record.handle()).with(Flag::Snapshot).value(snapshot.id);
    Ok(format!("{} has the files from before it", restore.with(Flag::As).value("NEW")))
}

/// Repairs the repository after a check, and returns notes for the user.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn end_check(cx: &Context, lease: &Lease) -> Result<Vec<String>> {
    let git = cx.git_for(lease).uncancellable();
    let (_, notes) = repair_repository(cx, &cx.record(lease.id())?, &git)?;
    cx.store.clear_intent(lease.id())?;
    Ok(notes)
}
