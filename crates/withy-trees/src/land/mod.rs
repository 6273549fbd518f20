//! Bringing a tree's work into its source, and taking it back.
//!
//! All merging happens first, among git objects (`merge`). The files that differ are then copied
//! aside in both versions (`swap`), the [`Plan`] goes into the journal, and only then does the
//! source change (`apply`). So a refusal changes nothing, and a crash can go either way.

mod apply;
mod merge;
mod obstacles;
mod swap;
mod undo;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_git::{FileStat, Git, Head, Oid, TreeChange};
use withy_os::Dir;
use withy_store::{Id, TreeRecord};

use crate::checkout::Checkout;
use crate::{Context, Error, Lease, Result, Trees};
use swap::{Paths, Swap};

/// How work is to arrive in the source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LandingMode {
    Uncommitted,
    /// As one commit, with this message.
    Commit(String),
    /// As a merge of the tree's history, with this message.
    Merge(String),
}

/// What came of an apply.
#[derive(Debug)]
#[non_exhaustive]
pub struct Applied {
    /// None if there was nothing new.
    pub landing: Option<Landing>,
    /// What the user should know besides.
    pub notes: Vec<String>,
}

/// What one apply brought, or one undo took back.
#[derive(Debug)]
#[non_exhaustive]
pub struct Landing {
    pub files: Vec<FileStat>,
    pub commit: Option<Oid>,
}

/// One apply: in the journal while it is under way, and on record once it has landed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    id: Id,
    /// The tree's files, which are the base of the next apply.
    result: Oid,
    /// The source before.
    head: Head,
    working: Step,
    /// The index changes only with a commit.
    index: Step,
    paths: Paths,
    commit: Option<CommitPlan>,
    /// Earlier landings that the user has taken back by hand.
    supersedes: Vec<Id>,
}

/// The part of a [`Plan`] that makes a commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct CommitPlan {
    tree: Oid,
    /// The second parent of a merge.
    merges: Option<Oid>,
    made: Option<Oid>,
}

/// Two git trees: what something holds before and after.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Step {
    before: Oid,
    after: Oid,
}

/// The source of a tree, locked against other landings.
#[derive(Debug)]
struct Target {
    path: PathBuf,
    git: Git,
    git_dir: PathBuf,
    dir: Dir,
}

impl Plan {
    fn head_commit(&self) -> Result<&Oid> {
        self.head.commit.as_ref().ok_or_else(no_commits)
    }

    fn made_commit(&self) -> Option<&Oid> {
        self.commit.as_ref()?.made.as_ref()
    }

    fn landing(&self, git: &Git) -> Result<Landing> {
        let files = match self.made_commit() {
            Some(commit) => git.diffstat(self.head_commit()?, commit)?,
            None => git.diffstat(&self.working.before, &self.working.after)?,
        };
        Ok(Landing { files, commit: self.made_commit().cloned() })
    }
}

impl Target {
    fn checkout(&self) -> Checkout<'_> {
        Checkout { git: self.git.clone(), git_dir: &self.git_dir, dir: &self.dir }
    }

    /// Refuses a source in which git itself is at work.
    fn require_calm(&self) -> Result<()> {
        let source = self.path.display();
        if let Some(operation) = self.git.operation(&self.git_dir)? {
            return Err(Error::refused(
                "source-busy",
                format!("{source} is in the middle of {operation}"),
            )
            .hint("finish or abort that first"));
        }
        Ok(())
    }

    fn require_unlocked_index(&self) -> Result<()> {
        let lock = self.git_dir.join("index.lock");
        if lock.exists() {
            return Err(Error::refused("source-busy", format!("{} exists", lock.display()))
                .hint("wait for the other git process, or remove that file if there is none"));
        }
        Ok(())
    }

    /// Takes the real index from the tree `from` to the tree `to`, apart from entries that someone
    /// has changed in between.
    fn move_index(&self, from: &Oid, to: &Oid) -> Result<()> {
        let git = self.git.to_the_end();
        let changes = git.changes(from, to)?;
        let now: std::collections::HashMap<_, _> = git.index_entries()?.into_iter().collect();
        let is_due = |change: &&TreeChange| now.get(&change.path) == change.before.as_ref();
        let edits =
            changes.iter().filter(is_due).map(|change| (&change.path[..], change.after.as_ref()));
        git.edit_index(&edits.collect::<Vec<_>>())?;
        // Only a matter of speed, and an editor may hold the lock for a moment.
        let _ = git.refresh_index();
        Ok(())
    }
}

impl Trees {
    fn target(&self, lease: &Lease, record: &TreeRecord) -> Result<Target> {
        let path = record.source.clone();
        let gone = || {
            Error::refused(
                "source-missing",
                format!("{} is no longer the source's checkout", path.display()),
            )
            .hint(format!("take the work as a patch, with `withy diff {}`", record.name))
        };
        let dir = Dir::open(&path).map_err(|_| gone())?;
        let git = self.occupy(&self.git_for(lease), &path)?.in_folder(&path);
        let repository = match git.discover(&path) {
            Err(withy_git::Error::NotARepository(_)) => return Err(gone()),
            other => other?,
        };
        if repository.common_dir != record.repo || repository.root() != path {
            return Err(gone());
        }
        if repository.work_tree.is_none() {
            return Err(Error::refused(
                "bare-source",
                "the source is a bare repository, which has no files",
            )
            .hint("merge or push the tree's branch instead"));
        }
        Ok(Target { git_dir: git.git_dir()?, git, dir, path })
    }

    fn swap<'a>(&self, record: &TreeRecord, plan: &'a Plan, target: &'a Target) -> Swap<'a> {
        Swap::new(self.landing_folder(record, &plan.id), &plan.id, &plan.paths, &target.dir)
    }

    fn landing_folder(&self, record: &TreeRecord, landing: &Id) -> PathBuf {
        self.home.data(&record.id).join("landings").join(landing.as_str())
    }

    /// Lets go of the copies and objects that a landing needed.
    fn release_landing(&self, git: &Git, record: &TreeRecord, landing: &Id) -> Result<()> {
        git.to_the_end().unpin(&pin_name(record, landing))?;
        let folder = self.landing_folder(record, landing);
        match std::fs::remove_dir_all(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            other => other.at("remove", &folder),
        }
    }
}

fn pin_name(record: &TreeRecord, landing: &Id) -> String {
    format!("refs/withy/trees/{}/landings/{landing}", record.id)
}

fn no_commits() -> Error {
    Error::refused("no-commits", "the source is on a branch without commits")
        .hint("switch to the branch that is to get the work")
}
