//! The diff of a direct job: its own changes, without those made before or after it.

use std::collections::{BTreeSet, HashSet};

use withy_git::{Entry, Git, Oid, TreeChange};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::baseline::Baseline;
use super::change::ChangeSet;
use super::turn_log::{self, GitState, Turn, TurnLog};
use crate::base::{Home, Result, Verb, format_paths};
use crate::inspect::changes::Changes;
use crate::inspect::diff::{Diff, Part};
use crate::inspect::staging::edit_tree;
use crate::snapshot::backup;
use crate::tree::{SourceCheckout, require_created};

/// Returns whether the source has changes made by the direct job `record`.
pub(crate) fn changes(home: &Home, record: &TreeRecord, git: &Git) -> Result<Changes> {
    let turn_log = TurnLog::read(home, &record.id)?;
    let has_changes = match &turn_log.open {
        _ if turn_log.active_turns().iter().any(Turn::has_changes) => true,
        Some(start) => {
            let source = SourceCheckout::open(record, git)?;
            Baseline::of(&source.checkout().inspect(home)?, &source.dir)? != start.baseline
        }
        None => false,
    };
    Ok(if has_changes { Changes::Changed } else { Changes::Unchanged })
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn diff(home: &Home, record: &TreeRecord, git: &Git) -> Result<Diff> {
    require_created(record)?;
    let turn_log = TurnLog::read(home, &record.id)?;
    let source = SourceCheckout::open(record, git)?;
    backup::load_if_pruned(home, git, record)?;
    let now = |_| GitState::of(&source.checkout().inspect(home)?, record, home);
    let now = turn_log.open.as_ref().map(now).transpose()?;
    let open = turn_log.open.iter().zip(&now).map(|(start, now)| [&start.view, now]);
    let steps: Vec<_> = turn_log.turns.iter().map(Turn::views).chain(open).collect();
    let mut diff = diff_of_steps(home, record, &source, &steps)?;
    if turn_log.is_undone {
        let redo = Verb::Apply.on(record.handle());
        diff.notes.push(format!("this work was undone; {redo} applies it again"));
    }
    Ok(diff)
}

/// Returns what some ended `turns` have changed, even if the job has been removed.
pub(crate) fn diff_of_turns(
    home: &Home,
    record: &TreeRecord,
    git: &Git,
    turns: &[Turn],
) -> Result<Diff> {
    let source = SourceCheckout::open(record, git)?;
    backup::borrow_all(home, &turn_log::with_own_objects(&source.git, record, home)?, &record.id)?;
    diff_of_steps(home, record, &source, &Vec::from_iter(turns.iter().map(Turn::views)))
}

pub(crate) fn diff_of_steps(
    home: &Home,
    record: &TreeRecord,
    source: &SourceCheckout,
    steps: &[[&GitState; 2]],
) -> Result<Diff> {
    let git = turn_log::with_own_objects(&source.git, record, home)?;
    let Some([_, end]) = steps.last() else {
        return Ok(Diff::between(&git, &record.base, &record.base));
    };
    let scratch = home.scratch()?;
    let editor = git.with_index(&scratch.join("index"));
    let in_head = turn_log::sum(&git, steps, |view| &view.committed)?;
    let in_index = turn_log::sum(&git, steps, |view| &view.staged)?;
    let in_files = turn_log::sum(&git, steps, |view| &view.working)?;
    // The state at the start, plus everything that others have done since.
    let start = without_changes(&editor, &end.working, &in_files)?;
    let was_staged = without_changes(&editor, &end.staged, &in_index)?;

    // Committing what the user had already staged is not the job's change.
    let mut committed = git.changes(&was_staged, &end.committed)?;
    committed.retain(|change| in_head.0.contains_key(&change.path));
    let mut staged = git.changes(&end.committed, &end.staged)?;
    staged.retain(|TreeChange { path, .. }| {
        in_index.0.contains_key(path) || in_head.0.contains_key(path)
    });
    let with_committed = with_changes(&editor, &start, &committed)?;
    let with_staged = with_changes(&editor, &with_committed, &staged)?;

    let mut commits = Vec::new();
    for [from, to] in steps {
        if let Some((from, to)) = from.head.commit.as_ref().zip(to.head.commit.as_ref()) {
            commits.extend(git.subjects(from, to)?);
        }
    }
    let mut diff = Diff::between(&git, &start, &end.working);
    let part =
        |name, commits, from, to| Part { name, commits, diff: Diff::between(&git, from, to) };
    diff.parts = vec![
        part("committed", commits, &start, &with_committed),
        part("staged", Vec::new(), &with_committed, &with_staged),
        part("unstaged", Vec::new(), &with_staged, &end.working),
    ];

    let mut shown = HashSet::new();
    for part in &diff.parts {
        shown.extend(part.diff.stat()?.into_iter().map(|file| file.path));
    }
    let moved = in_head.0.keys().chain(in_index.0.keys());
    let interleaved = in_files.0.iter().filter(|(_, change)| change.is_interleaved);
    let remarks: [(_, BTreeSet<&Bytes>); 2] = [
        (
            "it has staged, unstaged or committed changes that were there before",
            moved.filter(|path| !shown.contains(*path)).collect(),
        ),
        ("this includes edits made between its turns", interleaved.map(|(path, _)| path).collect()),
    ];
    let remarks = remarks.into_iter().filter(|(_, paths)| !paths.is_empty());
    diff.notes.extend(remarks.map(|(remark, paths)| format!("{remark}: {}", format_paths(paths))));
    Ok(diff)
}

fn with_changes(git: &Git, tree: &Oid, changes: &[TreeChange]) -> Result<Oid> {
    edit_tree(git, tree, changes.iter().map(|change| (&change.path, &change.after)))
}

fn without_changes(git: &Git, tree: &Oid, changes: &ChangeSet<Entry>) -> Result<Oid> {
    edit_tree(git, tree, changes.0.iter().map(|(path, change)| (path, &change.from)))
}
