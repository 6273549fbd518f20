//! The trash: removed trees whose files are still on disk.
//!
//! The files are deleted only after they have been compared with their snapshot again, and that
//! snapshot has been read back and synced. If anything differs, the tree is put back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, LogFailure, Process};
use withy_store::{EventKind, Id, Proof, TreeRecord, TreeState};

use super::occupants::require_unoccupied;
use crate::base::journal::{self, Intent};
use crate::base::locks::lock_worktrees;
use crate::base::{Code, Context, Error, Home, IoContext, Lease, Result, crash, files};
use crate::snapshot::{
    self, Digest, Manifest, ObjectStore, Scan, ScanOptions, backup, compare, pin_prefix,
    store_deferred, write_reflog,
};
use crate::tree::{
    InRepo, Owned, admin_path, has_token, hidden_admin_path, live_tree_with_same_name, own_branch,
};

/// One tree in the trash, or on its way there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Trash {
    /// Also the id of its snapshot.
    pub(crate) id: Id,
    /// A sibling of the tree's own path, so that the move is one rename.
    #[serde(rename = "folder")]
    pub(crate) path: Bytes,
    pub(crate) proof: Proof,
    #[serde(rename = "was")]
    previous_state: TreeState,
    /// `None` if the tree was removed by force after its snapshot failed.
    pub(crate) manifest: Option<Digest>,
    /// The tip of the tree's branch, if that is deleted too.
    pub(crate) discarded: Option<Oid>,
    /// The caller and its shell, whose working directory may still be in the tree.
    #[serde(rename = "spared")]
    exempt: Vec<Process>,
    /// Whether it has been compared with its snapshot. Deletion may then have started.
    is_verified: bool,
}

impl Trash {
    pub(crate) fn new(owned: &Owned, exempt: Vec<Process>) -> Result<Self> {
        let id = Id::random().cannot("make an id")?;
        Ok(Self {
            path: owned.record.path.with_file_name(format!(".trash-{id}")).as_path().into(),
            id,
            proof: owned.proof.clone(),
            previous_state: owned.record.state,
            manifest: None,
            discarded: None,
            exempt,
            is_verified: false,
        })
    }

    /// Whether the directory in the trash is still the one that was moved there.
    pub(crate) fn holds_tree(&self) -> bool {
        let stat = Dir::open(self.path.as_path()).and_then(|dir| dir.own_stat());
        stat.is_ok_and(|stat| stat.id.is_same(&self.proof.dir_id))
    }

    fn admin(&self, record: &TreeRecord) -> PathBuf {
        hidden_admin_path(record, &format!("trash-{}", self.id))
    }
}

/// The return of a tree from the trash, in the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PutBackIntent(pub(crate) Trash);

impl Intent for PutBackIntent {
    const OPERATION: &str = "put_back";
}

/// Moves a tree's admin directory out of `worktrees`, if it is still there.
pub(crate) fn unregister(home: &Home, git: &Git, record: &TreeRecord, trash: &Trash) -> Result<()> {
    let _lock = lock_worktrees(home, git, &record.repo)?;
    let admin = admin_path(record, &trash.proof);
    let to = trash.admin(record);
    if files::exists(&to)? || !has_token(&admin, &trash.proof) {
        return Ok(());
    }
    files::create_parent(&to)?;
    files::rename(&admin, &to)
}

/// Empties the trash of one tree. Returns whether the tree was put back instead.
pub(crate) fn empty_trash_of(cx: &Context, lease: &Lease) -> Result<bool> {
    let mut is_back = false;
    for mut trash in cx.store.trash_of::<Trash>(lease.id())? {
        let record = cx.record(lease.id())?;
        let kept = |error: Error| {
            let error = error.during(format_args!("{} stays in {}", record.name, trash.path));
            cx.store
                .add_event(&record.id, EventKind::Kept, &error.message)
                .or_warn("cannot record why the trash stays");
            error
        };
        if !trash.is_verified {
            require_no_processes(&record, &trash).map_err(kept)?;
            if let Err(difference) = verify(cx, &record, &trash) {
                put_back(cx, lease, &record, &trash, &difference)
                    .map_err(|error| kept(difference.note(error)))?;
                is_back = true;
                continue;
            }
            trash.is_verified = true;
            cx.store.transaction(|| cx.store.set_trash(&trash.id, &record.id, &trash))?;
            crash::point("trash.verified");
        }
        if record.state.is_gone() {
            files::remove_dir_all(&cx.home.tools(&record.id))
                .or_warn("cannot delete the files of the tree's tools");
        }
        delete(cx, &record, &trash)
            .map_err(|error| error.during(format_args!("{} is not deleted yet", trash.path)))?;
    }
    Ok(is_back)
}

