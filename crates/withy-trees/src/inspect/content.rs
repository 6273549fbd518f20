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

use super::changes::{Changes, INSPECT_TIMEOUT};
use super::diff::{self, Diff, Objects};
use super::fast_status::fast_status;
use crate::base::{Context, Home, Lease, Result};
use crate::tree::{Owned, SourceCheckout, require_created};

/// Only a filter that hangs takes this long.
const CAPTURE_TIMEOUT: Duration = Duration::from_secs(120);

/// The working files of a tree at one moment. Their git objects are not kept.
#[derive(Debug)]
pub struct Content {
    pub id: Oid,
    /// The changes from the tree's base.
    changes: Vec<TreeChange>,
}

impl Content {
    /// Returns the paths added since `earlier`, and the paths modified or deleted since.
    pub fn since(&self, earlier: &Self) -> (Vec<Bytes>, Vec<Bytes>) {
        let mut sides = BTreeMap::new();
        for change in &earlier.changes {
            sides.insert(&change.path, (&change.after, &change.before));
        }
        for change in &self.changes {
            sides.entry(&change.path).or_insert((&change.before, &None)).1 = &change.after;
        }
        let (mut added, mut altered) = (Vec::new(), Vec::new());
        for (path, (then, _)) in sides.into_iter().filter(|(_, (then, now))| then != now) {
            if then.is_none() { &mut added } else { &mut altered }.push(path.clone());
        }
        (added, altered)
    }
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
/// Captures the current content of a tree.
pub(crate) fn content(cx: &Context, lease: &Lease) -> Result<Content> {
    let record = cx.record(lease.id())?;
    let diff = capture_all(&cx.home, &record, &cx.git_for(lease).within(CAPTURE_TIMEOUT))?;
    let changes = diff.git().changes(&record.base, &diff.result)?;
    Ok(Content { id: diff.result, changes })
}

/// Returns whether a tree's content is one of `ids`. Fails after the inspection timeout.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn has_content(cx: &Context, record: &TreeRecord, ids: &[Oid]) -> Result<bool> {
    let git = cx.git.within(INSPECT_TIMEOUT);
    let owned = (!record.is_direct()).then(|| Owned::usable(record.clone())).transpose()?;
    // For committed work, this avoids the five git calls of a capture.
    let is_plain = |id| {
        let changes = |owned| fast_status(owned, id, None, &owned.checkout(&git).git);
        owned.as_ref().and_then(changes) == Some(Changes::Unchanged)
    };
    Ok(ids.iter().any(is_plain) || ids.contains(&capture_all(&cx.home, record, &git)?.result))
}

fn capture_all(home: &Home, record: &TreeRecord, git: &Git) -> Result<Diff> {
    if !record.is_direct() {
        return diff::capture(home, &Owned::usable(record.clone())?, git, Objects::Scratch);
    }
    require_created(record)?;
    Diff::of_checkout(
        home,
        record,
        &SourceCheckout::open(record, git)?.checkout(),
        Objects::Scratch,
    )
}
