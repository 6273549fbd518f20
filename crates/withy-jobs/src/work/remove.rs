//! Removing, closing, collecting and forgetting trees.

use std::path::Path;

use withy_os::LogFailure;
use withy_store::TreeRecord;
use withy_trees::{
    Code, Collection, Error, Expected, Fingerprint, Lease, Preview, Publication, RemoveOptions,
    Removed, Result, worktree_path,
};

use super::location;
use crate::config::Config;
use crate::context::Context;
use crate::schedule::chores::request_chores_if_any;
use crate::state::authority::{require_authority, require_user};
use crate::state::lease::lease_without_survivors;
use crate::state::survivors::has_survivors;

/// What [`remove`] would do, and why it would refuse, if it would.
pub(crate) fn preview_removal(
    cx: &Context,
    tree: &TreeRecord,
    removal: &RemoveOptions<'_>,
) -> Result<(Preview, Option<Error>)> {
    cx.trees.preview_removal(&lease_without_survivors(cx, tree)?, removal)
}

/// Changes with what a removal would take, and with whether a discard would push.
pub(crate) fn removal_fingerprint(cx: &Context, tree: &TreeRecord) -> Result<Fingerprint> {
    fingerprint_with_lease(cx, &lease_without_survivors(cx, tree)?, tree)
}

fn fingerprint_with_lease(cx: &Context, lease: &Lease, tree: &TreeRecord) -> Result<Fingerprint> {
    let files = cx.trees.fingerprint_files(lease)?;
    Ok(Fingerprint::new(tree.id.as_str(), &(files, discard_closes(&cx.config, tree))))
}

/// Removes a tree, if its [`removal_fingerprint`] is `expected`. Its bytes are deleted in the
/// background.
pub(crate) fn remove(
    cx: &Context,
    tree: &TreeRecord,
    removal: &RemoveOptions<'_>,
    expected: &Expected,
) -> Result<Removed> {
    let mut changes = Vec::new();
    let mut remove = || {
        if let Some(accepts) = removal.force {
            require_user(cx, "remove by force")?;
            if location::give_up_if_unreachable(cx, &tree.id)? {
                changes.push("Its job has been given up, and counts as lost.");
            }
            if !has_survivors(cx, &tree.id)? && cx.trees.abandon_interrupted(tree, accepts)? {
                changes.push("The interrupted work on it has been given up.");
            }
        }
        remove_with(cx, tree, expected, |lease| cx.trees.remove(lease, removal))
    };
    remove().map_err(|error| changes.iter().fold(error, Error::after))
}

/// Returns the trees that have landed and that nobody needs, in the repository that contains `dir`
/// or else in the caller's. They come newest first, because a tree may be the source of later ones.
pub(crate) fn landed_trees(cx: &Context, dir: Option<&Path>) -> Result<Vec<TreeRecord>> {
    require_user(cx, "remove all that has landed")?;
    let mut trees = cx.store().live_trees_of(&cx.source(dir)?.repository.common_dir)?;
    let changes = cx.trees.changes(&trees);
    let landed_as = cx.trees.landed_as(&mut trees, &changes)?;
    let unfinished = [cx.store().unfinished_jobs()?, cx.store().unfinished_checks()?].concat();
    let (mut due, mut staying) = (Vec::new(), Vec::<TreeRecord>::new());
    for (tree, commit) in trees.into_iter().zip(landed_as).rev() {
        let builds_on_it = |other: &TreeRecord| {
            other.source == tree.path || (other.target.is_some() && other.target == tree.branch)
        };
        let is_needed = tree.held
            || tree.is_trial
            || unfinished.contains(&tree.id)
            || staying.iter().any(builds_on_it);
        if commit.is_some() && !is_needed { &mut due } else { &mut staying }.push(tree);
    }
    Ok(due)
}

/// Like [`remove`], but refuses a tree that is held, or whose work has not all landed.
pub(crate) fn remove_landed(
    cx: &Context,
    tree: &TreeRecord,
    removal: &RemoveOptions<'_>,
) -> Result<Removed> {
    remove_with(cx, tree, &Expected::ANYTHING, |lease| {
        let tree = cx.trees.record(&tree.id)?;
        if tree.held || !cx.trees.has_landed(&tree)? {
            let message = format!("{} was not removed: it has changed meanwhile", tree.name);
            return Err(Error::refused(Code::Changed, message));
        }
        cx.trees.remove(lease, removal)
    })
}