fn require_no_processes(record: &TreeRecord, trash: &Trash) -> Result<()> {
    let dir = trash.path.as_path();
    // An unmounted disk must not be mistaken for trash that someone has emptied.
    for path in [&dir.with_file_name(""), &record.repo] {
        Dir::open(path).at("open", path)?;
    }
    let mut exempt = withy_os::self_and_ancestors().cannot("read the process table")?;
    exempt.extend_from_slice(&trash.exempt);
    require_unoccupied(dir, &exempt)
}

/// Fails unless the snapshot durably holds everything that is in the trash.
#[tracing::instrument(name = "verify_trash", level = "debug", skip_all, fields(tree = %record.id))]
fn verify(cx: &Context, record: &TreeRecord, trash: &Trash) -> Result<()> {
    let Some(digest) = trash.manifest else { return Ok(()) };
    let object_store = ObjectStore::open(&cx.home)?;
    object_store.check(digest).cannot("read the snapshot")?;
    let manifest: Manifest = object_store.value(digest).cannot("read the snapshot")?;
    let stat_cache = manifest.read_stat_cache(&object_store)?;

    let skip: HashSet<_> = manifest.skipped.iter().cloned().collect();
    // Files are about to be deleted, so list every directory instead of trusting the stat cache.
    let options = ScanOptions {
        stat_cache: stat_cache.as_ref(),
        skip: Some(&skip),
        ..ScanOptions::unlocking()
    };
    if let Some(scan) = scan(trash.path.as_path(), options)? {
        compare(&scan, &scan.entries.iter().collect::<Vec<_>>(), &manifest.files)?;
        if scan.unchanged != manifest.unchanged {
            return Err(Error::failed(Code::Changed, "a file was deleted after the snapshot"));
        }
    }
    if let Some(scan) = scan(&trash.admin(record), ScanOptions::unlocking())? {
        let entry = scan.entries.iter().filter(|entry| !entry.is_special());
        compare(&scan, &entry.collect::<Vec<_>>(), &manifest.admin.files)?;
    }
    // Content that is not stored yet is linked from the trash before that is deleted.
    let stored: HashSet<_> =
        manifest.digests().filter(|&digest| object_store.has(digest)).collect();
    stored
        .into_par_iter()
        .try_for_each(|digest| object_store.check(digest))
        .cannot("read the snapshot")?;

    let git = cx.git.in_repo_of(record);
    let prefix = pin_prefix(&trash.id);
    let is_pinned = !git.refs(&prefix)?.is_empty();
    match snapshot::find(&cx.home, &record.id, &trash.id)?.and_then(|snapshot| snapshot.backup) {
        Some(backup) => {
            let check = |digest| object_store.check(digest);
            backup.digests().try_for_each(check).cannot("read the snapshot")?;
            // The repository may have been cloned again meanwhile.
            if !is_pinned {
                git.pin_all(&prefix, &backup.needs)?;
            }
        }
        None if is_pinned => {}
        None => return Err(Error::failed(Code::Changed, "the snapshot's refs were deleted")),
    }
    // Git does not sync loose objects, which the agent's commits consist of.
    for path in [cx.home.path(), &record.repo] {
        Dir::open(path).and_then(|dir| dir.sync_volume()).at("sync", path)?;
    }
    Ok(())
}

