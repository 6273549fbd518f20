//! Finding stuck or failed background work: in the queue, the keeper and the chores.

use std::slice;

use withy_store::Failure;
use withy_trees::{Expected, Finding, FindingKind, Result};

use crate::context::Context;
use crate::log::keeper_log;
use crate::schedule::keeper::{KEEPER_FAILURE, has_keeper};
use crate::schedule::queue::{jobs_without_environment, queue_entries};
use crate::state::notice::notify_failure_subject;
use crate::state::survivors::{is_invisible, lift_quarantine_if_clear};
use crate::state::transitions::recover_jobs;
use crate::work::chores::{Task, retry_chore};
use crate::work::queue;
use crate::work::stop::finish_stop;

pub(super) fn examine(cx: &Context, fix: bool, expected: &Expected) -> Result<Vec<Finding>> {
    // Records that were just restored may belong to jobs whose runners are gone.
    recover_jobs(cx)?;
    let mut findings = find_quarantines(cx, fix, expected)?;
    findings.extend(find_failures(cx, fix, expected)?);
    for id in jobs_without_environment(cx)? {
        let tree = cx.trees.record(&id)?;
        let what = "it is queued, but the environment that it was to start with is gone";
        let resume = || queue::resume(cx, Some(slice::from_ref(&tree))).map(drop);
        findings.push(
            Finding::about(&tree, FindingKind::StrandedJob, what)
                .with_repair(fix, expected, resume),
        );
    }
    Ok(findings)
}

fn find_quarantines(cx: &Context, fix: bool, expected: &Expected) -> Result<Vec<Finding>> {
    let trees = &cx.trees;
    let mut findings = Vec::new();
    for tree in trees.store().live_trees()? {
        lift_quarantine_if_clear(cx, tree)?;
    }
    for job in queue_entries(cx)?.iter().filter(|job| job.status.has_ended()) {
        let mark = cx.job(&job.id)?.and_then(|job| job.mark);
        let what = if mark.as_ref().is_some_and(is_invisible) {
            "its job ran in another container, whose processes cannot be seen from here; \
             fix this only if that has stopped"
        } else {
            "processes of its job are still running, and keep its slot"
        };
        let finding = Finding::about(&trees.record(&job.id)?, FindingKind::Quarantined, what);
        findings.push(finding.with_repair(fix, expected, || finish_stop(cx, &job.id)));
    }
    Ok(findings)
}

fn find_failures(cx: &Context, fix: bool, expected: &Expected) -> Result<Vec<Finding>> {
    let store = cx.store();
    let command = &cx.config.notify.command;
    let log = keeper_log(cx.home());
    let see_log = format!("see {}", log.display());
    let mut findings = Vec::new();
    for Failure { subject, message, at, .. } in store.failures()? {
        let text = format!("{subject} failed at {at:.0}: {message}");
        if let Some(task) = Task::ALL.into_iter().find(|task| task.name() == subject) {
            // Another command may have done the chore's work since.
            let is_undone = match task {
                Task::Trash => !store.trees_with_trash()?.is_empty(),
                Task::Backup => cx.trees.is_backup_due(),
                Task::Close | Task::Gc | Task::Spares => true,
            };
            if is_undone {
                let finding = Finding::new(FindingKind::Chore, text).hint(see_log.as_str());
                findings.push(finding.with_repair(fix, expected, || retry_chore(cx, task)));
            }
        } else if subject == notify_failure_subject(command) {
            let hint = format!("{see_log}; this stays until it has worked again, or is changed");
            findings.push(
                Finding::new(FindingKind::Notify, format!("at {at:.0}, {message}")).hint(hint),
            );
        } else if subject == KEEPER_FAILURE && has_keeper(cx.home())? {
            findings.push(
                Finding::new(FindingKind::Keeper, format!("the {text}")).hint(see_log.as_str()),
            );
        }
    }
    let path = cx.caller.environment.get("PATH");
    if let Some(program) = command.first()
        && findings.iter().all(|finding| finding.kind != FindingKind::Notify)
        && which::which_in(program, path, "/").is_err()
    {
        let message = format!("the notify command {program} is not on PATH");
        findings.push(
            Finding::new(FindingKind::Notify, message)
                .hint("install it, or change `[notify] command`"),
        );
    }
    Ok(findings)
}
