//! Removing a tree so that it can be brought back.
//!
//! The directory is renamed first, so that nothing can find it by its path while the snapshot is
//! taken. On any refusal it is renamed back. Nothing is deleted here: that happens when the trash
//! is emptied.

mod direct;
mod moving;
mod occupants;
mod release;
mod request;
pub(crate) mod trash;
mod unused;

use serde::{Deserialize, Serialize};
use withy_git::Git;
use withy_os::LogFailure;
use withy_store::{EventKind, TreeRecord, TreeState};

use crate::base::journal::{self, Intent};
use crate::base::locks::lock_worktrees;
use crate::base::{
    Code, Context, Error, ErrorKind, Flag, Home, Lease, Result, Verb, crash, files, hint,
};
use crate::snapshot::{
    self, ObjectStore, Preview, Reason, drop_snapshot_if_unwritten, removal_snapshot,
};
use crate::tree::{InRepo, Kept, Owned, admin_path, own_branch, require_released};

use request::FinalCheck;
use trash::Trash;
use unused::ensure_unused_with;

pub(crate) use direct::{check_remove_direct, remove_direct};
pub(crate) use moving::{move_to_trash, take_out_of_trash};
pub(crate) use occupants::require_unoccupied;
pub(crate) use release::release_base_and_landings;
pub use request::{RemoveOptions, Removed};
pub(crate) use unused::{UnusedTree, ensure_unused};

const RETRY_HINT: &str = "the next command will try to finish this";

/// A removal in the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RemoveIntent(pub(crate) Trash);

impl Intent for RemoveIntent {
    const OPERATION: &str = "remove";
}

/// Returns what `remove` would do, and the refusal that it would meet, if any.
pub(crate) fn preview(
    cx: &Context,
    lease: &Lease,
    options: &RemoveOptions<'_>,
) -> Result<(Preview, Option<Error>)> {
    let record = cx.record(lease.id())?;
    let explain = |error| explain(error, &record, options);

    if has_no_files(&record)? {
        return Ok((Preview::default(), None));
    }
    let owned = Owned::removable(record.clone()).map_err(explain)?;
    let inventory = snapshot::inventory_in_place(cx, lease, &owned).map_err(explain)?;
    let in_use = ensure_unused_with(cx, record.clone(), options).err();
    let refusal =
        in_use.or(snapshot::select(&cx.settings, &inventory, &record, options.ignored()).err());
    let budget = (!options.drop_ignored).then_some(u64::MAX);
    let kept = Kept::read(&owned.admin())?.describe();
    Ok((Preview { kept, ..inventory.select(&record, budget).preview }, refusal.map(explain)))
}

/// Takes a snapshot of a tree and moves it to the trash.
pub(crate) fn remove_tree(
    cx: &Context,
    lease: &Lease,
    options: &RemoveOptions<'_>,
) -> Result<Removed> {
    let record = cx.record(lease.id())?;

    let removed = if record.state.is_gone() && options.discard {
        discard_removed(cx, lease, &record)
    } else if has_no_files(&record)? {
        // Its creator may have died before marking the directory. Remove it only if it is empty.
        files::if_present(std::fs::remove_dir(&record.path))
            .or_debug("cannot remove the directory");
        let last = snapshot::list(&cx.home, &record.id)?.pop();
        cx.store.transaction(|| {
            cx.store.set_removal(&record.id, last.as_ref().map(|last| &last.id))?;
            cx.store.set_tree_state(&record.id, TreeState::Removed)
        })?;
        snapshot::set_stat_cache(&cx.home, &record.id, None)?;
        // No snapshot will expire later and release the tree's base.
        if last.is_none() && record.state == TreeState::Incomplete {
            release_base_and_landings(cx, lease, &record)?;
        }
        Ok(Removed { snapshot: last, preview: Preview::default(), deleted_branch: false })
    } else {
        let reason = if options.discard { Reason::Discard } else { Reason::Rm };
        remove_for(cx, lease, reason, options, &|_, _| Ok(()))
    };
    removed.map_err(|error| explain(error, &record, options))
}

/// Whether a tree has neither a directory nor git data: they were never created, or the user
/// deleted both.
///
/// Their parent directories must exist, which rules out an unmounted disk. Withy writes no file
/// before it has a proof, so without one, whatever is at the path is not the tree's.
pub(crate) fn has_no_files(record: &TreeRecord) -> Result<bool> {
    let admin = record.proof.as_ref().map(|proof| admin_path(record, proof));
    // Its repository may have been deleted while its job was queued.
    let was_never_created = record.state == TreeState::Incomplete && admin.is_none();
    Ok(matches!(record.state, TreeState::Incomplete | TreeState::Ready)
        && (!record.has_base()
            || was_never_created
            || (record.repo.is_dir() && record.path.with_file_name("").is_dir()))
        && (!files::exists(&record.path)? || was_never_created)
        && !admin.map_or(Ok(false), |admin| files::exists(&admin))?)
}

