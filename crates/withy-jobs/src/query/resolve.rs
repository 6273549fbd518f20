//! Resolving the names that the user types to trees.

use std::collections::HashSet;
use std::path::PathBuf;

use withy_store::{Store, TreeRecord};
use withy_trees::{Code, Error, Flag, Result, Verb, hint, worktree_path};

use crate::context::Context;

/// The tree that `name` means: an id, a name in the current repository, or a name that is
/// unique anywhere. Without one, it is the tree that the caller is in.
pub(crate) fn resolve(cx: &Context, name: Option<&str>) -> Result<TreeRecord> {
    let Some(name) = name else { return current_tree(cx) };
    let matches = matches(cx, name)?;
    if matches.is_empty()
        && let Some(lost) = cx.trees.lost_records()?
    {
        return Err(lost.during(format_args!("`{name}` is not on record")));
    }
    only(name, matches)
}

/// Like [`resolve`] for several names, each of which may also be a convoy's id.
pub(crate) fn resolve_all(cx: &Context, names: &[String]) -> Result<Vec<TreeRecord>> {
    if names.is_empty() {
        return Ok(vec![current_tree(cx)?]);
    }
    let mut trees = Vec::new();
    let mut seen = HashSet::new();
    for name in names {
        let convoy = cx.store().trees_of_convoy(name)?;
        let meant = if convoy.is_empty() { vec![resolve(cx, Some(name))?] } else { convoy };
        trees.extend(meant.into_iter().filter(|tree| seen.insert(tree.id.clone())));
    }
    Ok(trees)
}

/// The live trees that are not held, newest first: a job's tree may be the source of later ones.
pub(crate) fn trees_not_held(store: &Store) -> Result<Vec<TreeRecord>> {
    Ok(store.live_trees()?.into_iter().rev().filter(|tree| !tree.held).collect())
}

/// The live trees of the repository that the caller is in; outside of one, all of them.
pub(super) fn trees_here(cx: &Context) -> Result<Vec<TreeRecord>> {
    let mut trees = cx.store().live_trees()?;
    let here = current_repository(cx);
    trees.retain(|tree| here.as_ref().is_none_or(|here| tree.repo == *here));
    Ok(trees)
}

fn matches(cx: &Context, name: &str) -> Result<Vec<TreeRecord>> {
    let store = cx.store();
    if let Ok(id) = name.parse()
        && let Some(tree) = store.tree(&id)?
    {
        return Ok(vec![tree]);
    }
    let mut named = store.trees_named(name)?;
    if named.is_empty() {
        return Ok(store.trees_of_convoy(name)?);
    }
    // A reused name means its live tree, or else the last one that had it.
    named.sort_by(|a, b| {
        (&a.repo, a.state.is_gone(), b.used_at).cmp(&(&b.repo, b.state.is_gone(), a.used_at))
    });
    named.dedup_by(|later, first| later.repo == first.repo);
    if named.len() > 1
        && let Some(here) = current_repository(cx)
        && named.iter().any(|tree| tree.repo == here)
    {
        named.retain(|tree| tree.repo == here);
    }
    Ok(named)
}

fn current_repository(cx: &Context) -> Option<PathBuf> {
    Some(cx.trees.git().discover(cx.caller.cwd.as_ref()?).ok()?.common_dir)
}

fn current_tree(cx: &Context) -> Result<TreeRecord> {
    for dir in cx.caller.cwd.iter().flat_map(|cwd| cwd.ancestors()) {
        let mut here = cx.store().trees_at(dir)?.into_iter();
        // Being in one's own checkout does not select a direct job that once worked there.
        let is_meant = |tree: &TreeRecord| {
            worktree_path(tree).is_some() || cx.caller.on_behalf_of.as_ref() == Some(&tree.id)
        };
        if let Some(tree) = here.find(|tree| !tree.state.is_gone() && is_meant(tree)) {
            return Ok(tree);
        }
    }
    Err(Error::usage(Code::NoName, "no tree was named, and this directory is not in one")
        .hint(hint!["give a name; ", Verb::Ls, " lists them"]))
}

fn only(name: &str, mut candidates: Vec<TreeRecord>) -> Result<TreeRecord> {
    if candidates.len() > 1 {
        let lines = candidates.iter().map(|tree| format!("{}  {}", tree.id, tree.source.display()));
        return Err(Error::usage(Code::AmbiguousName, format!("`{name}` could mean any of these"))
            .listing(lines)
            .hint("use the id"));
    }
    candidates.pop().ok_or_else(|| {
        Error::usage(Code::UnknownName, format!("there is no tree or job called `{name}`"))
            .hint(hint![Verb::Ls.with(Flag::All), " lists them"])
    })
}
