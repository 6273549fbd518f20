//! Restoring a snapshot: as the removed tree, over the live tree, or as a new tree.
//!
//! Everything is first written to temporary paths and verified (`build`). A crash up to that point
//! is rolled back. Then the restore is committed in the journal, and the rest is a few renames that
//! recovery can repeat (`place`).

mod build;
mod direct;
mod export;
mod intent;
mod outcome;
mod place;
mod plan;
mod relink;
mod reprovision;

use withy_os::LogFailure;
use withy_store::{Id, Name, TreeRecord, TreeState};

use super::create::{self, SetUp};
use super::remove::trash::empty_trash_of;
use super::remove::{self, RemoveOptions, UnusedTree};
use crate::base::{
    Code, Context, Error, Flag, IoContext, Lease, Result, crash, files, hint, journal, locks,
};
use crate::provision::spare::SpareContents;
use crate::snapshot::{self, ObjectStore, Reason};
use build::SnapshotData;

use place::{commit_restore, finish_restore};
use plan::{plan_fork, plan_ref_moves};

pub(crate) use direct::{require_forkable_source, restore_direct};
pub use export::Exported;
pub(crate) use export::{export_snapshot, find_in_clone, move_to_clone, require_empty};
pub(crate) use intent::RestoreIntent;
pub use outcome::Restored;
pub(crate) use plan::{snapshot_to_copy, snapshot_to_restore};
pub(crate) use reprovision::Reinstall;
use reprovision::reprovision;

/// Restores a removed tree, or rewinds a live one to `snapshot`. Calls `set_up` if the snapshot
/// [dropped files](Snapshot::lacks_files).
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn restore_tree(
    cx: &Context,
    lease: &Lease,
    snapshot: Option<&Id>,
    set_up: SetUp<'_>,
) -> Result<Restored> {
    let name = cx.record(lease.id())?.name;
    let restore = || {
        // Trash that cannot be emptied yet stays, and does not block the restore.
        let is_back = empty_trash_of(cx, lease).or_debug("cannot empty the trash") == Some(true);
        if is_back && snapshot.is_none() {
            return Ok((Restored::new(cx.record(lease.id())?), None));
        }
        let record = cx.record(lease.id())?;
        let object_store = &ObjectStore::open(&cx.home)?;
        let snapshot = &snapshot_to_restore(cx, &record, snapshot)?;
        let manifest = &snapshot::read_manifest(snapshot, object_store)?;
        let unused = (!record.state.is_gone())
            .then(|| remove::ensure_unused(cx, record.clone()))
            .transpose()?;
        let mut restore = RestoreIntent::new(&cx.home, snapshot)?;
        restore.moves = plan_ref_moves(cx, &record, &snapshot.id, manifest, object_store)?;
        restore.replaces = unused.as_ref().map(|unused| unused.trash.clone());
        journal::begin(&cx.store, lease, &restore)?;
        run_restore(cx, lease, restore, SnapshotData { snapshot, manifest, object_store }, unused)
    };
    let (restored, spare_contents) = restore().map_err(|error: Error| {
        let error = error.during(format_args!("{name} was not restored"));
        match error.code {
            Code::OverBudget => error.hint(hint![
                "a rewind saves the current files first; delete these files, or fork with ",
                Flag::As.value("NEW")
            ]),
            _ => error,
        }
    })?;
    reprovision(cx, lease, restored, spare_contents, set_up)
}

/// Creates a manual tree called `name` from a snapshot of `original`, by default its last.
#[tracing::instrument(level = "debug", skip_all, fields(original = %original.id))]
pub(crate) fn fork_tree(
    cx: &Context,
    original: &TreeRecord,
    snapshot: Option<&Id>,
    name: Name,
    set_up: SetUp<'_>,
) -> Result<Restored> {
    let fork = || {
        let object_store = &ObjectStore::open(&cx.home)?;
        let snapshot = &snapshot_to_copy(cx, &cx.record(&original.id)?, snapshot)?;
        let manifest = &snapshot::read_manifest(snapshot, object_store)?;
        let lease = locks::lease_new_tree(cx, &Id::random().cannot("make an id")?)?;
        let restore = RestoreIntent::new(&cx.home, snapshot)?;
        let restore = plan_fork(cx, &lease, original, name.clone(), restore, manifest)?;
        let saved = SnapshotData { snapshot, manifest, object_store };
        Ok((run_restore(cx, &lease, restore, saved, None)?, lease))
    };
    let ((restored, spare_contents), lease) =
        fork().map_err(|error: Error| error.during(format_args!("{name} was not created")))?;
    let warning = match restored.tree.state {
        TreeState::Ready => create::relocate_fork(&cx.home, &restored.tree, &original.path)?,
        _ => None,
    };
    let mut restored = reprovision(cx, &lease, restored, spare_contents, set_up)?;
    restored.notes.warnings.extend(warning);
    Ok(restored)
}

/// Builds a restore that is already in the journal, and moves it into place.
fn run_restore(
    cx: &Context,
    lease: &Lease,
    mut restore: RestoreIntent,
    saved: SnapshotData<'_>,
    unused: Option<UnusedTree>,
) -> Result<(Restored, SpareContents)> {
    crash::point("restore.intent");
    let record = cx.record(lease.id())?;
    let prepare = |restore: &mut RestoreIntent, mut unused: Option<UnusedTree>| {
        let (built, spare_contents) = build::build(cx, lease, &record, restore, saved)?;
        crash::point("restore.built");
        let mut replaced = None;
        if let Some(unused) = &mut unused {
            let options = RemoveOptions::default();
            (replaced, _) =
                remove::move_to_trash(cx, lease, unused, Reason::Rewind, &options, &|_, _| Ok(()))?;
        }
        let replaces = unused.map(|unused| unused.trash);
        let next = RestoreIntent { built: Some(built), replaces, ..restore.clone() };
        commit_restore(cx, &record, &next, saved.manifest)?;
        *restore = next;
        Ok::<_, Error>((replaced, spare_contents))
    };
    let prepared = prepare(&mut restore, unused);
    crash::point("restore.decided");
    let (replaced, spare_contents) = match (prepared, recover(cx, lease, &record, restore)) {
        (Err(error), Err(recovery_error)) => Err(error.after(recovery_error)),
        (prepared, finished) => finished.and(prepared),
    }?;
    let snapshot = Some(saved.snapshot.clone());
    Ok((Restored { snapshot, replaced, ..Restored::new(cx.record(lease.id())?) }, spare_contents))
}

/// Completes a restore if everything was built, and otherwise rolls it back.
pub(crate) fn recover(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    restore: RestoreIntent,
) -> Result<()> {
    if let Some(built) = restore.built.clone() {
        return finish_restore(cx, lease, record, restore, built);
    }
    files::remove_dir_all(&restore.staging_dir(record))?;
    files::remove_dir_all(&restore.staging_admin(record))?;
    crash::point("restore.cleared");
    if let Some(trash) = &restore.replaces {
        remove::take_out_of_trash(&cx.home, &cx.git_for(lease), record, trash)?;
    }
    Ok(cx.store.transaction(|| {
        cx.store.clear_intent(&record.id)?;
        if restore.fork.is_some() { cx.store.forget_tree(&record.id) } else { Ok(()) }
    })?)
}
