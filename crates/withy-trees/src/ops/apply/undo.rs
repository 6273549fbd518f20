//! Undoing the last landing of a tree.

use std::collections::{BTreeSet, HashSet};
use std::slice;

use serde::{Deserialize, Serialize};
use withy_git::{Git, Merge, Oid};
use withy_os::raw::Bytes;
use withy_store::{EventKind, Store, TreeRecord};

use crate::base::journal::{self, Intent};
use crate::base::{Code, Context, Error, ErrorKind, IoContext, Lease, Result, Verb, crash, hint};
use crate::ops::landing::obstacles::{self, WriteTo};
use crate::ops::landing::{
    Landing, LockedCheckout, Plan, lock_source_checkout, objects, release_landing, swap_for,
};
use crate::ops::open_merge;
use crate::ops::swap::{Side, Skipped, file_at};
use crate::tree::{self, Base, BaseState, Owned};

/// The undo of an apply in the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct UndoIntent(pub(crate) Plan);

impl Intent for UndoIntent {
    const OPERATION: &str = "undo";
}

/// Undoes a tree's last landing, unless the source has moved on since.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn undo_apply(cx: &Context, lease: &Lease) -> Result<Landing> {
    let record = cx.record(lease.id())?;
    let name = &record.name;
    let plan: Plan = cx.store.landings(&record.id)?.pop().ok_or_else(|| {
        Error::failed(Code::NothingToUndo, format!("{name} has no apply to undo"))
    })?;
    let not_undone =
        |error: Error| error.during(format_args!("the apply of {name} was not undone"));
    let locked = lock_source_checkout(cx, lease, &record).map_err(not_undone)?;
    check_undo(cx, &record, &locked, &plan).map_err(not_undone)?;
    let mut landing = plan.landing(&locked.git)?;
    journal::begin(&cx.store, lease, &UndoIntent(plan.clone()))?;
    crash::point("undo.intent");
    let skipped = carry_out_undo(cx, lease, &record, &locked, &plan).map_err(|error| {
        error
            .with_kind(ErrorKind::Failed)
            .during(format_args!("the apply of {name} is undone only in part"))
            .hint("any later withy command will finish this")
    })?;
    landing.notes.extend(skipped.notes());
    Ok(landing)
}

fn check_undo(
    cx: &Context,
    record: &TreeRecord,
    locked: &LockedCheckout,
    plan: &Plan,
) -> Result<()> {
    locked.ensure_no_git_operation()?;
    let git = &locked.git;
    objects::restore(&cx.home, git, record, slice::from_ref(plan))?;
    if let Some(commit) = plan.made_commit() {
        locked.require_unlocked_index()?;
        let head = git.head()?;
        if head.branch != plan.head.branch || head.commit.as_ref() != Some(commit) {
            let mainline = if plan.merged_tip().is_some() { "-m 1 " } else { "" };
            return Err(Error::refused(
                Code::MovedOn,
                format!("the source is no longer at its commit {}", commit.short()),
            )
            .hint(format!("use `git revert {mainline}{}` instead", commit.short())));
        }
        if base_without(git, record, plan)?.is_some() {
            require_movable_base(&cx.store, record)?;
        }
    }

    let swap = swap_for(&cx.home, record, plan, locked);
    // The work may have been committed on that branch, so the landing must not be forgotten
    // here.
    if let Some(branch) = &plan.head.branch
        && git.head()?.branch.as_ref() != Some(branch)
        && swap.differing_from(Side::Before)?.is_empty()
    {
        let branch = branch.to_string().replacen("refs/heads/", "", 1);
        return Err(Error::refused(Code::MovedOn, format!("it went to the branch {branch}"))
            .hint("switch the source back to that first"));
    }
    let mut changed: BTreeSet<&Bytes> = swap.edited()?.into_iter().collect();
    // If a file was staged or committed since, reverting it would leave the change in git.
    let scratch = cx.home.scratch()?;
    let index = locked.checkout().with_index_copy(&scratch.join("index"))?.write_tree()?;
    let since = git.changes(&plan.index.after, &index)?;
    let with_commit = git.changes(&plan.index.before, &plan.index.after)?;
    let landed: HashSet<_> =
        with_commit.iter().map(|change| &change.path).chain(&plan.paths.files).collect();
    changed.extend(since.iter().map(|change| &change.path).filter(|path| landed.contains(path)));
    if !changed.is_empty() {
        return Err(Error::refused(
            Code::MovedOn,
            "these files were edited, staged or committed since",
        )
        .listing(changed)
        .hint("revert the changes by hand"));
    }

    let present = |path: &Bytes| file_at(&locked.dir, path).at("read", path.as_path());
    let mut due = Vec::new();
    for change in git.changes(&plan.working.after, &plan.working.before)? {
        // A file that the user has already reverted is no obstacle.
        if present(&change.path)?.is_some() == change.before.is_some() {
            due.push(change);
        }
    }
    obstacles::check(record, WriteTo::Source, &locked.dir, &due).map(drop)
}

