//! Restoring a snapshot: as the removed tree, over the live tree, or as a new tree.
//!
//! Everything is first written to temporary paths and verified (`build`). A crash up to that point
//! is rolled back. Then the restore is committed in the journal, and the rest is a few renames that
//! recovery can repeat (`place`).

#[path = "build.rs"]
mod build;
#[path = "export.rs"]
mod elsewhere;
#[path = "place.rs"]
mod place;
#[path = "plan.rs"]
mod plan;
#[path = "relink.rs"]
mod relink;
#[path = "reprovision.rs"]
mod replenish;

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, Name, Proof, TreeRecord, TreeState};

use build::SnapshotData;
pub use elsewhere::Exported;
pub(crate) use place::write_reflog;
pub(crate) use plan::require_objects;
pub(crate) use replenish::Reinstall;
use replenish::reprovision;

use crate::journal::Intent;
use crate::land::BaseState;
use crate::remove::UnusedTree;
use crate::spare::SpareContents;
use crate::trash::{Trash, hidden_admin_path};
use crate::vault::{Digest, ObjectStore};
use crate::{
    Code, Error, ErrorKind, Flag, IoContext, Lease, Notes, Reason, RemoveOptions, Result, SetUp,
    Snapshot, Trees, crash, files, hint,
};

/// The result of a restore.
#[derive(Debug)]
#[non_exhaustive]
pub struct Restored {
    pub tree: TreeRecord,
    /// `None` if the tree was moved back from the trash, because it had changed since its snapshot.
    pub snapshot: Option<Snapshot>,
    /// After a rewind, the snapshot of the state that was replaced.
    pub replaced: Option<Snapshot>,
    pub notes: Notes,
}

impl Restored {
    fn new(tree: TreeRecord) -> Self {
        Self { tree, snapshot: None, replaced: None, notes: Notes::default() }
    }
}