/// Removes a tree that has files, for `reason`, unless `final_check` refuses.
#[tracing::instrument(name = "remove", level = "debug", skip_all, fields(tree = %lease.id(), reason = reason.as_str()))]
pub(crate) fn remove_for(
    cx: &Context,
    lease: &Lease,
    reason: Reason,
    options: &RemoveOptions<'_>,
    final_check: FinalCheck<'_>,
) -> Result<Removed> {
    let mut unused = ensure_unused_with(cx, cx.record(lease.id())?, options)?;
    let record = unused.owned.record.clone();
    journal::begin(&cx.store, lease, &RemoveIntent(unused.trash.clone()))?;
    crash::point("remove.intent");

    let commit = |unused: &mut UnusedTree| {
        let (snapshot, preview) = move_to_trash(cx, lease, unused, reason, options, final_check)?;
        cx.store.transaction(|| {
            if matches!(reason, Reason::Gc | Reason::Close) {
                require_released(&cx.record(&record.id)?)?;
            }
            let (state, kind) = match reason {
                Reason::Close => (TreeState::Closed, EventKind::Closed),
                _ => (TreeState::Removed, EventKind::Removed),
            };
            cx.store.set_trash(&unused.trash.id, &record.id, &unused.trash)?;
            journal::write(&cx.store, &record.id, &RemoveIntent(unused.trash.clone()))?;
            cx.store.set_tree_state(&record.id, state)?;
            cx.store.set_removal(&record.id, snapshot.as_ref().map(|snapshot| &snapshot.id))?;
            let text = match &snapshot {
                Some(_) => format!(
                    "by {}; {} brings it back",
                    reason.as_str(),
                    Verb::Restore.on(&record.id)
                ),
                None => "by force, without a snapshot".into(),
            };
            Ok::<_, Error>(cx.store.add_event(&record.id, kind, &text)?)
        })?;
        Ok((snapshot, preview))
    };
    let committed: Result<_> = commit(&mut unused);
    crash::point("remove.decided");
    let finished = recover(cx, lease, &record, &unused.trash);
    match (committed, finished) {
        (Ok((snapshot, preview)), Ok(deleted_branch)) => {
            Ok(Removed { snapshot, preview, deleted_branch })
        }
        (Err(error), Ok(_)) => Err(error),
        (Err(error), Err(recovery_error)) => {
            Err(error.with_kind(ErrorKind::Failed).note(recovery_error).hint(RETRY_HINT))
        }
        (Ok(_), Err(recovery_error)) => Err(recovery_error
            .with_code(Code::Unfinished)
            .with_kind(ErrorKind::Failed)
            .hint(RETRY_HINT)),
    }
}

/// Completes a removal if the trash is recorded in the database, and otherwise rolls it back.
/// Returns whether the branch was deleted.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn recover(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    trash: &Trash,
) -> Result<bool> {
    let git = cx.git_for(lease).uncancellable();
    let on_record: Vec<Trash> = cx.store.trash_of(&record.id)?;
    let mut deleted_branch = false;
    if on_record.iter().any(|item| item.id == trash.id) {
        trash::unregister(&cx.home, &git, record, trash)?;
        crash::point("remove.unregistered");
        if let Some(tip) = &trash.discarded {
            deleted_branch = delete_branch(&cx.home, &git, record, tip)?;
            crash::point("remove.branch-deleted");
        }
        snapshot::set_stat_cache(&cx.home, &record.id, None)?;
        drop_snapshot_if_unwritten(&cx.home, &git, record, &trash.id)?;
    } else {
        take_out_of_trash(&cx.home, &git, record, trash)?;
    }
    cx.store.transaction(|| cx.store.clear_intent(&record.id))?;
    Ok(deleted_branch)
}

/// Deletes the tree's branch if it is at `tip` and not checked out. Returns whether the branch is
/// gone.
pub(super) fn delete_branch(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    tip: &withy_git::Oid,
) -> Result<bool> {
    let Some(branch) = own_branch(record) else { return Ok(false) };
    let git = lock_worktrees(home, git, &record.repo)?.in_repo_of(record);
    match git.tip(&branch)? {
        None => Ok(true),
        Some(now) if now != *tip || !git.worktrees_on(&branch)?.is_empty() => Ok(false),
        Some(_) => Ok(git.move_ref(&branch, Some(tip), None, "withy discard").map(|()| true)?),
    }
}

/// Deletes the branch of a tree that is already removed.
fn discard_removed(cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<Removed> {
    let snapshot = removal_snapshot(&cx.home, record)?;
    let manifest = snapshot::read_manifest(&snapshot, &ObjectStore::open(&cx.home)?)?;
    let deleted_branch = match own_branch(record).and_then(|name| manifest.branch(&name)) {
        Some(branch) => delete_branch(&cx.home, &cx.git_for(lease), record, &branch.tip)?,
        None => false,
    };
    Ok(Removed { snapshot: Some(snapshot), preview: Preview::default(), deleted_branch })
}

/// Adds to `error` what was not done, and which option would get past it.
pub(crate) fn explain(error: Error, record: &TreeRecord, options: &RemoveOptions<'_>) -> Error {
    let name = &record.name;
    let error = match error.code {
        Code::Removed => return error,
        Code::Unfinished => {
            return error.during(format_args!("{name} is saved, but its removal is not finished"));
        }
        _ => error.during(format_args!("{name} was not removed")),
    };
    let retry = if options.discard { Verb::Discard } else { Verb::Rm }.on(record.handle());
    match (error.code, &error.hint) {
        (Code::OverBudget, _) => error.hint(hint![
            "run ",
            retry.with(Flag::DropIgnored),
            " to give up all ignored files, or ",
            Flag::Force,
            " for only what does not fit"
        ]),
        (Code::Unreadable | Code::DamagedIndex | Code::Git | Code::Io, None) => error.hint(hint![
            "fix that, or run ",
            retry.with(Flag::Force),
            " to give up everything that is not committed"
        ]),
        _ => error,
    }
}
