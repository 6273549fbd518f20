//! The checkout that a landing changes.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use withy_git::{Git, Oid, Repository, TreeChange};
use withy_os::{Dir, LogFailure};
use withy_store::TreeRecord;

use crate::base::locks::lock_source;
use crate::base::{Code, Context, Error, IoContext, Lease, Result, Verb, hint};
use crate::tree::{self, Checkout, GitData, Owned};

/// The source of a tree, locked against other landings. For a sync, the tree itself.
#[derive(Debug)]
pub(crate) struct LockedCheckout {
    pub(crate) path: PathBuf,
    pub(crate) git: Git,
    pub(crate) git_data: GitData,
    pub(crate) dir: Dir,
}

impl LockedCheckout {
    pub(crate) fn tree(owned: &Owned, git: &Git) -> Result<Self> {
        let path = owned.record.path.clone();
        let dir = owned.dir.descend(b"").at("open", &path)?;
        Ok(Self { git: owned.checkout(git).git, git_data: owned.git_data.clone(), dir, path })
    }

    pub(crate) fn checkout(&self) -> Checkout<'_> {
        Checkout { git: self.git.clone(), git_data: &self.git_data, dir: &self.dir }
    }

    /// Refuses a checkout in the middle of a merge, rebase or similar operation.
    pub(crate) fn ensure_no_git_operation(&self) -> Result<()> {
        let source = self.path.display();
        if let Some(operation) = self.git_data.operation(&self.git)? {
            return Err(Error::refused(
                Code::SourceBusy,
                format!("{source} is in the middle of {operation}"),
            )
            .hint("finish or abort that first"));
        }
        Ok(())
    }

    pub(crate) fn require_unlocked_index(&self) -> Result<()> {
        self.checkout().require_unlocked_index()
    }

    /// Updates the real index from the git tree `from` to `to`, except entries that someone has
    /// changed meanwhile.
    pub(crate) fn move_index(&self, from: &Oid, to: &Oid) -> Result<()> {
        let git = self.git.uncancellable();
        let changes = git.changes(from, to)?;
        let now: HashMap<_, _> = git.index_entries()?.into_iter().collect();
        let is_due = |change: &&TreeChange| now.get(&change.path) == change.before.as_ref();
        let due = || changes.iter().filter(is_due);
        let edits: Vec<_> = due().map(|change| (&change.path[..], change.after.as_ref())).collect();
        // A new entry has no flags, and without them the next commit would include a private edit.
        let set: HashSet<_> =
            due().filter(|change| change.after.is_some()).map(|change| &change.path).collect();
        let mut hidden = git.hidden_entries()?;
        hidden.retain(|entry| set.contains(&entry.path));
        git.edit_index(&edits)?;
        git.hide(&hidden)?;
        // The refresh only helps speed, and an editor may hold the lock for a moment.
        git.refresh_index().or_debug("cannot refresh the index");
        Ok(())
    }
}

pub(crate) fn lock_source_checkout(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
) -> Result<LockedCheckout> {
    let path = record.source.clone();
    let dir = Dir::open(&path).map_err(|_| source_gone(record))?;
    let git = lock_source(&cx.home, &cx.git_for(lease), &path)?.in_dir(&path);
    tree::require_no_direct_job(&cx.store, record)?;
    let repository = find_source(&git, record)?;
    if repository.work_tree.is_none() {
        return Err(Error::refused(
            Code::BareSource,
            "the source is a bare repository, which has no files",
        )
        .hint("merge or push the tree's branch instead"));
    }
    Ok(LockedCheckout { git_data: GitData::discover(&git, &record.repo)?, git, dir, path })
}

/// Returns the repository at the tree's source, if it is still the one that the tree was created
/// from.
pub(crate) fn find_source(git: &Git, record: &TreeRecord) -> Result<Repository> {
    let source = &record.source;
    match source.is_dir().then(|| git.discover(source)) {
        Some(Ok(found)) if found.common_dir == record.repo && found.root() == source => Ok(found),
        None | Some(Ok(_) | Err(withy_git::Error::NotARepository(_))) => Err(source_gone(record)),
        Some(Err(error)) => Err(error.into()),
    }
}

fn source_gone(record: &TreeRecord) -> Error {
    let message = format!("{} is no longer the source's checkout", record.source.display());
    Error::refused(Code::SourceMissing, message).hint(hint![
        "take the work as a patch, with ",
        Verb::Diff.on(record.handle()).in_terminal()
    ])
}
