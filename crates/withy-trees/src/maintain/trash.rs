//! Emptying the trash, and reading a snapshot that may still depend on it.

use std::path::Path;

use withy_os::LogFailure;
use withy_store::{Id, Name, TreeRecord};

use super::leases;
use crate::base::{Code, Context, Error, Result};
use crate::ops::create::SetUp;
use crate::ops::kind::operations;
use crate::ops::remove::trash::empty_trash_of;
use crate::ops::restore::{self, Exported, Restored, require_empty};

/// Creates a manual tree called `name` from a snapshot of `original`, by default its last.
pub(crate) fn fork(
    cx: &Context,
    original: &TreeRecord,
    snapshot: Option<&Id>,
    name: Name,
    set_up: SetUp<'_>,
) -> Result<Restored> {
    operations(original)
        .require_forkable(original)
        .and_then(|()| complete_snapshots(cx, original))
        .map_err(|error| error.during(format_args!("{name} was not created")))?;
    restore::fork_tree(cx, original, snapshot, name, set_up)
}

/// Writes a snapshot, by default the last, to the new or empty directory `to`. That becomes a
/// standalone repository, which Withy does not manage.
pub(crate) fn export(
    cx: &Context,
    record: &TreeRecord,
    snapshot: Option<&Id>,
    to: &Path,
) -> Result<Exported> {
    require_empty(to)?;
    complete_snapshots(cx, record)?;
    restore::export_snapshot(cx, record, snapshot, to)
}

/// Empties a tree's trash. Files that the disk had no room to copy reach the object store only
/// then.
fn complete_snapshots(cx: &Context, record: &TreeRecord) -> Result<()> {
    if cx.store.trees_with_trash()?.contains(&record.id) {
        empty_trash_of(cx, &leases::take(cx, record)?).or_debug("cannot empty the trash");
    }
    Ok(())
}

/// Deletes the files of removed trees. Returns an error for each tree that had to stay.
pub(crate) fn empty_trash(cx: &Context) -> Result<Vec<Error>> {
    let empty = |id: &Id| empty_trash_of(cx, &leases::wait_briefly_for(cx, id)?).map(drop);
    let errors = cx.store.trees_with_trash()?.into_iter().filter_map(|id| empty(&id).err());
    Ok(errors.filter(|error| error.code != Code::TimedOut).collect())
}
