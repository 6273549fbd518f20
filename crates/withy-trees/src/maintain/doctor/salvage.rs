//! Salvaging what is left of a tree: its git data, its files, or only its record.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use withy_os::{Dir, LogFailure, file};
use withy_store::{EventKind, Id, Proof, TreeRecord, TreeState};

use super::locate::{git_dir_of, locate};
use super::records::free_name;
use super::relink::{link, relink};
use crate::base::{
    Code, Context, Error, Home, IoContext, Lease, Result, Verb, crash, files, hint, locks,
};
use crate::isolation::private;
use crate::maintain::leases;
use crate::maintain::recover::recover_tree;
use crate::maintain::targets::guess_target;
use crate::ops::create;
use crate::ops::remove::trash::{Trash, empty_trash_of};
use crate::snapshot;
use crate::tree::record_file::write_record_file;
use crate::tree::{
    self, Base, CARRY_MESSAGE, LOCK_FILE, TOKEN_FILE, admin_path, base_pin, gitlink, has_token,
    lock_reason, new_token, trees_dir_for,
};

/// Asks whether to go ahead with a step that only `--force` allows.
pub(crate) type Accepts<'a> = &'a dyn Fn(&Error) -> bool;

/// Returns a path in the home's `lost+found`, for what Withy cannot use but never deletes.
pub(super) fn lost_and_found(home: &Home, name: &str) -> PathBuf {
    home.path().join("lost+found").join(name)
}

/// Removes an unrecoverable operation from the journal, if the user `accepts` that, and moves its
/// data to `lost+found`. Returns whether there was one.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn abandon_interrupted(
    cx: &Context,
    record: &TreeRecord,
    accepts: Accepts<'_>,
) -> Result<bool> {
    let Some(lease) = locks::try_lease_without_recovery(&cx.home, &record.id)? else {
        return Ok(false);
    };
    let Err(error) = recover_tree(cx, &lease) else { return Ok(false) };
    let name = format!("{}-{}", record.name, Id::random().cannot("make an id")?);
    let aside = lost_and_found(&cx.home, &name);
    let note = format!("It stays half done, and its recovery data moves to {}.", aside.display());
    if error.code == Code::Cancelled
        || !accepts(&Error::failed(Code::Interrupted, &error.message).note(&note))
    {
        return Err(error);
    }
    if private::recover(cx, &lease).is_err() {
        private::abandon(cx, &lease, &aside.join("git"))?;
    }
    let intent: Option<serde_json::Value> = cx.store.intent(&record.id)?;
    files::write_json(&aside.join("interrupted.json"), &intent)?;
    let landings = cx.home.data(&record.id).join("landings");
    if files::exists(&landings)? {
        files::rename(&landings, &aside.join("landings"))?;
    }
    crash::point("abandon.set-aside");
    cx.store.transaction(|| {
        cx.store.remove_landings(&record.id)?;
        cx.store.add_event(&record.id, EventKind::Kept, &format!("{error}\n{note}"))?;
        create::abandon(cx, &record.id)?;
        cx.store.clear_intent(&record.id)?;
        Ok(true)
    })
}

