//! The diff of a stretch of a tree's history: all of it, one turn, or the time since a snapshot.
//!
//! It needs no lease, and reads a removed tree from its snapshot.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use withy_git::{FileStat, Git};
use withy_os::LogFailure;
use withy_store::{Id, JobStatus, TreeRecord, TurnRecord};

use super::kind::operations;
use super::sync::TreeRevision;
use crate::base::{Code, Context, Error, Home, IoContext, Result, Verb, files, hint};
use crate::inspect::direct::turn_log::TurnLog;
use crate::inspect::{self, Bound, Diff, INSPECT_TIMEOUT, TurnBounds};
use crate::snapshot::{self, Reason};

/// The stretch of a tree's history that a diff covers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Span {
    /// From its base to now.
    #[default]
    All,
    /// One turn of its job, counted from 1.
    Turn(u32),
    /// From this snapshot to now.
    Since(Id),
}

/// Where a tree's content is found, at the start or the end of a turn.
#[derive(Debug, Clone, Copy)]
pub enum TurnContent<'a> {
    /// It is exactly the base.
    Base,
    WorkingFiles,
    Snapshot(&'a Id),
    /// It is on a host.
    Revision(&'a TreeRevision),
}

/// Fetches the diff of a tree whose newest work is on a host, or else returns `None`.
pub(crate) type Elsewhere<'a> = &'a dyn Fn() -> Result<Option<Diff>>;

/// The size of a tree's work at its removal, in `removed.json`.
#[derive(Debug, Serialize, Deserialize)]
struct RemovedWork {
    snapshot: Id,
    files: Vec<FileStat>,
}

/// Records the content with which the turn `number` of a tree's job starts.
pub(crate) fn record_turn_start(
    cx: &Context,
    record: &TreeRecord,
    number: u32,
    content: TurnContent<'_>,
) -> Result<()> {
    let start = Some(bound(cx, record, content)?);
    TurnBounds { start, end: None }.write(&cx.home, &record.id, number)
}

/// Records the content with which the turn `number` has ended.
pub(crate) fn record_turn_end(
    cx: &Context,
    record: &TreeRecord,
    number: u32,
    content: TurnContent<'_>,
) -> Result<()> {
    let end = Some(bound(cx, record, content)?);
    let bounds = TurnBounds { end, ..TurnBounds::read(&cx.home, &record.id, number) };
    bounds.write(&cx.home, &record.id, number)
}

fn bound(cx: &Context, record: &TreeRecord, content: TurnContent<'_>) -> Result<Bound> {
    match content {
        TurnContent::Base => Ok(Bound::Git(record.base.clone())),
        TurnContent::WorkingFiles => Bound::of_tree(&cx.home, &cx.git, record),
        TurnContent::Snapshot(id) => Ok(Bound::Snapshot(id.clone())),
        TurnContent::Revision(revision) => {
            Bound::of_files(&cx.home, &cx.git, record, revision.files(), &revision.base)
        }
    }
}

/// Returns what a tree has changed in `span`, without writing to it or to its repository.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn review(
    cx: &Context,
    record: &TreeRecord,
    span: &Span,
    elsewhere: Elsewhere<'_>,
) -> Result<Diff> {
    match span {
        Span::All if record.state.is_gone() => diff_of_removed(&cx.home, &cx.git, record)
            .map_err(|error| error.during(format_args!("{} has no diff to show", record.name))),
        Span::All => {
            elsewhere()?.map_or_else(|| operations(record).diff(&cx.home, &cx.git, record), Ok)
        }
        Span::Turn(number) => diff_of_turn(cx, record, *number, elsewhere),
        Span::Since(id) => {
            let Some(snapshot) = snapshot::find(&cx.home, &record.id, id)? else {
                let message = format!("{} has no snapshot {id}", record.name);
                return Err(Error::usage(Code::UnknownSnapshot, message)
                    .hint(hint![Verb::Snapshots.on(record.handle()), " lists its snapshots"]));
            };
            let then = inspect::diff_of_snapshot(&cx.home, &cx.git, record, &snapshot)?;
            Ok(newest(cx, record, elsewhere)?.since(then))
        }
    }
}

/// Returns the size of a removed tree's work. It is measured once, and outlasts the snapshot.
pub(crate) fn stat_of_removed(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
) -> Option<Vec<FileStat>> {
    let (true, Some(snapshot)) = (record.state.is_gone(), record.removal.clone()) else {
        return None;
    };
    let path = home.data(&record.id).join("removed.json");
    let known = files::read_json::<RemovedWork>(&path).or_debug("cannot read a diffstat").flatten();
    if let Some(known) = known.filter(|known| known.snapshot == snapshot) {
        return Some(known.files);
    }
    let diff = diff_of_removed(home, &git.within(INSPECT_TIMEOUT), record);
    let files = diff.and_then(|diff| diff.stat()).or_debug("cannot measure a removed tree")?;
    let work = RemovedWork { snapshot, files };
    // Without the lease, this must not create the directory of a tree that is being forgotten.
    let write = || withy_os::file::write(&path, serde_json::to_vec(&work)?);
    write().at("write", &path).or_debug("cannot keep a diffstat");
    Some(work.files)
}

