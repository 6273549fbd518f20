//! Bringing back what a snapshot dropped, by copying from the source and running the setup script.
//!
//! The edits of dependencies are removed from the tree meanwhile, so this step is in the journal.

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeState};

use super::outcome::Restored;
use crate::base::journal::{self, Intent};
use crate::base::{Context, ErrorKind, IoContext, Lease, Result, crash, format_paths};
use crate::ops::create::{self, Notes, SetUp, relocate};
use crate::provision::include::{self, IncludedFiles};
use crate::provision::spare::SpareContents;
use crate::snapshot::{
    self, Digest, DroppedKind, Manifest, ObjectStore, Snapshot, may_have_script, reapply_edits,
    record_installed, remove_edits,
};
use crate::tree::Owned;

/// The journal entry of a tree whose dependency edits have yet to be reapplied from a snapshot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reinstall {
    snapshot: Id,
    manifest: Digest,
}

impl Intent for Reinstall {
    const OPERATION: &str = "reinstall";
}

/// Copies the included files into a restored tree, and sets it up. The tree stays even if that
/// fails.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(super) fn reprovision(
    cx: &Context,
    lease: &Lease,
    restored: Restored,
    spare_contents: SpareContents,
    set_up: SetUp<'_>,
) -> Result<Restored> {
    let (TreeState::Ready, Some(snapshot)) = (restored.tree.state, &restored.snapshot) else {
        return Ok(restored);
    };
    match recreate_dropped(cx, lease, &restored, snapshot, spare_contents, set_up) {
        Ok(notes) => Ok(Restored { notes, ..restored }),
        Err(error) => {
            let name = &restored.tree.name;
            let path = restored.tree.path.display();
            let context = format!("{name} is back at {path}, but is not set up");
            Err(error.with_kind(ErrorKind::Failed).during(context))
        }
    }
}

/// Recreates what `snapshot` dropped in the tree that was `restored` from it.
fn recreate_dropped(
    cx: &Context,
    lease: &Lease,
    restored: &Restored,
    snapshot: &Snapshot,
    spare_contents: SpareContents,
    set_up: SetUp<'_>,
) -> Result<Notes> {
    let record = &restored.tree;
    let mut notes = Notes::default();
    if !snapshot.lacks_files() && snapshot.tree == record.id {
        return Ok(notes);
    }
    let owned = Owned::usable(record.clone())?;
    let manifest = snapshot::read_manifest(snapshot, &ObjectStore::open(&cx.home)?)?;
    let edits = &manifest.extras.edits;
    let missing = paths_to_recreate(restored, snapshot, &manifest, &owned);
    if !missing.is_empty() {
        let may_install =
            may_have_script(record) || !include::provided(&cx.home, &record.id)?.groups.is_empty();
        let reinstall = (may_install && !edits.is_empty())
            .then(|| Reinstall { snapshot: snapshot.id.clone(), manifest: snapshot.manifest });
        if let Some(reinstall) = &reinstall {
            journal::begin(&cx.store, lease, reinstall)?;
            remove_edits(&manifest, &owned.dir);
            crash::point("restore.withdrawn");
        }
        let ready = create::make_ready_again(cx, lease, &missing, spare_contents, set_up);
        let recorded = include::provided(&cx.home, &record.id).and_then(|provided| {
            record_installed(cx, &owned, provided.paths(), |path| manifest.file(path).is_some())
        });
        reinstall.map_or(Ok(()), |reinstall| reinstall.finish(cx, lease))?;
        notes = ready.and_then(|notes| recorded.map(|()| notes))?;
        if restored.replaced.is_some() && !may_install {
            let paths = format_paths(&missing);
            notes.warnings.push(format!("install its dependencies again: {paths}"));
        }
    }
    // A saved virtualenv still contains the path of the tree that it was saved from.
    if manifest.path.as_path() != record.path {
        for dir in edits.dirs.iter().filter(|dir| manifest.file(dir).is_some()) {
            let mut files =
                IncludedFiles::of_directory(&owned.dir, dir).at("read", dir.as_path())?;
            notes.warnings.extend(relocate(&mut files, &owned, manifest.path.as_path()));
        }
    }
    Ok(notes)
}

/// Returns the paths to recreate. A rewound tree keeps its current caches, except for dependency
/// directories that have edits, in the snapshot or in the replaced tree.
fn paths_to_recreate(
    restored: &Restored,
    snapshot: &Snapshot,
    manifest: &Manifest,
    owned: &Owned,
) -> Vec<Bytes> {
    let is_left_behind = |path: &Bytes| {
        manifest.extras.edits.dirs.contains(path)
            && (manifest.file(path).is_some() || matches!(owned.dir.stat_path(path), Ok(None)))
    };
    let dropped = snapshot.dropped.iter().filter(|dropped| {
        dropped.kind != DroppedKind::Special
            && (restored.replaced.is_none() || is_left_behind(&dropped.path))
    });
    let mut paths: Vec<_> = dropped.map(|dropped| dropped.path.clone()).collect();
    paths.sort();
    paths.dedup();
    paths
}

impl Reinstall {
    /// Reapplies the edits. A failure is not retried, since that could block the tree forever.
    pub(crate) fn finish(&self, cx: &Context, lease: &Lease) -> Result<()> {
        let record = cx.record(lease.id())?;
        let reapply = || {
            let object_store = ObjectStore::open(&cx.home)?;
            let manifest: Manifest =
                object_store.value(self.manifest).cannot("read the snapshot")?;
            reapply_edits(&manifest, &Owned::usable(record.clone())?.dir, &object_store)
        };
        let reapplied = reapply();
        crash::point("restore.reapplied");
        journal::finish(&cx.store, lease, || Ok(()))?;
        reapplied.map_err(|error| {
            let hint = format!("fix that, and restore the snapshot {} again", self.snapshot);
            error.during("the edits of its dependencies were not restored").hint(hint)
        })
    }
}
