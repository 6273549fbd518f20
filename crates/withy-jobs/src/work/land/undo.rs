//! Taking the last run of `land` back.

use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, LandRun, Result};

use super::queue::lock_target;
use super::stack::source_git;
use crate::context::Context;
use crate::model::{LandOutcome, LandResult, LandedCommit};
use crate::state::authority::{calling_job, reach, require_right_to_land};
use crate::state::lease::lease_ended;

/// Undoes the caller's last run that has landed `tree`, or else anything in the caller's repository,
/// in all of its repositories. Outside a repository, that is their last run of all. If anything is
/// built on a part of it, nothing is undone.
pub(crate) fn undo_last(cx: &Context, tree: Option<&TreeRecord>) -> Result<Vec<LandResult>> {
    let store = cx.store();
    let own_tree = calling_job(cx)?.map(|job| cx.trees.record(&job.id)).transpose()?;
    let (repo, place) = match (tree, cx.source(None)) {
        (Some(tree), _) => (None, format!(" for {}", tree.name)),
        (None, Ok(here)) => (Some(here.repository.common_dir), " in this repository".into()),
        (None, Err(_)) => (None, String::new()),
    };
    let by_job = own_tree.as_ref().map(|own| &*own.path);
    let land = store.last_land(by_job, repo.as_deref(), tree.map(|tree| &tree.id))?;
    let land = land.ok_or_else(|| {
        Error::failed(Code::NothingToUndo, format!("there is no land to undo{place}"))
    })?;
    let mut branches: Vec<Vec<TreeRecord>> = Vec::new();
    for (id, reference) in store.landed_in(&land)? {
        let mut tree = store.tree(&id)?.ok_or_else(|| {
            Error::refused(Code::NothingToUndo, "a tree of the last land has been forgotten")
                .hint("use `git revert` instead")
        })?;
        require_right_to_land(cx, &tree)?;
        tree.target = reference.strip_prefix("refs/heads/").map(Into::into);
        match branches
            .iter_mut()
            .find(|it| (&it[0].repo, &it[0].target) == (&tree.repo, &tree.target))
        {
            Some(trees) => trees.push(tree),
            None => branches.push(vec![tree]),
        }
    }
    for trees in &branches {
        let not_undone = |error: Error| {
            error.during(format_args!("the land in {} was not undone", trees[0].source.display()))
        };
        cx.trees.require_land_undoable(trees, &land).map_err(not_undone)?;
        trees.iter().try_for_each(|tree| lease_ended(cx, tree).map(drop)).map_err(not_undone)?;
    }
    let mut results = Vec::new();
    for trees in &branches {
        let target = trees[0].target.as_deref().unwrap_or_default();
        let _lock = lock_target(cx, &trees[0].repo, target, || ())?;
        for tree in trees {
            let undone = undo_one(cx, tree, &land).map_err(|error| {
                let error = error.during(format_args!("the land of {} was not undone", tree.name));
                match results.len() {
                    0 => error,
                    done => error.after(format_args!("The {done} after it are undone.")),
                }
            });
            results.push(undone?);
        }
    }
    Ok(results)
}

fn undo_one(cx: &Context, tree: &TreeRecord, land: &Id) -> Result<LandResult> {
    let landing =
        cx.trees.undo_land(&lease_ended(cx, tree)?, LandRun { id: land, reach: reach(cx)? })?;
    cx.store().remove_land_record(&tree.id)?;
    let mut result = LandResult::new(tree, LandOutcome::Undone);
    if let Some(commit) = landing.commit {
        let message = source_git(cx, tree).message_of(&commit)?;
        result.commits.push(LandedCommit { commit: Some(commit), message });
    }
    result.notes = landing.notes;
    Ok(result)
}
