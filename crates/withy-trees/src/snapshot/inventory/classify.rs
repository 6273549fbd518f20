//! Classifying the entries of a scan as work, ignored files or caches.

use std::collections::HashSet;

use withy_git::Git;
use withy_os::raw::Bytes;
use withy_os::{Kind, split_path};

use super::caches::{is_cache, tagged_by};
use super::tracked::Tracked;
use crate::base::{CacheRule, Result};
use crate::snapshot::scan::Scan;

/// How a snapshot treats an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Category {
    /// Always saved.
    Work,
    /// Part of a nested repository or a submodule. The outer ignore rules cannot say what is
    /// tracked there, so all of it is work, wherever it is.
    Nested,
    /// Saved within a budget, unless the user gives it up.
    Ignored,
    /// In a dependency directory, and not known to be unchanged since its install. Treated like an
    /// ignored file, but comes after those in the budget.
    Dependency,
    /// Never saved.
    Cache,
    /// A socket or a device.
    Special,
}

/// The category of each entry of a scan.
#[derive(Debug)]
pub(crate) struct Classification {
    pub(crate) categories: Vec<Category>,
    /// The positions of the outermost cache directories.
    pub(crate) caches: Vec<usize>,
}

pub(super) fn classify(
    scan: &Scan,
    tracked: &Tracked,
    git: &Git,
    rules: &[CacheRule],
) -> Result<Classification> {
    let mut categories = vec![Category::Work; scan.entries.len()];
    for repository in repositories(scan) {
        categories[repository] = Category::Nested;
        categories[scan.below(&scan.entries[repository].path)].fill(Category::Nested);
    }
    // The root and its `.git` file are never ignored.
    let is_undecided = |categories: &[Category], at: usize| {
        let path = &scan.entries[at].path;
        categories[at] == Category::Work
            && !path.is_empty()
            && &path[..] != b".git"
            && !tracked.has_at_or_below(path)
    };
    let mut undecided: Vec<_> =
        (0..categories.len()).filter(|&at| is_undecided(&categories, at)).collect();

    let mut caches = Vec::new();
    for cache in ignored_caches(scan, &undecided, git, rules)? {
        if categories[cache] == Category::Work {
            caches.push(cache);
            for at in scan.below(&scan.entries[cache].path).chain([cache]) {
                if categories[at] != Category::Nested {
                    categories[at] = Category::Cache;
                }
            }
        }
    }
    undecided.retain(|&at| categories[at] == Category::Work);
    let ignored = git.ignored(undecided.iter().map(|&at| &scan.entries[at].path))?;
    for at in undecided.into_iter().filter(|&at| ignored.contains(&scan.entries[at].path)) {
        categories[at] = Category::Ignored;
    }
    for (category, entry) in categories.iter_mut().zip(&scan.entries) {
        if entry.is_special() && *category != Category::Cache {
            *category = Category::Special;
        }
    }
    Ok(Classification { categories, caches })
}

/// Returns the positions of the nested repositories, including bare ones. A `.git` directory in the
/// root counts as a bare one.
fn repositories(scan: &Scan) -> impl Iterator<Item = usize> {
    scan.entries.iter().filter_map(|entry| {
        let (parent, name) = split_path(&entry.path);
        let has = |name: &[u8]| scan.position(&Bytes::from(parent).join(name)).is_some();
        let marks_repository =
            name == b".git" || (name == b"HEAD" && has(b"objects") && has(b"refs"));
        if marks_repository && !parent.is_empty() { scan.position(parent) } else { None }
    })
}

/// Returns those of `undecided` that look like caches, and are ignored or contain only ignored
/// entries.
fn ignored_caches(
    scan: &Scan,
    undecided: &[usize],
    git: &Git,
    rules: &[CacheRule],
) -> Result<Vec<usize>> {
    let tagged: HashSet<_> =
        scan.entries.iter().filter_map(|entry| tagged_by(&entry.path)).collect();
    let path = |at: usize| &scan.entries[at].path;
    let looks_like_one = |&at: &usize| {
        scan.entries[at].stat.kind == Kind::Dir
            && is_cache(&scan.root, path(at), tagged.contains(&path(at)[..]), rules)
    };
    let children = |at: usize| {
        scan.below(path(at)).map(path).filter(move |child| split_path(child).0 == &path(at)[..])
    };
    let candidates: Vec<_> = undecided.iter().copied().filter(looks_like_one).collect();
    let ignored = git.ignored(candidates.iter().flat_map(|&at| children(at).chain([path(at)])))?;
    let is_ignored = |&at: &usize| {
        ignored.contains(path(at))
            || (children(at).next().is_some() && children(at).all(|child| ignored.contains(child)))
    };
    Ok(candidates.iter().copied().filter(is_ignored).collect())
}
