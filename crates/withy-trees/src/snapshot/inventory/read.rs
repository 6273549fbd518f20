//! Reading, once, everything that a snapshot, a removal or a close needs to know about a tree.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use withy_git::{Git, Head};
use withy_os::raw::Bytes;
use withy_os::{Kind, LogFailure};
use withy_store::TreeRecord;

use super::admin::{AdminDir, full_ids};
use super::borrowed::borrowed_ids;
use super::caches::is_dependency_dir;
use super::classify::{Classification, classify};
use super::dependencies::Dependencies;
use super::installed::Installed;
use super::select::{Inventory, budgeted};
use super::sizes::Sizes;
use crate::base::{Context, Error, IoContext, Lease, Result, concurrently, files};
use crate::snapshot::format::Branch;
use crate::snapshot::object_store::ObjectStore;
use crate::snapshot::scan::{self, Scan, ScanEntry, ScanOptions, StatCache};
use crate::tree::gitlink;
use crate::tree::{Checkout, GitData, Owned, TreeKind, own_branch};

/// The paths that an inventory leaves out.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Skip<'a> {
    pub(crate) in_tree: Option<&'a HashSet<Bytes>>,
    pub(crate) in_git_dir: Option<&'a HashSet<Bytes>>,
}

/// Reads a tree at its usual path, for a check or a preview that saves nothing.
pub(crate) fn inventory_in_place(cx: &Context, lease: &Lease, owned: &Owned) -> Result<Inventory> {
    let object_store = ObjectStore::open(&cx.home)?;
    inventory_of_tree(cx, owned, &owned.record.path, &cx.git_for(lease), &object_store)
}

/// Reads the tree, which is currently at `path`.
pub(crate) fn inventory_of_tree(
    cx: &Context,
    owned: &Owned,
    path: &Path,
    git: &Git,
    object_store: &ObjectStore,
) -> Result<Inventory> {
    // The user's `git gc` takes these for a moment, in every worktree.
    let locks = ["HEAD.lock", "logs/HEAD.lock"].map(|name| Bytes::from(name.as_bytes())).into();
    read_inventory(
        cx,
        &owned.record,
        &Checkout {
            git: owned.git_data.git(git, path),
            git_data: &owned.git_data,
            dir: &owned.dir,
        },
        Skip { in_tree: None, in_git_dir: Some(&locks) },
        object_store,
    )
}

/// Reads the files and the git state of a checkout.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn read_inventory(
    cx: &Context,
    record: &TreeRecord,
    &Checkout { ref git, git_data, dir }: &Checkout<'_>,
    skip: Skip<'_>,
    object_store: &ObjectStore,
) -> Result<Inventory> {
    let digest = scan::stat_cache_digest(&cx.home, &record.id)
        .or_warn("cannot find the stat cache")
        .flatten();
    let stat_cache = OnceLock::new();
    let get_stat_cache = || {
        stat_cache
            .get_or_init(|| StatCache::load(digest?, object_store))
            .as_ref()
            .map(|(_, stat_cache)| stat_cache)
    };
    let options = ScanOptions {
        trust_dirs: true,
        skip: skip.in_tree,
        attributes: true,
        ..ScanOptions::unlocking()
    };
    let walk = || Scan::new(dir, ScanOptions { stat_cache: get_stat_cache(), ..options });
    let (scan, git_side) = concurrently(walk, || {
        let mut admin =
            AdminDir::read(git_data.git_dir(), skip.in_git_dir, &record.base, get_stat_cache)?;
        let (head, branches) = read_refs(git, git_data, record, &mut admin)?;
        Ok::<_, Error>((admin, head, branches))
    });
    let (admin, head, branches) = git_side?;
    let scan = scan.at("read", &record.path)?;
    let mut classification = classify(&scan, &admin.tracked, git, &cx.settings.caches)?;
    let sizes = Sizes::of(&scan);
    let dependencies = classify_dependencies(cx, record, &scan, &sizes, &mut classification);
    let nested_worktrees =
        read_nested_worktrees(&scan, record, git_data.git_dir(), get_stat_cache())?;
    let borrowed = if TreeKind::of(record).rules().saves_borrowed_objects {
        borrowed_ids(&scan, &record.base)?
    } else {
        BTreeSet::new()
    };
    let stat_cache = stat_cache.into_inner().flatten();
    Ok(Inventory {
        stat_cache,
        scan,
        classification,
        dependencies,
        sizes,
        admin,
        nested_worktrees,
        borrowed,
        head,
        branches,
    })
}

