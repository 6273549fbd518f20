//! Checking many trees at once for changes.

use std::collections::HashMap;

use rayon::prelude::*;
use withy_git::{Git, Oid, Worktree};
use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use super::changes::{Changes, INSPECT_TIMEOUT};

use super::fast_status::fast_status;
use crate::base::{Context, Home, Result};
use crate::snapshot::{self, Digest, ObjectStore};
use crate::tree::{InRepo, Inspection, Owned};

/// What checking a list of trees needs, read once for all of them and shared among threads.
pub(crate) struct StatusBatch<'a> {
    pub(crate) home: &'a Home,
    git: &'a Git,
    /// The git tree of each tree's base.
    bases: HashMap<&'a Id, Oid>,
    stat_caches: HashMap<&'a Id, Digest>,
    object_store: Option<ObjectStore>,
}

impl<'a> StatusBatch<'a> {
    fn read(cx: &'a Context, trees: &'a [TreeRecord]) -> Self {
        let bases = base_trees(cx, trees);
        let stat_cache = |&id| Some((id, snapshot::stat_cache_digest(&cx.home, id).ok()??));
        let stat_caches = bases.keys().filter_map(stat_cache).collect();
        let object_store = ObjectStore::open(&cx.home).or_warn("cannot open the object store");
        Self { home: &cx.home, git: &cx.git, bases, stat_caches, object_store }
    }

    /// Returns a git handle with the timeout for one tree, starting now.
    pub(crate) fn git(&self) -> Git {
        self.git.within(INSPECT_TIMEOUT)
    }

    /// Returns whether a worktree differs from its base.
    pub(crate) fn compare(&self, owned: &Owned) -> Result<Changes> {
        owned.read(|owned| self.compare_once(owned))
    }

    fn compare_once(&self, owned: &Owned) -> Result<Changes> {
        let id = &owned.record.id;
        let checkout = owned.checkout(&self.git());
        let stat_cache = self
            .stat_caches
            .get(id)
            .and_then(|&digest| self.object_store.as_ref()?.value(digest).ok());
        let fast = |base| fast_status(owned, base, stat_cache.as_ref(), &checkout.git);
        match self.bases.get(id).and_then(fast) {
            Some(changes) => Ok(changes),
            None => compare_to_base(&checkout.inspect(self.home)?, &owned.record.base),
        }
    }
}

/// Calls `inspect` for each of `trees`, several at a time. A failure counts as unknown.
#[tracing::instrument(level = "debug", skip_all, fields(trees = trees.len()))]
pub(crate) fn changes(
    cx: &Context,
    trees: &[TreeRecord],
    inspect: impl Fn(&StatusBatch<'_>, &TreeRecord) -> Result<Changes> + Sync,
) -> Vec<Changes> {
    let batch = StatusBatch::read(cx, trees);
    let changes = |record: &TreeRecord| {
        inspect(&batch, record)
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
    let mut bases = HashMap::new();
    let mut live = Vec::new();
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
        let found = git.within(INSPECT_TIMEOUT).in_repo_of(siblings[0]).look_up(&names);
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
