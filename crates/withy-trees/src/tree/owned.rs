//! The proof that a directory is one of Withy's trees.

use std::io;
use std::path::{Path, PathBuf};

use withy_git::Git;
use withy_os::Dir;
use withy_os::raw::Bytes;
use withy_store::{Name, Proof, TreeRecord, TreeState};

use super::checkout::Checkout;
use super::direct::{SourceCheckout, no_tree_error};
use crate::base::{Code, Error, IoContext, Result, Verb, hint};

/// The file in a worktree's admin directory that holds its token.
pub(crate) const TOKEN_FILE: &str = "withy-owner";

/// A tree whose record, token and directory agreed a moment ago.
#[derive(Debug)]
pub(crate) struct Owned {
    pub(crate) record: TreeRecord,
    pub(crate) proof: Proof,
    pub(crate) admin: PathBuf,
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
        if !dir.own_stat().is_ok_and(|stat| stat.id.is_same(&proof.folder)) {
            return Err(format!("{} is not the directory that Withy created", path.display()));
        }
        let admin = admin_path(&record, proof);
        if !has_token(&admin, proof) {
            return Err(format!("its git data in {} is gone or not Withy's", admin.display()));
        }
        Ok(Self { proof: proof.clone(), record, admin, dir })
    }

    /// Proves that a tree is Withy's, whatever its state.
    pub(crate) fn prove(record: TreeRecord) -> Result<Self> {
        if record.is_direct() {
            return Err(no_tree_error(&record));
        }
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

    /// Like [`Self::usable`], and requires that the tree is not quarantined.
    pub(crate) fn idle(record: TreeRecord) -> Result<Self> {
        require_no_quarantine(&record).and_then(|()| Self::usable(record))
    }

    /// Like [`Self::idle`], but also accepts an incomplete tree.
    pub(crate) fn removable(record: TreeRecord) -> Result<Self> {
        match (record.state, &record.proof) {
            (TreeState::Incomplete, Some(_)) => Self::prove(record),
            _ => Self::idle(record),
        }
    }

    pub(crate) fn checkout(&self, git: &Git) -> Checkout<'_> {
        let git = git.in_worktree(&self.admin, &self.record.path);
        Checkout { git, git_dir: &self.admin, dir: &self.dir }
    }
}

/// Refuses a tree that is pending, incomplete or removed.
pub(crate) fn require_created(record: &TreeRecord) -> Result<()> {
    let (name, handle) = (&record.name, record.handle());
    match record.state {
        TreeState::Pending | TreeState::Incomplete if record.is_direct() => Err(Error::refused(
            Code::NotReady,
            format!("{name} has not started to work in its source"),
        )
        .hint(hint![Verb::Show.on(handle), " shows its status"])),
        TreeState::Pending => {
            Err(Error::refused(Code::NotReady, format!("{name} is still being created"))
                .hint("try again in a moment"))
        }
        TreeState::Incomplete => {
            Err(Error::refused(Code::Incomplete, format!("{name} was never finished")).hint(hint![
                "run ",
                Verb::Rm.on(handle),
                " to save and remove what is there"
            ]))
        }
        state if state.is_gone() => {
            Err(Error::refused(Code::Removed, format!("{name} has been {}", state.as_str()))
                .hint(hint!["run ", Verb::Restore.on(handle), " to bring it back"]))
        }
        _ => Ok(()),
    }
}

pub(crate) fn require_no_quarantine(record: &TreeRecord) -> Result<()> {
    if record.state != TreeState::Quarantined {
        return Ok(());
    }
    let (name, handle) = (&record.name, record.handle());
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

pub(crate) fn admin_path(record: &TreeRecord, proof: &Proof) -> PathBuf {
    record.repo.join("worktrees").join(proof.admin.as_path())
}

pub(crate) fn has_token(admin: &Path, proof: &Proof) -> bool {
    withy_os::file::read(admin.join(TOKEN_FILE)).is_ok_and(|token| token == proof.token.as_bytes())
}

/// Returns the state of a tree, checked against the disk.
pub(crate) fn observed_state(record: &TreeRecord) -> TreeState {
    match record.shown_state() {
        TreeState::Ready if Owned::prove(record.clone()).is_err() => TreeState::Missing,
        state => state,
    }
}

/// Like [`require_present`], and also refuses a quarantined tree.
pub(crate) fn require_idle(git: &Git, record: &TreeRecord) -> Result<()> {
    require_no_quarantine(record).and_then(|()| require_present(git, record))
}

/// Refuses, with the reason, a tree that is not available to work in.
pub(crate) fn require_present(git: &Git, record: &TreeRecord) -> Result<()> {
    match record.is_direct() {
        true => require_created(record).and_then(|()| SourceCheckout::open(record, git).map(drop)),
        false => Owned::usable(record.clone()).map(drop),
    }
}

pub(crate) fn new_token() -> Result<String> {
    withy_os::random_name(26).cannot("make a token")
}

pub(crate) fn lock_reason(name: &Name, token: &str) -> String {
    format!("managed by Withy as {name} ({token})")
}

/// Returns a path for an admin directory that git must not see. It is as deep as those in
/// `worktrees`, so that its relative `commondir` stays valid.
pub(crate) fn hidden_admin_path(record: &TreeRecord, name: &str) -> PathBuf {
    record.repo.join("withy").join(name)
}