/// The journal entry of a restore.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RestoreIntent {
    /// Part of the names of the temporary directories.
    id: Id,
    snapshot: Id,
    manifest: Digest,
    #[serde(default, rename = "footing")]
    base_state: Option<BaseState>,
    fork: Option<Fork>,
    /// The live tree that it replaces.
    replaces: Option<Trash>,
    moves: Vec<RefMove>,
    /// Set once everything is built and verified, which commits the restore.
    built: Option<Built>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Fork {
    original: Id,
    original_branch: Option<Bytes>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct RefMove {
    name: Bytes,
    from: Option<Oid>,
    to: Oid,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Built {
    proof: Proof,
    /// The stat cache and its commit.
    #[serde(rename = "birth")]
    stat_cache: Option<(Digest, Oid)>,
    /// Whether the index has current stat data for nearly all files.
    is_indexed: bool,
}

impl RestoreIntent {
    fn new(trees: &Trees, snapshot: &Snapshot) -> Result<Self> {
        // A snapshot without a base state predates every sync. The next one that has a base state
        // was taken by the first sync, before the base changed.
        let base_state = match &snapshot.base_state {
            Some(base_state) => Some(base_state.clone()),
            None => trees.snapshots(&snapshot.tree)?.into_iter().find_map(|later| later.base_state),
        };
        Ok(Self {
            id: Id::random().cannot("make an id")?,
            snapshot: snapshot.id.clone(),
            manifest: snapshot.manifest,
            base_state,
            fork: None,
            replaces: None,
            moves: Vec::new(),
            built: None,
        })
    }

    fn staging_dir(&self, record: &TreeRecord) -> std::path::PathBuf {
        record.path.with_file_name(format!(".restore-{}", self.id))
    }

    fn staging_admin(&self, record: &TreeRecord) -> std::path::PathBuf {
        hidden_admin_path(record, &format!("restore-{}", self.id))
    }

    fn intent(&self) -> Intent {
        Intent::Restore(Box::new(self.clone()))
    }
}

impl Trees {
    /// Restores a removed tree, or rewinds a live one to `snapshot`. Calls `set_up` if the snapshot
    /// [dropped files](Snapshot::lacks_files).
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
    pub fn restore(
        &self,
        lease: &Lease,
        snapshot: Option<&Id>,
        set_up: SetUp<'_>,
    ) -> Result<Restored> {
        let record = self.record(lease.id())?;
        if record.is_direct() {
            return self.restore_direct(&record, snapshot).map(Restored::new);
        }
        let name = record.name;
        let restore = || {
            // Trash that cannot be emptied yet stays, and does not block the restore.
            let is_back =
                self.empty_trash_of(lease).or_debug("cannot empty the trash") == Some(true);
            if is_back && snapshot.is_none() {
                return Ok((Restored::new(self.record(lease.id())?), None));
            }
            let record = self.record(lease.id())?;
            let object_store = &ObjectStore::open(&self.home)?;
            let snapshot = &self.snapshot_to_restore(&record, snapshot, false)?;
            let manifest = &self.manifest(snapshot, object_store)?;
            let unused = (!record.state.is_gone())
                .then(|| self.ensure_unused(record.clone()))
                .transpose()?;
            let mut restore = RestoreIntent::new(self, snapshot)?;
            restore.moves = self.plan_ref_moves(&record, &snapshot.id, manifest, object_store)?;
            restore.replaces = unused.as_ref().map(|unused| unused.trash.clone());
            self.begin(lease, &restore.intent())?;
            self.run_restore(
                lease,
                restore,
                SnapshotData { snapshot, manifest, object_store },
                unused,
            )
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
        self.reprovision(lease, restored, spare_contents, set_up)
    }

    /// Creates a manual tree called `name` from a snapshot of `original`, by default its last.
    #[tracing::instrument(level = "debug", skip_all, fields(original = %original.id))]
    pub fn fork(
        &self,
        original: &TreeRecord,
        snapshot: Option<&Id>,
        name: Name,
        set_up: SetUp<'_>,
    ) -> Result<Restored> {
        let fork = || {
            crate::direct::require_forkable(original)?;
            // Files that there was no room to copy reach the object store only when the trash is
            // emptied.
            if self.store.trees_with_trash()?.contains(&original.id) {
                self.empty_trash_of(&self.lease(original)?).or_debug("cannot empty the trash");
            }
            let object_store = &ObjectStore::open(&self.home)?;
            let snapshot =
                &self.snapshot_to_restore(&self.record(&original.id)?, snapshot, true)?;
            let manifest = &self.manifest(snapshot, object_store)?;
            let lease = self.wait_for_lease(&Id::random().cannot("make an id")?)?;
            let restore = self.plan_fork(
                &lease,
                original,
                name.clone(),
                RestoreIntent::new(self, snapshot)?,
                manifest,
            )?;
            Ok((
                self.run_restore(
                    &lease,
                    restore,
                    SnapshotData { snapshot, manifest, object_store },
                    None,
                )?,
                lease,
            ))
        };
        let ((restored, spare_contents), lease) =
            fork().map_err(|error: Error| error.during(format_args!("{name} was not created")))?;
        let warning = match restored.tree.state {
            TreeState::Ready => self.relocate_fork(&restored.tree, &original.path)?,
            _ => None,
        };
        let mut restored = self.reprovision(&lease, restored, spare_contents, set_up)?;
        restored.notes.warnings.extend(warning);
        Ok(restored)
    }

    /// Provisions and sets up a restored tree. The tree stays even if that fails.
    fn reprovision(
        &self,
        lease: &Lease,
        mut restored: Restored,
        spare_contents: SpareContents,
        set_up: SetUp<'_>,
    ) -> Result<Restored> {
        if restored.tree.state == TreeState::Ready
            && let Some(snapshot) = &restored.snapshot
        {
            restored.notes =
                reprovision(self, lease, (&restored, snapshot), spare_contents, set_up).map_err(
                    |error| {
                        let name = &restored.tree.name;
                        let path = restored.tree.path.display();
                        Error { kind: ErrorKind::Failed, ..error }
                            .during(format_args!("{name} is back at {path}, but is not set up"))
                    },
                )?;
        }
        Ok(restored)
    }

    /// Builds a restore that is already in the journal, and moves it into place.
    fn run_restore(
        &self,
        lease: &Lease,
        mut restore: RestoreIntent,
        saved: SnapshotData<'_>,
        unused: Option<UnusedTree>,
    ) -> Result<(Restored, SpareContents)> {
        crash::point("restore.intent");
        let record = self.record(lease.id())?;
        let prepare = |restore: &mut RestoreIntent, mut unused: Option<UnusedTree>| {
            let (built, spare_contents) = self.build(lease, &record, restore, saved)?;
            crash::point("restore.built");
            let mut replaced = None;
            if let Some(unused) = &mut unused {
                replaced = self
                    .move_to_trash(
                        lease,
                        unused,
                        Reason::Rewind,
                        &RemoveOptions::default(),
                        &|_, _| Ok(()),
                    )?
                    .0;
            }
            let replaces = unused.map(|unused| unused.trash);
            let next = RestoreIntent { built: Some(built), replaces, ..restore.clone() };
            self.commit_restore(&record, &next, saved.manifest)?;
            *restore = next;
            Ok::<_, Error>((replaced, spare_contents))
        };
        let prepared = prepare(&mut restore, unused);
        crash::point("restore.decided");
        let (replaced, spare_contents) =
            match (prepared, self.finish_or_undo_restore(lease, &record, restore)) {
                (Err(error), Err(recovery_error)) => Err(error.after(recovery_error)),
                (prepared, finished) => finished.and(prepared),
            }?;
        let snapshot = Some(saved.snapshot.clone());
        Ok((
            Restored { snapshot, replaced, ..Restored::new(self.record(lease.id())?) },
            spare_contents,
        ))
    }

    /// Completes a restore if everything was built, and otherwise rolls it back.
    pub(crate) fn finish_or_undo_restore(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        restore: RestoreIntent,
    ) -> Result<()> {
        if let Some(built) = restore.built.clone() {
            return self.finish_restore(lease, record, restore, built);
        }
        files::remove_dir_all(&restore.staging_dir(record))?;
        files::remove_dir_all(&restore.staging_admin(record))?;
        crash::point("restore.cleared");
        if let Some(trash) = &restore.replaces {
            self.take_out_of_trash(&self.git_for(lease), record, trash)?;
        }
        Ok(self.store.transaction(|| {
            self.store.clear_intent(&record.id)?;
            restore.fork.as_ref().map_or(Ok(()), |_| self.store.forget_tree(&record.id))
        })?)
    }
}
