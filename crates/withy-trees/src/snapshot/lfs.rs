//! The content behind Git LFS pointers that only a tree holds.
//!
//! Withy's refs do not protect it from `git lfs prune`, which looks only at branches, tags, the
//! stash and registered worktrees. So it is saved like a file.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_git::{Git, Object, Oid};
use withy_store::{Id, TreeRecord};

use super::object_store::{Digest, ObjectStore};
use crate::base::{IoContext, Result, files};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LfsObject {
    /// The SHA-256 of the content.
    name: Oid,
    pub(crate) digest: Digest,
}

/// Calls `add` with the content behind each pointer in `objects` and their unpublished history.
pub(super) fn save(
    git: &Git,
    record: &TreeRecord,
    objects: &[Object],
    add: impl Fn(File) -> io::Result<Digest>,
) -> Result<Vec<LfsObject>> {
    let Some(storage) = storage_in_use(git, &record.repo)? else { return Ok(Vec::new()) };
    save_named(git, &storage, git.lfs_pointers(objects, &record.base)?, add)
}

/// Calls `add` with the content of each of `names` that is in `storage`.
pub(super) fn save_named(
    git: &Git,
    storage: &Path,
    names: BTreeSet<Oid>,
    add: impl Fn(File) -> io::Result<Digest>,
) -> Result<Vec<LfsObject>> {
    let mut saved = Vec::new();
    for name in names {
        git.cancel().check()?;
        let path = place(storage, &name);
        if let Some(file) = files::if_present(withy_os::file::open(&path)).at("read", &path)? {
            saved.push(LfsObject { name, digest: add(file).at("save", &path)? });
        }
    }
    Ok(saved)
}

/// Writes the `objects` that are missing from `repo` back into it.
pub(crate) fn restore(
    objects: &[LfsObject],
    git: &Git,
    repo: &Path,
    object_store: &ObjectStore,
) -> Result<()> {
    if objects.is_empty() {
        return Ok(());
    }
    let storage = storage(git, repo)?;
    let id = Id::random().cannot("make an id")?;
    // Git LFS cleans up what a crash leaves in this directory.
    let temporary = storage.join(format!("tmp/withy-{id}"));
    for object in objects {
        let path = place(&storage, &object.name);
        if !files::exists(&path)? {
            files::create_parent(&temporary)?;
            files::create_parent(&path)?;
            let write = || {
                let file = withy_os::file::create(&temporary)?;
                object_store.copy_to(object.digest, &file)?;
                file.sync_all()?;
                fs::rename(&temporary, &path)
            };
            write().inspect_err(|_| drop(fs::remove_file(&temporary))).at("restore", &path)?;
        }
    }
    Ok(())
}

/// The directory in which Git LFS keeps the content of `repo`.
pub(crate) fn storage(git: &Git, repo: &Path) -> Result<PathBuf> {
    let config = git.in_git_dir(repo).config()?;
    let named = config.get("lfs.storage").filter(|path| !path.is_empty());
    Ok(repo.join(named.map_or(Path::new("lfs"), |path| path.as_path())))
}

/// Like [`storage`], but returns `None` if the repository has no LFS content.
pub(crate) fn storage_in_use(git: &Git, repo: &Path) -> Result<Option<PathBuf>> {
    let storage = storage(git, repo)?;
    Ok(storage.join("objects").is_dir().then_some(storage))
}

pub(crate) fn place(storage: &Path, name: &Oid) -> PathBuf {
    let name = name.as_str();
    storage.join("objects").join(&name[..2]).join(&name[2..4]).join(name)
}
