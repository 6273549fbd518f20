//! The inventory of a tree, and selecting what a snapshot saves of it.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Serialize;
use withy_git::Head;
use withy_os::raw::Bytes;
use withy_os::{Kind, split_path};
use withy_store::TreeRecord;

use super::admin::AdminDir;
use super::classify::{Category, Classification};
use super::dependencies::Dependencies;
use super::sizes::Sizes;
use crate::base::{Code, Error, Result, ancestors};
use crate::snapshot::format::{Branch, Dropped, DroppedKind, Edits};
use crate::snapshot::object_store::Digest;
use crate::snapshot::scan::{Links, Scan, ScanEntry, StatCache};

const MAX_LISTED_FILES: usize = 5;

/// A tree's scanned files and git state.
#[derive(Debug)]
pub(crate) struct Inventory {
    pub(crate) stat_cache: Option<(Digest, StatCache)>,
    pub(crate) scan: Scan,
    pub(crate) classification: Classification,
    pub(super) dependencies: Dependencies,
    pub(super) sizes: Sizes,
    pub(crate) admin: AdminDir,
    /// The admin directories of the worktrees nested inside the tree.
    pub(crate) nested_worktrees: Vec<AdminDir>,
    /// The object ids that nested repositories borrow.
    pub(super) borrowed: BTreeSet<String>,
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
    /// The stash entries, tags and other branches that only the tree has. They are saved too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,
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

impl Inventory {
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&ScanEntry, Category)> {
        self.scan.entries.iter().zip(self.classification.categories.iter().copied())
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
            .map(|at| format!("{}  {}", ByteSize(size(at)), self.scan.entries[*at].path));
        Err(Error::refused(
            Code::OverBudget,
            format!("{total} of ignored files exceed the {budget} snapshot budget"),
        )
        .listing(lines))
    }

    /// Returns, for each entry, whether it is ignored and fits in `budget`. The smallest files come
    /// first. A directory with a file that does not fit is saved only if something else in it is.
    fn within_budget(&self, budget: u64) -> Vec<bool> {
        let found = &self.scan.entries;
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
            |at: usize| scan.position(split_path(&scan.entries[at].path).0).unwrap_or_default();
        let mut is_saved = budget
            .map_or_else(|| vec![false; scan.entries.len()], |budget| self.within_budget(budget));
        for (is_saved, (entry, category)) in is_saved.iter_mut().zip(self.entries()) {
            *is_saved |=
                entry.has_unchanged_files || matches!(category, Category::Work | Category::Nested);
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
        let describe = |at: usize, kind, counts: fn(Category) -> bool| {
            let path = scan.entries[at].path.clone();
            let inside = scan.below(&path).chain([at]);
            let mut lost = inside.filter(|&at| !is_saved[at] && counts(categories[at])).peekable();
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
                |entry: &ScanEntry| entry.stat.kind == Kind::File && &entry.path[..] != b".git";
            let is_saved = &is_saved;
            (0..is_saved.len()).filter(move |&at| is_saved[at] && is_file(&scan.entries[at]))
        };
        let preview = Preview {
            saved_files: saved().count(),
            saved_bytes: self.sizes.total(saved()),
            dropped: caches.chain(others).flatten().collect(),
            freed_bytes: scan.freeable() + self.admin.scan.freeable(),
            links: self.links(record),
            kept: Vec::new(),
        };
        let edits = self.dependencies.edits(scan, categories, &is_saved);
        let skipped = skipped.into_iter().map(|at| scan.entries[at].path.clone()).collect();
        Selection { is_saved, skipped, edits, preview }
    }
}

/// The positions of the entries that count against the budget for ignored files.
pub(super) fn budgeted(categories: &[Category]) -> impl Iterator<Item = usize> {
    (0..categories.len())
        .filter(|&at| matches!(categories[at], Category::Ignored | Category::Dependency))
}
