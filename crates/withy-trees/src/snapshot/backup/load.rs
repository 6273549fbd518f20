//! Importing a snapshot's git objects back into a repository.

use std::path::Path;

use withy_git::{Git, Object, Oid};
use withy_store::{Id, TreeRecord};

use crate::base::{Code, Error, Home, IoContext, Result, request_backups};
use crate::snapshot::catalog::{self, pin_prefix};
use crate::snapshot::format::{Backup, Manifest, Pack, Snapshot};
use crate::snapshot::lfs;
use crate::snapshot::object_store::ObjectStore;
use crate::tree::{BaseState, InRepo};

/// Imports the backed-up git objects of `snapshot` into `repo`.
#[tracing::instrument(name = "load_backup", level = "debug", skip_all, fields(snapshot = %snapshot.id))]
pub(crate) fn load(
    home: &Home,
    git: &Git,
    repo: &Path,
    snapshot: &Snapshot,
    object_store: &ObjectStore,
) -> Result<()> {
    let Some(backup) = &snapshot.backup else { return Ok(()) };
    let git = &git.in_git_dir(repo);
    let load = |packs: &[Pack]| load_packs(home, git, Some(repo), packs, object_store);
    let prefix = pin_prefix(&snapshot.id);
    let pinned = git.refs(&prefix)?;
    if !backup.needs.iter().all(|commit| pinned.iter().any(|(_, oid)| oid == commit)) {
        if !missing_commits(git, backup)?.is_empty() {
            load(&backup.history(object_store)?)?;
            let missing = missing_commits(git, backup)?;
            if !missing.is_empty() {
                return Err(missing_commits_error(repo, missing));
            }
            backup.needs.iter().try_for_each(|commit| git.check_connectivity(commit))?;
        }
        git.pin_all(&prefix, &backup.needs)?;
        // The repository is a new clone, so its other snapshots lack their refs too.
        request_backups(home);
    }
    // The base's packs can be large, and usually a branch still contains the base.
    let is_on_a_branch = |base_state: &BaseState| {
        git.unreferenced(std::slice::from_ref(&base_state.base)).is_ok_and(|lost| lost.is_empty())
    };
    if !backup.base.is_empty() && snapshot.base_state.as_ref().is_some_and(is_on_a_branch) {
        backup.base.iter().try_for_each(|pack| lfs::restore(&pack.lfs, git, repo, object_store))?;
    } else {
        load(&backup.base)?;
    }
    load(&backup.own)
}

/// Calls [`load`] for each snapshot of a tree that has lost objects to `git prune`.
pub(crate) fn load_if_pruned(home: &Home, git: &Git, record: &TreeRecord) -> Result<()> {
    let git = git.in_repo_of(record);
    let object_store = ObjectStore::open(home)?;
    for snapshot in catalog::list_readable(home, &record.id)?.0 {
        if snapshot.backup.as_ref().is_some_and(|backup| backup.digests().next().is_some()) {
            let objects = catalog::read_manifest(&snapshot, &object_store)?.objects;
            if git.present(&objects)?.len() < objects.len() {
                load(home, &git, &record.repo, &snapshot, &object_store)?;
            }
        }
    }
    Ok(())
}

/// Gives `git` the objects of a snapshot that its repository has lost. Unlike [`load`], this is for
/// a handle with an object directory of its own, and makes no refs.
pub(crate) fn borrow(
    home: &Home,
    git: &Git,
    snapshot: &Snapshot,
    manifest: &Manifest,
    object_store: &ObjectStore,
) -> Result<()> {
    let Some(backup) = &snapshot.backup else { return Ok(()) };
    if git.present(&manifest.objects)?.len() == manifest.objects.len() {
        return Ok(());
    }
    let load = |packs: &[Pack]| load_packs(home, git, None, packs, object_store);
    if !missing_commits(git, backup)?.is_empty() {
        load(&backup.history(object_store)?)?;
    }
    load(&backup.base)?;
    load(&backup.own)
}

/// Calls [`borrow`] for each snapshot of a tree.
pub(crate) fn borrow_all(home: &Home, git: &Git, tree: &Id) -> Result<()> {
    let object_store = ObjectStore::open(home)?;
    // A later snapshot has most of the objects of an earlier one.
    for snapshot in catalog::list_readable(home, tree)?.0.iter().rev() {
        let manifest = catalog::read_manifest(snapshot, &object_store)?;
        borrow(home, git, snapshot, &manifest, &object_store)?;
    }
    Ok(())
}

/// Imports the objects of `packs` into `git`, and their Git LFS content into `lfs_repo`.
pub(crate) fn load_packs(
    home: &Home,
    git: &Git,
    lfs_repo: Option<&Path>,
    packs: &[Pack],
    object_store: &ObjectStore,
) -> Result<()> {
    for pack in packs {
        let scratch = home.scratch()?;
        let path = scratch.join("bundle");
        withy_os::file::create(&path)
            .and_then(|file| object_store.copy_to(pack.digest, file))
            .cannot("read the snapshot's git objects")?;
        git.read_objects(&path)?;
        lfs_repo.map_or(Ok(()), |repo| lfs::restore(&pack.lfs, git, repo, object_store))?;
    }
    Ok(())
}

/// Returns the commits that `backup` builds on but the repository does not have.
pub(crate) fn missing_commits(git: &Git, backup: &Backup) -> Result<Vec<Oid>> {
    let mut commits = Vec::from_iter(backup.needs.iter().cloned());
    let present = git.present(&commits)?;
    commits.retain(|commit| !present.contains(commit));
    Ok(commits)
}

pub(crate) fn missing_commits_error(repo: &Path, commits: Vec<Oid>) -> Error {
    let message = format!("{} no longer has the commits that it builds on", repo.display());
    Error::failed(Code::MissingObjects, message).listing(commits)
}

/// Looks up the git objects that `manifest` needs. Fails if the repository has lost any.
pub(crate) fn require_objects(git: &Git, manifest: &Manifest) -> Result<Vec<Object>> {
    let found =
        git.look_up(&manifest.objects.iter().map(|oid| oid.as_str()).collect::<Vec<_>>())?;
    let missing: Vec<_> = manifest
        .objects
        .iter()
        .zip(&found)
        .filter_map(|(oid, found)| found.is_none().then_some(oid))
        .collect();
    if missing.is_empty() {
        Ok(found.into_iter().flatten().collect())
    } else {
        Err(Error::failed(Code::MissingObjects, "the repository no longer has these objects")
            .listing(missing))
    }
}
