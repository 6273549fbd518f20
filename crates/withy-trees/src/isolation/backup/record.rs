//! What a backup knows besides its copies of the files.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid, RefFormat, RefTarget, StashEntry};
use withy_os::raw::Bytes;
use withy_os::{Dir, FileId, LogFailure};
use withy_store::{Id, Store, TreeRecord};

use super::losses::Loss;
use super::refs::STASH;
use super::repository::{MODULES, git_in};
use crate::base::{IoContext, Result, files};
use crate::tree::GitData;

/// The subdirectory of a backup that is no copy of the repository.
pub(super) const OWN_DIRECTORY: &str = "withy-backup";

/// The record of a backup. Without one, the backup does not count.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    /// The snapshot of the source that was taken with it.
    pub(super) snapshot: Id,
    pub(super) purpose: Purpose,
    /// The live trees of the repository.
    pub(super) trees: Vec<Id>,
    /// The source's repository, and then those of its submodules, outermost first.
    pub(super) repositories: Vec<Saved>,
    /// The largest files of objects that are hard links, not copies.
    pub(super) linked: Vec<Bytes>,
    /// How often a repository was put back as a whole.
    pub(super) replacements: usize,
}

/// What a backup was made for.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Turn,
    /// A check outside the job's turns, which no undo covers.
    Check,
}

/// One repository as it was.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Saved {
    /// Its git directory, relative to that of the source's repository.
    pub(super) path: Bytes,
    /// The identity of its `refs` directory, which git never deletes. It is `None` while the
    /// repository is being put back.
    pub(super) identity: Option<FileId>,
    pub(super) refs: Vec<(Bytes, RefTarget)>,
    pub(super) stash: Vec<StashEntry>,
    /// The commits in its reflogs, if those are in a reftable.
    pub(super) logged: Vec<Oid>,
    /// What it had lost by the end.
    pub(super) losses: Vec<Loss>,
}

impl Record {
    pub(super) fn new(
        store: &Store,
        tree: &TreeRecord,
        git: &Git,
        snapshot: &Id,
        purpose: Purpose,
    ) -> Result<Self> {
        let mut repositories = vec![Saved::new(&tree.repo, Bytes::default(), git)?];
        let source = GitData::of_source(tree);
        let own = source.git_dir().strip_prefix(&tree.repo).map(Bytes::from).unwrap_or_default();
        let mut paths = Vec::new();
        let root = Dir::open(&tree.repo).at("open", &tree.repo)?;
        for checkout in BTreeSet::from([Bytes::default(), own]) {
            find_git_dirs(&root, &checkout.join(MODULES), &mut paths).at("read", &tree.repo)?;
        }
        for path in paths {
            let saved = Saved::new(&tree.repo, path, git);
            git.cancel().check()?;
            repositories.extend(saved.or_warn("git cannot read a submodule's repository"));
        }
        Ok(Self {
            snapshot: snapshot.clone(),
            purpose,
            trees: store.live_trees_of(&tree.repo)?.into_iter().map(|it| it.id).collect(),
            repositories,
            linked: Vec::new(),
            replacements: 0,
        })
    }

    pub(super) fn read(backup: &Path) -> Result<Option<Self>> {
        files::read_json(&file(backup))
    }

    pub(super) fn write(&self, backup: &Path) -> Result<()> {
        files::write_json(&file(backup), self)
    }

    pub(super) fn remove(backup: &Path) -> Result<()> {
        files::remove(&file(backup))
    }
}

impl Saved {
    fn new(repo: &Path, path: Bytes, git: &Git) -> Result<Self> {
        let git_dir = repo.join(path.as_path());
        let git = git_in(git, &git_dir);
        let refs = Vec::from_iter(git.list_refs(&git_dir, &[])?);
        let has_stash = refs.iter().any(|(name, _)| &name[..] == STASH);
        let has_tables = RefFormat::of(&git_dir) == RefFormat::Tables;
        Ok(Self {
            identity: Dir::open(&git_dir).and_then(|dir| identity(&dir)).at("read", &git_dir)?,
            stash: if has_stash { git.stash_entries()? } else { Vec::new() },
            logged: if has_tables { Vec::from_iter(git.reflog_commits()?) } else { Vec::new() },
            losses: Vec::new(),
            path,
            refs,
        })
    }

    /// Returns the objects that its refs pointed to.
    pub(super) fn tips(&self) -> Vec<Oid> {
        self.refs.iter().filter_map(|(_, target)| target.object().cloned()).collect()
    }
}

/// Returns what tells the repository in `git_dir` from another in its place.
pub(super) fn identity(git_dir: &Dir) -> io::Result<Option<FileId>> {
    Ok(git_dir.stat(b"refs")?.map(|stat| stat.id))
}

pub(super) fn own_directory(backup: &Path) -> PathBuf {
    backup.join(OWN_DIRECTORY)
}

fn file(backup: &Path) -> PathBuf {
    own_directory(backup).join("record.json")
}

/// Adds the git directories at or below `path` to `found`. A submodule's name can have slashes.
fn find_git_dirs(root: &Dir, path: &Bytes, found: &mut Vec<Bytes>) -> io::Result<()> {
    let Some(dir) = root.try_descend(path)? else { return Ok(()) };
    if dir.stat(b"HEAD")?.is_some() && dir.stat(b"objects")?.is_some() {
        found.push(path.clone());
        return find_git_dirs(root, &path.join(MODULES), found);
    }
    dir.names()?.iter().try_for_each(|name| find_git_dirs(root, &path.join(name), found))
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::Record>("trees/repository_backup");
    }
}
