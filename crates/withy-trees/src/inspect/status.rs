//! Checking many trees at once for changes.

use std::collections::HashMap;

use rayon::prelude::*;
use withy_git::{Oid, Worktree};
use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use super::changes::{Changes, INSPECT_TIMEOUT};
use super::direct;
use super::fast_status::fast_status;
use crate::base::{Context, Result};
use crate::snapshot::{self, ObjectStore};
use crate::tree::{Inspection, Owned};

/// Returns whether each of `trees` has changes, inspecting several at a time.
#[tracing::instrument(level = "debug", skip_all, fields(trees = trees.len()))]
pub(crate) fn changes(cx: &Context, trees: &[TreeRecord]) -> Vec<Changes> {
    let (home, git) = (&cx.home, &cx.git);
    let (bases, object_store) =
        (base_trees(cx, trees), ObjectStore::open(home).or_warn("cannot open the object store"));
    let stat_caches: HashMap<_, _> = bases
        .keys()
        .filter_map(|&id| Some((id, snapshot::stat_cache_digest(&cx.home, id).ok()??)))
        .collect();
    let inspect = |record: &TreeRecord| {
        if record.is_direct() {
            return direct::changes(home, record, &git.within(INSPECT_TIMEOUT));
        }
        let owned = Owned::usable(record.clone())?;
        let checkout = owned.checkout(&git.within(INSPECT_TIMEOUT));
        let stat_cache = stat_caches
            .get(&record.id)
            .and_then(|&digest| object_store.as_ref()?.value(digest).ok());
        match bases
            .get(&record.id)
            .and_then(|base| fast_status(&owned, base, stat_cache.as_ref(), &checkout.git))
        {
            Some(changes) => Ok(changes),
            None => compare_to_base(&checkout.inspect(home)?, &record.base),
        }
    };
    let changes = |record: &TreeRecord| {
        inspect(record)
            .or_debug(format_args!("cannot inspect {}", record.id))
            .unwrap_or(Changes::Unknown)
    };
    match trees {
        [only] => vec![changes(only)],
        _ => trees.par_iter().map(changes).collect(),
    }
}

/// Returns the git tree of each live tree's base, with at most one git call per repository.
fn base_trees<'a>(cx: &Context, trees: &'a [TreeRecord]) -> HashMap<&'a Id, Oid> {
    let is_made = |tree: &&TreeRecord| tree.proof.is_some() && !tree.state.is_gone();
    let (mut bases, mut live) = (HashMap::new(), Vec::new());
    for tree in trees.iter().filter(is_made) {
        match cx.store.resolved_base(&tree.id) {
            Ok(Some(base)) if base.commit == tree.base => _ = bases.insert(&tree.id, base.tree),
            _ => live.push(tree),
        }
    }
    live.sort_by_key(|tree| &tree.repo);
    let git = &cx.git;
    let look_up = |siblings: &[&'a TreeRecord]| -> Vec<_> {
        let names: Vec<_> = siblings.iter().map(|tree| format!("{}^{{tree}}", tree.base)).collect();
        let found = git.within(INSPECT_TIMEOUT).in_git_dir(&siblings[0].repo).look_up(&names);
        let found =
            siblings.iter().zip(found.or_debug("cannot look up the bases").unwrap_or_default());
        found.filter_map(|(&tree, found)| Some((&tree.id, found?.oid))).collect()
    };
    match live.chunk_by(|a, b| a.repo == b.repo).collect::<Vec<_>>()[..] {
        [] => {}
        [only] => bases.extend(look_up(only)),
        ref all => bases.par_extend(all.par_iter().copied().flat_map_iter(look_up)),
    }
    bases
}

fn compare_to_base(inspection: &Inspection, base: &Oid) -> Result<Changes> {
    let status = &inspection.status;
    let differs = if status.head.commit.as_ref() == Some(base) {
        !status.dirty.is_empty()
    } else {
        status.dirty.iter().any(|dirty| dirty.worktree != Worktree::Same || dirty.has_work_inside)
            || !inspection.git.index_matches(base)?
    };
    Ok(match (differs, &status.read_error) {
        (true, _) => Changes::Changed,
        (false, Some(_)) => Changes::Unknown,
        (false, None) => Changes::Unchanged,
    })
}
