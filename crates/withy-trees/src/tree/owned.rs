//! The proof that a directory is one of Withy's trees.

use std::io;
use std::path::{Path, PathBuf};

use withy_git::Git;
use withy_os::Dir;
use withy_os::raw::Bytes;
use withy_store::{Name, Proof, TreeRecord, TreeState};

use super::checkout::Checkout;
use super::kind::{no_tree_error, require_created, worktree_path};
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
