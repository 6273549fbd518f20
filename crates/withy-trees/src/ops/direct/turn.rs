//! The start and the end of a direct job's turn, and keeping others out of the source in between.
//!
//! A turn stays in the journal while it runs, so if its runner dies, the next command records its
//! end.

use std::collections::BTreeSet;

use jiff::Timestamp;
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Kind, Stat, Time};
use withy_store::{EventKind, TreeRecord, TreeState};

use super::nested::NestedWorktrees;
use super::unsaved::{AcceptedLoss, Unsaved};
use crate::base::locks::lock_source;
use crate::base::{
    Code, Context, Error, Home, IoContext, Lease, Result, ancestors, crash, format_paths, journal,
};
use crate::inspect::direct::turn_log::{
    self, Boundary, GitState, LateChanges, Turn, TurnLog, UnsavedEnd,
};
use crate::inspect::direct::{Baseline, ChangeSet};
use crate::isolation::backup::{self, Purpose};
use crate::snapshot::{self, Ignored, Listing, ObjectStore, Reason, Snapshot};
use crate::tree::record_file::write_record_file;
use crate::tree::{self, SourceCheckout, TurnIntent, base_pin};

/// The end of a direct job's turn.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct EndedTurn {
    /// The snapshot of the source, or `None` if no turn was open.
    pub snapshot: Option<Snapshot>,
    /// Notes for the user.
    pub notes: Vec<String>,
}

/// Saves the source before a turn of a direct job, and returns notes for the user. Before the
/// first turn, the source must still match `baseline`.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn begin_turn(
    cx: &Context,
    lease: &Lease,
    baseline: Option<Baseline>,
) -> Result<Vec<String>> {
    let record = cx.record(lease.id())?;
    let is_first = record.state == TreeState::Pending;
    let require_unchanged = |now| {
        if is_first && baseline != Some(now) {
            return Err(changed_since_launch(&record));
        }
        Ok(())
    };
    let source = open_locked_source(cx, lease, &record)?;
    tree::require_no_direct_job(&cx.store, &record)?;
    save_pending_turn(cx, lease, &record, &source)?;
    if is_first {
        let inspection = source.checkout().inspect(&cx.home)?;
        require_unchanged(Baseline::of(&inspection, &source.dir)?)?;
        if inspection.status.head.commit.as_ref() != Some(&record.base) {
            return Err(changed_since_launch(&record));
        }
        write_record_file(&cx.home, &record, None)?;
        source.git.pin(&base_pin(&record.id), &record.base)?;
        snapshot::set_stat_cache(
            &cx.home,
            &record.id,
            Some(snapshot::record_source_stat_cache(&cx.home, &source, &inspection, &record.base)?),
        )?;
    }
    let (snapshot, mut start) = save_boundary(cx, lease, &record, &source, Reason::Start)?;
    require_unchanged(start.baseline)?;
    let unsaved = Unsaved::new(cx, &record, &snapshot.dropped)?;
    unsaved.require_accepted(&AcceptedLoss::read(&cx.home, &record.id)?, &record.source)?;
    let contents = unsaved.backup_contents();
    let backup = backup::make(cx, &record, &source.git, (&snapshot.id, Purpose::Turn), contents)?;
    start.tip = start.view.head.branch.as_ref().and(start.view.head.commit.clone());

    let mut turn_log = TurnLog::read(&cx.home, &record.id)?;
    let mut notes = Vec::new();
    let git = turn_log::with_own_objects(&source.git, &record, &cx.home)?;
    if std::mem::take(&mut turn_log.is_undone) {
        turn_log.turns.truncate(turn_log.undo_from);
    } else if is_built_on(&git, turn_log.undoable(), &start.view)? {
        turn_log.undo_from = turn_log.turns.len();
        notes.push("you have built on its earlier turns, so an undo stops at this one".into());
    }
    let unsaved = unsaved.named(&AcceptedLoss::default());
    if !unsaved.is_empty() {
        let paths = format_paths(unsaved.iter().map(|(path, _)| path));
        notes.push(format!("as you have accepted, no undo covers {paths}"));
    }
    turn_log.open = Some(start);
    turn_log.write(&cx.home, &record.id)?;
    crash::point("direct.noted");
    cx.store.transaction(|| {
        journal::write(&cx.store, &record.id, &TurnIntent {})?;
        tree::assign_ports(&cx.store, &record.id)?;
        Ok::<_, Error>(cx.store.set_tree_state(&record.id, TreeState::Ready)?)
    })?;
    crash::point("direct.begun");
    backup.commit()?;
    Ok(notes)
}

