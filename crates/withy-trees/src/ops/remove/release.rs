//! Releasing the refs and files that are kept for a tree that is gone.

use withy_store::TreeRecord;

use crate::base::{Context, Lease, Result, files};

use crate::inspect::remove_turn_bounds;
use crate::snapshot::backup::bundle_file;
use crate::tree::{Base, InRepo};

/// Releases a tree's base, and the data needed to undo its landings.
pub(crate) fn release_base_and_landings(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
) -> Result<()> {
    cx.store.remove_landings(&record.id)?;
    if record.has_base() && record.repo.is_dir() {
        cx.git_for(lease).in_repo_of(record).unpin(&format!("refs/withy/trees/{}", record.id))?;
        Base::release_carried(record)?;
    }

    remove_turn_bounds(&cx.home, &record.id)?;
    files::remove(&bundle_file::mirror_path(&cx.home, &record.id))?;
    files::remove_dir_all(&cx.home.data(&record.id).join("landings"))
}
