//! Registering a tree again, after its repository was cloned again or restored from a backup.
//!
//! The tree's files stay as they are. The changes of any lost commits become uncommitted changes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::slice;

use withy_git::{Git, HiddenEntry, Oid};
use withy_os::{Dir, LogFailure, file, split_path};
use withy_store::{Proof, TreeRecord};

use super::examination::changed_meanwhile;
use super::locate::{entries, git_dir_of, is_tree_dir};
use super::relink::{link, submodules};
use crate::base::locks::lock_worktrees;
use crate::base::{Code, Context, Error, Home, IoContext, Result, crash, files};
use crate::snapshot::{self, ObjectStore, StatCache, backup};
use crate::tree::{
    Base, InRepo, LOCK_FILE, TOKEN_FILE, admin_root, base_pin, lock_reason, own_branch,
    record_file, stat_cache_pin,
};

/// How many commits are considered as a replacement for a lost base.
const MAX_CANDIDATES: usize = 256;

/// Creates new git data for a tree. Every step is idempotent. The token is written last, so that
/// `doctor` finds an interrupted repair again.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn register_again(cx: &Context, record: &TreeRecord, proof: &Proof) -> Result<()> {
    if cx.record(&record.id)? != *record || !is_tree_dir(&record.path, proof) {
        return Err(changed_meanwhile());
    }
    let git = cx.git.in_repo_of(record);
    // Check before pinning anything: if this ref exists, it is still the original repository.
    if git.tip(base_pin(&record.id).as_bytes())?.is_none() {
        cx.store.remove_landings(&record.id)?;
    }
    let record = &find_base(cx, record)?;
    let head = latest_commit(&cx.home, &git, record)?;
    let locked_git = lock_worktrees(&cx.home, &git, &record.repo)?;
    let admin = add_admin(&cx.home, &locked_git, record, proof, &head)?;
    crash::point("doctor.registered");

    let in_tree = locked_git.in_worktree(&admin, &record.path);
    check_out_branch(&in_tree, record, &head)?;
    drop((in_tree, locked_git));
    let in_tree = git.in_worktree(&admin, &record.path);
    in_tree.read_tree(&head)?;
    if let Some((_, stat_cache)) =
        snapshot::stat_cache(&cx.home, &record.id, &ObjectStore::open(&cx.home)?)
    {
        skip_sparse_files(&in_tree, record, &stat_cache)?;
    }
    Base::read(&git, &record.base)?.pin(&git, record, &stat_cache_pin(&record.id))?;
    // A submodule's files stay, but a dangling `.git` file would make git reject the whole tree.
    for submodule in submodules(&record.path, proof)?.iter().filter(|it| !it.git_dir.exists()) {
        files::remove(&submodule.path.join(".git"))?;
    }
    let dir = Dir::open(&record.path).at("open", &record.path)?;
    in_tree.refresh_index()?;
    let digest = snapshot::scan_into_stat_cache(&cx.home, &dir, &record.base, &in_tree)?;
    snapshot::set_stat_cache(&cx.home, &record.id, Some(digest))?;
    crash::point("doctor.indexed");

    let proof = Proof { admin: admin.file_name().unwrap_or_default().into(), ..proof.clone() };
    record_file::set_proof(cx, record, &proof)?;
    // An open merge was lost with the git data. Its conflict markers are still in the files.
    cx.store.transaction(|| cx.store.set_base(&record.id, &record.base, None::<&()>))?;
    link(&cx.git, record, &proof)?;
    crash::point("doctor.linked");
    let token = admin.join(TOKEN_FILE);
    file::write(&token, &proof.token).at("write", &token)
}

/// Returns the record with a base that its repository has, and pins that base. A snapshot may still
/// hold the original one.
pub(super) fn find_base(cx: &Context, record: &TreeRecord) -> Result<TreeRecord> {
    let git = cx.git.in_repo_of(record);
    let mut record = record.clone();
    if let Some(last) = snapshot::latest(&cx.home, &record.id)? {
        // If this fails, the check below finds the base missing.
        backup::load(&cx.home, &git, &record.repo, &last, &ObjectStore::open(&cx.home)?)
            .or_debug("cannot import the snapshot's git objects");
    }
    if git.present(slice::from_ref(&record.base))?.is_empty() {
        record.base = nearest_commit(&cx.home, &git, &record)?;
        cx.store.transaction(|| {
            cx.store.remove_landings(&record.id)?;
            cx.store.replace_base(&record.id, &record.base)
        })?;
    }
    Base::read(&git, &record.base)?.pin(&git, &record, &base_pin(&record.id))?;
    cx.record(&record.id)
}

