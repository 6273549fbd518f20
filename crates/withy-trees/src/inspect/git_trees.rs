//! Combining git trees, file by file.

use std::collections::BTreeSet;

use withy_git::{Git, Merge, Oid};
use withy_os::raw::Bytes;

use super::staging::edit_tree;
use crate::base::{Home, Result};

/// Like [`Git::merge_trees`], but resolves a conflicting file in favour of `ours`. Conflicts that
/// involve a renamed file may remain.
pub(crate) fn merge_or_ours(
    home: &Home,
    git: &Git,
    base: &Oid,
    ours: &Oid,
    theirs: &Oid,
) -> Result<Merge> {
    let conflicts = match git.merge_trees(base, ours, theirs)? {
        Merge::Conflicts(paths) => paths,
        clean => return Ok(clean),
    };
    let theirs = take_files(home, git, theirs, ours, |path| conflicts.contains(path))?;
    Ok(git.merge_trees(base, ours, &theirs)?)
}

/// Returns the git tree `into`, with the files that `is_taken` selects taken from `from`.
pub(crate) fn take_files(
    home: &Home,
    git: &Git,
    into: &Oid,
    from: &Oid,
    is_taken: impl Fn(&Bytes) -> bool,
) -> Result<Oid> {
    let changes = git.changes(into, from)?;
    let taken = changes.iter().filter(|change| is_taken(&change.path));
    let scratch = home.scratch()?;
    let edits = taken.map(|change| (&change.path, &change.after));
    edit_tree(&git.with_index(&scratch.join("index")), into, edits)
}

/// Returns the paths at which two git trees differ.
pub(crate) fn differing(git: &Git, one: &Oid, other: &Oid) -> Result<BTreeSet<Bytes>> {
    Ok(git.changes(one, other)?.into_iter().map(|change| change.path).collect())
}
