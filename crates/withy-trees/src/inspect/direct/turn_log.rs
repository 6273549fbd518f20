//! The log of a direct job's turns. Like its snapshots, it is stored in a file, not in the
//! database.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use withy_git::{Entry, Git, Head, Oid, Worktree};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use super::baseline::Baseline;
use super::change::ChangeSet;
use crate::base::{Home, Result, files};
use crate::snapshot;
use crate::tree::Inspection;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct TurnLog {
    pub(crate) turns: Vec<Turn>,
    /// The start of a turn whose end has not been saved yet.
    pub(crate) open: Option<Boundary>,
    /// Set from the end of the open turn until the source is saved.
    #[serde(default)]
    pub(crate) unsaved_end: Option<UnsavedEnd>,
    /// The first turn that an undo reverts. The user has built on the earlier ones.
    pub(crate) undo_from: usize,
    pub(crate) is_undone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct UnsavedEnd {
    pub(crate) at: Timestamp,
    /// Why saving the source failed.
    pub(crate) cause: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub(crate) before: Boundary,
    pub(crate) after: Boundary,
}

/// The state of the source at the start or the end of a turn.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Boundary {
    pub(crate) snapshot: Id,
    pub(crate) baseline: Baseline,
    pub(crate) view: GitState,
    /// The tip of the [branch](TurnLog::branch), which HEAD may have left.
    pub(crate) tip: Option<Oid>,
    #[serde(default)]
    pub(crate) late: LateChanges,
}

/// What others changed between the end of a turn and the time it was saved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct LateChanges {
    pub(crate) files: BTreeSet<Bytes>,
    pub(crate) has_head_moved: bool,
}

/// A checkout as git sees it: its HEAD, and three git trees.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GitState {
    pub(crate) head: Head,
    pub(super) committed: Oid,
    pub(crate) staged: Oid,
    pub(crate) working: Oid,
}

const FILE: &str = "ledger.json";

impl TurnLog {
    /// Returns whether the tree `id` has a turn log, as only a direct job does.
    pub(crate) fn exists(home: &Home, id: &Id) -> bool {
        directory(home, id).join(FILE).exists()
    }
    pub(crate) fn read(home: &Home, id: &Id) -> Result<Self> {
        Ok(files::read_json(&directory(home, id).join(FILE))?.unwrap_or_default())
    }

    pub(crate) fn write(&self, home: &Home, id: &Id) -> Result<()> {
        files::write_json(&directory(home, id).join(FILE), self)
    }

    pub(crate) fn undoable(&self) -> &[Turn] {
        self.turns.get(self.undo_from..).unwrap_or_default()
    }

    /// Returns the turns that have not been undone.
    pub(super) fn active_turns(&self) -> &[Turn] {
        let end = if self.is_undone { self.undo_from } else { self.turns.len() };
        self.turns.get(..end).unwrap_or_default()
    }

    /// Returns the branch that an undo goes back to.
    pub(crate) fn branch(&self) -> Option<&Bytes> {
        let start = self.undoable().first().map(|turn| &turn.before).or(self.open.as_ref())?;
        start.view.head.branch.as_ref()
    }
}

impl Turn {
    pub(crate) fn views(&self) -> [&GitState; 2] {
        [&self.before.view, &self.after.view]
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.before.view != self.after.view
    }
}

impl GitState {
    /// Writes the three git trees, modifying the index of `inspection`. A conflicted file counts as
    /// staged with its current content.
    pub(crate) fn of(inspection: &Inspection, record: &TreeRecord, home: &Home) -> Result<Self> {
        let git = with_own_objects(&inspection.git, record, home)?;
        let head = &inspection.status.head;
        let committed = match &head.commit {
            Some(commit) => git.tree_of(commit)?,
            None => git.with_index(&inspection.scratch.join("empty")).write_tree()?,
        };
        let unmerged = inspection.paths(|dirty| dirty.worktree == Worktree::Unmerged);
        git.stage(&unmerged.iter().map(|path| &path[..]).collect::<Vec<_>>(), &[])?;
        let staged = git.write_tree()?;
        inspection.stage(&git, |_| true)?;
        let working = git.write_tree()?;
        if staged != committed || working != committed {
            let own = directory(home, &record.id).join("objects");
            git.copy_borrowed(&[staged.clone(), working.clone()], &committed, &own)?;
        }
        Ok(Self { head: head.clone(), committed, staged, working })
    }
}

/// Combines the changes that `steps` made to one of the three git trees.
pub(crate) fn sum(
    git: &Git,
    steps: &[[&GitState; 2]],
    tree: fn(&GitState) -> &Oid,
) -> Result<ChangeSet<Entry>> {
    let mut sum = ChangeSet::default();
    for [from, to] in steps {
        for change in git.changes(tree(from), tree(to))? {
            sum.add(change.path, change.before, change.after);
        }
    }
    Ok(sum)
}

/// Returns a git handle that writes new objects outside the user's repository.
pub(crate) fn with_own_objects(git: &Git, record: &TreeRecord, home: &Home) -> Result<Git> {
    Ok(git.with_scratch_objects(&directory(home, &record.id).join("objects"), &record.repo)?)
}

pub(crate) fn directory(home: &Home, id: &Id) -> PathBuf {
    home.data(id).join("direct")
}

/// Deletes a direct job's turn log and stat cache, which are useless without its snapshots.
pub(crate) fn remove_turn_log(home: &Home, id: &Id) -> Result<()> {
    snapshot::set_stat_cache(home, id, None)?;
    files::remove_dir_all(&directory(home, id))
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::TurnLog>("trees/ledger");
    }
}