/// Finds the source commit whose files are most like the tree's initial checkout. With a later
/// commit as its base, the tree would appear to revert everything since.
fn nearest_commit(home: &Home, git: &Git, record: &TreeRecord) -> Result<Oid> {
    let stat_cache = snapshot::stat_cache(home, &record.id, &ObjectStore::open(home)?)
        .map(|(_, stat_cache)| stat_cache);
    let initial_blobs: HashSet<_> = stat_cache.iter().flat_map(StatCache::objects).collect();
    let head = git.resolve_commit("HEAD")?;
    let commits = head.map(|head| git.sample_history(&head)).transpose()?.unwrap_or_default();
    let mut nearest: Option<(i64, Oid)> = None;
    for commit in commits.into_iter().take(MAX_CANDIDATES) {
        let files = git.list_tree(&commit)?;
        let shared =
            files.iter().filter(|(_, file)| initial_blobs.contains(&file.oid.to_raw()[..])).count();
        let score = 2 * shared as i64 - files.len() as i64;
        if shared > 0 && nearest.as_ref().is_none_or(|(best, _)| score > *best) {
            nearest = Some((score, commit));
        }
    }
    nearest.map(|(_, commit)| commit).ok_or_else(|| {
        let message = format!("{} has nothing in common with it", record.source.display());
        Error::failed(Code::MissingObjects, message)
    })
}

/// Finds the tree's latest commit that the repository has: on its branch, on origin, or from a
/// snapshot.
fn latest_commit(home: &Home, git: &Git, record: &TreeRecord) -> Result<Oid> {
    let mut commits = Vec::new();
    for namespace in ["refs/heads", "refs/remotes/origin"] {
        if let Some(branch) = &record.branch {
            commits.extend(git.tip(format!("{namespace}/{branch}").as_bytes())?);
        }
    }
    commits.extend(snapshot::latest(home, &record.id)?.and_then(|last| last.head));
    let mut latest = record.base.clone();
    for commit in commits {
        if !git.present(slice::from_ref(&commit))?.is_empty()
            && git.is_ancestor(&latest, &commit)?
        {
            latest = commit;
        }
    }
    Ok(latest)
}

/// Creates an admin directory. Git registers only an empty directory, so this registers a scratch
/// one, and the caller links the tree in its place.
fn add_admin(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    proof: &Proof,
    head: &Oid,
) -> Result<PathBuf> {
    let reason = lock_reason(&record.name, &proof.token);
    let is_ours = |admin: &PathBuf| {
        file::read_to_string(admin.join(LOCK_FILE)).is_ok_and(|text| text.contains(&proof.token))
    };
    if let Some(begun) = entries(&admin_root(&record.repo)).find(is_ours) {
        return Ok(begun);
    }
    let scratch = home.scratch()?;
    let dir = scratch.join(record.name.as_str());
    git.add_worktree(&dir, None, head, &reason)?;
    git_dir_of(&dir).ok_or_else(|| Error::failed(Code::Git, "git did not register the tree"))
}

/// Moves the tree's branch to `head` and checks it out. HEAD stays detached if the branch is in use
/// or has other commits.
fn check_out_branch(git: &Git, record: &TreeRecord, head: &Oid) -> Result<()> {
    let Some(branch) = own_branch(record) else { return Ok(()) };
    let tip = git.tip(&branch)?;
    let is_behind = tip.as_ref().map_or(Ok(true), |tip| git.is_ancestor(tip, head))?;
    if is_behind && git.worktrees_on(&branch)?.is_empty() {
        git.move_ref(&branch, tip.as_ref(), Some(head), "withy doctor")?;
        git.point_head_at(&branch)?;
    }
    Ok(())
}

/// Marks the files that a sparse tree never had as skipped, so that they do not show as deleted.
fn skip_sparse_files(git: &Git, record: &TreeRecord, stat_cache: &StatCache) -> Result<()> {
    let was_left_out = |dir: &[u8]| {
        let place: &Path = withy_os::raw::path(dir);
        stat_cache.dir(dir).is_none() && !record.path.join(place).exists()
    };
    let paths = git.index_entries()?.into_iter().map(|(path, _)| path);
    let hidden = paths.filter(|path| was_left_out(split_path(path).0)).map(|path| HiddenEntry {
        path,
        may_be_absent: true,
        is_assumed_unchanged: false,
    });
    Ok(git.hide(&hidden.collect::<Vec<_>>())?)
}