#[tracing::instrument(name = "delete_trash", level = "debug", skip_all, fields(tree = %record.id))]
fn delete(cx: &Context, record: &TreeRecord, trash: &Trash) -> Result<()> {
    let dir = trash.path.as_path();
    let admin = trash.admin(record);
    if files::exists(dir)? && !trash.holds_tree() {
        return Err(Error::failed(
            Code::Replaced,
            "it is not the directory that Withy moved there",
        ));
    }
    if let Some(digest) = trash.manifest {
        let object_store = ObjectStore::open(&cx.home)?;
        let manifest: Manifest = object_store.value(digest).cannot("read the snapshot")?;
        for (path, saved) in [(dir, &manifest.files), (&admin, &manifest.admin.files)] {
            if saved
                .iter()
                .filter_map(|saved| saved.digest())
                .any(|digest| !object_store.has(digest))
                && let Some(scan) = scan(path, ScanOptions::unlocking())?
            {
                store_deferred(&scan, saved, &object_store)?;
            }
        }
    }
    crash::point("trash.adopted");
    files::remove_dir_all(dir)?;
    crash::point("trash.deleted");
    files::remove_dir_all(&admin)?;
    Ok(cx.store.clear_trash(&trash.id)?)
}

/// Makes a tree live again, because its snapshot does not hold all of it.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
fn put_back(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    trash: &Trash,
    why: &Error,
) -> Result<()> {
    let is_possible = record.state.is_gone()
        && record.removal.as_ref() == Some(&trash.id)
        && trash.holds_tree()
        && !files::exists(&record.path)?
        && !files::exists(&admin_path(record, &trash.proof))?
        && live_tree_with_same_name(&cx.store, record)?.is_none();
    if !is_possible {
        return Err(Error::failed(
            Code::Occupied,
            "it cannot be put back, because its path or name is taken",
        ));
    }
    cx.store.transaction(|| {
        cx.store.set_tree_state(&record.id, trash.previous_state)?;
        cx.store.set_removal(&record.id, None)?;
        cx.store.add_event(&record.id, EventKind::Kept, &format!("put back: {why}"))?;
        cx.store.clear_trash(&trash.id)?;
        journal::write(&cx.store, &record.id, &PutBackIntent(trash.clone()))
    })?;
    crash::point("trash.putting-back");
    finish_put_back(cx, lease, record, trash)
}

/// Moves a tree back from the trash, once the journal says so. Idempotent.
pub(crate) fn finish_put_back(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    trash: &Trash,
) -> Result<()> {
    let git = lock_worktrees(&cx.home, &cx.git_for(lease).uncancellable(), &record.repo)?
        .in_repo_of(record);
    let object_store = ObjectStore::open(&cx.home)?;
    let manifest: Option<Manifest> = trash
        .manifest
        .and_then(|digest| object_store.value(digest).or_warn("cannot read the snapshot"));
    // Git may have pruned objects that only the tree referred to. Put the tree back either way.
    if let Ok(Some(snapshot)) = snapshot::find(&cx.home, &record.id, &trash.id) {
        backup::load(&cx.home, &git, &record.repo, &snapshot, &object_store)
            .or_warn("cannot import the snapshot's git objects");
    }
    if let (Some(tip), Some(name)) = (&trash.discarded, own_branch(record))
        && git.tip(&name)?.is_none()
    {
        git.move_ref(&name, None, Some(tip), "withy: put back")?;
        let branch = manifest.as_ref().and_then(|manifest| manifest.branch(&name));
        branch.map_or(Ok(()), |branch| write_reflog(record, branch, true))?;
    }
    for (from, to) in [
        (trash.admin(record), admin_path(record, &trash.proof)),
        (trash.path.as_path().into(), record.path.clone()),
    ] {
        if files::exists(&from)? {
            files::create_parent(&to)?;
            files::rename(&from, &to)?;
        }
        crash::point("trash.put-back");
    }
    // Keep the snapshot only if it is complete without the files that were in the trash.
    match manifest.filter(|manifest| manifest.digests().all(|digest| object_store.has(digest))) {
        Some(manifest) => snapshot::set_stat_cache(&cx.home, &record.id, manifest.stat_cache)?,
        None => snapshot::delete(&cx.home, &git, record, &trash.id)?,
    }
    journal::finish(&cx.store, lease, || Ok(()))
}

/// Scans `path` if it exists. Fails unless everything can be read.
fn scan(path: &Path, options: ScanOptions<'_>) -> Result<Option<Scan>> {
    let scan =
        files::if_present(Dir::open(path)).at("open", path)?.map(|dir| Scan::new(&dir, options));
    scan.map(|scan| scan.at("read", path)?.require_complete()).transpose()
}
