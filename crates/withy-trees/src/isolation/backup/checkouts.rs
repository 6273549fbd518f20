//! Repairing what a repository has for each of its checkouts: a registration, a HEAD and an index.

use std::collections::HashSet;

use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Kind, split_path};

use super::listing::below;
use super::repository::{Repository, git_in};
use crate::base::{Result, files};
use crate::tree::gitlink;

/// The files that every registration has.
const REQUIRED: &[&[u8]] = &[b"HEAD", b"commondir", b"gitdir"];

/// Returns the registrations of linked worktrees in the backup.
pub(super) fn registrations(repository: &Repository) -> impl Iterator<Item = &Bytes> {
    let entries = below(&repository.saved, b"worktrees");
    let top =
        entries.filter(|(path, it)| it.kind == Kind::Dir && split_path(path).0 == b"worktrees");
    top.map(|(path, _)| path)
}

/// Returns the git directories of the main checkout and of the linked worktrees in the backup.
pub(super) fn git_dirs(repository: &Repository) -> impl Iterator<Item = Bytes> {
    std::iter::once(Bytes::default()).chain(registrations(repository).cloned())
}

/// Puts back the registrations of the worktrees that are still there. Returns a line for each.
pub(super) fn put_back_registrations(repository: &Repository) -> Result<Vec<String>> {
    let mut repairs = Vec::new();
    for path in registrations(repository) {
        let mut is_damaged = false;
        for name in REQUIRED.iter().chain(&[&b"index"[..], b"reftable/tables.list"]) {
            is_damaged |= repository.has_lost(&path.join(name))?;
        }
        if is_damaged && has_checkout(repository, path)? {
            put_back_registration(repository, path)?;
            repairs.push(format!("the registration {path}"));
        }
    }
    Ok(repairs)
}

/// Puts back the files that the registration at `path` has lost.
pub(super) fn put_back_registration(repository: &Repository, path: &Bytes) -> Result<()> {
    let mut paths = Vec::from_iter(below(&repository.saved, path).map(|(path, _)| path));
    // If this is interrupted, the registration must still look damaged.
    paths.sort_by_key(|inner| **inner == path.join(b"HEAD"));
    repository.put_back_lost(paths).map(drop)
}

fn has_checkout(repository: &Repository, registration: &Bytes) -> Result<bool> {
    let link = repository.read_saved(&registration.join(b"gitdir"))?.unwrap_or_default();
    let file = repository.full(&registration.join(b"gitdir"));
    let checkout = gitlink::target(&file, &[b"gitdir: ", &link[..]].concat());
    checkout.map_or(Ok(false), |path| files::exists(&path))
}

/// Puts back each detached HEAD and each index that names objects which are gone. `complete` are
/// commits whose history is known to exist. Returns the paths of those files.
pub(super) fn put_back_broken(repository: &Repository, complete: &[Oid]) -> Result<Vec<Bytes>> {
    let mut repaired = Vec::new();
    for git_dir in git_dirs(repository) {
        let git = git_in(&repository.git, &repository.full(&git_dir));
        let head = git_dir.join(b"HEAD");
        let Some(content) = repository.read(&head)? else { continue };
        if let Some(commit) = Oid::parse(content.trim_ascii_end())
            && repository.read_saved(&head)? != Some(content)
            && !repository.git.is_connected(&[commit], complete)?
        {
            repository.put_back(&head)?;
            repaired.push(head);
        }
        let index = git_dir.join(b"index");
        let is_changed = repository.differs(&index, repository.stat(&index)?.as_ref())?;
        if is_changed
            && repository.saved.contains_key(&index)
            && is_index_broken(repository, &git, &index)?
        {
            let shared = git_dir.join(b"sharedindex.");
            repository
                .put_back_lost(repository.saved.keys().filter(|it| it.starts_with(&shared)))?;
            repository.put_back(&index)?;
            repaired.push(index);
        }
    }
    Ok(repaired)
}

fn is_index_broken(repository: &Repository, git: &Git, index: &Bytes) -> Result<bool> {
    let now = match git.index_entries() {
        Err(withy_git::Error::Failed { .. }) => return Ok(true),
        now => now?,
    };
    // A partial clone lacks blobs by design.
    if git.config()?.is_partial_clone() {
        return Ok(false);
    }
    let saved = git.with_index(&repository.backup_path.join(index.as_path())).index_entries();
    let saved: HashSet<_> = saved.into_iter().flatten().map(|(_, entry)| entry.oid).collect();
    let blobs = now.into_iter().filter(|(_, entry)| !entry.is_submodule()).map(|(_, it)| it.oid);
    Ok(!git.has_all(&Vec::from_iter(blobs.filter(|blob| !saved.contains(blob))))?)
}
