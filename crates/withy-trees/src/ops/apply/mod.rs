//! Applying a tree's work to its source, and recovering an interrupted apply.

mod commit;
mod merge;
mod pre_commit;
mod side;
mod undo;

use std::slice;

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::landing::{
    Applied, CommitPlan, History, LandingMode, Layer, LockedCheckout, Plan, finished_work,
    load_landings, lock_source_checkout, no_commits, objects, release_landing, release_unrecorded,
    save_both_sides, save_hook_edits, swap_for, take_files,
};
use super::open_merge;
use super::swap::{Side, Skipped};
use crate::base::journal::{self, Intent};
use crate::base::{Code, Context, Error, ErrorKind, Home, Lease, Result, crash};
use crate::inspect::{Expected, Selection};
use crate::tree::{Base, Owned};
use merge::Merger;

pub(crate) use merge::source_state;
pub(crate) use side::commit_merge_side;
pub(crate) use undo::{UndoIntent, base_without, recover_undo, require_movable_base, undo_apply};

/// An apply in the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ApplyIntent(pub(crate) Plan);

impl Intent for ApplyIntent {
    const OPERATION: &str = "apply";
}

/// Applies a tree's new work to its source, either completely or not at all. With `paths`, that is
/// only the files that they select.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn apply_tree(
    cx: &Context,
    lease: &Lease,
    mode: &LandingMode,
    paths: &[Bytes],
    expected: &Expected,
) -> Result<Applied> {
    open_merge::refresh_merge(cx, lease)?;
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let record = &owned.record;
    let not_applied = |error: Error| error.during(format_args!("{} was not applied", record.name));
    let locked = lock_source_checkout(cx, lease, record).map_err(not_applied)?;
    let (plan, notes) =
        prepare_plan(cx, &owned, &locked, mode, paths, expected).map_err(not_applied)?;
    let Some(mut plan) = plan else { return Ok(Applied { landing: None, notes }) };

    journal::begin(&cx.store, lease, &ApplyIntent(plan.clone()))?;
    crash::point("apply.intent");
    let mut skipped = Skipped::default();
    let swap = swap_for(&cx.home, record, &plan, &locked);
    let attempt = swap.switch_to(Side::After).and_then(|left_alone| {
        skipped = left_alone;
        confirm_and_commit(&cx.home, record, &locked, &plan, mode)
    });
    // A commit counts even if git was stopped afterwards, in a later hook.
    match (attempt, find_commit(&locked, &plan)?) {
        (Err(error), None) => {
            let error = roll_back_after(cx, lease, record, &locked, &plan, skipped, error);
            return Err(not_applied(error));
        }
        (_, commit) => record_landing(cx, lease, record, &locked, &mut plan, commit)?,
    }
    Ok(Applied { landing: Some(plan.landing(&locked.git.uncancellable())?), notes })
}

