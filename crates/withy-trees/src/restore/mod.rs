//! Restoring a snapshot: as the removed tree, over the live tree, or as a new tree.
//!
//! Everything is first written to temporary paths and verified (`build`). A crash up to that point
//! is rolled back. Then the restore is committed in the journal, and the rest is a few renames that
//! recovery can repeat (`place`).

mod build;
mod elsewhere;
mod place;
mod plan;
mod relink;
mod replenish;

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, Name, Proof, TreeRecord, TreeState};

use build::Saved;
pub use elsewhere::Exported;
pub(crate) use place::write_reflog;
pub(crate) use plan::require_objects;
pub(crate) use replenish::Reinstall;
use replenish::replenish;

use crate::journal::Intent;
use crate::land::Footing;
use crate::remove::Vacated;
use crate::spare::Leftovers;
use crate::trash::{Trash, aside};
use crate::vault::{Digest, Vault};
use crate::{
    Code, Error, ErrorKind, Flag, IoContext, Lease, Notes, Reason, Removal, Result, SetUp,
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
pub(crate) struct Restoration {
    /// Part of the names of the temporary directories.
    id: Id,
    snapshot: Id,
    manifest: Digest,
    #[serde(default)]
    footing: Option<Footing>,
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
    birth: Option<(Digest, Oid)>,
    /// Whether the index has current stat data for nearly all files.
    is_indexed: bool,
}

impl Restoration {
    fn new(trees: &Trees, snapshot: &Snapshot) -> Result<Self> {
        // A snapshot without a base state predates every sync. The next one that has a base state
        // was taken by the first sync, before the base changed.
        let footing = match &snapshot.footing {
            Some(footing) => Some(footing.clone()),
            None => trees.snapshots(&snapshot.tree)?.into_iter().find_map(|later| later.footing),
        };
        Ok(Self {
            id: Id::random().cannot("make an id")?,
            snapshot: snapshot.id.clone(),
            manifest: snapshot.manifest,
            footing,
            fork: None,
            replaces: None,
            moves: Vec::new(),
            built: None,
        })
    }

    fn folder(&self, record: &TreeRecord) -> std::path::PathBuf {
        record.path.with_file_name(format!(".restore-{}", self.id))
    }

    fn admin(&self, record: &TreeRecord) -> std::path::PathBuf {
        aside(record, &format!("restore-{}", self.id))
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
            return self.reinstate(&record, snapshot).map(Restored::new);
        }
        let name = record.name;
        let restore = || {
            // Trash that cannot be emptied yet stays, and does not block the restore.
            let is_back = self.purge(lease).or_debug("cannot empty the trash") == Some(true);
            if is_back && snapshot.is_none() {
                return Ok((Restored::new(self.record(lease.id())?), None));
            }
            let (record, vault) = (self.record(lease.id())?, &Vault::open(&self.home)?);
            let snapshot = &self.snapshot_to_restore(&record, snapshot, false)?;
            let manifest = &self.manifest(snapshot, vault)?;
            let vacated =
                (!record.state.is_gone()).then(|| self.vacate(record.clone())).transpose()?;
            let mut restoration = Restoration::new(self, snapshot)?;
            restoration.moves = self.plan_return(&record, &snapshot.id, manifest, vault)?;
            restoration.replaces = vacated.as_ref().map(|vacated| vacated.trash.clone());
            self.begin(lease, &restoration.intent())?;
            self.carry_out_restore(lease, restoration, Saved { snapshot, manifest, vault }, vacated)
        };
        let (restored, leftovers) = restore().map_err(|error: Error| {
            let error = error.during(format_args!("{name} was not restored"));
            match error.code {
                Code::OverBudget => error.hint(hint![
                    "a rewind saves the current files first; delete these files, or fork with ",
                    Flag::As.value("NEW")
                ]),
                _ => error,
            }
        })?;
        self.replenish(lease, restored, leftovers, set_up)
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
                self.purge(&self.lease(original)?).or_debug("cannot empty the trash");
            }
            let vault = &Vault::open(&self.home)?;
            let snapshot =
                &self.snapshot_to_restore(&self.record(&original.id)?, snapshot, true)?;
            let manifest = &self.manifest(snapshot, vault)?;
            let lease = self.wait_for_lease(&Id::random().cannot("make an id")?)?;
            let restoration = self.plan_fork(
                &lease,
                original,
                name.clone(),
                Restoration::new(self, snapshot)?,
                manifest,
            )?;
            Ok((
                self.carry_out_restore(
                    &lease,
                    restoration,
                    Saved { snapshot, manifest, vault },
                    None,
                )?,
                lease,
            ))
        };
        let ((restored, leftovers), lease) =
            fork().map_err(|error: Error| error.during(format_args!("{name} was not created")))?;
        let warning = match restored.tree.state {
            TreeState::Ready => self.relocate_fork(&restored.tree, &original.path)?,
            _ => None,
        };
        let mut restored = self.replenish(&lease, restored, leftovers, set_up)?;
        restored.notes.warnings.extend(warning);
        Ok(restored)
    }

    /// Provisions and sets up a restored tree. The tree stays even if that fails.
    fn replenish(
        &self,
        lease: &Lease,
        mut restored: Restored,
        leftovers: Leftovers,
        set_up: SetUp<'_>,
    ) -> Result<Restored> {
        if restored.tree.state == TreeState::Ready
            && let Some(snapshot) = &restored.snapshot
        {
            restored.notes = replenish(self, lease, (&restored, snapshot), leftovers, set_up)
                .map_err(|error| {
                    let (name, path) = (&restored.tree.name, restored.tree.path.display());
                    Error { kind: ErrorKind::Failed, ..error }
                        .during(format_args!("{name} is back at {path}, but is not set up"))
                })?;
        }
        Ok(restored)
    }

    /// Builds a restore that is already in the journal, and moves it into place.
    fn carry_out_restore(
        &self,
        lease: &Lease,
        mut restoration: Restoration,
        saved: Saved<'_>,
        vacated: Option<Vacated>,
    ) -> Result<(Restored, Leftovers)> {
        crash::point("restore.intent");
        let record = self.record(lease.id())?;
        let prepare = |restoration: &mut Restoration, mut vacated: Option<Vacated>| {
            let (built, leftovers) = self.build(lease, &record, restoration, saved)?;
            crash::point("restore.built");
            let mut replaced = None;
            if let Some(vacated) = &mut vacated {
                replaced = self
                    .move_to_trash(lease, vacated, Reason::Rewind, &Removal::default(), &|_, _| {
                        Ok(())
                    })?
                    .0;
            }
            let replaces = vacated.map(|vacated| vacated.trash);
            let next = Restoration { built: Some(built), replaces, ..restoration.clone() };
            self.turn_to_placing(&record, &next, saved.manifest)?;
            *restoration = next;
            Ok::<_, Error>((replaced, leftovers))
        };
        let prepared = prepare(&mut restoration, vacated);
        crash::point("restore.decided");
        let (replaced, leftovers) =
            match (prepared, self.settle_restore(lease, &record, restoration)) {
                (Err(error), Err(stuck)) => Err(error.after(stuck)),
                (prepared, settled) => settled.and(prepared),
            }?;
        let snapshot = Some(saved.snapshot.clone());
        Ok((Restored { snapshot, replaced, ..Restored::new(self.record(lease.id())?) }, leftovers))
    }

    /// Completes a restore if everything was built, and otherwise rolls it back.
    pub(crate) fn settle_restore(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        restoration: Restoration,
    ) -> Result<()> {
        if let Some(built) = restoration.built.clone() {
            return self.place(lease, record, restoration, built);
        }
        files::remove_folder(&restoration.folder(record))?;
        files::remove_folder(&restoration.admin(record))?;
        crash::point("restore.cleared");
        if let Some(trash) = &restoration.replaces {
            self.take_out_of_trash(&self.git_for(lease), record, trash)?;
        }
        Ok(self.store.transaction(|| {
            self.store.clear_intent(&record.id)?;
            restoration.fork.as_ref().map_or(Ok(()), |_| self.store.forget_tree(&record.id))
        })?)
    }
}
