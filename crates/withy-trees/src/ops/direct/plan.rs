//! Planning the undo or redo of a direct job's work. The plan is refused if it would destroy anyone
//! else's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use withy_git::{Entry, Head, IndexRows, Oid};
use withy_os::raw::Bytes;
use withy_os::{Kind, split_path};
use withy_store::{Id, TreeRecord};

use super::nested::NestedWorktrees;
use super::reversal::Reversal;
use super::summary::beyond_diff;
use super::switch::Switch;
use crate::base::{
    Code, Context, Error, Flag, Home, IoContext, Result, Verb, ancestors, files, format_paths, hint,
};
use crate::inspect::direct::turn_log::{self, Boundary, TurnLog};
use crate::inspect::direct::{Change, ChangeSet};
use crate::ops::swap::require_no_writer;
use crate::snapshot::{self, Listing, ObjectStore, Version, backup};
use crate::tree::{OPERATION_FILES, SourceCheckout};

/// The steps that take the source through an undo or a redo.
#[derive(Debug)]
pub(crate) struct Route<'a> {
    pub(super) is_undo: bool,
    steps: Vec<[&'a Boundary; 2]>,
    ends: [&'a Boundary; 2],
    /// The branch whose tip the states record.
    pub(crate) branch: Option<&'a Bytes>,
}

/// The source as saved in one snapshot.
struct State {
    files: Listing,
    operation: Listing,
    index: IndexRows,
}

/// Plans a reversal, and saves all the files needed to carry it out. Also returns notes on what
/// it leaves alone.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn plan_reversal(
    cx: &Context,
    record: &TreeRecord,
    source: &SourceCheckout,
    route: &Route<'_>,
) -> Result<(Reversal, Vec<String>)> {
    source.checkout().require_unlocked_index()?;
    backup::load_if_pruned(&cx.home, &source.git, record)?;
    let (heads, branch) = plan_refs(source, route)?;
    let object_store = ObjectStore::open(&cx.home)?;
    let saved_dir = reversal_dir(&cx.home, &record.id);
    files::remove_dir_all(&saved_dir)?;
    let mut files = ChangeSet::default();
    let mut operation = ChangeSet::default();
    let mut index = ChangeSet::default();
    let mut unknown = BTreeSet::new();
    let mut last_seen = None;
    let mut worktrees = BTreeSet::new();
    let mut late = BTreeSet::new();
    for boundaries in &route.steps {
        // Each call leaves its index in `saved_dir`, so the last one read is the one to restore.
        let [from, to] = boundaries.map(|boundary| {
            read_state(&cx.home, record, source, boundary, &saved_dir, &object_store)
        });
        let from = from?;
        let to = to?;
        unknown.extend(from.files.skipped.iter().chain(&to.files.skipped).cloned());
        let others = NestedWorktrees::find(cx, source, [&from.files, &to.files])?;
        let is_late = |path: &Bytes| boundaries.iter().any(|it| it.late.files.contains(path));
        files.add_step(&from.files.entries, &to.files.entries, |path| {
            if let Some(worktree) = others.containing(path) {
                worktrees.insert(worktree.clone());
            } else if let Some(top) = unswitchable_ancestor(path, [&from.files, &to.files]) {
                unknown.insert(top);
            } else if is_late(path) {
                late.insert(path.clone());
            } else {
                return true;
            }
            false
        });
        operation.add_step(&from.operation.entries, &to.operation.entries, |_| true);
        index.add_step(&from.index, &to.index, |path| !is_late(path));
        last_seen.get_or_insert(from.index);
    }
    let id = Id::random().cannot("make an id")?;
    let versions = files;
    let mut files =
        Switch::prepare((&id, saved_dir.join("files")), &versions, source, &object_store)?;
    let operation =
        Switch::prepare((&id, saved_dir.join("operation")), &operation, source, &object_store)?;
    require_same_operation(source, &operation)?;

    // A changed log or build product is no reason to refuse the rest.
    let now = source.git.index_rows()?;
    let mut changed = files.edited(&source.dir)?;
    let ignored = source.git.ignored(changed.iter().filter(|path| !now.contains_key(*path)))?;
    let ignored: BTreeSet<_> = ignored.into_iter().collect();
    changed.retain(|path| !ignored.contains(path));
    files.exclude(&ignored);
    changed.extend(files.obstacles(&source.dir)?);

    // If a file was staged or committed since, reverting it would leave the change in git.
    let last_seen = last_seen.unwrap_or_default();
    let committed = match (&route.ends[1].view.head.commit, &heads[1].commit) {
        (Some(then), Some(now)) => source.git.changes(then, now)?,
        _ => Vec::new(),
    };
    let committed: BTreeSet<_> = committed.into_iter().map(|change| change.path).collect();
    let is_in_git = |path: &&Bytes| {
        let is_back = index.0.get(*path).is_some_and(|change| change.to.as_ref() == now.get(*path));
        committed.contains(*path) || (now.get(*path) != last_seen.get(*path) && !is_back)
    };
    changed.extend(files.files().iter().chain(index.0.keys()).filter(is_in_git).cloned());
    if !changed.is_empty() {
        let handle = record.handle();
        let snapshot = &route.ends[1].snapshot;
        return Err(Error::refused(
            Code::MovedOn,
            "these files were edited, staged or committed since",
        )
        .listing(changed)
        .hint(hint![
            "do it by hand: ",
            Verb::Restore
                .on(handle)
                .with(Flag::Snapshot)
                .value(snapshot)
                .with(Flag::As)
                .value("NEW"),
            " creates a tree with the files as they were"
        ]));
    }

    require_no_writer(&source.dir, files.files())?;

    let views: Vec<_> = route.steps.iter().map(|step| step.map(|it| &it.view)).collect();
    let git = turn_log::with_own_objects(&source.git, record, &cx.home)?;
    let diff = turn_log::sum(&git, &views, |view| &view.working)?;
    let is_submodule = |entry: &Option<Entry>| entry.as_ref().is_some_and(Entry::is_submodule);
    let moved = diff.0.iter().filter(|(_, it)| is_submodule(&it.from) && is_submodule(&it.to));
    let notes = [
        ("the HEAD and index of submodules", moved.map(|(path, _)| path.clone()).collect()),
        ("ignored files that have changed since", ignored),
        ("files that have changed after its turn", late),
        ("other worktrees", worktrees),
        ("beyond its snapshots", unknown),
    ];
    let notes = notes.iter().filter(|(_, paths)| !paths.is_empty());
    let notes =
        notes.map(|(why, paths)| format!("left as they are, {why}: {}", format_paths(paths)));
    let is_undo = route.is_undo;
    let index = index.0.into_iter().collect();
    let reversal = Reversal { is_undo, heads, branch, index, files, operation };
    let notes = beyond_diff(&reversal, &versions, &diff).into_iter().chain(notes);
    Ok((reversal, notes.collect()))
}

