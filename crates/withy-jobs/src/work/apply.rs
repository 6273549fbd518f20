//! Saving a tree's work as a commit, applying it to the source, and undoing that.

use withy_store::TreeRecord;
use withy_trees::{Applied, Checkpoint, Expected, Ignored, Landing, LandingMode, Reason, Result};

use crate::check::gate;
use crate::context::Context;
use crate::model::JobKind;
use crate::state::authority::require_right_to_land;
use crate::state::check::current_check;
use crate::state::lease::lease_ended;

const SUBJECT_CHARS: usize = 72;

/// How [`apply`] brings work into the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ApplyMode {
    #[default]
    Uncommitted,
    /// One commit, with this message or one derived from the task.
    Commit(Option<String>),
    Merge(Option<String>),
}

/// The options of [`apply`].
#[derive(Debug, Clone, Default)]
pub struct ApplyRequest {
    pub mode: ApplyMode,
    /// Apply even if the tree's check has failed.
    pub anyway: bool,
    /// Add a note if the tree's job did not succeed, for a caller who may not have seen that.
    pub warn_if_partial: bool,
    /// The fingerprint of the tree's diff.
    pub expected: Expected,
}

pub(crate) fn checkpoint(cx: &Context, tree: &TreeRecord) -> Result<Checkpoint> {
    let lease = lease_ended(cx, tree)?;
    cx.trees.snapshot(&lease, Reason::Checkpoint, Ignored::SaveIfFitting)?;
    cx.trees.confirm_resolution(&lease)?;
    cx.trees.checkpoint(&lease)
}

pub(crate) fn apply(cx: &Context, tree: &TreeRecord, new: &ApplyRequest) -> Result<Applied> {
    require_right_to_land(cx, tree)?;
    let mode = match new.mode.clone() {
        ApplyMode::Uncommitted => LandingMode::Uncommitted,
        ApplyMode::Commit(Some(message)) => LandingMode::Commit(message),
        ApplyMode::Commit(None) => LandingMode::Commit(message_for(cx, tree)?),
        ApplyMode::Merge(message) => {
            LandingMode::Merge(message.unwrap_or_else(|| match &tree.branch {
                Some(branch) => format!("Merge branch '{branch}'"),
                None => format!("Merge {}", tree.name),
            }))
        }
    };
    let lease = lease_ended(cx, tree)?;
    let check = current_check(cx, tree)?;
    if !new.anyway {
        gate::require_no_failure(cx, tree, check.as_ref())
            .map_err(|error| error.during(format_args!("{} was not applied", tree.name)))?;
    }
    let mut applied = cx.trees.apply(&lease, &mode, &new.expected)?;
    if applied.landing.is_some() {
        applied.notes.extend(gate::warning(tree, check.as_ref()));
    }
    Ok(applied)
}

/// Takes back the tree's last apply, if its undo fingerprint is `expected`.
pub(crate) fn undo(cx: &Context, tree: &TreeRecord, expected: &Expected) -> Result<Landing> {
    require_right_to_land(cx, tree)?;
    let lease = lease_ended(cx, tree)?;
    expected.verify("what an undo takes back", || cx.trees.undo_fingerprint(tree))?;
    cx.trees.undo_apply(&lease)
}

pub(super) fn message_for(cx: &Context, tree: &TreeRecord) -> Result<String> {
    Ok(match cx.job(&tree.id)?.map(|job| job.spec.order) {
        Some(JobKind::Task { text, .. }) => commit_message(&text),
        Some(command) => commit_message(&format!("Run {}", command.text())),
        None => format!("Apply {}", tree.name),
    })
}

/// Builds a commit message from `task`: a subject of the usual length, and the rest as the body.
fn commit_message(task: &str) -> String {
    let task = task.trim();
    let (first, rest) = task.split_once('\n').unwrap_or((task, ""));
    let Some((limit, _)) = first.char_indices().nth(SUBJECT_CHARS) else {
        return format!("{first}\n\n{}", rest.trim_start_matches('\n')).trim_end().to_owned();
    };
    let subject = first[..limit].rsplit_once(' ').map_or(&first[..limit], |(words, _)| words);
    format!("{subject}…\n\n{task}")
}

#[cfg(test)]
mod tests {
    use super::commit_message;

    #[test]
    fn a_task_becomes_a_subject_and_a_body() {
        assert_eq!(commit_message("Fix it\n"), "Fix it");
        assert_eq!(commit_message("Fix it\nIt breaks."), "Fix it\n\nIt breaks.");
        let long = "wörd ".repeat(20);
        assert_eq!(
            commit_message(&long),
            format!("{}…\n\n{}", "wörd ".repeat(14).trim(), long.trim())
        );
    }
}