fn diff_of_removed(home: &Home, git: &Git, record: &TreeRecord) -> Result<Diff> {
    let snapshot = snapshot::removal_snapshot(home, record)?;
    if TurnLog::exists(home, &record.id) {
        let turns = TurnLog::read(home, &record.id)?.turns;
        return inspect::direct::diff_of_turns(home, record, git, &turns);
    }
    inspect::diff_of_snapshot(home, git, record, &snapshot)
}

/// Returns a diff that results in all the files that a tree has now, or had at its removal.
fn newest(cx: &Context, record: &TreeRecord, elsewhere: Elsewhere<'_>) -> Result<Diff> {
    if record.state.is_gone() {
        let snapshot = snapshot::removal_snapshot(&cx.home, record)
            .map_err(|error| error.during(format_args!("{} has no diff to show", record.name)))?;
        return inspect::diff_of_snapshot(&cx.home, &cx.git, record, &snapshot);
    }
    elsewhere()?.map_or_else(|| operations(record).capture(&cx.home, &cx.git, record), Ok)
}

fn diff_of_turn(
    cx: &Context,
    record: &TreeRecord,
    number: u32,
    elsewhere: Elsewhere<'_>,
) -> Result<Diff> {
    let turns = cx.store.turns::<IgnoredAny>(&record.id)?;
    let Some(turn) = turns.iter().find(|turn| turn.number == number) else {
        return Err(no_such_turn(record, number, turns.len()));
    };
    let next = turns.iter().find(|next| next.number > number);
    let diff = || {
        if record.state.is_gone() && snapshot::latest(&cx.home, &record.id)?.is_none() {
            snapshot::removal_snapshot(&cx.home, record)?;
        }
        let bounds = TurnBounds::read(&cx.home, &record.id, number);
        let start = bounds.start.ok_or_else(|| not_recorded(record))?;
        // A direct job's log also tells what the turn has committed and staged.
        let mut logged = TurnLog::read(&cx.home, &record.id)?.turns;
        logged.retain(|turn| matches!(&start, Bound::Snapshot(id) if *id == turn.before.snapshot));
        if !logged.is_empty() {
            return inspect::direct::diff_of_turns(&cx.home, record, &cx.git, &logged);
        }
        let is_running = next.is_none()
            && turn.status != JobStatus::Lost
            && cx.store.unfinished_jobs()?.contains(&record.id);
        let end = match &bounds.end {
            Some(end) => diff_to(cx, record, end)?,
            None if is_running => newest(cx, record, elsewhere)?,
            None => first_after(cx, record, turn, next, elsewhere)?,
        };
        Ok(end.since(diff_to(cx, record, &start)?))
    };
    diff().map_err(|error: Error| {
        error.during(format_args!("turn {number} of {} cannot be shown", record.name))
    })
}

/// Returns a diff that results in the first content on record after `turn`, whose own end is not.
fn first_after(
    cx: &Context,
    record: &TreeRecord,
    turn: &TurnRecord<IgnoredAny>,
    next: Option<&TurnRecord<IgnoredAny>>,
    elsewhere: Elsewhere<'_>,
) -> Result<Diff> {
    let next_start = next.map(|next| {
        let start = TurnBounds::read(&cx.home, &record.id, next.number).start;
        start.ok_or_else(|| not_recorded(record))
    });
    let next_start = next_start.transpose()?;
    // Only a manual snapshot can be from the middle of a turn.
    let saved = snapshot::list_readable(&cx.home, &record.id)?.0.into_iter().find(|snapshot| {
        !matches!(snapshot.reason, Reason::Manual | Reason::Start)
            && turn.started_at < snapshot.created_at
            && next.is_none_or(|next| snapshot.created_at < next.started_at)
    });
    let mut diff = match saved.map(|snapshot| Bound::Snapshot(snapshot.id)).or(next_start) {
        Some(bound) => diff_to(cx, record, &bound)?,
        None => newest(cx, record, elsewhere)?,
    };
    diff.notes.push("the end of this turn was not saved, so this may include later edits".into());
    Ok(diff)
}

fn diff_to(cx: &Context, record: &TreeRecord, bound: &Bound) -> Result<Diff> {
    match bound {
        Bound::Git(content) => inspect::diff_to_bound(&cx.home, &cx.git, record, content),
        Bound::Snapshot(id) => {
            let expired =
                || Error::failed(Code::NoSnapshot, format!("its snapshot {id} has expired"));
            let snapshot = snapshot::find(&cx.home, &record.id, id)?.ok_or_else(expired)?;
            inspect::diff_of_snapshot(&cx.home, &cx.git, record, &snapshot)
        }
    }
}

fn no_such_turn(record: &TreeRecord, number: u32, count: usize) -> Error {
    let has = match count {
        0 => "it has had none".into(),
        1 => "it has had only turn 1".into(),
        _ => format!("it has had turns 1 to {count}"),
    };
    Error::usage(Code::UnknownTurn, format!("{} has no turn {number}: {has}", record.name))
}

fn not_recorded(record: &TreeRecord) -> Error {
    Error::failed(Code::NoSnapshot, "its changes were not recorded")
        .note(
            "It never started, ran under an earlier release, or came back from its host together \
             with another turn.",
        )
        .hint(hint![Verb::Snapshots.on(record.handle()), " lists what a diff can start from"])
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::RemovedWork>("trees/removed-work");
    }
}
