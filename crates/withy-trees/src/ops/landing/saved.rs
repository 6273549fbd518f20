//! Saving the file copies and git objects needed to carry out or undo a landing.

use withy_git::{Git, Oid, TreeChange};
use withy_os::split_path;
use withy_store::{Id, TreeRecord};

use super::locked_checkout::LockedCheckout;
use super::objects;
use super::plan::Plan;
use crate::base::{Context, Home, IoContext, Result, crash, files};
use crate::inspect::keep_hook_edits;
use crate::ops::swap::{Side, Swap};

/// Saves both versions of the changed files, and the plan's objects. Returns a note if a filter
/// failed.
#[tracing::instrument(level = "debug", skip_all, fields(landing = %plan.id))]
pub(crate) fn save_both_sides(
    home: &Home,
    record: &TreeRecord,
    target: &LockedCheckout,
    plan: &Plan,
    changes: &[TreeChange],
) -> Result<Option<String>> {
    let swap = swap_for(home, record, plan, target);
    for path in [Side::Before, Side::After].map(|side| swap.side_dir(side)) {
        withy_os::create_private_dir(&path).at("create", &path)?;
    }
    let scratch = home.scratch()?;
    let git = target.git.with_index(&scratch.join("index"));
    git.read_tree(&plan.working.after)?;
    let written = changes.iter().filter(|change| change.after.is_some());
    let written: Vec<_> = written.map(|change| &change.path[..]).collect();
    let after = swap.side_dir(Side::After);
    let has_new_attributes =
        changes.iter().any(|change| split_path(&change.path).1 == b".gitattributes");
    let filter_error = if has_new_attributes {
        git.export_by_attributes_of(&plan.working.after, &written, &after)?
    } else {
        git.export(&written, &after)?
    };
    swap.save_before(changes)?;

    objects::keep(home, &git, record, plan)?;
    crash::point("apply.prepared");
    Ok(filter_error.map(|words| format!("files were written without their filter: {words}")))
}

/// Brings the saved new versions up to the commit `made`, in which hooks have edited the git tree
/// `planned`. An undo would otherwise take those edits for the user's. It can be repeated.
pub(crate) fn save_hook_edits(
    home: &Home,
    record: &TreeRecord,
    target: &LockedCheckout,
    plan: &Plan,
    planned: &Oid,
    made: &Oid,
) -> Result<()> {
    let git = target.git.uncancellable();
    let edited = keep_hook_edits(home, &git, planned, &git.tree_of(made)?, &plan.working.after)?;
    let mut changes = git.changes(&plan.working.after, &edited)?;
    changes.retain(|it| it.before.is_some() && plan.paths.files.contains(&it.path));
    if changes.is_empty() {
        return Ok(());
    }
    let after = swap_for(home, record, plan, target).side_dir(Side::After);
    changes.iter().try_for_each(|change| files::remove(&after.join(change.path.as_path())))?;
    let scratch = home.scratch()?;
    let git = git.with_index(&scratch.join("index"));
    git.read_tree(&edited)?;
    let written = changes.iter().filter(|change| change.after.is_some());
    git.export(&written.map(|change| &change.path[..]).collect::<Vec<_>>(), &after)?;
    Ok(())
}

/// Returns the landings of a tree, oldest first, after restoring any of their objects that git
/// pruned.
pub(crate) fn load_landings(cx: &Context, git: &Git, record: &TreeRecord) -> Result<Vec<Plan>> {
    let landings = cx.store.landings(&record.id)?;
    objects::restore(&cx.home, git, record, &landings).map(|()| landings)
}

/// Deletes what was saved for landings that were never recorded.
pub(crate) fn release_unrecorded(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    on_record: &[Plan],
) -> Result<()> {
    let Ok(directories) = home.data(&record.id).join("landings").read_dir() else {
        return Ok(());
    };
    let ids = directories.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|id| on_record.iter().all(|plan| plan.id != *id))
        .try_for_each(|id| release_landing(home, git, record, &id))
}

pub(crate) fn swap_for<'a>(
    home: &Home,
    record: &TreeRecord,
    plan: &'a Plan,
    target: &'a LockedCheckout,
) -> Swap<'a> {
    Swap::new(objects::directory(home, record, &plan.id), &plan.id, &plan.paths, &target.dir)
}

/// Deletes the copies, objects and refs of a landing.
#[tracing::instrument(level = "debug", skip_all, fields(%landing))]
pub(crate) fn release_landing(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    landing: &Id,
) -> Result<()> {
    git.uncancellable().past_stand_in().unpin(&objects::pins(record, landing))?;
    files::remove_dir_all(&objects::directory(home, record, landing))
}