/// Handles the cases of a forced removal that an ordinary removal cannot. Returns whether the
/// removal is done. If not, the tree is intact again, or `doctor` can repair it.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn remove_remains(cx: &Context, lease: &Lease, accepts: Accepts<'_>) -> Result<bool> {
    let record = cx.record(lease.id())?;
    if record.state.is_gone() {
        return set_trash_aside(cx, lease, &record, accepts);
    }
    let Some(proof) = &record.proof else { return Ok(false) };
    if !matches!(record.state, TreeState::Ready | TreeState::Incomplete) {
        return Ok(false);
    }
    let dir = locate(cx, &record, proof, None);
    if has_token(&admin_path(&record, proof), proof) {
        if dir.is_none() {
            recreate_tree_dir(cx, &record, proof)?;
        }
        return Ok(false);
    }
    let mut text = "without a snapshot".to_owned();
    if let Some(dir) = dir {
        let name = format!("{}-{}", record.name, record.id);
        let path = set_aside(&cx.home, &dir, &name, "its git data is gone", accepts)?;
        text += &format!("; its files are in {}", path.display());
    }
    let last = snapshot::latest(&cx.home, &record.id)?;
    cx.store.transaction(|| {
        cx.store.set_removal(&record.id, last.as_ref().map(|last| &last.id))?;
        cx.store.set_tree_state(&record.id, TreeState::Removed)?;
        cx.store.add_event(&record.id, EventKind::Removed, &format!("by force, {text}"))
    })?;
    snapshot::set_stat_cache(&cx.home, &record.id, None).map(|()| true)
}

/// Moves trash that cannot be emptied to `lost+found`. Returns whether there was any.
fn set_trash_aside(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    accepts: Accepts<'_>,
) -> Result<bool> {
    let error = match empty_trash_of(cx, lease) {
        Ok(_) => return Ok(false),
        Err(error) if matches!(error.code, Code::InUse | Code::Cancelled) => return Err(error),
        Err(error) => error,
    };
    for trash in cx.store.trash_of::<Trash>(&record.id)? {
        if files::exists(trash.path.as_path())? {
            let name = format!("{}-{}", record.name, trash.id);
            let path = set_aside(&cx.home, trash.path.as_path(), &name, &error.message, accepts)?;
            let text = format!("its trash is in {}", path.display());
            cx.store.add_event(&record.id, EventKind::Kept, &text)?;
        }
        cx.store.clear_trash(&trash.id)?;
    }
    Ok(true)
}

/// Moves `path` to `lost+found` if it is in the home, and returns where it ends up.
fn set_aside(
    home: &Home,
    path: &Path,
    name: &str,
    why: &str,
    accepts: Accepts<'_>,
) -> Result<PathBuf> {
    let is_in_home = path.starts_with(home.path());
    let place = if is_in_home { lost_and_found(home, name) } else { path.into() };
    let error = Error::refused(Code::Missing, why).hint(hint!["run ", Verb::Doctor]);
    if !accepts(&error.clone().note(format_args!("Its files will be in {}.", place.display()))) {
        return Err(error);
    }
    if is_in_home {
        files::create_parent(&place).and_then(|()| files::rename(path, &place))?;
    }
    Ok(place)
}

/// Recreates a tree's missing directory, so that a snapshot can save its git data.
fn recreate_tree_dir(cx: &Context, record: &TreeRecord, proof: &Proof) -> Result<()> {
    let mut now = record.clone();
    if files::exists(&record.path)? || !record.path.with_file_name("").is_dir() {
        let name = format!("{}-{}", record.name, record.id);
        now.path = trees_dir_for(cx, &record.repository())?.join(name);
    }
    check_out_index(cx, &admin_path(record, proof), &now.path)?;
    let dir_id = Dir::open(&now.path).and_then(|dir| dir.own_stat()).at("read", &now.path)?.id;
    now.proof = Some(Proof { dir_id, ..proof.clone() });
    relink(cx, record, &now)
}

/// Atomically creates the directory `path` with the files of the index in `admin`.
fn check_out_index(cx: &Context, admin: &Path, path: &Path) -> Result<()> {
    let staging = path.with_file_name(format!(".restore-{}", Id::random().cannot("make an id")?));
    fs::create_dir_all(&staging).at("create", &staging)?;
    let git = cx.git.in_worktree(admin, &staging);
    let fill = || {
        let hidden = git.hidden_entries()?.into_iter().filter(|entry| entry.may_be_absent);
        let mut left_out: HashSet<_> = hidden.map(|entry| entry.path).collect();
        let entries = git.index_entries()?;
        // The sides of a conflict stay in the index.
        let twice = entries.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        left_out.extend(twice.map(|pair| pair[0].0.clone()));
        let paths = entries.iter().map(|(path, _)| path).filter(|path| !left_out.contains(*path));
        git.export(&paths.map(|path| &path[..]).collect::<Vec<_>>(), &staging)
    };
    // A file that git cannot write shows as deleted, and is still in the index.
    fill().or_warn("cannot check out the index");
    cx.git.cancel().check()?;
    gitlink::point_at(&staging, admin)?;
    files::rename(&staging, path)
}

