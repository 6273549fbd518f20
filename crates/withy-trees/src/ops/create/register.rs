//! Registering a tree with git, and recording the proof that it is Withy's.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use withy_git::{Git, RefFiles};
use withy_os::Dir;
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, Name, Proof, TreeRecord, TreeState};

use crate::land::Base;
use crate::owned::TOKEN_FILE;
use crate::{Code, Error, IoContext, Result, Trees, crash, gitlink};

impl Trees {
    /// Creates a locked worktree with no files, and pins its base. Returns its admin directory.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(super) fn register(&self, git: &Git, record: &TreeRecord, token: &str) -> Result<PathBuf> {
        let git = self.lock_worktrees(git, &record.repo)?.in_dir(&record.source);
        // Create it here, because git would take over an empty directory that someone else created
        // meanwhile.
        fs::create_dir(&record.path).at("create", &record.path)?;
        crash::point("create.folder");
        let branch = record.branch.as_deref();
        // On failure, remove the directory now: later nothing would prove that it is Withy's.
        git.pin_and_branch(&base_pin(&record.id), branch, &record.base).inspect_err(|_| {
            fs::remove_dir(&record.path).or_warn("cannot remove the tree's empty directory");
        })?;
        if record.carried || !is_at_users_head(record) {
            Base::read(&git, &record.base)?.pin(&git, record, &base_pin(&record.id))?;
        }
        crash::point("create.pinned");
        git.add_worktree(&record.path, branch, &record.base, &lock_reason(&record.name, token))?;
        crash::point("create.registered");
        find_admin(record, token)
            .ok_or_else(|| Error::failed(Code::Git, "git did not register the tree"))
    }

    /// Records that the tree's directory and `admin` belong together, and to Withy.
    pub(super) fn claim(&self, record: &TreeRecord, admin: &Path, token: &str) -> Result<()> {
        let directory =
            Dir::open(&record.path).and_then(|dir| dir.own_stat()).at("read", &record.path)?.id;
        let path = admin.join(TOKEN_FILE);
        let write =
            |mut file: fs::File| file.write_all(token.as_bytes()).and_then(|()| file.sync_all());
        withy_os::file::create(&path).and_then(write).at("write", &path)?;
        let admin = admin.file_name().unwrap_or_default().into();
        self.set_proof(record, &Proof { admin, token: token.into(), folder: directory })
    }

    /// Recovers an interrupted creation: leaves everything in place, and marks the tree incomplete.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(crate) fn abort_creation(&self, record: &TreeRecord, token: &str) -> Result<()> {
        if self.record(&record.id)?.proof.is_none()
            && let Some(admin) = find_admin(record, token)
            && Dir::open(&record.path).is_ok()
        {
            self.claim(record, &admin, token)?;
        }
        crash::point("create.recovering");
        self.store.transaction(|| {
            self.store.set_tree_state(&record.id, TreeState::Incomplete)?;
            Ok(self.store.clear_intent(&record.id)?)
        })
    }
}

/// Returns whether the base is the tip of the user's current branch, and so has no carried changes.
/// This is the common case, and needs no git call.
fn is_at_users_head(record: &TreeRecord) -> bool {
    let git_dir = gitlink::git_dir_of(&record.source).unwrap_or_else(|| record.repo.clone());
    let head = RefFiles::open(&git_dir, &record.repo).and_then(|files| files.head());
    head.is_some_and(|head| {
        head.commit.as_ref() == Some(&record.base)
            && head.branch.is_some_and(|branch| !branch.starts_with(b"refs/heads/withy"))
    })
}

/// Returns the ref that keeps a tree's base, even if no branch leads to it.
pub(crate) fn base_pin(id: &Id) -> String {
    format!("refs/withy/trees/{id}/base")
}

/// Returns the ref that keeps the commit of a tree's stat cache, if that is not its base.
pub(crate) fn stat_cache_pin(id: &Id) -> String {
    format!("refs/withy/trees/{id}/birth")
}

pub(crate) fn new_token() -> Result<String> {
    withy_os::random_name(26).cannot("make a token")
}

pub(crate) fn lock_reason(name: &Name, token: &str) -> String {
    format!("managed by Withy as {name} ({token})")
}

/// Finds a tree's admin directory by the token in git's lock reason, which is there from git's
/// first step on.
fn find_admin(record: &TreeRecord, token: &str) -> Option<PathBuf> {
    let path = record.repo.join("worktrees");
    let worktrees = Dir::open(&path).ok()?;
    let reason = |name: &Bytes| io::read_to_string(worktrees.open_dir(name)?.open_file(b"locked")?);
    let mut names = worktrees.names().ok()?.into_iter();
    Some(path.join(
        names.find(|name| reason(name).is_ok_and(|reason| reason.contains(token)))?.as_path(),
    ))
}
