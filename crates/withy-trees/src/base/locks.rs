//! The locks on trees and repositories.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use withy_git::Git;
use withy_os::{FileLock, Sharing};
use withy_store::{Id, TreeRecord};

use crate::{Code, Error, Result, Trees};

/// Long enough for another command to finish a recovery or a checkpoint.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// The exclusive right to change a tree. It ends with its holder.
#[derive(Debug)]
pub struct Lease {
    id: Id,
    lock: Arc<FileLock>,
}

/// A guard that prevents a tree's removal, and nothing else.
#[derive(Debug)]
pub struct Visit {
    _lock: FileLock,
}

impl Lease {
    pub fn id(&self) -> &Id {
        &self.id
    }

    /// Returns the lock, for a child to inherit. Recovery then waits for the child if its parent is
    /// killed.
    pub fn lock(&self) -> &FileLock {
        &self.lock
    }
}

impl Trees {
    /// Takes a tree's lease, or refuses because the tree is busy.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
    pub fn lease(&self, tree: &TreeRecord) -> Result<Lease> {
        // Emptying a large tree's trash is slow and the user did not ask for it, so keep waiting
        // for that.
        let is_in_trash = || self.store.trees_with_trash().is_ok_and(|ids| ids.contains(&tree.id));
        loop {
            let was_in_trash = is_in_trash();
            match self.wait_briefly_for_lease(&tree.id) {
                Err(Error { code: Code::TimedOut, .. }) if was_in_trash => {
                    self.git.cancel().check()?
                }
                Err(Error { code: Code::TimedOut, .. }) => {
                    let busy = format!("{} is in use by another command", tree.name);
                    return Err(
                        Error::refused(Code::Busy, busy).hint("try again when that has ended")
                    );
                }
                lease => return lease,
            }
        }
    }

    /// Returns whether any process holds a tree's lease at this moment.
    pub fn is_leased(&self, id: &Id) -> bool {
        matches!(self.try_lease_without_recovery(id), Ok(None))
    }

    /// Waits for a tree's lease.
    pub fn wait_for_lease(&self, id: &Id) -> Result<Lease> {
        wait_for_lock(&self.git, &lease_lock(id), || self.try_lease(id))
    }

    pub(crate) fn wait_briefly_for_lease(&self, id: &Id) -> Result<Lease> {
        self.git.cancel().within(LOCK_TIMEOUT).poll(|| self.try_lease(id))
    }

    /// Takes a tree's lease if it is free, and recovers whatever its last holder left unfinished.
    pub(crate) fn try_lease(&self, id: &Id) -> Result<Option<Lease>> {
        self.try_lease_without_recovery(id)?
            .map(|lease| self.recover(&lease).map(|()| lease))
            .transpose()
    }

    pub(crate) fn try_lease_without_recovery(&self, id: &Id) -> Result<Option<Lease>> {
        let lock = self.home.try_lock(&lease_lock(id), Sharing::Exclusive)?;
        Ok(lock.map(|lock| Lease { id: id.clone(), lock: Arc::new(lock) }))
    }

    /// Protects a tree from removal while a command runs in it, and returns its record.
    pub fn visit(&self, id: &Id) -> Result<(Visit, TreeRecord)> {
        let lock = self.home.lock(&visit_lock(id), Sharing::Shared, self.git.cancel())?;
        let record = self.record(id)?;
        self.require_present(&record)?;
        self.store.touch_tree(id)?;
        Ok((Visit { _lock: lock }, record))
    }

    /// Returns a git handle whose processes inherit `lease`.
    pub(crate) fn git_for(&self, lease: &Lease) -> Git {
        self.git.holding_as(lease_lock(&lease.id), &lease.lock)
    }

    /// Takes the lock for adding or removing worktrees of `repo`. Returns `git` holding it.
    pub(crate) fn lock_worktrees(&self, git: &Git, repo: &Path) -> Result<Git> {
        self.with_lock(git, &format!("{}.repo", digest(repo)))
    }

    /// Takes the lock for changing the checkout `source`. Returns `git` holding it.
    pub(crate) fn lock_source(&self, git: &Git, source: &Path) -> Result<Git> {
        self.with_lock(git, &format!("{}.source", digest(source)))
    }

    fn with_lock(&self, git: &Git, name: &str) -> Result<Git> {
        let lock = wait_for_lock(git, name, || self.home.try_lock(name, Sharing::Exclusive))?;
        Ok(git.holding_as(name.into(), &Arc::new(lock)))
    }
}

/// Waits until `take` gets the lock `name`. A hook or filter run by the lock's holder would wait
/// forever, so in that case the wait is only long enough for one that runs in the background.
#[tracing::instrument(level = "debug", skip_all, fields(lock = name))]
fn wait_for_lock<T>(git: &Git, name: &str, take: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    if !git.ancestor_holds_lock(name) {
        return git.cancel().poll(take);
    }
    git.cancel().within(LOCK_TIMEOUT).poll(take).map_err(|error| match error.code {
        Code::TimedOut => Error::refused(
            Code::Busy,
            "it would wait for the withy command whose git hook or filter runs it",
        )
        .hint("run it after that command, instead of from the hook"),
        _ => error,
    })
}

fn lease_lock(id: &Id) -> String {
    format!("{id}.lease")
}

pub(crate) fn visit_lock(id: &Id) -> String {
    format!("{id}.visit")
}

/// Returns a short hash of `path`, for use in a file name.
pub(crate) fn digest(path: &Path) -> String {
    blake3::hash(&withy_os::raw::slashed(path)).to_hex()[..16].to_owned()
}
