//! What the user's hooks, such as a formatter, have made of a tree's work when it was committed.
//!
//! The tree keeps its own version, so the work is recognised elsewhere only with these edits. They
//! are a line of commits under one pin: the files before, then after, for each time.

use withy_git::{Git, Merge, Oid};
use withy_store::TreeRecord;

use super::git_trees::merge_or_ours;
use crate::base::{Home, Result};

/// Records that hooks have turned the git tree `before`, which holds work of `record`, into `after`.
pub(crate) fn record_hook_edits(
    git: &Git,
    record: &TreeRecord,
    before: &Oid,
    after: &Oid,
) -> Result<()> {
    if before == after {
        return Ok(());
    }
    let real = git.past_stand_in();
    let earlier = real.tip(pin(record).as_bytes())?;
    let before = git.internal_commit(before, &Vec::from_iter(&earlier))?;
    let after = git.internal_commit(after, &[&before])?;
    Ok(real.pin(&pin(record), &git.real_commit(after)?)?)
}

/// Returns the git tree `files` with those of the recorded edits that apply to it cleanly.
pub(crate) fn with_hook_edits(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    files: &Oid,
) -> Result<Oid> {
    let mut files = files.clone();
    let Some(last) = git.past_stand_in().tip(pin(record).as_bytes())? else { return Ok(files) };
    let line = git.first_parent_line(None, &last)?;
    for [before, after] in line.as_chunks().0 {
        files = keep_hook_edits(home, git, &before.tree, &after.tree, &files)?;
    }
    Ok(files)
}

/// Returns the git tree `files` with the edits from `before` to `after`, in each file where they
/// apply cleanly.
pub(crate) fn keep_hook_edits(
    home: &Home,
    git: &Git,
    before: &Oid,
    after: &Oid,
    files: &Oid,
) -> Result<Oid> {
    Ok(match merge_or_ours(home, git, before, files, after)? {
        Merge::Clean(edited) => edited,
        Merge::Conflicts(_) => files.clone(),
    })
}

fn pin(record: &TreeRecord) -> String {
    format!("refs/withy/trees/{}/hook-edits", record.id)
}