/// Excludes a tree from `gc` and `close`, or includes it again.
pub(crate) fn hold(cx: &Context, tree: &TreeRecord, held: bool) -> Result<()> {
    require_authority(cx, &tree.id)?;
    cx.trees.hold(&tree.id, held)
}

/// Finds what is due for collection, and if `act`, removes it.
pub(crate) fn collect(cx: &Context, act: bool) -> Result<Collection> {
    if act {
        require_user(cx, "collect garbage")?;
    }
    cx.trees.collect(act)
}

/// Removes what is due, or refuses if that is more than `expected`.
pub(crate) fn collect_expected(cx: &Context, expected: &Expected) -> Result<Collection> {
    require_user(cx, "collect garbage")?;
    cx.trees.collect_expected(expected)
}

pub(crate) fn forget(cx: &Context, tree: &TreeRecord) -> Result<()> {
    cx.trees.forget(&lease_without_survivors(cx, tree)?)
}

/// Like [`forget`], but first deletes the snapshots of a removed tree.
pub(crate) fn forget_by_force(cx: &Context, tree: &TreeRecord) -> Result<()> {
    require_user(cx, "give snapshots up")?;
    let lease = lease_without_survivors(cx, tree)?;
    cx.trees.delete_all_snapshots(&lease)?;
    cx.trees.forget(&lease)
}

/// Whether discarding `tree` means closing it.
pub(crate) fn discard_closes(config: &Config, tree: &TreeRecord) -> bool {
    config.close.enabled
        && tree.for_job
        && !tree.carried
        && worktree_path(tree).is_some()
        && tree.state != withy_store::TreeState::Incomplete
        && !tree.state.is_gone()
}

/// What [`close`] would publish.
pub(crate) fn preview_close(cx: &Context, tree: &TreeRecord) -> Result<Publication> {
    require_close(cx)?;
    cx.trees.preview_close(&lease_without_survivors(cx, tree)?)
}

/// Publishes a tree's work and removes the tree, if its [`removal_fingerprint`] is `expected`.
pub(crate) fn close(
    cx: &Context,
    tree: &TreeRecord,
    expected: &Expected,
) -> Result<(Publication, Removed)> {
    require_close(cx)?;
    remove_with(cx, tree, expected, |lease| cx.trees.close(lease))
}

/// The trees of jobs that have been idle for long enough to be closed.
pub(crate) fn idle_for_close(cx: &Context) -> Result<Vec<TreeRecord>> {
    require_close(cx)?;
    let mut trees = cx.store().live_trees()?;
    let unfinished = cx.store().unfinished_jobs()?;
    let is_idle = |tree: &TreeRecord| {
        cx.trees
            .is_idle(tree, cx.config.close.idle.0)
            .or_warn(format_args!("cannot tell whether {} is idle", tree.name))
            == Some(true)
    };
    trees.retain(|tree| !unfinished.contains(&tree.id) && is_idle(tree));
    Ok(trees)
}

pub(crate) fn require_close(cx: &Context) -> Result<()> {
    if cx.config.close.enabled {
        return Ok(());
    }
    let hint = format!(
        "it pushes to origin, so it needs `enabled = true` under `[close]` in {}",
        cx.caller.config_file.display()
    );
    Err(Error::usage(Code::CloseDisabled, "closing is turned off").hint(hint))
}

/// Runs `work` under the tree's lease, then releases that and has the trash emptied.
fn remove_with<T>(
    cx: &Context,
    tree: &TreeRecord,
    expected: &Expected,
    work: impl FnOnce(&Lease) -> Result<T>,
) -> Result<T> {
    let lease = lease_without_survivors(cx, tree)?;
    expected.verify(tree.name.as_str(), || fingerprint_with_lease(cx, &lease, tree))?;
    // A removed tree keeps the last answer.
    cx.trees.has_landed(tree).or_debug("cannot tell whether a tree has landed");
    let outcome = work(&lease)?;
    drop(lease);
    request_chores_if_any(cx);
    Ok(outcome)
}
