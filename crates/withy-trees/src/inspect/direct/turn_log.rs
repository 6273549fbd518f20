//! The log of a direct job's turns. Like its snapshots, it is stored in a file, not in the
//! database.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use withy_git::{Entry, Git, Head, Oid, Worktree};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};

use super::Baseline;
use super::change::ChangeSet;
use crate::checkout::Inspection;
use crate::{Home, Result, Trees, files};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct TurnLog {
    pub(super) turns: Vec<Turn>,
    /// The start of a turn whose end has not been saved yet.
    pub(super) open: Option<Boundary>,
    /// Set from the end of the open turn until the source is saved.
    #[serde(default)]
    pub(super) unsaved_end: Option<UnsavedEnd>,
    /// The first turn that an undo reverts. The user has built on the earlier ones.
    pub(super) undo_from: usize,
    pub(super) is_undone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct UnsavedEnd {
    pub(super) at: Timestamp,
    /// Why saving the source failed.
    pub(super) cause: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) before: Boundary,
    pub(super) after: Boundary,
}

/// The state of the source at the start or the end of a turn.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Boundary {
    pub(super) snapshot: Id,
    pub(super) baseline: Baseline,
    pub(super) view: GitState,
    /// The tip of the [branch](Ledger::branch), which HEAD may have left.
    pub(super) tip: Option<Oid>,
    #[serde(default)]
    pub(super) late: LateChanges,
}

/// What others changed between the end of a turn and the time it was saved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct LateChanges {
    pub(super) files: BTreeSet<Bytes>,
    pub(super) has_head_moved: bool,
}

/// A checkout as git sees it: its HEAD, and three git trees.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct GitState {
    pub(super) head: Head,
    pub(super) committed: Oid,
    pub(super) staged: Oid,
    pub(super) working: Oid,
}

impl TurnLog {
    pub(super) fn read(home: &Home, id: &Id) -> Result<Self> {
        Ok(files::read_json(&directory(home, id).join("ledger.json"))?.unwrap_or_default())
    }

    pub(super) fn write(&self, home: &Home, id: &Id) -> Result<()> {
        files::write_json(&directory(home, id).join("ledger.json"), self)
    }

    pub(super) fn undoable(&self) -> &[Turn] {
        self.turns.get(self.undo_from..).unwrap_or_default()
    }

    /// Returns the turns that have not been undone.
    pub(super) fn active_turns(&self) -> &[Turn] {
        let end = if self.is_undone { self.undo_from } else { self.turns.len() };
        self.turns.get(..end).unwrap_or_default()
    }

    /// Returns the branch that an undo goes back to.
    pub(super) fn branch(&self) -> Option<&Bytes> {
        let start = self.undoable().first().map(|turn| &turn.before).or(self.open.as_ref())?;
        start.view.head.branch.as_ref()
    }
}

impl Turn {
    pub(super) fn views(&self) -> [&GitState; 2] {
        [&self.before.view, &self.after.view]
    }

    pub(super) fn has_changes(&self) -> bool {
        self.before.view != self.after.view
    }
}

impl GitState {
    /// Writes the three git trees, modifying the index of `inspection`. A conflicted file counts as
    /// staged with its current content.
    pub(super) fn of(inspection: &Inspection, record: &TreeRecord, home: &Home) -> Result<Self> {
        let (git, head) =
            (with_own_objects(&inspection.git, record, home)?, &inspection.status.head);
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
pub(super) fn sum(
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
pub(super) fn with_own_objects(git: &Git, record: &TreeRecord, home: &Home) -> Result<Git> {
    Ok(git.with_scratch_objects(&directory(home, &record.id).join("objects"), &record.repo)?)
}

pub(super) fn directory(home: &Home, id: &Id) -> PathBuf {
    home.data(id).join("direct")
}

impl Trees {
    /// Deletes a direct job's turn log and stat cache, which are useless without its snapshots.
    pub(crate) fn remove_turn_log(&self, id: &Id) -> Result<()> {
        self.set_stat_cache(id, None)?;
        files::remove_dir_all(&directory(&self.home, id))
    }
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::formats::assert_json::<super::TurnLog>("trees/ledger");
    }
}
