//! Checking the records, git's worktree registrations and the disk against each other.

mod examination;
mod finding;
mod homes;
mod interrupted;
mod locate;
mod locks;
mod orphans;
mod records;
mod register;
mod relink;
mod salvage;
mod snapshots;
mod sources;
mod trees;

use std::path::Path;

use crate::base::{Context, Result, rebuild_hint};
use crate::inspect::Expected;
use examination::Doctor;
use homes::find_moved_home;
use interrupted::{find_interrupted, find_stranded_applies, unsaved_turn};
use orphans::{examine_trash, find_orphans};
use records::find_lost_records;
use snapshots::examine_snapshots;
use sources::find_moved_sources;
use trees::examine_trees;

pub use finding::{Finding, FindingKind};
pub(crate) use records::lost_records;
pub(crate) use salvage::{Accepts, abandon_interrupted, remove_remains};

/// Finds every inconsistency. If `repairs` is set, repairs those that are `expected` and provably
/// safe to repair.
#[tracing::instrument(name = "doctor", level = "debug", skip_all, fields(repairs))]
pub(crate) fn examine(
    cx: &Context,
    here: Option<&Path>,
    repairs: bool,
    expected: &Expected,
) -> Result<Vec<Finding>> {
    let damaged = |line| Finding::new(FindingKind::DamagedDatabase, line).hint(rebuild_hint());
    let findings = cx.store.integrity_errors()?.into_iter().map(damaged).collect();
    let mut doctor = Doctor { cx, here, repairs, expected, findings, found_trees: Vec::new() };
    let lost = find_lost_records(&mut doctor)?;
    let moved = find_moved_sources(&mut doctor)?;
    find_moved_home(&mut doctor)?;
    // Check the trash before the trees, because emptying it may put a tree back.
    examine_trash(&mut doctor)?;
    examine_trees(&mut doctor, &moved)?;
    for record in cx.store.live_trees()? {
        doctor.findings.extend(unsaved_turn(&cx.home, &record));
    }
    find_stranded_applies(&mut doctor)?;
    find_interrupted(&mut doctor)?;
    find_orphans(&mut doctor, &lost)?;
    examine_snapshots(&mut doctor)?;
    Ok(doctor.findings)
}
