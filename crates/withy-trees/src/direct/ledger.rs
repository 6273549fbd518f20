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
use super::change::Sum;
use crate::checkout::Survey;
use crate::{Home, Result, Trees, files};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub(super) turns: Vec<Turn>,
    /// The start of a turn whose end has not been saved yet.
    pub(super) open: Option<Moment>,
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
    pub(super) before: Moment,
    pub(super) after: Moment,
}

/// The state of the source at the start or the end of a turn.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Moment {
    pub(super) snapshot: Id,
    pub(super) baseline: Baseline,
    pub(super) view: View,
    /// The tip of the [branch](Ledger::branch), which HEAD may have left.
    pub(super) tip: Option<Oid>,
    #[serde(default)]
    pub(super) late: Late,
}

/// What others changed between the end of a turn and the time it was saved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Late {
    pub(super) files: BTreeSet<Bytes>,
    pub(super) has_head_moved: bool,
}

/// A checkout as git sees it: its HEAD, and three git trees.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct View {
    pub(super) head: Head,
    pub(super) committed: Oid,
    pub(super) staged: Oid,
    pub(super) working: Oid,
}

impl Ledger {
    pub(super) fn read(home: &Home, id: &Id) -> Result<Self> {
        Ok(files::read_json(&folder(home, id).join("ledger.json"))?.unwrap_or_default())
    }

    pub(super) fn write(&self, home: &Home, id: &Id) -> Result<()> {
        files::write_json(&folder(home, id).join("ledger.json"), self)
    }

    pub(super) fn undoable(&self) -> &[Turn] {
        self.turns.get(self.undo_from..).unwrap_or_default()
    }

    /// Returns the turns that have not been undone.
    pub(super) fn standing(&self) -> &[Turn] {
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
    pub(super) fn views(&self) -> [&View; 2] {
        [&self.before.view, &self.after.view]
    }

    pub(super) fn has_changes(&self) -> bool {
        self.before.view != self.after.view
    }
}

impl View {
    /// Writes the three git trees, modifying the index of `survey`. A conflicted file counts as
    /// staged with its current content.
    pub(super) fn of(survey: &Survey, record: &TreeRecord, home: &Home) -> Result<Self> {
        let (git, head) = (with_own_objects(&survey.git, record, home)?, &survey.status.head);
        let committed = match &head.commit {
            Some(commit) => git.tree_of(commit)?,
            None => git.with_index(&survey.scratch.join("empty")).write_tree()?,
        };
        let unmerged = survey.paths(|dirty| dirty.worktree == Worktree::Unmerged);
        git.stage(&unmerged.iter().map(|path| &path[..]).collect::<Vec<_>>(), &[])?;
        let staged = git.write_tree()?;
        survey.stage(&git, |_| true)?;
        let working = git.write_tree()?;
        if staged != committed || working != committed {
            let own = folder(home, &record.id).join("objects");
            git.copy_borrowed(&[staged.clone(), working.clone()], &committed, &own)?;
        }
        Ok(Self { head: head.clone(), committed, staged, working })
    }
}

/// Combines the changes that `steps` made to one of the three git trees.
pub(super) fn sum(git: &Git, steps: &[[&View; 2]], tree: fn(&View) -> &Oid) -> Result<Sum<Entry>> {
    let mut sum = Sum::default();
    for [from, to] in steps {
        for change in git.changes(tree(from), tree(to))? {
            sum.add(change.path, change.before, change.after);
        }
    }
    Ok(sum)
}

/// Returns a git handle that writes new objects outside the user's repository.
pub(super) fn with_own_objects(git: &Git, record: &TreeRecord, home: &Home) -> Result<Git> {
    Ok(git.with_scratch_objects(&folder(home, &record.id).join("objects"), &record.repo)?)
}

pub(super) fn folder(home: &Home, id: &Id) -> PathBuf {
    home.data(id).join("direct")
}

impl Trees {
    /// Deletes a direct job's turn log and stat cache, which are useless without its snapshots.
    pub(crate) fn drop_ledger(&self, id: &Id) -> Result<()> {
        self.set_birth(id, None)?;
        files::remove_folder(&folder(&self.home, id))
    }
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::formats::assert_json::<super::Ledger>("trees/ledger");
    }
}