fn classify_dependencies(
    cx: &Context,
    record: &TreeRecord,
    scan: &Scan,
    sizes: &Sizes,
    Classification { categories, caches }: &mut Classification,
) -> Dependencies {
    let mut dirs = caches.clone();
    dirs.retain(|&at| is_dependency_dir(&scan.root, &scan.entries[at].path, &cx.settings.caches));
    if dirs.is_empty() || !TreeKind::of(record).rules().records_installs {
        return Dependencies::classify(scan, categories, dirs, None);
    }
    let installed = Installed::read(&cx.home, &record.id);
    let dependencies = Dependencies::classify(scan, categories, dirs, Some(&installed));
    if sizes.total(budgeted(categories)) > cx.settings.ignored_budget {
        dependencies.drop_unedited(scan, categories);
    }
    dependencies
}

/// Reads HEAD, its branch and the tree's own branch, and adds the ids they mention to
/// `admin.history`.
fn read_refs(
    git: &Git,
    git_data: &GitData,
    record: &TreeRecord,
    admin: &mut AdminDir,
) -> Result<(Head, Vec<Branch>)> {
    let plain = git_data.ref_files().and_then(|refs| refs.head());
    let plain = plain.filter(|head| head.commit.as_ref() == Some(&record.base));
    let head = plain.map_or_else(|| git.head(), Ok)?;
    let names: BTreeSet<_> = own_branch(record).into_iter().chain(head.branch.clone()).collect();
    let mut branches = Vec::new();
    for name in names {
        let tip =
            if head.branch.as_ref() == Some(&name) { head.commit.clone() } else { git.tip(&name)? };
        let Some(tip) = tip else { continue };
        let path = git_data.reflog(&name);
        let log = files::if_present(withy_os::file::read(&path)).at("read", &path)?;
        admin
            .history
            .extend(log.iter().flat_map(|log| full_ids(log, &tip)).chain([tip.to_string()]));
        branches.push(Branch { name, tip, log: log.map(Bytes::from) });
    }
    if admin.has_ref_tables() {
        let names: Vec<_> = branches.iter().map(|branch| &branch.name).collect();
        admin.history.extend(git.objects_in_ref_tables(&names)?.iter().map(ToString::to_string));
    }
    admin.history.extend(head.commit.iter().map(ToString::to_string));
    Ok((head, branches))
}

/// Reads the admin directories of the worktrees nested inside the tree. They are not Withy's and
/// stay registered, but git prunes them once their directories are gone.
fn read_nested_worktrees(
    scan: &Scan,
    record: &TreeRecord,
    own: &Path,
    stat_cache: Option<&StatCache>,
) -> Result<Vec<AdminDir>> {
    let is_gitlink =
        |entry: &&ScanEntry| entry.stat.kind == Kind::File && gitlink::is_nested(&entry.path);
    let mut nested_worktrees = Vec::new();
    for entry in scan.entries.iter().filter(is_gitlink) {
        let mut text = Vec::new();
        scan.open(entry)
            .and_then(|file| file.take(gitlink::MAX_BYTES).read_to_end(&mut text))
            .at("read", entry.path.as_path())?;
        if let Some(admin) = gitlink::target(&record.path.join(entry.path.as_path()), &text)
            && admin.parent() == own.parent()
            && admin != own
            && admin.is_dir()
        {
            nested_worktrees.push(AdminDir::read(&admin, None, &record.base, || stat_cache)?);
        }
    }
    Ok(nested_worktrees)
}