/// Plans the apply, and saves everything needed to carry it out or undo it.
#[tracing::instrument(level = "debug", skip_all)]
fn prepare_plan(
    cx: &Context,
    owned: &Owned,
    locked: &LockedCheckout,
    mode: &LandingMode,
    paths: &[Bytes],
    expected: &Expected,
) -> Result<(Option<Plan>, Vec<String>)> {
    let record = &owned.record;
    locked.ensure_no_git_operation()?;
    if *mode != LandingMode::Uncommitted {
        locked.require_unlocked_index()?;
    }
    let earlier = load_landings(cx, &locked.git, record)?;
    release_unrecorded(&cx.home, &locked.git, record, &earlier)?;
    let mut work = finished_work(cx, owned, &locked.git, expected)?;
    let only = if paths.is_empty() { None } else { Some(Selection::new(paths, &work.files()?)) };
    let base = Base::read(&locked.git, &record.base)?;
    let source = source_state(&cx.home, &base, locked, &earlier)?;
    let history = History {
        home: &cx.home,
        git: &locked.git,
        record,
        base,
        tip: work.head.as_ref(),
        landings: &earlier,
        source: &source.head,
    };
    if !work.too_large.is_empty() {
        // An earlier apply may have landed such a file while it was small. Do not delete it.
        let origin = history.origin(source.head.commit.as_ref().ok_or_else(no_commits)?)?;
        let landed = history.landed(&origin, Layer::Working(&source.working))?;
        let is_left_out = |path: &_| work.too_large.contains(path);
        work.result = take_files(&cx.home, &locked.git, &work.result, &landed, is_left_out)?;
    }
    let merger =
        Merger { history: &history, locked, work: &work, only: only.as_ref(), source: &source };
    let (planned, withheld) = merger.plan(mode)?;
    let notes = work.notes.iter().cloned().chain(withheld);
    let Some((plan, changes)) = planned else { return Ok((None, notes.collect())) };

    let kept = save_both_sides(&cx.home, record, locked, &plan, &changes).and_then(|note| {
        // The copies must be of the same files that were merged.
        let is_same = source_state(&cx.home, &history.base, locked, &earlier)? == source;
        is_same.then_some(note).ok_or_else(changed_meanwhile)
    });
    if kept.is_err() {
        release_landing(&cx.home, &locked.git, record, &plan.id)?;
    }
    kept.map(|note| (Some(plan), notes.chain(note).collect()))
}

fn confirm_and_commit(
    home: &Home,
    record: &TreeRecord,
    locked: &LockedCheckout,
    plan: &Plan,
    mode: &LandingMode,
) -> Result<()> {
    crash::point("apply.switched");
    let swap = swap_for(home, record, plan, locked);
    if !swap.differing_from(Side::After)?.is_empty() || locked.git.head()? != plan.head {
        return Err(changed_meanwhile());
    }
    let (Some(commit), LandingMode::Commit(message) | LandingMode::Merge(message, _)) =
        (&plan.commit, mode)
    else {
        return Ok(());
    };
    commit::make(home, record, locked, plan, commit, message)?;
    crash::point("apply.committed");
    Ok(())
}

#[tracing::instrument(level = "debug", skip_all, fields(landing = %plan.id))]
fn record_landing(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    locked: &LockedCheckout,
    plan: &mut Plan,
    made: Option<Oid>,
) -> Result<()> {
    let git = locked.git.uncancellable();
    abandon_merge(locked, plan)?;
    // A hook may have run `git gc`.
    objects::restore(&cx.home, &git, record, slice::from_ref(plan))?;
    if made.is_none() {
        plan.commit = None;
    }
    if let (Some(commit), Some(made)) = (&plan.commit, &made) {
        save_hook_edits(&cx.home, record, locked, plan, &commit.tree, made)
            .or_warn("cannot save the hooks' edits for an undo");
    }
    if let (Some(commit), Some(made)) = (&mut plan.commit, made) {
        // A hook, such as a formatter, may have staged more.
        let with_hooks = git.merge_trees(&commit.tree, &plan.index.after, &git.tree_of(&made)?)?;
        objects::pin(&git, record, &plan.id, "commit", &made)?;
        commit.made = Some(made);
        if let withy_git::Merge::Clean(index) = with_hooks
            && index != plan.index.after
        {
            plan.index.after = index;
            objects::keep(&cx.home, &git, record, plan)?;
        }
        locked.move_index(&plan.index.before, &plan.index.after).map_err(|error| {
            error
                .during("the commit was made, but the source's index is not up to date")
                .hint("any later withy command will finish this")
        })?;
        crash::point("apply.indexed");
    } else {
        plan.index.after = plan.index.before.clone();
    }
    journal::finish(&cx.store, lease, || Ok(cx.store.add_landing(&plan.id, &record.id, plan)?))
}