/// Saves the source after a turn of a direct job, unless no turn is open.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn end_turn(cx: &Context, lease: &Lease) -> Result<EndedTurn> {
    let record = cx.record(lease.id())?;
    let ended = try_end_turn(cx, lease, &record);
    let ended = ended.map_err(|error| record_unsaved_end(cx, &record, error));
    cx.store.clear_intent(&record.id)?;
    ended
}

fn try_end_turn(cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<EndedTurn> {
    let mut turn_log = TurnLog::read(&cx.home, &record.id)?;
    if turn_log.open.is_none() {
        // A check may have been running.
        let (_, notes) = repair_repository(cx, record, &cx.git_for(lease))?;
        return Ok(EndedTurn { snapshot: None, notes });
    }
    // Record the time first, so that a retry can tell later edits from the job's.
    let earlier = turn_log.unsaved_end.as_ref().map(|end| end.at);
    turn_log.unsaved_end.get_or_insert(UnsavedEnd { at: Timestamp::now(), cause: None });
    turn_log.write(&cx.home, &record.id)?;
    crash::point("direct.ending");
    let (git, notes) = repair_repository(cx, record, &cx.git_for(lease))?;
    let mut ended = save_end(cx, lease, record, &SourceCheckout::open(record, &git)?, earlier)?;
    ended.notes.extend(notes);
    Ok(ended)
}

/// Records `error` as the reason why the end of a turn is unsaved, and returns it.
fn record_unsaved_end(cx: &Context, record: &TreeRecord, error: Error) -> Error {
    let note = || {
        cx.store.add_event(&record.id, EventKind::Unsaved, &error.message)?;
        let mut turn_log = TurnLog::read(&cx.home, &record.id)?;
        turn_log.unsaved_end.iter_mut().for_each(|end| end.cause = Some(error.message.clone()));
        turn_log.write(&cx.home, &record.id)
    };
    match note() {
        Ok(()) => error,
        Err(cause) => error.note(cause),
    }
}

/// Returns why the last turn of a direct job is unsaved, if it ended without being saved.
pub(crate) fn unsaved_turn(home: &Home, record: &TreeRecord) -> Result<Option<String>> {
    let end = TurnLog::read(home, &record.id)?.unsaved_end;
    Ok(end.map(|end| end.cause.unwrap_or_else(|| "saving the source was interrupted".into())))
}

pub(crate) fn recover_turn(cx: &Context, lease: &Lease) -> Result<()> {
    // A dying runner releases the lease before anyone has looked for its processes. Only after
    // the job has ended does the tree's state say whether they are gone.
    let has_ended = !cx.store.unfinished_jobs()?.contains(lease.id());
    if has_ended && cx.record(lease.id())?.state != TreeState::Quarantined {
        // This clears the intent even on failure, so the failure is reported once and blocks
        // nothing.
        end_turn(cx, lease)?;
    }
    Ok(())
}

/// Locks the source against landings, and repairs its repository from the backup, if one is left.
/// Returns `git` with that lock, and notes for the user.
pub(super) fn repair_repository(
    cx: &Context,
    record: &TreeRecord,
    git: &Git,
) -> Result<(Git, Vec<String>)> {
    let git = lock_source(&cx.home, git, &record.source)?;
    let notes = backup::finish(cx, record, &git);
    Ok((git, notes.map_err(|error| error.during("the repository could not be repaired"))?))
}

/// Opens the source, and locks it against landings. A repair that has failed is tried again first.
pub(super) fn open_locked_source(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
) -> Result<SourceCheckout> {
    SourceCheckout::open(record, &repair_repository(cx, record, &cx.git_for(lease))?.0)
}

/// Saves the end of an earlier turn, if that is still unsaved.
pub(super) fn save_pending_turn(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    source: &SourceCheckout,
) -> Result<()> {
    let ended_at = TurnLog::read(&cx.home, &record.id)?.unsaved_end.map(|end| end.at);
    save_end(cx, lease, record, source, ended_at).map(drop)
}

/// Saves the source as the end of the open turn. `ended_at` is set if the turn ended some time
/// ago.
fn save_end(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    source: &SourceCheckout,
    ended_at: Option<Timestamp>,
) -> Result<EndedTurn> {
    let mut turn_log = TurnLog::read(&cx.home, &record.id)?;
    let branch = turn_log.branch().cloned();
    let Some(before) = turn_log.open.take() else { return Ok(EndedTurn::default()) };
    let (snapshot, mut after) = save_boundary(cx, lease, record, source, Reason::Turn)?;
    after.tip = branch.map(|branch| source.git.tip(&branch)).transpose()?.flatten();
    let changed = changed_files(cx, record, source, &before, &snapshot)?;
    // Git fails on a path that leads through a link.
    let is_outermost = |path: &&Bytes| !ancestors(path).skip(1).any(|up| changed.contains(up));
    let ignored = source.git.ignored(changed.iter().filter(is_outermost))?;
    if let Some(end) = ended_at {
        after.late = changed_after(end, source, &changed)?;
        after.late.has_head_moved &= before.view.head != after.view.head;
    }
    turn_log.turns.push(Turn { before, after });
    turn_log.unsaved_end = None;
    turn_log.write(&cx.home, &record.id)?;
    crash::point("direct.ended");

    let ignored: BTreeSet<_> = ignored.iter().collect();
    let note = (!ignored.is_empty())
        .then(|| format!("it has changed ignored files: {}", format_paths(ignored)));
    Ok(EndedTurn { snapshot: Some(snapshot), notes: Vec::from_iter(note) })
}

/// Returns the files that differ between the `start` and `end` of a turn, except in nested
/// worktrees.
fn changed_files(
    cx: &Context,
    record: &TreeRecord,
    source: &SourceCheckout,
    start: &Boundary,
    end: &Snapshot,
) -> Result<BTreeSet<Bytes>> {
    let Some(start) = snapshot::find(&cx.home, &record.id, &start.snapshot)? else {
        return Ok(BTreeSet::new());
    };
    let object_store = ObjectStore::open(&cx.home)?;
    let list = |snapshot| {
        Listing::of_files(&snapshot::read_manifest(snapshot, &object_store)?, &object_store)
    };
    let from = list(&start)?;
    let to = list(end)?;
    let others = NestedWorktrees::find(cx, source, [&from, &to])?;
    let mut sum = ChangeSet::default();
    sum.add_step(&from.entries, &to.entries, |path| others.containing(path).is_none());
    sum.0.retain(|_, it| it.from.iter().chain(&it.to).any(|side| side.kind() != Kind::Dir));
    Ok(sum.0.into_keys().collect())
}

fn save_boundary(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    source: &SourceCheckout,
    reason: Reason,
) -> Result<(Snapshot, Boundary)> {
    let snapshot = snapshot::take_of_source(cx, lease, reason, Ignored::SaveIfFitting);
    let snapshot = snapshot.map_err(|error| error.during("the source could not be saved"))?;
    let inspection = source.checkout().inspect(&cx.home)?;
    let boundary = Boundary {
        snapshot: snapshot.id.clone(),
        baseline: Baseline::of(&inspection, &source.dir)?,
        view: GitState::of(&inspection, record, &cx.home)?,
        tip: None,
        late: LateChanges::default(),
    };
    Ok((snapshot, boundary))
}

/// Returns which of the `changed` files were modified after `end`, and whether HEAD moved after it.
fn changed_after(
    end: Timestamp,
    source: &SourceCheckout,
    changed: &BTreeSet<Bytes>,
) -> Result<LateChanges> {
    let end = Time { seconds: end.as_second(), nanos: end.subsec_nanosecond().unsigned_abs() };
    // Reading a file that its owner may not read changes its ctime.
    let is_newer =
        |stat: Stat| end < if stat.mode & 0o400 == 0 { stat.modified } else { stat.changed };
    let mut late = LateChanges::default();
    for path in changed {
        if source.dir.stat_path(path).at("read", path.as_path())?.is_some_and(is_newer) {
            late.files.insert(path.clone());
        }
    }
    let log = source.git_data.stat_head_reflog()?;
    // Without a reflog file, there is no evidence that it was the job that moved HEAD.
    late.has_head_moved = log.is_none_or(|log| end < log.modified);
    Ok(late)
}

/// Returns whether the user has built on `turns`: HEAD has moved, or a file that they changed has
/// been edited or staged.
fn is_built_on(git: &Git, turns: &[Turn], now: &GitState) -> Result<bool> {
    let Some(last) = turns.last().map(|turn| &turn.after.view) else { return Ok(false) };
    let has_head_moved = turns.iter().any(|turn| turn.after.late.has_head_moved);
    let paths = |steps: &[[&GitState; 2]]| {
        let trees: [fn(&GitState) -> &Oid; 2] = [|view| &view.staged, |view| &view.working];
        let [staged, working] = trees.map(|tree| turn_log::sum(git, steps, tree));
        Ok::<BTreeSet<_>, Error>(staged?.0.into_keys().chain(working?.0.into_keys()).collect())
    };
    let turns: Vec<_> = turns.iter().map(Turn::views).collect();
    Ok(has_head_moved
        || last.head != now.head
        || !paths(&[[last, now]])?.is_disjoint(&paths(&turns)?))
}

fn changed_since_launch(record: &TreeRecord) -> Error {
    let source = record.source.display();
    Error::failed(
        Code::SourceChanged,
        format!("{source} has changed since the launch, so nothing ran"),
    )
    .hint("look at it, and launch the job again")
}
