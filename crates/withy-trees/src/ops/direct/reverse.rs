//! Undoing a direct job's work in its source, and redoing it.
//!
//! Everything is first planned and copied aside, and the source is saved. Then the plan goes into
//! the journal, and from there it only rolls forward: each step is idempotent.

use withy_git::Git;
use withy_os::LogFailure;
use withy_store::{EventKind, TreeRecord};

use super::index;
use super::plan::{Route, plan_reversal, reversal_dir};
use super::reversal::Reversal;
use super::turn::{open_locked_source, save_pending_turn};
use crate::base::{Code, Context, Error, ErrorKind, Lease, Result, crash, files, journal};
use crate::inspect;
use crate::inspect::direct::turn_log::{Turn, TurnLog};
use crate::isolation::backup::{self, Direction};
use crate::ops::landing::{Applied, Landing, LandingMode};
use crate::snapshot::{self, Ignored, Reason};
use crate::tree::{self, SourceCheckout, no_tree_error, require_no_quarantine};

pub(crate) fn undo(cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<Landing> {
    let name = &record.name;
    let undone = reverse(cx, lease, record, true);
    undone
        .map_err(|error| error.during(format_args!("{name} was not undone")))?
        .ok_or_else(|| Error::failed(Code::NothingToUndo, format!("{name} has no work to undo")))
}

/// Redoes a direct job's work if it was undone. Otherwise the work is in the source already.
pub(crate) fn redo(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    mode: &LandingMode,
) -> Result<Applied> {
    if *mode != LandingMode::Uncommitted {
        return Err(no_tree_error(record));
    }
    let name = &record.name;
    let redone = reverse(cx, lease, record, false);
    let landing = redone.map_err(|error| error.during(format_args!("{name} was not applied")))?;
    let note = || format!("{name} has worked in {} itself", record.source.display());
    Ok(Applied { notes: landing.is_none().then(note).into_iter().collect(), landing })
}

/// Undoes or redoes the job's work. Returns `None` if there is nothing to do.
fn reverse(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    is_undo: bool,
) -> Result<Option<Landing>> {
    require_no_quarantine(record)?;
    let source = open_locked_source(cx, lease, record)?;
    tree::require_no_direct_job(&cx.store, record)?;
    save_pending_turn(cx, lease, record, &source)?;
    let turn_log = TurnLog::read(&cx.home, &record.id)?;
    let Some(route) = Route::new(&turn_log, is_undo) else { return Ok(None) };
    let prepare = || {
        let (reversal, mut notes) = plan_reversal(cx, record, &source, &route)?;
        let views: Vec<_> = turn_log.undoable().iter().map(Turn::views).collect();
        let files = inspect::direct::diff_of_steps(&cx.home, record, &source, &views)?.stat()?;
        if is_undo && turn_log.undo_from > 0 {
            notes.push("the work of its earlier turns stays: you have built on it".into());
        }
        snapshot::take_of_source(cx, lease, Reason::Undo, Ignored::SaveIfFitting)?;
        journal::begin(&cx.store, lease, &reversal)?;
        Ok((reversal, Landing { files, commit: None, notes }))
    };
    let (reversal, mut landing) = prepare().inspect_err(|_: &Error| {
        files::remove_dir_all(&reversal_dir(&cx.home, &record.id))
            .or_warn("cannot delete the files of a refused undo");
    })?;
    crash::point("reverse.intent");
    let notes = perform_reversal(cx, lease, record, source, &reversal).map_err(|error| {
        error
            .with_code(Code::Unfinished)
            .with_kind(ErrorKind::Failed)
            .hint("any later withy command will finish this")
    })?;
    landing.notes.extend(notes);
    Ok(Some(landing))
}

pub(crate) fn recover_reversal(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    reversal: &Reversal,
) -> Result<()> {
    tree::require_no_direct_job(&cx.store, record)?;
    perform_reversal(cx, lease, record, open_locked_source(cx, lease, record)?, reversal).map(drop)
}

/// Carries out a planned reversal. Returns notes on the files that it left alone.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id, is_undo = reversal.is_undo))]
fn perform_reversal(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    source: SourceCheckout,
    reversal: &Reversal,
) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    let source = SourceCheckout { git: source.git.uncancellable(), ..source };
    let saved_dir = reversal_dir(&cx.home, &record.id);
    let event = if move_refs(&source.git, reversal)? {
        crash::point("reverse.head");
        if !reversal.index.is_empty() {
            index::switch(&cx.home, &source, &reversal.index, &saved_dir)?;
        }
        crash::point("reverse.index");
        notes = reversal.files.perform(&source.dir)?;
        reversal.operation.perform(&source.git_data.open()?)?;
        // The refresh only helps speed, and an editor may hold the lock for a moment.
        source.git.refresh_index().or_debug("cannot refresh the index");
        let turn_log = TurnLog::read(&cx.home, &record.id)?;
        notes.extend(reverse_losses(cx, record, &source, &turn_log, reversal)?);
        crash::point("reverse.repository");
        TurnLog { is_undone: reversal.is_undo, ..turn_log }.write(&cx.home, &record.id)?;
        if reversal.is_undo { "its work was undone" } else { "its work was applied again" }
    } else {
        reversal.files.abandon(&source.dir)?;
        "interrupted, and abandoned because HEAD has moved since"
    };
    crash::point("reverse.switched");
    let event = notes.iter().fold(event.to_owned(), |event, note| format!("{event}; {note}"));
    journal::finish(&cx.store, lease, || {
        Ok(cx.store.add_event(&record.id, EventKind::Reversed, &event)?)
    })?;
    files::remove_dir_all(&saved_dir).map(|()| notes)
}

/// Reverses what the turns did to the rest of the repository. Returns notes on that.
fn reverse_losses(
    cx: &Context,
    record: &TreeRecord,
    source: &SourceCheckout,
    turn_log: &TurnLog,
    reversal: &Reversal,
) -> Result<Vec<String>> {
    let mut turns = Vec::from_iter(turn_log.undoable());
    let direction = if reversal.is_undo { Direction::Undo } else { Direction::Redo };
    if direction == Direction::Undo {
        turns.reverse();
    }
    let mut notes = Vec::new();
    for Turn { before, .. } in turns {
        let scope = (direction, turn_log.branch());
        notes.extend(backup::reverse(&cx.home, record, &source.git, &before.snapshot, scope)?);
    }
    Ok(notes)
}

/// Moves the branch and HEAD. Returns false if the user has moved HEAD since a crash, in which case
/// the reversal must stop.
fn move_refs(git: &Git, reversal: &Reversal) -> Result<bool> {
    let reason = if reversal.is_undo { "withy apply --undo" } else { "withy apply" };
    let [from, to] = &reversal.heads;
    let now = git.head()?;
    let tips = reversal.branch.iter().flat_map(|(_, change)| [&change.from, &change.to]);
    if ![&from.branch, &to.branch].contains(&&now.branch)
        || !tips.chain([&from.commit, &to.commit]).any(|commit| *commit == now.commit)
    {
        return Ok(false);
    }
    if let Some((name, change)) = &reversal.branch
        && git.tip(name)? == change.from
    {
        git.move_ref(name, change.from.as_ref(), change.to.as_ref(), reason)?;
        crash::point("reverse.branch");
    }
    let now = git.head()?;
    match &to.branch {
        _ if now == *to => {}
        Some(branch) => git.point_head_at(branch)?,
        None => git.move_ref(b"HEAD", now.commit.as_ref(), to.commit.as_ref(), reason)?,
    }
    Ok(true)
}
