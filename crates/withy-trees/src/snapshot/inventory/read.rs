//! Everything that a snapshot, a removal or a close needs to know about a tree, read once.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Serialize;
use withy_git::{Git, Head};
use withy_os::raw::Bytes;
use withy_os::{Kind, LogFailure, split_path};
use withy_store::TreeRecord;

use super::admin::{AdminDir, full_ids};
use super::borrowed::borrowed_ids;
use super::caches::is_dependency_dir;
use super::classify::{Category, Classification, classify};
use super::dependencies::Dependencies;
use super::installed::Installed;
use super::sizes::Sizes;
use crate::base::{Code, Context, Error, IoContext, Result, ancestors, concurrently, files};
use crate::snapshot::format::{Branch, Dropped, DroppedKind, Edits};
use crate::snapshot::object_store::{Digest, ObjectStore};
use crate::snapshot::scan::{self, Found, Links, Scan, ScanOptions, StatCache};
use crate::tree::gitlink::{self, MAX_BYTES};
use crate::tree::{Checkout, Owned, TreeKind, own_branch};

const MAX_LISTED_FILES: usize = 5;

/// A tree's scanned files and git state.
#[derive(Debug)]
pub(crate) struct Inventory {
    pub(crate) stat_cache: Option<(Digest, StatCache)>,
    pub(crate) scan: Scan,
    pub(crate) classification: Classification,
    dependencies: Dependencies,
    sizes: Sizes,
    pub(crate) admin: AdminDir,
    /// The admin directories of the worktrees nested inside the tree.
    pub(crate) nested_worktrees: Vec<AdminDir>,
    /// The object ids that nested repositories borrow.
    borrowed: BTreeSet<String>,
    pub(crate) head: Head,
    pub(crate) branches: Vec<Branch>,
}

/// What a removal saves, drops and frees.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Preview {
    /// The files that differ from the fresh checkout, ignored ones included.
    pub saved_files: usize,
    pub saved_bytes: u64,
    pub dropped: Vec<Dropped>,
    /// The disk space of the tree, before the snapshot takes its share.
    pub freed_bytes: u64,
    pub links: Links,
}

/// Which entries of an inventory a snapshot holds.
#[derive(Debug)]
pub(crate) struct Selection {
    pub(crate) is_saved: Vec<bool>,
    /// The outermost entries that are left out.
    pub(crate) skipped: Vec<Bytes>,
    pub(crate) edits: Edits,
    pub(crate) preview: Preview,
}

/// Reads the tree, which is currently at `place`.
pub(crate) fn inventory_of_tree(
    cx: &Context,
    owned: &Owned,
    place: &Path,
    git: &Git,
    object_store: &ObjectStore,
) -> Result<Inventory> {
    read_inventory(
        cx,
        &owned.record,
        &Checkout {
            git: git.in_worktree(&owned.admin, place),
            git_dir: &owned.admin,
            dir: &owned.dir,
        },
        [None; 2],
        object_store,
    )
}

/// Reads `checkout`, without the given paths of its working tree and of its git directory.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn read_inventory(
    cx: &Context,
    record: &TreeRecord,
    &Checkout { ref git, git_dir, dir }: &Checkout<'_>,
    [skip, skip_in_admin]: [Option<&HashSet<Bytes>>; 2],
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
        skip,
        unlock: true,
        attributes: true,
        ..ScanOptions::default()
    };
    let walk = || Scan::new(dir, ScanOptions { stat_cache: get_stat_cache(), ..options });
    let (scan, git_side) = concurrently(walk, || {
        let mut admin = AdminDir::read(git_dir, skip_in_admin, &record.base, get_stat_cache)?;
        let (head, branches) = read_refs(git, record, &mut admin)?;
        Ok::<_, Error>((admin, head, branches))
    });
    let (admin, head, branches) = git_side?;
    let scan = scan.at("read", &record.path)?;
    let mut classification = classify(&scan, &admin.tracked, git, &cx.settings.caches)?;
    let sizes = Sizes::of(&scan);
    let dependencies = classify_dependencies(cx, record, &scan, &sizes, &mut classification);
    let nested_worktrees = read_nested_worktrees(&scan, record, git_dir, get_stat_cache())?;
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
    dirs.retain(|&at| is_dependency_dir(&scan.root, &scan.found[at].path, &cx.settings.caches));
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

