//! The git directory of its own that a tree has for the length of a turn, a check or a script.
//!
//! It is a repository in the home that borrows the source's objects, and has copies of all else. So
//! a job can do anything with git, while the source's git directory is read-only. Afterwards the
//! source gets the tree's branch and its objects, the tree's admin directory gets HEAD, the index
//! and any operation in progress, and the rest is [`Kept`](crate::tree::Kept).
//!
//! The journal has one row for each tree, which a setup script's creation needs. So the intent is
//! the directory `git/ID` in the home, and the commit point is a marker in the admin directory:
//!
//! | Marker | The tree's git data is | Recovery |
//! |---|---|---|
//! | Absent | In the admin directory | Points `.git` there, and deletes the private directory |
//! | Present | In the private directory | Brings it back first, which can be repeated |

mod bring_back;
mod children;
mod config;
mod create;
mod end;
mod files;
mod hooks;
mod midway;
mod objects;
mod pins;
mod refs;
mod shapes;
mod site;

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use withy_os::{Cancel, LogFailure};
use withy_store::{EventKind, Id, TreeRecord, TreeState};

use crate::base::{Context, Home, Lease, Result, crash};
use crate::tree::{
    GitData, Kept, Owned, admin_path, has_token, missing_filters, private_marker, worktree_path,
};
use bring_back::{Outcome, bring_back};
use shapes::{lfs, rebase, tables, worktrees};
use site::{Site, Start};

pub(crate) use children::show_branch_to_parent;
pub use midway::KeptWork;
pub(crate) use midway::{kept_work, snapshot_midway};

/// What a result should say about a private git directory that has been given up.
#[derive(Debug, Default)]
pub struct Returned {
    /// What went wrong, and where the work is.
    pub problems: Vec<String>,
    /// Names the refs that stay with the tree, if there are any.
    pub kept: Option<String>,
    /// Whether this run has changed those refs.
    pub has_changed_kept: bool,
}

/// Gives a worktree its private git directory. Does nothing for a direct job.
#[tracing::instrument(name = "enter_private_git", level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn enter(cx: &Context, lease: &Lease) -> Result<()> {
    let record = cx.record(lease.id())?;
    if worktree_path(&record).is_none() {
        return Ok(());
    }
    leave(cx, lease)?;
    let owned = Owned::prove(record)?;
    let site = Site::new(cx, lease, owned.record.clone());
    create::create(&site, &owned).or_else(|error| leave(cx, lease).and(Err(error)))
}

/// Brings back what is in a tree's private git directory, if it has one, and deletes that. All the
/// processes that have used it must be gone.
#[tracing::instrument(name = "leave_private_git", level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn leave(cx: &Context, lease: &Lease) -> Result<Returned> {
    if !is_left(cx, lease.id())? {
        return Ok(Returned::default());
    }
    let _no_snapshot = midway::lock(cx, lease.id(), &Cancel::default())?;
    let mut site = Site::new(cx, lease, cx.record(lease.id())?);
    site.git = site.git.uncancellable();
    let mut returned = Returned::default();
    let start = site.read_start();
    midway::clean_up(cx, &site)?;
    if let Some(admin) = registration(&site.record) {
        if is_marked(&site.record) {
            returned = take_work(cx, &site, &admin, start.as_ref())?;
        }
        unlink(&site, &admin)?;
    } else if start.is_some() && site.has_own_objects() {
        // Its tree or its repository is away, and may come back.
        if !site.record.state.is_gone() {
            return Ok(returned);
        }
        site.keep_git_dir()?;
    }
    crash::point("private.unlinked");
    if site.record.repo.is_dir() {
        objects::release(&site)?;
        pins::release(&site, start.as_ref())?;
    }
    site.remove()?;
    show_branch_to_parent(cx, &site.record);
    Ok(returned)
}

