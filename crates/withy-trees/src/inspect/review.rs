//! The diff of a tree or a direct job, for review.

use withy_git::{FileStat, Git, Oid};
use withy_store::TreeRecord;

use super::changes::INSPECT_TIMEOUT;
use super::diff::{self, Diff, Objects};
use super::direct;
use crate::base::{Context, Home, Result};
use crate::tree::Owned;

/// Returns the result of [`quick_stat`] for a tree that has just been saved as `commit`.
pub(crate) fn stat_of_checkpoint(
    git: &Git,
    record: &TreeRecord,
    commit: &Oid,
) -> Result<Vec<FileStat>> {
    // Run in the tree, whose attributes say which files are binary.
    let git = Owned::usable(record.clone())?.checkout(&git.within(INSPECT_TIMEOUT)).git;
    Ok(git.diffstat(&record.base, commit)?)
}

/// Captures a tree for review. Nothing is written to the tree or its repository.
pub(crate) fn diff(cx: &Context, record: &TreeRecord) -> Result<Diff> {
    diff_with(&cx.home, record, &cx.git)
}

fn diff_with(home: &Home, record: &TreeRecord, git: &Git) -> Result<Diff> {
    match record.is_direct() {
        true => direct::diff(home, record, git),
        false => diff::capture(home, &Owned::usable(record.clone())?, git, Objects::Scratch),
    }
}

pub(crate) fn quick_stat(cx: &Context, record: &TreeRecord) -> Result<Vec<FileStat>> {
    quick_diff(cx, record)?.stat()
}

/// Like [`diff`], but fails after the inspection timeout.
pub(crate) fn quick_diff(cx: &Context, record: &TreeRecord) -> Result<Diff> {
    diff_with(&cx.home, record, &cx.git.within(INSPECT_TIMEOUT))
}
