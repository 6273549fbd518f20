//! Where a checkout's git data is.
//!
//! Three things are kept apart, though git's own layout puts them together:
//!
//! | What | Found by |
//! |---|---|
//! | The HEAD, index, refs and objects that a checkout works with | [`GitData`] |
//! | The source's repository, which has the pins, the tree's branch and its base | [`InRepo`] |
//! | The tree's registration in that repository, and Withy's token | `admin_dir` |
//!
//! [`GitData::of_tree`] alone decides the first for a tree.

use std::path::{Path, PathBuf};

use withy_git::{Git, Oid, Operation, RefFiles};
use withy_os::raw::Bytes;
use withy_os::{Dir, LogFailure, Stat};
use withy_store::{Proof, TreeRecord};

use super::admin_dir::admin_path;
use super::gitlink;
use super::kept::{KEPT_EXCLUDE, Kept, private_dir};
use crate::base::{IoContext, Result};

/// The two directories that hold a checkout's git data, as git names them. They are the same
/// unless the checkout is a linked worktree.
#[derive(Debug, Clone)]
pub(crate) struct GitData {
    git_dir: PathBuf,
    common_dir: PathBuf,
    is_private: bool,
}

/// Runs git in the repository that a tree was created from.
pub trait InRepo {
    /// Returns a handle that sees that repository's refs and objects, and no checkout.
    fn in_repo_of(&self, tree: &TreeRecord) -> Self;
}

impl InRepo for Git {
    fn in_repo_of(&self, tree: &TreeRecord) -> Self {
        self.in_git_dir(&tree.repo)
    }
}

impl GitData {
    /// Resolves the git data of a tree, which during a turn is in its private git directory.
    pub(crate) fn of_tree(record: &TreeRecord, proof: &Proof) -> Self {
        let admin = admin_path(record, proof);
        match private_dir(&admin) {
            Some(private) => Self { is_private: true, ..Self::of_repository(&private) },
            None => Self::of_admin_dir(&admin, &record.repo),
        }
    }

    /// Describes a linked worktree that is still being created or restored.
    pub(crate) fn of_admin_dir(admin: &Path, common_dir: &Path) -> Self {
        Self { git_dir: admin.into(), common_dir: common_dir.into(), is_private: false }
    }

    /// Describes a repository's main checkout, or a submodule.
    pub(crate) fn of_repository(git_dir: &Path) -> Self {
        Self::of_admin_dir(git_dir, git_dir)
    }

    /// Resolves the git data of a tree's source from its `.git`, without running git.
    pub(crate) fn of_source(record: &TreeRecord) -> Self {
        let git_dir = gitlink::git_dir_of(&record.source).unwrap_or_else(|| record.repo.clone());
        Self::of_admin_dir(&git_dir, &record.repo)
    }

    /// Asks `git`, which runs in a checkout of the repository `common_dir`.
    pub(crate) fn discover(git: &Git, common_dir: &Path) -> Result<Self> {
        Ok(Self::of_admin_dir(&git.git_dir()?, common_dir))
    }

    /// Whether this is the private git directory of a turn, a check or a script.
    pub(crate) fn is_private(&self) -> bool {
        self.is_private
    }

    /// Returns the directory with HEAD, the index, submodules and any operation in progress.
    pub(crate) fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// Returns the directory with the objects, branches, config and hooks.
    pub(crate) fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// Opens [`Self::git_dir`].
    pub(crate) fn open(&self) -> Result<Dir> {
        Dir::open(&self.git_dir).at("open", &self.git_dir)
    }

    /// Returns `git` set to work on the files in `work_tree`, whatever their `.git` says.
    pub(crate) fn git(&self, git: &Git, work_tree: &Path) -> Git {
        self.with_own_excludes(git.in_worktree(&self.git_dir, work_tree))
    }

    /// Returns `git` with the ignore rules that a tree's turns have added.
    pub(crate) fn with_own_excludes(&self, git: Git) -> Git {
        let kept = Kept::read(&self.git_dir).or_debug("cannot read a tree's settings");
        let added = self.git_dir.join(KEPT_EXCLUDE);
        let named = kept.as_ref().and_then(Kept::excludes_file);
        named.into_iter().chain([&*added]).fold(git, Git::with_excludes)
    }

    /// Returns `git` set to read this checkout's objects, and to write new ones to `scratch`.
    pub(crate) fn with_scratch_objects(&self, git: &Git, scratch: &Path) -> Result<Git> {
        Ok(git.with_scratch_objects(scratch, &self.common_dir)?)
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    pub(crate) fn index_lock(&self) -> PathBuf {
        self.git_dir.join("index.lock")
    }

    pub(crate) fn head_lock(&self) -> PathBuf {
        self.git_dir.join("HEAD.lock")
    }

    /// Returns the lock file of the shared ref with the full name `name`.
    pub(crate) fn ref_lock(&self, name: &Bytes) -> PathBuf {
        self.common_dir.join(format!("{name}.lock"))
    }

    /// Returns the reflog file of the shared ref with the full name `name`.
    pub(crate) fn reflog(&self, name: &Bytes) -> PathBuf {
        self.common_dir.join("logs").join(name.as_path())
    }

    pub(crate) fn config(&self) -> PathBuf {
        self.common_dir.join("config")
    }

    /// Returns the default directory for hooks.
    pub(crate) fn hooks(&self) -> PathBuf {
        self.common_dir.join("hooks")
    }

    /// Opens the refs for reading without git, if their format allows that.
    pub(crate) fn ref_files(&self) -> Option<RefFiles> {
        RefFiles::open(&self.git_dir, &self.common_dir)
    }

    /// Returns the metadata of HEAD's reflog, if that is kept in a file.
    pub(crate) fn stat_head_reflog(&self) -> Result<Option<Stat>> {
        let stat = Dir::open(&self.git_dir).and_then(|dir| dir.stat_path(b"logs/HEAD"));
        stat.at("read", &self.git_dir)
    }

    /// Returns the merge, rebase or similar operation that is in progress, if any.
    pub(crate) fn operation(&self, git: &Git) -> Result<Option<Operation>> {
        Ok(git.operation(&self.git_dir)?)
    }

    /// Returns whether a merge of the commit `other` is in progress.
    pub(crate) fn is_merging(&self, other: &Oid) -> Result<bool> {
        Git::is_merging(&self.git_dir, other).at("read", &self.git_dir)
    }

    /// Ends the merge of the commit `other`, and leaves the index and the files as they are.
    pub(crate) fn abandon_merge(&self, other: &Oid) -> Result<()> {
        Git::abandon_merge(&self.git_dir, other).at("end the merge in", &self.git_dir)
    }
}