/// Brings back the work in a private git directory, and marks that for keeping if some stays in it.
fn take_work(
    cx: &Context,
    site: &Site<'_>,
    admin: &Path,
    start: Option<&Start>,
) -> Result<Returned> {
    let before = Kept::read(admin)?;
    let Outcome { kept, notes: mut problems, loss } = bring_back(site, admin, start, &before)?;
    if let Some(loss) = loss {
        let place = site.keep_git_dir()?;
        let fate = place.map_or("gone".into(), |place| format!("now {}", place.display()));
        problems.push(format!("{loss}; its git directory is {fate}"));
    }
    if site.has_other_repository(admin) {
        let replaced = "it has replaced its `.git`, so your repository gets its files but not \
                        the commits that it makes there";
        problems.push(replaced.into());
    }
    let new_keys = kept.settings().filter(|key| before.settings().all(|old| old != *key));
    for name in missing_filters(&site.git, new_keys.map(|it| &it.key))? {
        problems.push(format!(
            "only its jobs and checks have the filter {}: set that up in your checkout before you \
             commit in the tree yourself",
            name.as_bstr()
        ));
    }
    // After a crash, no result is left to say this.
    for problem in &problems {
        let recorded = cx.store.add_event(&site.record.id, EventKind::Kept, problem);
        recorded.or_warn("cannot record what became of a git directory");
    }
    let has_changed_kept = kept.bundled() != before.bundled();
    Ok(Returned { problems, kept: kept.note(admin), has_changed_kept })
}

/// Gives up a private git directory that [`recover`] fails on, and moves it to `place`.
pub(crate) fn abandon(cx: &Context, lease: &Lease, place: &Path) -> Result<()> {
    let site = Site::new(cx, lease, cx.record(lease.id())?);
    site.mark_for_keeping(place)?;
    registration(&site.record).map_or(Ok(()), |admin| unlink(&site, &admin))?;
    site.remove()
}

/// Whether a tree has a private git directory, or the remains of one.
pub(crate) fn exists(home: &Home, id: &Id) -> bool {
    site::exists(home, id).unwrap_or(true)
}

/// Whether a tree names a private git directory that is not there, as after a power cut.
pub(crate) fn is_lost(home: &Home, record: &TreeRecord) -> bool {
    // In this order, because a turn that ends deletes the directory last.
    !record.state.is_gone()
        && !exists(home, &record.id)
        && (is_marked(record) || site::is_named_by(record))
}

/// Returns the directory that has the objects of a tree's private git directory, while it has one.
pub(crate) fn objects_dir(home: &Home, id: &Id) -> PathBuf {
    site::git_dir(home, id).join("objects")
}

fn is_left(cx: &Context, id: &Id) -> Result<bool> {
    Ok(site::exists(&cx.home, id)? || cx.store.tree(id)?.is_some_and(|it| is_lost(&cx.home, &it)))
}

fn is_marked(record: &TreeRecord) -> bool {
    record.proof.as_ref().is_some_and(|proof| GitData::of_tree(record, proof).is_private())
}

/// Returns a tree's admin directory, which can take its git data even if its files are gone.
fn registration(record: &TreeRecord) -> Option<PathBuf> {
    let proof = record.proof.as_ref()?;
    Some(admin_path(record, proof)).filter(|admin| has_token(admin, proof))
}

fn unlink(site: &Site<'_>, admin: &Path) -> Result<()> {
    match Owned::prove(site.record.clone()) {
        Ok(owned) => site.unlink(&owned),
        Err(_) => crate::base::files::remove(&private_marker(admin)),
    }
}

/// Recovers the private git directory of a process that has died, once nothing can be using it.
pub(crate) fn recover(cx: &Context, lease: &Lease) -> Result<()> {
    let id = lease.id();
    if !is_left(cx, id)? {
        return Ok(());
    }
    // A dying process releases the lease before anyone has looked for its children. Only after its
    // job or check has ended does the tree's state say whether they are gone.
    let may_be_in_use = cx.store.active_jobs()?.contains(id)
        || cx.store.unfinished_checks()?.contains(id)
        || cx.store.tree(id)?.is_none_or(|record| record.state == TreeState::Quarantined);
    if !may_be_in_use {
        leave(cx, lease)?;
    }
    Ok(())
}

/// Lists the trees that have a private git directory, or the remains of one.
pub(crate) fn trees(cx: &Context) -> Result<Vec<Id>> {
    site::ids(&cx.home)
}

/// Deletes the private git directory of a tree that is being forgotten.
pub(crate) fn forget(cx: &Context, id: &Id) -> Result<()> {
    crate::base::files::remove_dir_all(&site::root(&cx.home, id))
}

/// Returns the directories that git writes to while the tree has its private git directory.
pub(crate) fn writable_dirs(cx: &Context, record: &TreeRecord) -> Vec<PathBuf> {
    let (Some(_), Some(proof)) = (worktree_path(record), &record.proof) else { return Vec::new() };
    let admin = admin_path(record, proof);
    vec![site::git_dir(&cx.home, &record.id), admin.join(files::MODULES)]
}
