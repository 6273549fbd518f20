//! Telling work from cache in dependency directories, such as `node_modules`.
//!
//! An entry there is dropped only with proof that it is unchanged since it was copied or installed.
//! The proof is Withy's own record (`installed`) or the package manager's metadata (`installers`).

use rayon::prelude::*;
use withy_os::Kind;
use withy_os::raw::Bytes;

use super::caches::is_build_output;
use super::classify::Category;
use super::installed::Installed;
use super::installers::{installed_by_npm, installed_by_pip};
use crate::snapshot::format::Edits;
use crate::snapshot::scan::Scan;

/// The dependency directories in a scan.
#[derive(Debug, Default)]
pub(crate) struct Dependencies {
    dirs: Vec<usize>,
    deleted: Vec<Bytes>,
}

impl Dependencies {
    /// Reclassifies the entries of `dirs` that are work; so far they all count as cache. Without
    /// `installed`, as in the user's own checkout, nothing would bring them back, so everything but
    /// build output is work.
    pub(super) fn classify(
        scan: &Scan,
        categories: &mut [Category],
        dirs: Vec<usize>,
        installed: Option<&Installed>,
    ) -> Self {
        let mut deleted = Vec::new();
        let timestamps = scan.root.timestamps();
        for dir in dirs.iter().map(|&at| &scan.entries[at]) {
            let may_be_work = |&at: &usize| {
                let entry = &scan.entries[at];
                categories[at] == Category::Cache
                    && !entry.is_special()
                    && !is_build_output(&entry.path[dir.path.len() + 1..])
            };
            let (known, unknown): (Vec<_>, Vec<_>) =
                scan.below(&dir.path).into_par_iter().filter(may_be_work).partition(|&at| {
                    installed.is_some_and(|it| it.has(scan, &scan.entries[at], timestamps))
                });
            if let Some(installed) = installed {
                // All or nothing: npm would replace a package if only an edited file of it were
                // restored.
                let is_new = known.iter().all(|&at| scan.entries[at].stat.kind != Kind::File);
                let from_npm = if is_new { installed_by_npm(scan, dir) } else { Vec::new() };
                if is_new && unknown.iter().all(|at| from_npm.binary_search(at).is_ok()) {
                    continue;
                }
                deleted.extend(installed.deleted(scan, &dir.path));
            }
            unknown.into_iter().for_each(|at| categories[at] = Category::Dependency);
        }
        Self { dirs, deleted }
    }

    /// Drops each file that its installer's metadata shows to be unedited. Used when the
    /// directories are too large to save in full.
    pub(super) fn drop_unedited(&self, scan: &Scan, categories: &mut [Category]) {
        for dir in self.dirs.iter().map(|&at| &scan.entries[at]) {
            let inside = scan.below(&dir.path);
            let unedited =
                installed_by_npm(scan, dir).into_iter().chain(installed_by_pip(scan, dir));
            let dirs = inside.clone().filter(|&at| scan.entries[at].stat.kind == Kind::Dir);
            for at in unedited.filter(|at| inside.contains(at)).chain(dirs) {
                if categories[at] == Category::Dependency {
                    categories[at] = Category::Cache;
                }
            }
        }
    }

    /// Returns the edits for a snapshot that holds the entries set in `is_saved`.
    pub(super) fn edits(&self, scan: &Scan, categories: &[Category], is_saved: &[bool]) -> Edits {
        let path = |at: usize| scan.entries[at].path.clone();
        let inside = |&at: &usize| scan.below(&scan.entries[at].path).chain([at]);
        let entries = || self.dirs.iter().flat_map(inside);
        let mut saved: Vec<_> = entries()
            .filter(|&at| is_saved[at] && categories[at] != Category::Nested)
            .map(path)
            .collect();
        saved.sort();
        // Replaying an upgrade's deletions makes no sense without its new files.
        let is_complete =
            entries().all(|at| is_saved[at] || categories[at] != Category::Dependency);
        Edits {
            dirs: self.dirs.iter().copied().map(path).collect(),
            saved,
            deleted: if is_complete { self.deleted.clone() } else { Vec::new() },
        }
    }
}