/// Rolls the source back after `error`, and returns that error with a note on the source's
/// state. `skipped` holds the files that the apply itself left alone.
fn roll_back_after(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    locked: &LockedCheckout,
    plan: &Plan,
    mut skipped: Skipped,
    mut error: Error,
) -> Error {
    let swap = swap_for(&cx.home, record, plan, locked);
    let aside = cx.home.data(&record.id).join("set-aside").join(plan.id.as_str());
    let is_commit_failure = matches!(error.code, Code::Commit);
    let put_back = || -> Result<Skipped> {
        // After a failed commit, any edit is a hook's edit of the work being rolled back.
        let edited = if is_commit_failure { swap.edited()? } else { Vec::new() };
        if !edited.is_empty() {
            skipped = swap.set_aside(&edited, &aside)?;
        }
        Ok(roll_back(cx, lease, record, locked, plan)?.after(skipped))
    };
    let left = put_back();
    if aside.exists() {
        error = error
            .note(format_args!("The hooks' versions of the files are in {}.", aside.display()));
    }
    match left {
        Ok(left) if !left.is_empty() => left.explain(error),
        Ok(_) if error.kind == ErrorKind::Refused => error,
        Ok(_) if is_commit_failure => error.note("The applied files are as they were."),
        Ok(_) => error.note("The source is as it was."),
        Err(second) => error
            .with_kind(ErrorKind::Failed)
            .note(format_args!("The source is not back as it was yet: {second}"))
            .hint("any later withy command will try again"),
    }
}

#[tracing::instrument(level = "debug", skip_all, fields(landing = %plan.id))]
fn roll_back(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    locked: &LockedCheckout,
    plan: &Plan,
) -> Result<Skipped> {
    abandon_merge(locked, plan)?;
    let left = swap_for(&cx.home, record, plan, locked).switch_to(Side::Before)?;
    crash::point("apply.rolled-back");
    journal::finish(&cx.store, lease, || Ok(()))?;
    release_landing(&cx.home, &locked.git, record, &plan.id).map(|()| left)
}

pub(crate) fn recover(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    mut plan: Plan,
) -> Result<()> {
    let locked = lock_source_checkout(cx, lease, record)?;
    let commit = find_commit(&locked, &plan)?;
    let swap = swap_for(&cx.home, record, &plan, &locked);
    swap.recover()?.record(&cx.store, &record.id, "an apply was interrupted")?;
    let has_arrived = swap.differing_from(Side::After)?.is_empty();
    // If HEAD has moved, the user has built on the files as they are.
    let stays = has_arrived && (plan.commit.is_none() || locked.git.head()? != plan.head);
    if commit.is_some() || stays {
        record_landing(cx, lease, record, &locked, &mut plan, commit)
    } else {
        let left = roll_back(cx, lease, record, &locked, &plan)?;
        left.record(&cx.store, &record.id, "an apply was interrupted and rolled back")
    }
}

fn changed_meanwhile() -> Error {
    Error::refused(Code::SourceBusy, "the source changed meanwhile").hint("apply again")
}

/// Returns the commit that `plan` made, if it made one and HEAD is still there. A hook may have
/// amended it, or added a commit of its own.
fn find_commit(locked: &LockedCheckout, plan: &Plan) -> Result<Option<Oid>> {
    let Some(CommitPlan { tree, .. }) = &plan.commit else { return Ok(None) };
    let git = locked.git.uncancellable();
    let Some(head) = git.resolve_commit("HEAD")? else { return Ok(None) };
    let old = plan.head_commit()?;
    if head == *old || !git.is_ancestor(old, &head)? {
        return Ok(None);
    }
    // A repository need not keep a reflog.
    let is_ours = git.last_reflog_message()?.starts_with(&commit::action(plan))
        || (git.tree_of(&head)? == *tree
            && git.resolve_commit(&format!("{head}^"))?.as_ref() == Some(old));
    Ok(is_ours.then_some(head))
}

fn abandon_merge(locked: &LockedCheckout, plan: &Plan) -> Result<()> {
    let Some(tip) = plan.merged_tip() else { return Ok(()) };
    locked.git_data.abandon_merge(tip)
}
