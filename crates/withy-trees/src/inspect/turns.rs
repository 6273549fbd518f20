//! Recording what a tree held at the start and at the end of each turn.
//!
//! A record names content that something else keeps already: a commit, or a snapshot. Only files
//! that are in neither get git objects of their own, in the home, since no ref may lead to
//! uncommitted changes. Nothing waits for the disk: a lost record loses no work.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use super::content::{CAPTURE_TIMEOUT, is_committed_content};
use super::diff::{Diff, Objects, capture};
use super::direct::turn_log::TurnLog;
use super::saved::require_repository;
use crate::base::{Code, Error, Home, IoContext, Result, files};
use crate::snapshot::backup;
use crate::tree::{InRepo, Owned};

/// The content of a tree around one turn. A side is missing if it could not be recorded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct TurnBounds {
    pub(crate) start: Option<Bound>,
    pub(crate) end: Option<Bound>,
}

/// The content of a tree at one moment.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Bound {
    /// A commit or a git tree.
    Git(Oid),
    Snapshot(Id),
}

impl TurnBounds {
    pub(crate) fn read(home: &Home, id: &Id, number: u32) -> Self {
        let bounds = files::read_json(&Self::path(home, id, number));
        bounds.or_warn("cannot read the record of a turn").flatten().unwrap_or_default()
    }

    pub(crate) fn write(&self, home: &Home, id: &Id, number: u32) -> Result<()> {
        let path = Self::path(home, id, number);
        let temporary = path.with_extension("new");
        let write = || {
            withy_os::create_private_dir(&directory(home, id))?;
            withy_os::file::write(&temporary, serde_json::to_vec(self).map_err(io::Error::from)?)?;
            std::fs::rename(&temporary, &path)
        };
        write().at("write", &path)
    }

    fn path(home: &Home, id: &Id, number: u32) -> PathBuf {
        directory(home, id).join(format!("{number}.json"))
    }
}

impl Bound {
    /// Records the working files as they are now.
    pub(crate) fn of_tree(home: &Home, git: &Git, record: &TreeRecord) -> Result<Self> {
        if let Some(start) = TurnLog::read(home, &record.id)?.open {
            return Ok(Self::Snapshot(start.snapshot));
        }
        let git = git.within(CAPTURE_TIMEOUT);
        let owned = Owned::usable(record.clone())?;
        if let Some(head) = owned.git_data.ref_files().and_then(|refs| refs.head()?.commit)
            && is_committed_content(&git, &owned, &[git.in_repo_of(record).tree_of(&head)?])
        {
            return Ok(Self::Git(head));
        }
        let work = capture(home, &owned, &with_objects(home, &git, record)?, Objects::Repository)?;
        Self::of_files(home, &git, record, &work.result, work.head.as_ref().unwrap_or(&record.base))
    }

    /// Records the git tree `files`, and keeps what it has beyond `commit`, which a snapshot keeps.
    pub(crate) fn of_files(
        home: &Home,
        git: &Git,
        record: &TreeRecord,
        files: &Oid,
        commit: &Oid,
    ) -> Result<Self> {
        let git = with_objects(home, git, record)?;
        let known = git.tree_of(commit)?;
        if known != *files {
            git.copy_borrowed(std::slice::from_ref(files), &known, &objects(home, &record.id))?;
        }
        Ok(Self::Git(files.clone()))
    }
}

/// Returns a diff that results in `content`, the id of a [`Bound::Git`].
pub(crate) fn diff_to_bound(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    content: &Oid,
) -> Result<Diff> {
    require_repository(record)?;
    let scratch = home.scratch()?;
    let git =
        git.in_repo_of(record).with_scratch_objects(&scratch.join("objects"), &record.repo)?;
    let git = git.borrowing(objects(home, &record.id));
    backup::borrow_all(home, &git, &record.id)?;
    if git.present(std::slice::from_ref(content))?.is_empty() {
        let message = "its snapshots have expired, and git has pruned its commits";
        return Err(Error::failed(Code::NoSnapshot, message));
    }
    Ok(Diff::between(&git, content, &git.tree_of(content)?).keeping(scratch))
}

/// Deletes the records of a tree's turns, which are useless without its snapshots.
pub(crate) fn remove_turn_bounds(home: &Home, id: &Id) -> Result<()> {
    files::remove_dir_all(&directory(home, id))
}

fn with_objects(home: &Home, git: &Git, record: &TreeRecord) -> Result<Git> {
    Ok(git.in_repo_of(record).with_scratch_objects(&objects(home, &record.id), &record.repo)?)
}

fn objects(home: &Home, id: &Id) -> PathBuf {
    directory(home, id).join("objects")
}

fn directory(home: &Home, id: &Id) -> PathBuf {
    home.data(id).join("turns")
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::TurnBounds>("trees/turn-bounds");
    }
}
