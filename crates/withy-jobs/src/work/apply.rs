//! Saving a tree's work as a commit, applying it to the source, and undoing that.

use withy_store::TreeRecord;
use withy_trees::{
    Applied, Checkpoint, Code, Error, Expected, Flag, Ignored, Landing, LandingMode, Lease,
    MergeSide, Reason, Result, hint,
};

use super::commit::committer;
use super::message::commit_message_for;
use crate::check::gate;
use crate::context::Context;
use crate::query::paths::PathFilter;
use crate::state::authority::require_right_to_land;
use crate::state::check::current_check;
use crate::state::lease::lease_ended;

/// How [`apply`] brings work into the source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ApplyMode {
    #[default]
    Uncommitted,
    /// One commit, with this message or the tree's own.
    Commit(Option<String>),
    Merge(Option<String>),
}

/// The options of [`apply`].
#[derive(Debug, Clone, Default)]
pub struct ApplyRequest {
    pub mode: ApplyMode,
    /// Apply only these files and directories.
    pub paths: PathFilter,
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
    let paths = new.paths.resolve(tree)?;
    if !paths.is_empty() && matches!(new.mode, ApplyMode::Merge(_)) {
        return Err(Error::usage(
            Code::Usage,
            "a merge brings all of a tree, so it takes no paths",
        )
        .hint(hint!["use ", Flag::Commit]));
    }
    let lease = lease_ended(cx, tree)?;
    let check = current_check(cx, tree)?;
    if !new.anyway {
        gate::require_no_failure(cx, tree, check.as_ref())
            .map_err(|error| error.during(format_args!("{} was not applied", tree.name)))?;
    }
    let or_default = |given: &Option<String>| {
        given.clone().map_or_else(|| commit_message_for(cx, tree, &paths), Ok)
    };
    let mode = match &new.mode {
        ApplyMode::Uncommitted => LandingMode::Uncommitted,
        ApplyMode::Commit(message) => LandingMode::Commit(or_default(message)?),
        ApplyMode::Merge(given) => {
            LandingMode::Merge(or_default(given)?, merge_side(cx, &lease, tree, given.as_deref())?)
        }
    };
    let mut applied = cx.trees.apply(&lease, &mode, &paths, &new.expected)?;
    if applied.landing.is_some() {
        applied.notes.extend(gate::warning(tree, check.as_ref()));
    }
    Ok(applied)
}

/// Makes the commits that a merge of `tree` brings.
fn merge_side(
    cx: &Context,
    lease: &Lease,
    tree: &TreeRecord,
    message: Option<&str>,
) -> Result<Option<MergeSide>> {
    if tree.is_direct() {
        return Ok(None);
    }
    let side = cx.trees.commit_merge_side(lease, &mut committer(cx, tree, message));
    side.map_err(|error| error.during(format_args!("{} was not applied", tree.name)))
}

/// Takes back the tree's last apply, if its undo fingerprint is `expected`.
pub(crate) fn undo(cx: &Context, tree: &TreeRecord, expected: &Expected) -> Result<Landing> {
    require_right_to_land(cx, tree)?;
    let lease = lease_ended(cx, tree)?;
    expected.verify("what an undo takes back", || cx.trees.undo_fingerprint(tree))?;
    cx.trees.undo_apply(&lease)
}
