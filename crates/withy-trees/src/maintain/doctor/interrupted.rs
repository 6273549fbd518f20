//! Interrupted operations that recovery cannot finish.

use withy_store::TreeRecord;

use super::examination::Doctor;
use super::finding::{Finding, FindingKind};
use super::locate::entries;
use crate::base::{Flag, Home, Result, Verb, files, hint, locks};
use crate::inspect::direct::turn_log::TurnLog;
use crate::maintain::leases;
use crate::maintain::recover::Pending;
use crate::ops::direct;
use crate::tree::{admin_root, gitlink};

pub(super) fn find_stranded_applies(doctor: &mut Doctor<'_>) -> Result<()> {
    let cx = doctor.cx;
    for id in cx.store.trees_with_intent()? {
        let record = cx.record(&id)?;
        if matches!(
            cx.store.intent(&id),
            Ok(Some(Pending::Apply(_) | Pending::Undo(_) | Pending::Reverse(_)))
        ) && has_lost_its_source(&record)
        {
            let what = format!(
                "an interrupted apply cannot be recovered, because the worktree {} was removed",
                record.source.display()
            );
            doctor
                .add_repairable(Finding::about(&record, FindingKind::StrandedApply, what), || {
                    cx.store.transaction(|| Ok(cx.store.clear_intent(&id)?))
                });
        }
    }
    Ok(())
}

/// Whether the source is gone and unregistered. A worktree on an unmounted disk is still
/// registered.
fn has_lost_its_source(record: &TreeRecord) -> bool {
    let mut registered =
        entries(&admin_root(&record.repo)).map(|admin| gitlink::registered_worktree(&admin));
    record.repo.is_dir()
        && files::exists(&record.source).is_ok_and(|exists| !exists)
        && registered.all(|dir| dir.is_some_and(|dir| dir != record.source))
}

pub(super) fn find_interrupted(doctor: &mut Doctor<'_>) -> Result<()> {
    let cx = doctor.cx;
    let mut reported = Vec::new();
    for id in cx.store.trees_with_intent()? {
        let Err(error) = leases::try_take(cx, &id) else { continue };
        let force = Verb::Rm.on(cx.record(&id)?.handle()).with(Flag::Force);
        let first = error.hint.clone().map(|hint| hint.then("; or else ")).unwrap_or_default();
        let hint = hint![first, force, " gives that work up, and saves the tree"];
        reported.push(id.clone());
        let finding = Finding::of(FindingKind::Interrupted, error).hint(hint);
        doctor.findings.push(Finding { tree: Some(id), ..finding });
    }
    let others = leases::recover_all_except(cx, &reported)?.into_iter();
    doctor.findings.extend(others.map(|error| Finding::of(FindingKind::Interrupted, error)));
    Ok(())
}

/// Returns a finding if a direct job's last turn has ended without being saved.
pub(super) fn unsaved_turn(home: &Home, record: &TreeRecord) -> Option<Finding> {
    if !TurnLog::exists(home, &record.id)
        || record.state.is_gone()
        || locks::is_leased(home, &record.id)
    {
        return None;
    }
    let cause = direct::unsaved_turn(home, record).unwrap_or_else(|error| Some(error.message))?;
    let handle = record.handle();
    Some(Finding::about(record, FindingKind::UnsavedTurn, cause).hint(hint![
        "once that is fixed, ",
        Verb::Apply.on(handle).with(Flag::Undo),
        " undoes its work; ",
        Verb::Rm.on(handle),
        " keeps it"
    ]))
}
