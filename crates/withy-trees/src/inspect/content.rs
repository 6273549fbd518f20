//! Identifying a tree's content, so that it can be recognised later.
//!
//! The content is the git tree that `diff` shows and `apply` lands. It therefore survives a commit
//! or a restore, and excludes ignored files. For a direct job it is that of the whole source, no
//! matter who made the changes.

use std::collections::BTreeMap;
use std::time::Duration;

use withy_git::{Git, Oid, TreeChange};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::changes::Changes;
use super::diff::Diff;
use super::fast_status::fast_status;
use crate::base::Result;
use crate::tree::Owned;

/// Only a filter that hangs takes this long.
pub(crate) const CAPTURE_TIMEOUT: Duration = Duration::from_secs(120);

/// The working files of a tree at one moment. Their git objects are not kept.
#[derive(Debug)]
pub struct Content {
    pub id: Oid,
    /// The changes from the tree's base.
    changes: Vec<TreeChange>,
}

impl Content {
    /// Identifies the working files that `diff` has captured of the tree `record`.
    pub(crate) fn of(record: &TreeRecord, diff: Diff) -> Result<Self> {
        let changes = diff.git().changes(&record.base, &diff.result)?;
        Ok(Self { id: diff.result, changes })
    }
    /// Returns the paths added since `earlier`, and the paths modified or deleted since.
    pub fn since(&self, earlier: &Self) -> (Vec<Bytes>, Vec<Bytes>) {
        let mut sides = BTreeMap::new();
        for change in &earlier.changes {
            sides.insert(&change.path, (&change.after, &change.before));
        }
        for change in &self.changes {
            sides.entry(&change.path).or_insert((&change.before, &None)).1 = &change.after;
        }
        let mut added = Vec::new();
        let mut altered = Vec::new();
        for (path, (then, _)) in sides.into_iter().filter(|(_, (then, now))| then != now) {
            if then.is_none() { &mut added } else { &mut altered }.push(path.clone());
        }
        (added, altered)
    }
}

/// Returns whether a tree is clean, with one of `ids` as its committed content. This avoids the five
/// git calls of a capture, and may miss a match.
pub(crate) fn is_committed_content(git: &Git, owned: &Owned, ids: &[Oid]) -> bool {
    let git = owned.checkout(git).git;
    ids.iter().any(|id| fast_status(owned, id, None, &git) == Some(Changes::Unchanged))
}
