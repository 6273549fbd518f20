//! The locks on trees and repositories.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use withy_git::Git;
use withy_os::{FileLock, Sharing};
use withy_store::{Id, TreeRecord};

use crate::owned::Owned;
use crate::{Error, Result, Trees};

/// Long enough for another command to finish a recovery or a checkpoint.
const PATIENCE: Duration = Duration::from_secs(2);

/// The sole right to change a tree. It ends with its holder.
#[derive(Debug)]
pub struct Lease {
    id: Id,
    lock: Arc<FileLock>,
}

/// Keeps a tree from being removed, and from nothing else.
#[derive(Debug)]
pub struct Visit {
    _lock: FileLock,
}

impl Lease {
    pub fn id(&self) -> &Id {
        &self.id
    }
}

impl Trees {
    /// Takes a tree's lease, or refuses because the tree is busy.
    pub fn lease(&self, tree: &TreeRecord) -> Result<Lease> {
        let brief = self.git.cancel().within(PATIENCE);
        brief.poll(|| self.try_lease(&tree.id)).map_err(|error| match error.code {
            "timed-out" => {
                Error::refused("busy", format!("{} is in use by another command", tree.name))
                    .hint("try again when that has ended")
            }
            _ => error,
        })
    }

    /// Waits for a tree's lease.
    pub fn wait_for_lease(&self, id: &Id) -> Result<Lease> {
        self.git.cancel().poll(|| self.try_lease(id))
    }

    /// Takes a tree's lease if it is free, and settles whatever its last holder left undone.
    pub(crate) fn try_lease(&self, id: &Id) -> Result<Option<Lease>> {
        let Some(lock) = self.home.try_lock(&format!("{id}.lease"), Sharing::Exclusive)? else {
            return Ok(None);
        };
        let lease = Lease { id: id.clone(), lock: Arc::new(lock) };
        self.recover(&lease)?;
        Ok(Some(lease))
    }

    /// Enters a tree to run something in it.
    pub fn visit(&self, id: &Id) -> Result<(Visit, TreeRecord)> {
        let lock = self.home.lock(&format!("{id}.visit"), Sharing::Shared, self.git.cancel())?;
        let owned = Owned::usable(self.record(id)?)?;
        self.store.touch_tree(id)?;
        Ok((Visit { _lock: lock }, owned.record))
    }

    /// Git for the holder of `lease`.
    pub(crate) fn git_for(&self, lease: &Lease) -> Git {
        self.git.holding(&lease.lock)
    }

    /// `git`, holding the lock around the administration of the worktrees of `repo`.
    pub(crate) fn administer(&self, git: &Git, repo: &Path) -> Result<Git> {
        self.with_lock(git, &format!("{}.repo", digest(repo)))
    }

    /// `git`, holding the lock around changes to the checkout `source`.
    pub(crate) fn occupy(&self, git: &Git, source: &Path) -> Result<Git> {
        self.with_lock(git, &format!("{}.source", digest(source)))
    }

    fn with_lock(&self, git: &Git, name: &str) -> Result<Git> {
        Ok(git.holding(&Arc::new(self.home.lock(name, Sharing::Exclusive, git.cancel())?)))
    }
}

/// Stands for a path in a file name.
pub(crate) fn digest(path: &Path) -> String {
    blake3::hash(withy_os::raw::bytes(path)).to_hex()[..16].to_owned()
}
