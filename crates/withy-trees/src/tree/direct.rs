//! The source checkout in which a direct job works, and keeping others out of it meanwhile.

use std::path::PathBuf;

use serde::Serialize;
use withy_git::Git;
use withy_os::Dir;
use withy_store::{Store, TreeRecord, TreeState};

use super::checkout::Checkout;
use super::git_data::GitData;
use super::kind::TreeKind;
use crate::base::journal::{self, Intent};
use crate::base::{Code, Error, Result, Verb, hint};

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
    pub(crate) git_data: GitData,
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
        let git_data = GitData::discover(&git.in_dir(&path), &record.repo)?;
        Ok(Self { git: git_data.git(git, &path), path, git_data, dir })
    }

    pub(crate) fn checkout(&self) -> Checkout<'_> {
        Checkout { git: self.git.clone(), git_data: &self.git_data, dir: &self.dir }
    }
}

/// A direct job that is at work in its source, in the journal.
#[derive(Serialize)]
pub(crate) struct TurnIntent {}

impl Intent for TurnIntent {
    const OPERATION: &str = "turn";
}

/// Refuses if another direct job may be running in, above or below the source of `record`.
pub(crate) fn require_no_direct_job(store: &Store, record: &TreeRecord) -> Result<()> {
    let busy = store.trees_with_intent()?;
    let mut others = store.trees_at(&record.source)?;
    for id in &busy {
        others.extend(store.tree(id)?);
    }
    others.retain(|other| TreeKind::of(other) == TreeKind::Direct && other.id != record.id);
    for other in &others {
        let id = &other.id;
        let name = &other.name;
        let source = other.source.display();
        let (what, hint) = match (other.state, journal::operation_of(store, id)?.as_deref()) {
            _ if !other.source.starts_with(&record.source)
                && !record.source.starts_with(&other.source) =>
            {
                continue;
            }
            (TreeState::Quarantined, _) => {
                ("may have left processes", hint!["run ", Verb::Stop.on(id), " to end them"])
            }
            (_, Some(TurnIntent::OPERATION)) => (
                "is at work",
                hint!["run ", Verb::Wait.on(id), " or ", Verb::Stop.on(id), " first"],
            ),
            _ => continue,
        };
        let message = format!("the direct job {name} {what} in {source}");
        return Err(Error::refused(Code::SourceBusy, message).hint(hint));
    }
    Ok(())
}
