//! The locks on trees and repositories.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use withy_git::Git;
use withy_os::Sharing;
use withy_store::Id;

use super::code::Code;
use super::context::Context;
use super::error::{Error, Result};
use super::home::Home;
use super::lease::{Lease, lease_lock};
use super::paths::digest;

/// Long enough for another command to finish a recovery or a checkpoint.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns whether any process holds a tree's lease at this moment.
pub(crate) fn is_leased(home: &Home, id: &Id) -> bool {
    matches!(try_lease_without_recovery(home, id), Ok(None))
}

/// Takes the lease of a tree that is about to be created, which has nothing to recover.
pub(crate) fn lease_new_tree(cx: &Context, id: &Id) -> Result<Lease> {
    cx.git.cancel().poll(|| try_lease_without_recovery(&cx.home, id))
}

pub(crate) fn try_lease_without_recovery(home: &Home, id: &Id) -> Result<Option<Lease>> {
    let lock = home.try_lock(&lease_lock(id), Sharing::Exclusive)?;
    Ok(lock.map(|lock| Lease { id: id.clone(), lock: Arc::new(lock) }))
}

/// Takes the lock for adding or removing worktrees of `repo`. Returns `git` holding it.
pub(crate) fn lock_worktrees(home: &Home, git: &Git, repo: &Path) -> Result<Git> {
    with_lock(home, git, &format!("{}.repo", digest(repo)))
}

/// Takes the lock for changing the checkout `source`. Returns `git` holding it.
pub(crate) fn lock_source(home: &Home, git: &Git, source: &Path) -> Result<Git> {
    with_lock(home, git, &format!("{}.source", digest(source)))
}

fn with_lock(home: &Home, git: &Git, name: &str) -> Result<Git> {
    let lock = wait_for_lock(git, name, || home.try_lock(name, Sharing::Exclusive))?;
    Ok(git.holding_as(name.into(), &Arc::new(lock)))
}

/// Waits until `take` gets the lock `name`. A hook or filter run by the lock's holder would wait
/// forever, so in that case the wait is only long enough for one that runs in the background.
#[tracing::instrument(level = "debug", skip_all, fields(lock = name))]
pub(crate) fn wait_for_lock<T>(
    git: &Git,
    name: &str,
    take: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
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

pub(crate) fn visit_lock(id: &Id) -> String {
    format!("{id}.visit")
}
