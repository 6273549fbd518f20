//! The content behind Git LFS pointers that only a tree holds.
//!
//! Withy's refs do not protect it from `git lfs prune`, which looks only at branches, tags, the
//! stash and registered worktrees. So it is saved like a file.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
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
    objects.iter().try_for_each(|object| {
        add(&storage, &object.name, |file| object_store.copy_to(object.digest, file).map(|_| true))
    })
}

/// Copies the content in the storage `from` that `to` lacks.
pub(crate) fn copy_all(from: &Path, to: &Path) -> Result<()> {
    let list = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
    let entries = list(from.join("objects")).flat_map(|it| list(it.path()));
    let mut names = entries
        .flat_map(|it| list(it.path()))
        .filter_map(|it| Oid::parse(withy_os::raw::bytes(&it.file_name())));
    names.try_for_each(|name| copy(&name, from, to))
}

/// Copies the content called `name` from one storage to another, if it is there and undamaged.
pub(crate) fn copy(name: &Oid, from: &Path, to: &Path) -> Result<()> {
    let original = place(from, name);
    if !original.symlink_metadata().is_ok_and(|it| it.is_file())
        || withy_os::file::open(&original)
            .is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied)
    {
        return Ok(());
    }
    add(to, name, |mut file| {
        let mut content = BufReader::with_capacity(64 << 10, withy_os::file::open(&original)?);
        let mut hasher = Sha256::new();
        while let chunk @ [_, ..] = content.fill_buf()? {
            let length = chunk.len();
            hasher.update(chunk);
            file.write_all(chunk)?;
            content.consume(length);
        }
        Ok(hasher.finalize()[..] == name.to_raw()[..])
    })
}

/// Adds the content called `name` to `storage`, unless it is there. `fill` writes it, and returns
/// whether it is sound.
fn add(storage: &Path, name: &Oid, fill: impl Fn(&File) -> io::Result<bool>) -> Result<()> {
    let path = place(storage, name);
    if files::exists(&path)? {
        return Ok(());
    }
    // Git LFS cleans up what a crash leaves in this directory.
    let temporary = storage.join(format!("tmp/withy-{}", Id::random().cannot("make an id")?));
    files::create_parent(&temporary)?;
    files::create_parent(&path)?;
    let write = || {
        let file = withy_os::file::create(&temporary)?;
        if !fill(&file)? {
            return fs::remove_file(&temporary);
        }
        file.sync_all()?;
        fs::rename(&temporary, &path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary))).at("write", &path)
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
