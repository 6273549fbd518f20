//! Keeping the git objects that a landing refers to.
//!
//! They hold the user's uncommitted changes, so no ref may lead to them: `git push --mirror` would
//! publish it. They are bundled in the home instead, and restored if `git gc` has pruned them. Refs
//! keep only the commits that the bundle builds on.

use std::path::PathBuf;

use withy_git::{Git, Oid};
use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use super::plan::Plan;
use crate::base::{Context, Home, Lease, Result};
use crate::snapshot::backup::bundle_file;
use crate::tree::{Base, InRepo};

/// Saves every object that `plan` refers to.
pub(crate) fn keep(home: &Home, git: &Git, record: &TreeRecord, plan: &Plan) -> Result<()> {
    let base = Base::read(git, plan.tree_base.as_ref().unwrap_or(&record.base))?;
    let start = git.tree_of(&base.start)?;
    let head = git.tree_of(plan.head_commit()?)?;
    let (of_tree, of_source) = plan.trees();
    let of_tree = of_tree.into_iter().chain([&base.files]).map(|tree| (&start, tree));
    let pairs: Vec<_> = of_tree.chain(of_source.into_iter().map(|tree| (&head, tree))).collect();
    git.copy_from_stand_in(&Vec::from_iter(pairs.iter().map(|(_, tree)| (*tree).clone())))?;
    let mut objects = git.new_objects(&pairs)?;
    let (anchor, below) = if base.start == *plan.head_commit()? {
        (base.start, Vec::new())
    } else {
        base.anchor(git, record)?
    };
    objects.extend(below);
    objects.push(base.commit);

    bundle_file::write_exactly(git, &bundle(home, record, &plan.id), &objects)?;
    pin(git, record, &plan.id, "start", &anchor)?;
    pin(git, record, &plan.id, "head", plan.head_commit()?)
}

/// Restores the objects of `plans` that git has pruned.
pub(crate) fn restore(home: &Home, git: &Git, record: &TreeRecord, plans: &[Plan]) -> Result<()> {
    let named = |plan: &Plan| -> Vec<Oid> {
        let (of_tree, of_source) = plan.trees();
        of_tree.into_iter().chain(of_source).chain(&plan.tree_base).cloned().collect()
    };
    if plans.is_empty() {
        return Ok(());
    }
    let present = git.present(&plans.iter().flat_map(named).collect::<Vec<_>>())?;
    for plan in plans.iter().filter(|plan| !named(plan).iter().all(|oid| present.contains(oid))) {
        bundle_file::read(git, &bundle(home, record, &plan.id))?;
    }
    Ok(())
}

/// Returns whether the tree's ref `name`, which is at `oid`, leads to uncommitted changes. Earlier
/// releases created such refs, and a killed sync may leave one.
pub(crate) fn exposes_uncommitted(
    cx: &Context,
    record: &TreeRecord,
    name: &str,
    oid: &Oid,
) -> bool {
    let leads_to_carried = || -> Result<bool> {
        // Most bases were the source's HEAD, which saves the git calls.
        if cx.store.resolved_base(&record.id)?.is_some_and(|head| head.commit == *oid) {
            return Ok(false);
        }
        let git = cx.git.in_repo_of(record);
        Ok(Base::read(&git, oid)?.anchor(&git, record)?.0 != *oid)
    };
    match name.rsplit('/').next() {
        Some("trees" | "work" | "source") => true,
        Some("base" | "birth") => {
            leads_to_carried().or_warn(format_args!("cannot inspect {name}")).unwrap_or(false)
        }
        _ => false,
    }
}

/// Replaces the refs that [`exposes_uncommitted`] finds.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn replace_exposing_refs(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
) -> Result<()> {
    let git = cx.git_for(lease).in_repo_of(record);
    let landings: Vec<Plan> = cx.store.landings(&record.id)?;
    for (name, oid) in git.refs(&format!("refs/withy/trees/{}", record.id))? {
        if !exposes_uncommitted(cx, record, &name, &oid) {
            continue;
        }
        if name.ends_with("/base") || name.ends_with("/birth") {
            Base::read(&git, &oid)?.pin(&git, record, &name)?;
            continue;
        }
        let is_its = |plan: &&Plan| name == format!("{}/trees", pins(record, &plan.id));
        if let Some(plan) = landings.iter().find(is_its) {
            keep(&cx.home, &git, record, plan)?;
        }
        git.drop_pin(&name)?;
    }
    Ok(())
}

/// Pins a commit that `landing` refers to, so that it survives an amend or a rebase.
pub(crate) fn pin(
    git: &Git,
    record: &TreeRecord,
    landing: &Id,
    name: &str,
    commit: &Oid,
) -> Result<()> {
    let commit = git.real_commit(commit.clone())?;
    Ok(git.past_stand_in().pin(&format!("{}/{name}", pins(record, landing)), &commit)?)
}

/// Returns the prefix of a landing's refs.
pub(crate) fn pins(record: &TreeRecord, landing: &Id) -> String {
    format!("refs/withy/trees/{}/landings/{landing}", record.id)
}

/// Returns the directory with a landing's bundle and file copies.
pub(super) fn directory(home: &Home, record: &TreeRecord, landing: &Id) -> PathBuf {
    home.data(&record.id).join("landings").join(landing.as_str())
}

fn bundle(home: &Home, record: &TreeRecord, landing: &Id) -> PathBuf {
    directory(home, record, landing).join("objects.bundle")
}
