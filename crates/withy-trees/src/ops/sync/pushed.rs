//! Merging into a tree the commit as which its work was pushed.
//!
//! That commit is made anew, so it is not in the tree's history by itself. Once it is, a reviewer's
//! commits on top of it can be pulled, and the next push knows what is new.

use withy_git::{Git, Oid};

use super::merge::{perform_sync, prepare_sync};
use crate::base::{Code, Context, Error, Lease, Result};
use crate::inspect::keep_hook_edits;
use crate::isolation::private;
use crate::ops::landing::Series;
use crate::snapshot::Reason;
use crate::tree::{self, Owned};

const MESSAGE: &str = "Merge what was pushed";

/// Merges the tip of `pushed` into a tree that has no uncommitted work. Its files change only by the
/// edits of hooks.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn merge_pushed(cx: &Context, lease: &Lease, pushed: &Series) -> Result<()> {
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let record = &owned.record;
    let (locked, local, _) = prepare_sync(cx, lease, &owned)?;
    let git = &locked.git;
    let head = match &local.head.commit {
        Some(head) if git.tree_of(head)? == local.working => head,
        _ => return Err(Error::refused(Code::TreeBusy, "it has uncommitted work")),
    };
    let edited = git.tree_of(&pushed.tip)?;
    let files = keep_hook_edits(&cx.home, git, &pushed.unedited, &edited, &local.working)?;
    let merge = git.commit_tree(&files, &[head, &pushed.tip], MESSAGE, &tree::identity(git)?)?;
    if files == local.working {
        git.move_head(head, &merge, "withy pr")?;
    } else {
        let draft = local.plan_for(record, &locked, &record.base, &merge, files)?;
        perform_sync(cx, lease, &owned, &locked, &local, draft, Reason::Sync)?;
    }
    private::show_branch_to_parent(cx, record);
    Ok(())
}

/// Returns the last commit that [`merge_pushed`] has merged between `start` and a tree's `tip`.
pub(crate) fn last_pushed(git: &Git, start: &Oid, tip: &Oid) -> Result<Option<Oid>> {
    let Some(merge) = git.find_commit(start, tip, MESSAGE)? else { return Ok(None) };
    Ok(git.summary(&merge)?.parents.into_iter().nth(1))
}
