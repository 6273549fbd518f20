//! The proof that a directory is one of Withy's trees.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use withy_git::Git;
use withy_os::Dir;
use withy_os::raw::Bytes;
use withy_store::{Proof, TreeRecord, TreeState};

use super::admin_dir::{admin_path, has_token};
use super::checkout::Checkout;
use super::git_data::GitData;
use super::kept::private_marker;
use super::kind::{no_tree_error, require_created, worktree_path};
use crate::base::{Code, Error, Result, Verb, hint};

/// A tree whose record, token and directory agreed a moment ago.
#[derive(Debug)]
pub(crate) struct Owned {
    pub(crate) record: TreeRecord,
    pub(crate) proof: Proof,
    pub(crate) git_data: GitData,
    pub(crate) dir: Dir,
}

impl Owned {
    /// Checks the record against the disk. The error says what is wrong.
    fn verify(record: TreeRecord) -> Result<Self, String> {
        let path = &record.path;
        let proof = record.proof.as_ref().ok_or("git never registered it")?;
        let dir = Dir::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => format!("{} is gone", path.display()),
            _ => format!("{} cannot be opened: {error}", path.display()),
        })?;
        if !dir.own_stat().is_ok_and(|stat| stat.id.is_same(&proof.dir_id)) {
            return Err(format!("{} is not the directory that Withy created", path.display()));
        }
        let admin = admin_path(&record, proof);
        if !has_token(&admin, proof) {
            return Err(format!("its git data in {} is gone or not Withy's", admin.display()));
        }
        let git_data = GitData::of_tree(&record, proof);
        Ok(Self { proof: proof.clone(), record, git_data, dir })
    }

    /// Proves that a tree is Withy's, whatever its state.
    pub(crate) fn prove(record: TreeRecord) -> Result<Self> {
        worktree_path(&record).ok_or_else(|| no_tree_error(&record))?;
        let name = record.name.clone();
        Self::verify(record).map_err(|reason| {
            Error::refused(Code::Missing, format!("{name} is missing: {reason}"))
                .hint(hint!["run ", Verb::Doctor])
        })
    }

    /// Like [`Self::prove`], and requires that the tree was fully created and not removed.
    pub(crate) fn usable(record: TreeRecord) -> Result<Self> {
        require_created(&record).and_then(|()| Self::prove(record))
    }

    /// Like [`Self::usable`], and requires that no process of a turn may still work in the tree.
    pub(crate) fn idle(record: TreeRecord) -> Result<Self> {
        require_no_quarantine(&record).and_then(|()| Self::usable(record))?.between_turns()
    }

    /// Like [`Self::idle`], but also accepts an incomplete tree.
    pub(crate) fn removable(record: TreeRecord) -> Result<Self> {
        match (record.state, &record.proof) {
            (TreeState::Incomplete, Some(_)) => Self::prove(record)?.between_turns(),
            _ => Self::idle(record),
        }
    }

    fn between_turns(self) -> Result<Self> {
        if !self.git_data.is_private() {
            return Ok(self);
        }
        let message = format!("the last turn or check of {} has not ended", self.record.name);
        let stop = Verb::Stop.on(self.record.handle());
        Err(Error::refused(Code::Busy, message).hint(hint!["run ", stop, " to end it"]))
    }

    /// Calls `read`, which needs no lease. If a turn began or ended meanwhile, it may have read git
    /// data that was being deleted, and is called again.
    pub(crate) fn read<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let admin = self.admin();
        let turn = private_since(&admin);
        let result = read(self);
        if turn.is_some() == self.git_data.is_private() && private_since(&admin) == turn {
            return result;
        }
        loop {
            let turn = private_since(&admin);
            let result = read(&Self::usable(self.record.clone())?);
            if private_since(&admin) == turn {
                return result;
            }
        }
    }

    /// Returns the tree's admin directory in its repository.
    pub(crate) fn admin(&self) -> PathBuf {
        admin_path(&self.record, &self.proof)
    }

    pub(crate) fn checkout(&self, git: &Git) -> Checkout<'_> {
        let git = self.git_data.git(git, &self.record.path);
        Checkout { git, git_data: &self.git_data, dir: &self.dir }
    }
}

fn private_since(admin: &Path) -> Option<SystemTime> {
    private_marker(admin).metadata().and_then(|marker| marker.modified()).ok()
}

pub(crate) fn require_no_quarantine(record: &TreeRecord) -> Result<()> {
    if record.state != TreeState::Quarantined {
        return Ok(());
    }
    let name = &record.name;
    let handle = record.handle();
    let message = format!("{name} is quarantined: processes of its job may still be running");
    Err(Error::refused(Code::Quarantined, message).hint(hint![
        "run ",
        Verb::Stop.on(handle),
        " to end them"
    ]))
}

/// Returns the full ref name of a tree's own branch.
pub(crate) fn own_branch(record: &TreeRecord) -> Option<Bytes> {
    record.branch.as_ref().map(|branch| format!("refs/heads/{branch}").into_bytes().into())
}

/// Returns the state of a tree, checked against the disk.
pub(crate) fn observed_state(record: &TreeRecord) -> TreeState {
    match record.shown_state() {
        TreeState::Ready if Owned::prove(record.clone()).is_err() => TreeState::Missing,
        state => state,
    }
}
