//! Showing a change to the user's hooks in a trial tree, and reading what they have made of it.

use withy_git::Oid;

use crate::base::{Context, Lease, Result};
use crate::inspect::{differing, take_files};
use crate::provision::include;
use crate::tree::Owned;

/// How often hooks run for one commit. One formatter may give another more to do.
pub const MAX_HOOK_RUNS: u32 = 3;

/// The git trees that hooks have left in a checkout.
#[derive(Debug)]
#[non_exhaustive]
pub struct HookFiles {
    /// The index.
    pub staged: Oid,
    /// That, with the unstaged edits of the files that the commit changes.
    pub edited: Oid,
    /// That, with the unstaged edits of all tracked files.
    pub working: Oid,
}

/// Puts a trial tree's HEAD at `parent`, which leaves the difference staged.
pub(crate) fn uncommit(cx: &Context, lease: &Lease, parent: &Oid) -> Result<()> {
    let owned = Owned::prove(cx.record(lease.id())?)?;
    let git = owned.checkout(&cx.git_for(lease)).git;
    Ok(git.set_head(&withy_git::RefTarget::Object(parent.clone()))?)
}

/// Reads a trial tree after hooks have run for a commit on top of `parent`.
pub(crate) fn hook_files(cx: &Context, lease: &Lease, parent: &Oid) -> Result<HookFiles> {
    let home = &cx.home;
    let owned = Owned::prove(cx.record(lease.id())?)?;
    let inspection = owned.checkout(&cx.git_for(lease)).inspect(home)?;
    let git = &inspection.git;
    let provided = include::provided(home, lease.id())?;
    let without_copies = |files| take_files(home, git, &files, parent, |path| provided.has(path));
    let staged = without_copies(git.write_tree()?)?;
    inspection.stage(git, |_| false)?;
    let working = without_copies(git.write_tree()?)?;
    let committed = differing(git, parent, &staged)?;
    let edited = take_files(home, git, &staged, &working, |path| committed.contains(path))?;
    Ok(HookFiles { staged, edited, working })
}
