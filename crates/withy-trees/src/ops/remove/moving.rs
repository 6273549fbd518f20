//! Moving a tree into the trash with its snapshot, and out of it again.

use withy_git::Git;
use withy_store::TreeRecord;

use super::request::{FinalCheck, RemoveOptions};
use super::trash::Trash;
use super::unused::UnusedTree;
use crate::base::{Code, Context, Error, Home, Lease, Result, crash, files};
use crate::snapshot::{
    self, Category, Ignored, Inventory, ObjectStore, Preview, Reason, Snapshot, SnapshotInputs,
};
use crate::tree::own_branch;

/// Renames the tree into the trash and takes its snapshot there. The intent must already be in the
/// journal.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn move_to_trash(
    cx: &Context,
    lease: &Lease,
    unused: &mut UnusedTree,
    reason: Reason,
    options: &RemoveOptions<'_>,
    final_check: FinalCheck<'_>,
) -> Result<(Option<Snapshot>, Preview)> {
    let UnusedTree { owned, trash, .. } = unused;
    // Forcing would not help. On Windows, a failed rename is the only sign that the directory is in
    // use.
    let hint = if withy_os::IS_WINDOWS {
        "close the programs that use it, leave it in every shell, and try again"
    } else {
        "fix that, then try again"
    };
    files::rename(&owned.record.path, trash.path.as_path())
        .map_err(|error| if error.hint.is_none() { error.hint(hint) } else { error })?;
    crash::point("remove.moved");
    if !trash.holds_tree() {
        return Err(changed("its directory"));
    }
    let git = cx.git_for(lease);
    let object_store = ObjectStore::open(&cx.home)?;
    let attempt = |ignored| {
        let inventory =
            snapshot::inventory_of_tree(cx, owned, trash.path.as_path(), &git, &object_store)?;
        let selection = snapshot::select(&cx.settings, &inventory, &owned.record, ignored)?;
        let in_trash = owned.git_data.git(&git, trash.path.as_path());
        final_check(&inventory, &in_trash)?;
        let inputs = SnapshotInputs {
            id: &trash.id,
            reason,
            record: &owned.record,
            inventory: &inventory,
            git: &git,
            object_store: &object_store,
        };
        let snapshot = snapshot::save(cx, &inputs, &selection)?;
        require_unchanged(&inventory, &in_trash)?;
        let branch = own_branch(&owned.record);
        let tip = inventory.branches.iter().find(|known| Some(&known.name) == branch.as_ref());
        Ok::<_, Error>((snapshot, selection.preview, tip.map(|branch| branch.tip.clone())))
    };
    // Force is for a snapshot that is impossible, not for one that should be retried.
    let is_forced = |error: &Error| {
        !matches!(error.code, Code::Changed | Code::Cancelled)
            && options.force.is_some_and(|accepts| accepts(error))
    };
    let (snapshot, preview, tip) = match attempt(options.ignored()) {
        Ok(taken) => taken,
        Err(error) if !is_forced(&error) => return Err(error),
        Err(error) if error.code == Code::OverBudget => attempt(Ignored::SaveIfFitting)?,
        Err(error) => {
            tracing::debug!("removing without a snapshot: {error}");
            return Ok((None, Preview::default()));
        }
    };
    trash.manifest = Some(snapshot.manifest);
    trash.discarded = if options.discard { tip } else { None };
    Ok((Some(snapshot), preview))
}

/// Undoes [`move_to_trash`], however far it got.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn take_out_of_trash(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    trash: &Trash,
) -> Result<()> {
    if files::exists(trash.path.as_path())? {
        files::rename(trash.path.as_path(), &record.path)?;
    }
    crash::point("remove.moved-back");
    snapshot::delete(home, git, record, &trash.id)
}

fn require_unchanged(inventory: &Inventory, git: &Git) -> Result<()> {
    let scan = &inventory.scan;
    let admin = &inventory.admin.scan;
    let watched = inventory.entries().filter(|(_, category)| *category != Category::Cache);
    if let Some(path) = scan.first_changed(watched.map(|(found, _)| found)) {
        return Err(if path.is_empty() { changed("its directory") } else { changed(path) });
    }
    if admin.first_changed(admin.entries.iter()).is_some() || git.head()? != inventory.head {
        return Err(changed("its HEAD or index"));
    }
    Ok(())
}

fn changed(what: impl std::fmt::Display) -> Error {
    Error::refused(Code::Changed, format!("{what} changed meanwhile"))
        .hint("try again when nothing writes to it")
}
