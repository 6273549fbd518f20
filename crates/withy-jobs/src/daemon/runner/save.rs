//! Saving and measuring a job's work at the end of a turn.

use withy_git::FileStat;
use withy_os::LogFailure;
use withy_store::TreeRecord;
use withy_trees::{Checkpoint, Error, Ignored, Lease, Reason, Result, Trees, format_paths};

use super::logs::Logs;
use crate::model::{Diffstat, Report, Spec};

/// Takes a snapshot of a worktree, commits its changes if the job asks for that, and measures them.
pub(super) fn save_worktree(
    trees: &Trees,
    lease: &Lease,
    tree: &TreeRecord,
    spec: &Spec,
    logs: &mut Logs,
    report: &mut Report,
) {
    report.links = trees.links(tree);
    match trees.snapshot(lease, Reason::Turn, Ignored::SaveIfFitting) {
        Ok(snapshot) => {
            let paths = format_paths(snapshot.unsaved().map(|dropped| &dropped.path));
            if !paths.is_empty() {
                report.notes.push(format!(
                    "its ignored files exceed the budget, so its snapshot is without {paths}"
                ));
            }
            report.snapshot = Some(snapshot.id);
        }
        Err(error) => {
            tracing::warn!("cannot take a snapshot: {error}");
            report.notes.push(format!("no snapshot was taken: {error}"));
        }
    }
    let mut saved = None;
    if spec.checkpoint {
        match trees.checkpoint(lease) {
            Ok(Checkpoint::Saved { commit, left_out }) => {
                logs.say(format!("saved the changes as {}", commit.short()));
                report.notes.extend(left_out);
                saved = Some(commit);
            }
            Ok(Checkpoint::NothingToSave { left_out }) => report.notes.extend(left_out),
            Ok(Checkpoint::Skipped(reason)) | Err(Error { message: reason, .. }) => {
                logs.say("left the changes uncommitted");
                report.notes.push(format!(
                    "no checkpoint was made, and the tree is left as it is: {reason}"
                ));
            }
        }
    }
    let files = match saved {
        Some(commit) => trees.stat_of_checkpoint(tree, &commit),
        None => trees.quick_diff(tree).and_then(|diff| {
            if !spec.checkpoint {
                report.notes.extend(diff.notes.iter().cloned());
            }
            diff.stat()
        }),
    };
    report.diffstat = measure(files);
}

/// Saves the source at the end of a direct job's turn, and measures its work.
pub(super) fn save_source(trees: &Trees, lease: &Lease, tree: &TreeRecord, report: &mut Report) {
    match trees.end_turn(lease) {
        Ok(ended) => {
            report.snapshot = ended.snapshot.map(|snapshot| snapshot.id);
            report.notes.extend(ended.notes);
        }
        Err(error) => {
            tracing::warn!("cannot save the source: {error}");
            report.notes.extend(report.error.take().map(|earlier| earlier.message));
            let hint = "fix that; until then, the job cannot be undone or continued";
            report.fail(error.message, Some(hint.into()));
        }
    }
    report.diffstat = measure(trees.quick_stat(tree));
}

/// Returns the diffstat for a report, unless `files` could not be read.
pub(super) fn measure(files: Result<Vec<FileStat>>) -> Option<Diffstat> {
    files.or_warn("cannot measure the job's changes").map(|files| Diffstat::new(files).shortened())
}
