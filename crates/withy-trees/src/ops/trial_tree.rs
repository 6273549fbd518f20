//! Trial trees, which hold a commit while its hooks and checks run.
//!
//! Such a tree has nothing that its commit does not give again, so it is deleted without a
//! snapshot. Its record is its intent: whoever finds its lease free deletes it.

use serde::de::IgnoredAny;
use withy_git::{Oid, RefTarget};
use withy_os::{Dir, Kind, LogFailure};
use withy_store::{Id, TreeRecord};

use super::create::{self, NewTree, SetUp};
use crate::base::locks::{lease_new_tree, lock_worktrees};
use crate::base::{Context, IoContext, Lease, Result, crash, files};
use crate::isolation::private;
use crate::provision::include;
use crate::snapshot::{self, Category};
use crate::tree::{Base, InRepo, Naming, Owned, Source, admin_path, has_token, hidden_admin_path};

/// Creates a trial tree at `commit`, from the source of the tree `of`.
pub(crate) fn create(
    cx: &Context,
    of: &TreeRecord,
    commit: &Oid,
    set_up: SetUp<'_>,
) -> Result<(Lease, TreeRecord)> {
    let naming = Naming::after(&format!("trial {}", of.name), &of.id);
    let mut new = NewTree::new(Source::at_root(of.repository()), commit.clone(), naming);
    (new.on_branch, new.is_trial) = (false, true);
    let lease = lease_new_tree(cx, &Id::random().cannot("make an id")?)?;
    match create::create_leased(cx, &lease, &new, set_up) {
        Ok(created) => Ok((lease, created.tree)),
        Err(error) => {
            delete(cx, &lease).or_warn("cannot delete a trial tree");
            Err(error)
        }
    }
}

/// Puts HEAD, the index and the tracked files of a trial tree at `commit`.
pub(crate) fn switch(cx: &Context, lease: &Lease, commit: &Oid) -> Result<()> {
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let git = owned.checkout(&cx.git_for(lease)).git;
    git.check_out(commit)?;
    Ok(git.set_head(&RefTarget::Object(commit.clone()))?)
}

/// Returns whether a tree has just the files that a trial tree with its content would get: it is not
/// sparse, and its only ignored files are caches and those that it was given.
pub(crate) fn is_like_one(cx: &Context, lease: &Lease) -> Result<bool> {
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let hidden = owned.checkout(&cx.git_for(lease)).git.hidden_entries()?;
    if hidden.iter().any(|entry| entry.may_be_absent) {
        return Ok(false);
    }
    let provided = include::provided(&cx.home, lease.id())?;
    let inventory = snapshot::inventory_in_place(cx, lease, &owned)?;
    Ok(inventory.entries().all(|(entry, category)| {
        matches!(category, Category::Work | Category::Cache)
            || entry.stat.kind == Kind::Dir
            || provided.has(&entry.path)
    }))
}

/// Deletes a trial tree and its record, unless processes of its check are alive. Does nothing to
/// any other tree. Each step can be repeated.
#[tracing::instrument(name = "delete_trial", level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn delete(cx: &Context, lease: &Lease) -> Result<()> {
    let Some(record) = cx.store.tree(lease.id())?.filter(|record| record.is_trial) else {
        return Ok(());
    };
    let check = cx.store.check::<IgnoredAny>(&record.id)?.filter(|check| !check.has_ended);
    if let Some(mark) = check.and_then(|check| check.mark)
        && !mark.live_processes().is_ok_and(|living| living.is_empty())
    {
        return Ok(());
    }
    let git = cx.git_for(lease).uncancellable();
    private::leave(cx, lease)?;
    let hidden = hidden_admin_path(&record, &format!("trial-{}", record.id));
    if let Some(proof) = &record.proof {
        let stat = Dir::open(&record.path).and_then(|dir| dir.own_stat());
        if stat.is_ok_and(|stat| stat.id.is_same(&proof.dir_id)) {
            files::remove_dir_all(&record.path)?;
        }
        crash::point("trial.files");
        let _lock = lock_worktrees(&cx.home, &git, &record.repo)?;
        let admin = admin_path(&record, proof);
        // Renamed first, because half of it would no longer have the token.
        if has_token(&admin, proof) {
            files::create_parent(&hidden)?;
            files::rename(&admin, &hidden)?;
        }
    } else {
        std::fs::remove_dir(&record.path).or_debug("cannot remove the tree's empty directory");
    }
    crash::point("trial.unregistered");
    for directory in [hidden, cx.home.tools(&record.id), cx.home.data(&record.id)] {
        files::remove_dir_all(&directory)?;
    }
    if record.repo.is_dir() {
        git.in_repo_of(&record).unpin(&format!("refs/withy/trees/{}", record.id))?;
        Base::release_carried(&record)?;
    }
    private::forget(cx, &record.id)?;
    crash::point("trial.released");
    cx.store.transaction(|| {
        cx.store.clear_intent(&record.id)?;
        cx.store.forget_tree(&record.id)
    })?;
    cx.home.remove_locks(&record.id)
}
