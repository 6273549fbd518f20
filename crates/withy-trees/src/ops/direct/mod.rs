//! Direct jobs, which work in the source itself.
//!
//! A direct job has a record like a tree's, but never a proof of ownership, so no code that moves
//! or deletes trees accepts it. Each turn lies between two snapshots of the source, which the turn
//! log names. The difference between them is the job's work, which can be shown as a diff and
//! undone path by path. Undo and redo are the only ways in which this module changes the source's
//! files. No turn begins while files are unsaved without the user's consent, and a backup covers
//! the repository itself.

#[path = "backup.rs"]
mod backup;
#[path = "../../inspect/direct/baseline.rs"]
mod baseline;
#[path = "../../inspect/direct/change.rs"]
mod change;
#[path = "index.rs"]
mod index;
#[path = "../../inspect/direct/turn_log.rs"]
mod ledger;
#[path = "nested.rs"]
mod others;
#[path = "plan.rs"]
mod plan;
#[path = "../restore/direct.rs"]
mod record;
#[path = "reverse.rs"]
mod reverse;
#[path = "../../inspect/direct/diff.rs"]
mod review;

#[path = "summary.rs"]
mod summary;
#[path = "switch.rs"]
mod switch;
#[path = "turn.rs"]
mod turn;
#[path = "unsaved.rs"]
mod unsaved;

use std::path::PathBuf;

use withy_git::Git;
use withy_os::Dir;
use withy_store::TreeRecord;

pub use baseline::{Baseline, UncommittedChanges};
pub(crate) use plan::Reversal;
pub(crate) use record::{no_tree_error, require_forkable};
pub(crate) use review::changes;
pub use turn::EndedTurn;
pub use unsaved::{AcceptedLoss, Unsaved, save_before_check};

use crate::checkout::Checkout;
use crate::{Code, Error, Result};

/// The entries of a git directory that belong to a merge, rebase, cherry-pick or revert in
/// progress.
pub(crate) const OPERATION_FILES: &[&str] = &[
    "CHERRY_PICK_HEAD",
    "MERGE_AUTOSTASH",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "SQUASH_MSG",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

/// The checkout in which a direct job works.
#[derive(Debug)]
pub(crate) struct SourceCheckout {
    pub(crate) path: PathBuf,
    pub(crate) git: Git,
    pub(crate) git_dir: PathBuf,
    pub(crate) dir: Dir,
}

impl SourceCheckout {
    pub(crate) fn open(record: &TreeRecord, git: &Git) -> Result<Self> {
        let path = record.source.clone();
        let gone = || {
            let message = format!("{} is no longer the source's checkout", path.display());
            Error::refused(Code::SourceMissing, message).hint("if it was moved, move it back")
        };
        let dir = Dir::open(&path).map_err(|_| gone())?;
        match git.discover(&path) {
            Ok(found) if found == record.repository() => {}
            Ok(_) | Err(withy_git::Error::NotARepository(_)) => return Err(gone()),
            Err(error) => return Err(error.into()),
        }
        let git_dir = git.in_dir(&path).git_dir()?;
        Ok(Self { git: git.in_worktree(&git_dir, &path), path, git_dir, dir })
    }

    pub(crate) fn checkout(&self) -> Checkout<'_> {
        Checkout { git: self.git.clone(), git_dir: &self.git_dir, dir: &self.dir }
    }
}