/// Reads the snapshot of `boundary`, and leaves its index in `saved_dir`.
fn read_state(
    home: &Home,
    record: &TreeRecord,
    source: &SourceCheckout,
    boundary: &Boundary,
    saved_dir: &Path,
    object_store: &ObjectStore,
) -> Result<State> {
    let snapshot = snapshot::find(home, &record.id, &boundary.snapshot)?.ok_or_else(|| {
        Error::failed(Code::NoSnapshot, format!("the snapshot {} has expired", boundary.snapshot))
    })?;
    let manifest = snapshot::read_manifest(&snapshot, object_store)?;
    let mut operation = Listing::of_admin(&manifest);
    files::remove(&saved_dir.join("index"))?;
    let index = operation.entries.get_key_value(&b"index"[..]).into_iter();
    Version::write_all(index, saved_dir, (&source.git, &source.git_data), object_store)?;
    operation
        .entries
        .retain(|path, _| OPERATION_FILES.iter().any(|name| path.as_path().starts_with(name)));
    let index = source.git.with_index(&saved_dir.join("index")).index_rows()?;
    Ok(State { files: Listing::of_files(&manifest, object_store)?, operation, index })
}

/// Returns the directory for the files that a reversal needs.
pub(super) fn reversal_dir(home: &Home, id: &Id) -> PathBuf {
    turn_log::directory(home, id).join("reversal")
}

