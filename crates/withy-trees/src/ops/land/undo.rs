//! Taking the landings of a run of `land` back.

use std::collections::BTreeSet;

use withy_git::{Head, Oid};
use withy_store::{Id, TreeRecord};

use super::LandRun;
use super::branch_move::{branch_of, destination, move_branch};
use crate::base::{Code, Context, Error, IoContext, Lease, Result};
use crate::ops::apply::{base_without, require_movable_base};
use crate::ops::landing::{CommitPlan, Landing, Plan, Step, find_source, load_landings};
use crate::tree::{InRepo, own_branch};

/// Refuses unless the landings of `trees` in the run `land` can all be undone. They are on one
/// branch, and the last comes first.
pub(crate) fn require_undoable(cx: &Context, trees: &[TreeRecord], land: &Id) -> Result<()> {
    let mut landings = Vec::new();
    for record in trees {
        landings.push((record, landing_of(cx, record, land)?));
    }
    let (Some((record, last)), Some((_, first))) = (landings.first(), landings.last()) else {
        return Ok(());
    };
    find_source(&cx.git, record)?;
    let git = cx.git.in_dir(&record.source);
    let git = if git.head()?.branch == last.head.branch { git } else { git.in_repo_of(record) };
    let reference = branch_of(last)?;
    let branch = reference.to_string().replacen("refs/heads/", "", 1);
    let (start, end) = (first.head_commit()?, destination(last)?);
    let refusal = |why: String| {
        let range = format!("{}..{}", start.short(), end.short());
        Error::refused(Code::MovedOn, why).hint(format!("use `git revert {range}` instead"))
    };

    let mut expected = git.tip(reference)?;
    for (record, plan) in &landings {
        if expected.as_ref() != Some(destination(plan)?) {
            return Err(refusal(format!("{branch} has moved on since {} landed", record.name)));
        }
        expected = plan.head.commit.clone();
        if base_without(&git, record, plan)?.is_some() {
            require_movable_base(&cx.store, record)?;
        }
    }
    let mut users = BTreeSet::new();
    for (record, plan) in &landings {
        let commits = git.first_parent_line(Some(plan.head_commit()?), destination(plan)?)?;
        if let Some(oldest) = commits.first() {
            users.extend(built_on(cx, record, &oldest.id, &reference.to_string(), land)?);
        }
    }
    if users.is_empty() {
        Ok(())
    } else {
        Err(refusal(format!("these build on what has landed on {branch}")).listing(users))
    }
}

/// Takes back the landing of a tree in the run `land`.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn undo_land(cx: &Context, lease: &Lease, run: LandRun<'_>) -> Result<Landing> {
    let land = run.id;
    let record = cx.record(lease.id())?;
    require_undoable(cx, std::slice::from_ref(&record), land)?;
    let landed = landing_of(cx, &record, land)?;
    let git = cx.git_for(lease).in_dir(&record.source);
    let (old, new) = (landed.head_commit()?, destination(&landed)?);
    let files = Step { before: git.tree_of(new)?, after: git.tree_of(old)? };
    let back = Plan {
        id: Id::random().cannot("make an id")?,
        head: Head { branch: landed.head.branch.clone(), commit: Some(new.clone()) },
        commit: Some(CommitPlan {
            tree: files.after.clone(),
            merges: None,
            made: Some(old.clone()),
            part: None,
        }),
        working: files.clone(),
        index: files,
        paths: Default::default(),
        ..landed.clone()
    };
    let mut landing = landed.landing(&git)?;
    landing.notes = move_branch(cx, lease, &record, back, Some(&landed), run.reach)?;
    Ok(landing)
}

fn landing_of(cx: &Context, record: &TreeRecord, land: &Id) -> Result<Plan> {
    let mut landings = load_landings(cx, &cx.git.in_repo_of(record), record)?.into_iter();
    landings.rfind(|plan| plan.land.as_ref() == Some(land)).ok_or_else(|| {
        let message = format!("what {} has landed has expired with its snapshots", record.name);
        Error::refused(Code::NothingToUndo, message).hint("use `git revert` instead")
    })
}

/// Names the refs besides `branch` that contain `commit`, which `record` has landed, and the trees
/// that were started on it. A tree that was only synced with it still shows its own work without it.
fn built_on(
    cx: &Context,
    record: &TreeRecord,
    commit: &Oid,
    branch: &str,
    land: &Id,
) -> Result<Vec<String>> {
    let git = cx.git.in_repo_of(record);
    let mut users = git.refs_containing(commit)?;
    // The tree's branch may hold the landed commit without building on it: if both were made in
    // the same second, they are one commit.
    let origin = own_branch(record).map(|name| name.to_string());
    users.retain(|name| name != branch && Some(name) != origin.as_ref());
    let landed_at = cx.store.start_of_land(land)?;
    for tree in cx.store.trees()?.iter().filter(|tree| tree.repo == record.repo && tree.has_base())
    {
        let own = own_branch(tree).map(|name| name.to_string());
        let is_listed = own.as_ref().is_some_and(|own| users.contains(own));
        let is_new = !tree.state.is_gone() && Some(tree.created_at) > landed_at;
        if (is_listed || is_new) && git.is_ancestor(commit, &tree.base)? {
            users.retain(|name| Some(name) != own.as_ref());
            users.extend(is_new.then(|| format!("the tree {}", tree.name)));
        }
    }
    Ok(users)
}