pub(crate) fn require_movable_base(store: &Store, record: &TreeRecord) -> Result<()> {
    let refusal = |code, why| {
        Error::refused(code, format!("the tree was synced with that commit, and {why}"))
    };
    let tree = record.handle();
    if record.state.is_gone() {
        return Err(refusal(Code::Removed, "has been removed").hint(hint![
            "run ",
            Verb::Restore.on(tree),
            " first"
        ]));
    }
    if tree::open_conflicts(store, &record.id)?.is_some() {
        return Err(refusal(Code::TreeBusy, "that merge is still open").hint(hint![
            "resolve it and run ",
            Verb::Checkpoint.on(tree),
            ", or abort it"
        ]));
    }
    Owned::usable(record.clone()).map(drop)
}

/// Carries out an undo. Each step is idempotent, so this is also the recovery.
fn carry_out_undo(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    locked: &LockedCheckout,
    plan: &Plan,
) -> Result<Skipped> {
    let git = locked.git.uncancellable();
    let swap = swap_for(&cx.home, record, plan, locked);
    objects::restore(&cx.home, &git, record, slice::from_ref(plan))?;
    if let Some(commit) = plan.made_commit() {
        let head = git.head()?;
        if head.branch == plan.head.branch && head.commit.as_ref() == Some(commit) {
            git.move_head(commit, plan.head_commit()?, "withy apply --undo")?;
        } else if head != plan.head {
            // The undo was interrupted before its first step, and the user has moved on since.
            let skipped = swap.recover()?;
            return journal::finish(&cx.store, lease, || Ok(())).map(|()| skipped);
        }
        crash::point("undo.head");
        locked.move_index(&plan.index.after, &plan.index.before)?;
        crash::point("undo.index");
    }
    let skipped = swap.switch_to(Side::Before)?;
    crash::point("undo.switched");
    let base = base_without(&git, record, plan)?;
    if let Some(base) = &base {
        open_merge::pin_new_base(cx, &git, &Owned::prove(record.clone())?, base)?;
        crash::point("undo.pinned");
    }
    journal::finish(&cx.store, lease, || {
        if let Some(base) = base {
            let text = format!("an apply was undone; the base is {base}");
            tree::set_base_state(&cx.store, &record.id, &BaseState { base, merge: None })?;
            cx.store.add_event(&record.id, EventKind::Synced, &text)?;
        }
        Ok(cx.store.remove_landing(&plan.id)?)
    })?;
    release_landing(&cx.home, &git, record, &plan.id).map(|()| skipped)
}

pub(crate) fn recover_undo(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    plan: &Plan,
) -> Result<()> {
    let skipped =
        carry_out_undo(cx, lease, record, &lock_source_checkout(cx, lease, record)?, plan)?;
    skipped.record(&cx.store, &record.id, "an undo was interrupted")
}

/// Returns the new base for a tree that was synced onto the commit of `plan`, once that commit is
/// undone. With the old base, the undone work would not count as the tree's change.
pub(crate) fn base_without(git: &Git, record: &TreeRecord, plan: &Plan) -> Result<Option<Oid>> {
    let Some(made) = plan.made_commit() else { return Ok(None) };
    if !git.is_ancestor(made, &record.base)? {
        return Ok(None);
    }
    let before = plan.head_commit()?;
    let files = git.tree_of(&record.base)?;
    match git.merge_trees(&git.tree_of(made)?, &files, &git.tree_of(before)?)? {
        Merge::Clean(files) => Base::commit_for(git, before, &files).map(Some),
        Merge::Conflicts(paths) => {
            Err(Error::refused(Code::MovedOn, "the tree was synced with later changes to")
                .listing(paths)
                .hint(format!("use `git revert {}` instead", made.short())))
        }
    }
}