/// Returns the entry at or above `path` that cannot be switched, if any: one that a snapshot
/// skipped, a fifo, or the git directory of a nested repository that stays.
fn unswitchable_ancestor(path: &Bytes, sides: [&Listing; 2]) -> Option<Bytes> {
    let is = |path: &[u8], kind, side: &Listing| {
        side.entries.get(path).is_some_and(|entry| entry.kind() == kind)
    };
    let is_beyond = |above: &&[u8]| {
        sides.iter().any(|side| side.skipped.contains(*above) || is(above, Kind::Fifo, side))
            || (split_path(above).1 == b".git"
                && sides.iter().all(|side| is(above, Kind::Dir, side)))
    };
    ancestors(path).find(is_beyond).map(Bytes::from)
}

type Refs = ([Head; 2], Option<(Bytes, Change<Oid>)>);

fn plan_refs(source: &SourceCheckout, route: &Route<'_>) -> Result<Refs> {
    let git = &source.git;
    let [from, to] = route.ends;
    let now = git.head()?;
    if (&from.view.head, &from.tip) == (&to.view.head, &to.tip) {
        return Ok(([now.clone(), now], None));
    }
    let refuse = |what: String| {
        Err(Error::refused(Code::MovedOn, what)
            .hint("use `git revert` or `git cherry-pick` instead"))
    };
    if route.steps.iter().flatten().any(|boundary| boundary.late.has_head_moved) {
        return refuse("HEAD moved after its turn ended, before that turn was saved".into());
    }
    if now != from.view.head && now != to.view.head {
        return refuse("it has moved HEAD, which has moved again since".into());
    }
    let branch = if from.tip == to.tip { None } else { route.branch };
    let entered = to.view.head.branch.as_ref().filter(|&name| Some(name) != branch);
    let moved = branch.map(|name| (name, [&from.tip, &to.tip]));
    for (name, tips) in
        moved.into_iter().chain(entered.map(|name| (name, [&to.view.head.commit; 2])))
    {
        if !tips.contains(&&git.tip(name)?) {
            return refuse(format!("{name} has moved since"));
        }
        // Git names a main checkout with a separate git directory by that directory.
        let is_other = |dir: &PathBuf| *dir != source.path && dir != source.git_data.git_dir();
        if let Some(other) = git.worktrees_on(name)?.into_iter().find(is_other) {
            return refuse(format!("{name} is checked out in {}", other.display()));
        }
    }
    let change = Change { from: from.tip.clone(), to: to.tip.clone(), is_interleaved: false };
    Ok(([now, to.view.head.clone()], branch.map(|name| (name.clone(), change))))
}

/// Refuses if the user has started a merge or similar operation, or has continued the job's.
fn require_same_operation(source: &SourceCheckout, switch: &Switch) -> Result<()> {
    let git_dir = source.git_data.open()?;
    let Some(operation) = source.git_data.operation(&source.git)? else { return Ok(()) };
    if switch.is_empty() || !switch.edited(&git_dir)?.is_empty() {
        let message = format!("{} is in the middle of {operation}", source.path.display());
        return Err(Error::refused(Code::SourceBusy, message).hint("finish or abort that first"));
    }
    Ok(())
}

impl<'a> Route<'a> {
    pub(super) fn new(turn_log: &'a TurnLog, is_undo: bool) -> Option<Self> {
        if turn_log.is_undone == is_undo {
            return None;
        }
        let turns = turn_log.undoable().iter();
        let mut steps: Vec<_> = turns.map(|turn| [&turn.before, &turn.after]).collect();
        if is_undo {
            steps.reverse();
            steps.iter_mut().for_each(|step| step.reverse());
        }
        let ends = [steps.first()?[0], steps.last()?[1]];
        Some(Self { is_undo, steps, ends, branch: turn_log.branch() })
    }
}
