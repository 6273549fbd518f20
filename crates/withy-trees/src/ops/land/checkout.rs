//! The checkout that is on a branch, and how it follows a move of that branch.

use std::path::{Path, PathBuf};

use withy_git::{Git, Merge, Oid, TreeChange};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::Reach;
use crate::base::locks::is_leased;
use crate::base::{Code, Context, Error, Lease, Result};
use crate::ops::apply::source_state;
use crate::ops::landing::obstacles::{self, WriteTo};
use crate::ops::landing::{History, Layer, LockedCheckout, Plan, Step, lock_source_checkout};
use crate::tree::{Base, InRepo};

/// Finds the checkout that is on the branch with the full name `branch`.
pub(super) fn find(
    cx: &Context,
    record: &TreeRecord,
    branch: &Bytes,
    reach: Reach,
) -> Result<Option<PathBuf>> {
    let name = branch.to_string().replacen("refs/heads/", "", 1);
    let source = cx.git.in_dir(&record.source);
    if record.source != record.repo && source.head()?.branch.as_ref() == Some(branch) {
        return Ok(Some(record.source.clone()));
    }
    if reach == Reach::Source {
        let message = format!("{} is not on {name}", record.source.display());
        return Err(Error::refused(Code::MovedOn, message).hint("switch it back to that first"));
    }
    if let Some(operation) = Git::operation_on_branch(&record.repo, branch) {
        return Err(Error::refused(
            Code::SourceBusy,
            format!("{name} is in the middle of {operation}"),
        )
        .hint("finish or abort that first"));
    }
    let found = cx.git.in_repo_of(record).worktrees_on(branch)?;
    let found: Vec<_> = found.iter().flat_map(|path| withy_os::real_path(path)).collect();
    match &found[..] {
        [] => Ok(None),
        [path] => match cx.store.trees_at(path)?.iter().find(|it| is_leased(&cx.home, &it.id)) {
            None => Ok(Some(path.clone())),
            Some(tree) => Err(Error::refused(
                Code::SourceBusy,
                format!("{name} is checked out in {}, which is in use", tree.name),
            )
            .hint("try again when that has ended")),
        },
        _ => Err(Error::refused(Code::SourceBusy, format!("{name} is checked out more than once"))
            .listing(found.iter().map(|path| path.display()))
            .hint("switch all but one of these to another branch")),
    }
}

/// Locks the checkout at `path`, which need not be the tree's source.
pub(super) fn lock(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    path: &Path,
) -> Result<LockedCheckout> {
    let mut record = record.clone();
    record.source = path.into();
    lock_source_checkout(cx, lease, &record)
}

/// Merges the user's uncommitted changes into `plan`, which so far has only the branch's files.
/// `earlier` are the landings that those changes may include, and `undone` the one that
/// `plan` takes back. Returns the changes to the working
/// files.
pub(super) fn merge_uncommitted(
    cx: &Context,
    record: &TreeRecord,
    checkout: &LockedCheckout,
    earlier: &[Plan],
    undone: Option<&Plan>,
    plan: &mut Plan,
) -> Result<Vec<TreeChange>> {
    checkout.ensure_no_git_operation()?;
    checkout.require_unlocked_index()?;
    let git = &checkout.git;
    let base = Base::read(git, &record.base)?;
    let now = source_state(&cx.home, &base, checkout, earlier)?;
    if now.head != plan.head {
        return Err(moved());
    }
    let merge = |base: &Oid, ours: &Oid, theirs: &Oid| match git.merge_trees(base, ours, theirs)? {
        Merge::Clean(files) => Ok(files),
        Merge::Conflicts(paths) => Err(Error::refused(
            Code::DirtySource,
            format!("your uncommitted changes in {} conflict in", checkout.path.display()),
        )
        .listing(paths)
        .hint("commit or stash them, then try again")),
    };
    let Step { before: old, after: new } = plan.working.clone();
    // What was applied but not committed is in the files already, and must not be merged twice.
    let mut arrived = old.clone();
    if let Some(origin) = plan.origin.as_ref().filter(|_| !earlier.is_empty()) {
        let history = History {
            home: &cx.home,
            git,
            record,
            base: base.clone(),
            tip: None,
            landings: earlier,
            source: &now.head,
        };
        arrived = merge(&plan.base, &old, &history.landed(origin, Layer::Working(&now.working))?)?;
    }
    let (working, index) = match undone {
        // A merge would also take out what the user had of the work before it landed.
        Some(landed)
            if (&landed.working.after, &landed.index.after) == (&now.working, &now.index) =>
        {
            (landed.working.before.clone(), landed.index.before.clone())
        }
        _ => {
            let index = merge(&old, &now.index, &arrived)?;
            (merge(&arrived, &now.working, &new)?, merge(&arrived, &index, &new)?)
        }
    };
    plan.working = Step { before: now.working, after: working };
    plan.index = Step { before: now.index, after: index };
    let changes = git.changes(&plan.working.before, &plan.working.after)?;
    plan.paths = obstacles::check(record, WriteTo::Source, &checkout.dir, &changes)?;
    Ok(changes)
}

/// Refuses if the checkout is no longer as `plan` found it.
pub(super) fn require_as_planned(
    cx: &Context,
    record: &TreeRecord,
    checkout: &LockedCheckout,
    earlier: &[Plan],
    plan: &Plan,
) -> Result<()> {
    let now = source_state(&cx.home, &Base::read(&checkout.git, &record.base)?, checkout, earlier)?;
    if now.head != plan.head {
        Err(moved())
    } else if (&now.working, &now.index) != (&plan.working.before, &plan.index.before) {
        Err(changed_meanwhile(checkout))
    } else {
        Ok(())
    }
}

pub(super) fn changed_meanwhile(checkout: &LockedCheckout) -> Error {
    Error::refused(Code::SourceBusy, format!("{} changed meanwhile", checkout.path.display()))
        .hint("try again")
}

pub(super) fn moved() -> Error {
    Error::refused(Code::BranchMoved, "the branch has moved meanwhile").hint("try again")
}
