//! Registering a tree with git, and recording the proof that it is Withy's.

use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use withy_git::Git;
use withy_os::raw::Bytes;
use withy_os::{Dir, LogFailure};
use withy_store::{TreeRecord, TreeState};

use crate::base::journal::Intent;
use crate::base::locks::lock_worktrees;
use crate::base::{Code, Context, Error, Home, IoContext, Result, crash};
use crate::tree::{self, Base, GitData, LOCK_FILE, admin_root, base_pin, lock_reason};

/// A creation in the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CreateIntent {
    pub(crate) token: String,
}

impl Intent for CreateIntent {
    const OPERATION: &str = "create";
}

/// Creates a locked worktree with no files, and pins its base. Returns its admin directory.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn register(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    token: &str,
) -> Result<PathBuf> {
    let git = lock_worktrees(home, git, &record.repo)?.in_dir(&record.source).past_stand_in();
    // Create it here, because git would take over an empty directory that someone else created
    // meanwhile.
    fs::create_dir(&record.path).at("create", &record.path)?;
    crash::point("create.directory");
    let branch = record.branch.as_deref();
    // On failure, remove the directory now: later nothing would prove that it is Withy's.
    git.pin_and_branch(&base_pin(&record.id), branch, &record.base).inspect_err(|_| {
        fs::remove_dir(&record.path).or_warn("cannot remove the tree's empty directory");
    })?;
    if record.carried || !is_at_users_head(&git, record) {
        Base::read(&git, &record.base)?.pin(&git, record, &base_pin(&record.id))?;
    }
    crash::point("create.pinned");
    git.add_worktree(&record.path, branch, &record.base, &lock_reason(&record.name, token))?;
    crash::point("create.registered");
    find_admin(record, token)
        .ok_or_else(|| Error::failed(Code::Git, "git did not register the tree"))
}

/// Recovers an interrupted creation: leaves everything in place, and marks the tree incomplete.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn recover(cx: &Context, record: &TreeRecord, token: &str) -> Result<()> {
    if cx.record(&record.id)?.proof.is_none()
        && let Some(admin) = find_admin(record, token)
        && Dir::open(&record.path).is_ok()
    {
        tree::claim(cx, record, &admin, token)?;
    }
    crash::point("create.recovering");
    cx.store.transaction(|| {
        cx.store.set_tree_state(&record.id, TreeState::Incomplete)?;
        Ok(cx.store.clear_intent(&record.id)?)
    })
}

/// Returns whether the base is the tip of the user's current branch, and so has no carried changes.
/// This is the common case, and needs no search through all the refs.
fn is_at_users_head(git: &Git, record: &TreeRecord) -> bool {
    let head = GitData::of_source(record).ref_files().and_then(|files| files.head());
    head.or_else(|| git.head().or_debug("cannot read the source's HEAD")).is_some_and(|head| {
        head.commit.as_ref() == Some(&record.base)
            && head.branch.is_some_and(|branch| !branch.starts_with(b"refs/heads/withy"))
    })
}

/// Finds a tree's admin directory by the token in git's lock reason, which is there from git's
/// first step on.
fn find_admin(record: &TreeRecord, token: &str) -> Option<PathBuf> {
    let path = admin_root(&record.repo);
    let worktrees = Dir::open(&path).ok()?;
    let reason = |name: &Bytes| {
        io::read_to_string(worktrees.open_dir(name)?.open_file(LOCK_FILE.as_bytes())?)
    };
    let mut names = worktrees.names().ok()?.into_iter();
    Some(path.join(
        names.find(|name| reason(name).is_ok_and(|reason| reason.contains(token)))?.as_path(),
    ))
}