/// Turns an unrecorded worktree in the home into a manual tree, as needed after the home was
/// restored from an older backup.
#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn recover_worktree(cx: &Context, admin: &Path, path: &Path) -> Result<()> {
    let cannot_recover = |why: &str| Error::failed(Code::Orphaned, why);
    let repo = admin
        .parent()
        .and_then(Path::parent)
        .ok_or_else(|| cannot_recover("it has no repository"))?;
    let repository = cx.git.discover(repo)?;
    let git = cx.git.in_worktree(admin, path);
    if !files::exists(path)? {
        check_out_index(cx, admin, path)?;
    } else if git_dir_of(path).as_deref() != Some(admin) {
        return Err(cannot_recover("another directory is in its place; move that away first"));
    }
    let head = git.head()?;
    let commit = head.commit.ok_or_else(|| cannot_recover("it has no commit"))?;
    let source = cx.git.in_git_dir(repo).resolve_commit("HEAD")?;
    let fork = source.map(|source| git.merge_base(&source, &commit)).transpose()?.flatten();

    let id = Id::random().cannot("make an id")?;
    let _lease = leases::wait_for(cx, &id)?;
    let name = path.file_name().and_then(|name| name.to_str()?.parse().ok());
    let name =
        name.ok_or_else(|| cannot_recover("its directory's name is not a valid tree name"))?;
    let fork = fork.unwrap_or_else(|| commit.clone());
    // Carried changes are not the tree's own work.
    let mut later = git.subjects(&fork, &commit)?.into_iter();
    let carried = later.rfind(|(_, subject)| subject == CARRY_MESSAGE).map(|(commit, _)| commit);
    let base = carried.clone().unwrap_or(fork);
    let mut record = TreeRecord::pending(id, name, &repository, path.into(), base);
    record.name = free_name(&cx.store, &record)?;
    record.state = TreeState::Ready;
    record.carried = carried.is_some();
    let branch = head.branch.map(|branch| branch.to_string());
    let branch = branch.as_ref().and_then(|branch| branch.strip_prefix("refs/heads/"));
    record.branch = branch.filter(|branch| branch.starts_with("withy")).map(String::from);
    record.target = guess_target(&cx.git, &record);

    let dir = Dir::open(path).at("open", path)?;
    let proof = Proof {
        admin: admin.file_name().unwrap_or_default().into(),
        // A removed tree may have the old one.
        token: new_token()?,
        dir_id: dir.own_stat().at("read", path)?.id,
    };
    let lock = admin.join(LOCK_FILE);
    file::write(&lock, lock_reason(&record.name, &proof.token)).at("write", &lock)?;
    file::write(admin.join(TOKEN_FILE), &proof.token).at("write", &admin.join(TOKEN_FILE))?;
    link(&cx.git, &record, &proof)?;
    Base::read(&git, &record.base)?.pin(&git, &record, &base_pin(&record.id))?;
    git.refresh_index()?;
    let digest = snapshot::scan_into_stat_cache(&cx.home, &dir, &record.base, &git)?;
    snapshot::set_stat_cache(&cx.home, &record.id, Some(digest))?;
    record.proof = Some(proof.clone());
    cx.store.transaction(|| {
        cx.store.add_tree(&record)?;
        tree::assign_ports(&cx.store, &record.id)
    })?;
    write_record_file(&cx.home, &record, Some(&proof))
}