impl Inventory {
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Found, Category)> {
        self.scan.found.iter().zip(self.classification.categories.iter().copied())
    }

    pub(crate) fn links(&self, record: &TreeRecord) -> Links {
        Links::of(&self.scan, &record.path)
    }

    /// Returns every id that may name a git object that the snapshot needs.
    pub(crate) fn object_names<'a>(&'a self, record: &'a TreeRecord) -> BTreeSet<&'a str> {
        let admins = self.nested_worktrees.iter().chain([&self.admin]);
        let named = admins
            .flat_map(|admin| admin.history.iter().chain(&admin.other_ids))
            .chain(&self.borrowed)
            .map(String::as_str);
        let cached = self.stat_cache.iter().map(|(_, stat_cache)| stat_cache.commit.as_str());
        named.chain(cached).chain([record.base.as_str()]).collect()
    }

    /// Refuses if the ignored files exceed `budget`, and lists the largest.
    pub(crate) fn check_budget(&self, budget: u64) -> Result<()> {
        let categories = &self.classification.categories;
        let size = |at: &usize| self.sizes.get(*at);
        let total = self.sizes.total(budgeted(categories));
        if total <= budget {
            return Ok(());
        }
        let mut largest: Vec<_> = budgeted(categories).filter(|at| size(at) > 0).collect();
        largest.sort_by_key(|at| std::cmp::Reverse(size(at)));
        let total = ByteSize(total);
        let budget = ByteSize(budget);
        let lines = largest
            .iter()
            .take(MAX_LISTED_FILES)
            .map(|at| format!("{}  {}", ByteSize(size(at)), self.scan.found[*at].path));
        Err(Error::refused(
            Code::OverBudget,
            format!("{total} of ignored files exceed the {budget} snapshot budget"),
        )
        .listing(lines))
    }

    /// Returns, for each entry, whether it is ignored and fits in `budget`. The smallest files come
    /// first. A directory with a file that does not fit is saved only if something else in it is.
    fn within_budget(&self, budget: u64) -> Vec<bool> {
        let found = &self.scan.found;
        let categories = &self.classification.categories;
        let mut fits = vec![false; found.len()];
        let mut ignored: Vec<_> = budgeted(categories).collect();
        ignored.iter().for_each(|&at| fits[at] = true);
        ignored.sort_by_key(|&at| (categories[at] == Category::Dependency, self.sizes.get(at)));
        for at in self.sizes.exceeding(ignored, budget) {
            for at in ancestors(&found[at].path).filter_map(|path| self.scan.position(path)) {
                fits[at] = false;
            }
        }
        fits
    }

    /// Decides what to save. Without a `budget`, no ignored files are saved.
    pub(crate) fn select(&self, record: &TreeRecord, budget: Option<u64>) -> Selection {
        let scan = &self.scan;
        let parent =
            |at: usize| scan.position(split_path(&scan.found[at].path).0).unwrap_or_default();
        let mut is_saved = budget
            .map_or_else(|| vec![false; scan.found.len()], |budget| self.within_budget(budget));
        for (is_saved, (found, category)) in is_saved.iter_mut().zip(self.entries()) {
            *is_saved |=
                found.has_unchanged_files || matches!(category, Category::Work | Category::Nested);
        }
        // Iterate backwards, so that a saved entry marks all of its ancestors.
        for at in (1..is_saved.len()).rev() {
            if is_saved[at] {
                is_saved[parent(at)] = true;
            }
        }
        let skipped: Vec<_> =
            (1..is_saved.len()).filter(|&at| !is_saved[at] && is_saved[parent(at)]).collect();

        let categories = &self.classification.categories;
        let describe = |at: usize, kind, is_of_it: fn(Category) -> bool| {
            let path = scan.found[at].path.clone();
            let inside = scan.below(&path).chain([at]);
            let mut lost =
                inside.filter(|&at| !is_saved[at] && is_of_it(categories[at])).peekable();
            lost.peek()?;
            Some(Dropped { bytes: self.sizes.total(lost), path, kind })
        };
        let caches = self.classification.caches.iter().flat_map(|&at| {
            [
                describe(at, DroppedKind::Cache, |category| category == Category::Cache),
                describe(at, DroppedKind::Ignored, |category| category == Category::Dependency),
            ]
        });
        let others = skipped.iter().map(|&at| match categories[at] {
            Category::Ignored => {
                describe(at, DroppedKind::Ignored, |category| category == Category::Ignored)
            }
            Category::Special => describe(at, DroppedKind::Special, |_| true),
            _ => None,
        });
        let saved = || {
            let is_file =
                |found: &Found| found.stat.kind == Kind::File && &found.path[..] != b".git";
            let is_saved = &is_saved;
            (0..is_saved.len()).filter(move |&at| is_saved[at] && is_file(&scan.found[at]))
        };
        let preview = Preview {
            saved_files: saved().count(),
            saved_bytes: self.sizes.total(saved()),
            dropped: caches.chain(others).flatten().collect(),
            freed_bytes: scan.freeable() + self.admin.scan.freeable(),
            links: self.links(record),
        };
        let edits = self.dependencies.edits(scan, categories, &is_saved);
        let skipped = skipped.into_iter().map(|at| scan.found[at].path.clone()).collect();
        Selection { is_saved, skipped, edits, preview }
    }
}

/// The positions of the entries that count against the budget for ignored files.
fn budgeted(categories: &[Category]) -> impl Iterator<Item = usize> {
    (0..categories.len())
        .filter(|&at| matches!(categories[at], Category::Ignored | Category::Dependency))
}

/// Reads HEAD, its branch and the tree's own branch, and adds the ids they mention to
/// `admin.history`.
fn read_refs(git: &Git, record: &TreeRecord, admin: &mut AdminDir) -> Result<(Head, Vec<Branch>)> {
    let plain = admin.refs(&record.repo).and_then(|refs| refs.head());
    let plain = plain.filter(|head| head.commit.as_ref() == Some(&record.base));
    let head = plain.map_or_else(|| git.head(), Ok)?;
    let names: BTreeSet<_> = own_branch(record).into_iter().chain(head.branch.clone()).collect();
    let mut branches = Vec::new();
    for name in names {
        let tip =
            if head.branch.as_ref() == Some(&name) { head.commit.clone() } else { git.tip(&name)? };
        let Some(tip) = tip else { continue };
        let path = record.repo.join("logs").join(name.as_path());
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
    let mut nested_worktrees = Vec::new();
    for found in scan
        .found
        .iter()
        .filter(|found| found.stat.kind == Kind::File && gitlink::is_nested(&found.path))
    {
        let mut text = Vec::new();
        scan.open(found)
            .and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text))
            .at("read", found.path.as_path())?;
        if let Some(admin) = gitlink::target(&record.path.join(found.path.as_path()), &text)
            && admin.parent() == own.parent()
            && admin != own
            && admin.is_dir()
        {
            nested_worktrees.push(AdminDir::read(&admin, None, &record.base, || stat_cache)?);
        }
    }
    Ok(nested_worktrees)
}
