//! The git objects that a landing names.
//!
//! They hold the user's uncommitted changes, so no ref may lead to them: `git push --mirror` would
//! publish it. They are bundled in the home instead, and put back if `git gc` has taken them. Refs
//! keep only the commits that the bundle builds on.

use std::path::PathBuf;

use withy_git::{Git, Oid};
use withy_store::{Id, TreeRecord};

use super::base::Base;
use super::plan::Plan;
use crate::{Context, Home, Result, files};

/// Keeps all that `plan` names.
pub(super) fn keep(home: &Home, git: &Git, record: &TreeRecord, plan: &Plan) -> Result<()> {
    let base = Base::read(git, plan.tree_base.as_ref().unwrap_or(&record.base))?;
    let (start, head) = (git.tree_of(&base.start)?, git.tree_of(plan.head_commit()?)?);
    let (of_tree, of_source) = plan.trees();
    let of_tree = of_tree.into_iter().chain([&base.files]).map(|tree| (&start, tree));
    let pairs: Vec<_> = of_tree.chain(of_source.into_iter().map(|tree| (&head, tree))).collect();
    let mut objects = git.new_objects(&pairs)?;
    objects.push(base.commit);

    let path = bundle(home, record, &plan.id);
    let partial = path.with_extension("partial");
    files::create_parent(&path)?;
    let mut file = withy_os::file::create(&partial).at("create", &partial)?;
    git.bundle_objects(&objects, &mut file)?;
    file.sync_all().at("write", &partial)?;
    std::fs::rename(&partial, &path).at("write", &path)?;
    pin(git, record, &plan.id, "start", &base.start)?;
    pin(git, record, &plan.id, "head", plan.head_commit()?)
}

/// Puts back what git has pruned of `plans`.
pub(super) fn restore(home: &Home, git: &Git, record: &TreeRecord, plans: &[Plan]) -> Result<()> {
    let named = |plan: &Plan| -> Vec<Oid> {
        let (of_tree, of_source) = plan.trees();
        of_tree.into_iter().chain(of_source).chain(&plan.tree_base).cloned().collect()
    };
    if plans.is_empty() {
        return Ok(());
    }
    let present = git.present(&plans.iter().flat_map(named).collect::<Vec<_>>())?;
    for plan in plans.iter().filter(|plan| !named(plan).iter().all(|oid| present.contains(oid))) {
        let path = bundle(home, record, &plan.id);
        if files::exists(&path)? {
            git.unbundle(&path)?;
        }
    }
    Ok(())
}

/// Keeps a commit that `landing` has to do with, even if it is amended or rebased away.
pub(super) fn pin(
    git: &Git,
    record: &TreeRecord,
    landing: &Id,
    name: &str,
    commit: &Oid,
) -> Result<()> {
    Ok(git.pin(&format!("{}/{name}", pins(record, landing)), commit)?)
}

/// The folder of a landing's refs.
pub(super) fn pins(record: &TreeRecord, landing: &Id) -> String {
    format!("refs/withy/trees/{}/landings/{landing}", record.id)
}

/// The folder of a landing's bundle and its copies of files.
pub(super) fn folder(home: &Home, record: &TreeRecord, landing: &Id) -> PathBuf {
    home.data(&record.id).join("landings").join(landing.as_str())
}

fn bundle(home: &Home, record: &TreeRecord, landing: &Id) -> PathBuf {
    folder(home, record, landing).join("objects.bundle")
}
