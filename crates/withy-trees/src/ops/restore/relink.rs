//! Fixing the links between a built tree and its git data, when either gets a new path.

use std::path::{Path, PathBuf};

use withy_git::Git;
use withy_os::split_path;
use withy_store::{Proof, TreeRecord};

use super::intent::{Fork, RestoreIntent};
use crate::base::{IoContext, Result, files};
use crate::snapshot::{self, Manifest, ObjectStore, SavedAdminDir};
use crate::tree::{
    KEPT_WORKTREES, LOCK_FILE, TOKEN_FILE, admin_path, admin_root, gitlink, hidden_admin_path,
    lock_reason, own_branch,
};

/// Rewrites the links of a built tree. Idempotent. The caller holds the repository's worktree lock.
pub(super) fn relink(
    git: &Git,
    record: &TreeRecord,
    proof: &Proof,
    restore: &RestoreIntent,
    manifest: &Manifest,
    object_store: &ObjectStore,
) -> Result<()> {
    let built_dir = restore.staging_dir(record);
    let built_admin = restore.staging_admin(record);
    let old_path = manifest.path.as_path();
    let new_admin = admin_path(record, proof);
    let old_worktrees = admin_root(manifest.repo.as_path());
    let old_admin = old_worktrees.join(manifest.admin.name.as_path());
    if let Some(fork) = &restore.fork {
        retarget_fork(git, record, proof, fork, &built_admin, manifest)?;
    }
    let has_moved = old_path != record.path || old_admin != new_admin;
    if has_moved {
        gitlink::point_back(&built_admin, &record.path)?;
    }
    let mut links = Vec::new();
    for file in manifest.files.iter().filter(|file| split_path(&file.path).1 == b".git") {
        let Some(digest) = file.digest() else { continue };
        let text = object_store.bytes(digest).at("read", file.path.as_path())?;
        let Some(target) = gitlink::target(&old_path.join(file.path.as_path()), &text) else {
            continue;
        };
        let dir = split_path(&file.path).0;
        let path = record.path.join(withy_os::raw::path(dir));
        let is_named =
            |nested: &&SavedAdminDir| old_worktrees.join(nested.name.as_path()) == target;
        if let Some(nested) = manifest.nested_worktrees.iter().find(is_named) {
            let admin =
                register_nested_worktree(git, record, restore, nested, &path, object_store)?;
            links.extend((admin != target).then_some((dir, admin)));
        } else if has_moved && dir.is_empty() {
            links.push((dir, new_admin.clone()));
        } else if has_moved
            && let Ok(added) = target.strip_prefix(&old_admin)
            && added.parent() == Some(Path::new(KEPT_WORKTREES))
            && built_admin.join(added).is_dir()
        {
            gitlink::point_back(&built_admin.join(added), &path)?;
            links.push((dir, new_admin.join(added)));
        } else if has_moved
            && let Ok(module) = target.strip_prefix(&old_admin)
            && built_admin.join(module).join("config").is_file()
        {
            git.set_work_tree(&built_admin.join(module), &path)?;
            links.push((dir, new_admin.join(module)));
        }
    }
    links.iter().try_for_each(|(dir, admin)| point_at(&built_dir, dir, admin, manifest))
}

/// Points the `.git` file in the tree's `subdir` at `admin`, even through read-only directories.
fn point_at(tree: &Path, subdir: &[u8], admin: &Path, manifest: &Manifest) -> Result<()> {
    let is_on_the_way =
        |path: &[u8]| withy_os::raw::path(subdir).starts_with(withy_os::raw::path(path));
    let way: Vec<_> = manifest.files.iter().filter(|saved| is_on_the_way(&saved.path)).collect();
    let set_mode = |path: &Path, mode| {
        let place: PathBuf = tree.join(path).components().collect();
        files::open_parent(&place)
            .and_then(|(dir, name)| dir.set_mode(name, mode))
            .at("open", &place)
    };
    way.iter().try_for_each(|saved| set_mode(saved.path.as_path(), saved.mode | 0o700))?;
    gitlink::point_at(&tree.join(withy_os::raw::path(subdir)), admin)?;
    way.iter().rev().try_for_each(|saved| set_mode(saved.path.as_path(), saved.mode))
}

/// Writes a fork's own token and lock, and replaces the original's branch name with the fork's.
fn retarget_fork(
    git: &Git,
    record: &TreeRecord,
    proof: &Proof,
    fork: &Fork,
    admin: &Path,
    manifest: &Manifest,
) -> Result<()> {
    let write = |name: &str, content: &[u8]| {
        withy_os::file::write(admin.join(name), content).at("write", &admin.join(name))
    };
    write(TOKEN_FILE, proof.token.as_bytes())?;
    write(LOCK_FILE, lock_reason(&record.name, &proof.token).as_bytes())?;
    let Some(branch) = own_branch(record) else { return Ok(()) };
    if manifest.head.branch.is_some() {
        git.in_git_dir(admin).point_head_at(&branch)?;
    }
    let short = |name: &[u8]| name.strip_prefix(b"refs/heads/").unwrap_or(name).to_vec();
    for (file, is_short) in [
        ("rebase-merge/head-name", false),
        ("rebase-apply/head-name", false),
        ("BISECT_START", true),
    ] {
        let spell = |name: &[u8]| if is_short { short(name) } else { name.to_vec() };
        let original = fork.original_branch.as_deref().map(spell);
        if withy_os::file::read(admin.join(file))
            .is_ok_and(|named| Some(named.trim_ascii_end()) == original.as_deref())
        {
            write(file, &[&spell(&branch)[..], b"\n"].concat())?;
        }
    }
    Ok(())
}

/// Returns the admin directory for the nested worktree that will be at `path`. Reuses git's
/// existing one, or creates one if git has pruned it or this is a fork.
fn register_nested_worktree(
    git: &Git,
    record: &TreeRecord,
    restore: &RestoreIntent,
    nested: &SavedAdminDir,
    path: &Path,
    object_store: &ObjectStore,
) -> Result<PathBuf> {
    let worktrees = admin_root(&record.repo);
    let former = worktrees.join(nested.name.as_path());
    let is_its_own = |admin: &Path| gitlink::registered_worktree(admin).as_deref() == Some(path);
    let admin = if is_its_own(&former) || (restore.fork.is_none() && !files::exists(&former)?) {
        former
    } else {
        let name = [&nested.name[..], b"-", restore.id.as_str().as_bytes()].concat();
        worktrees.join(withy_os::raw::path(&name))
    };
    if files::exists(&admin)? {
        return Ok(admin);
    }
    let built = hidden_admin_path(record, &format!("guest-{}", restore.id));
    files::remove_dir_all(&built)?;
    snapshot::unpack_admin(nested, &built, object_store)?;
    git.migrate_ref_format(&built, &record.repo, &record.base)?;
    gitlink::point_back(&built, path)?;
    let git = git.in_git_dir(&built);
    // Its branch stays with the original.
    if restore.fork.is_some()
        && let Some(commit) = git.head()?.commit
    {
        git.move_ref(b"HEAD", Some(&commit), Some(&commit), "withy restore: detach")?;
    }
    files::create_parent(&admin)?;
    files::rename(&built, &admin).map(|()| admin)
}
