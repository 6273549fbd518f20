//! Links that lead out of a tree.

use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_os::raw::{self, Bytes};

use super::walk::{Scan, ScanEntry};

/// As many links as the kernel follows.
const MAX_HOPS: usize = 40;

/// The links that leave a tree, wherever in it they are, and whether or not their targets exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Links {
    pub leaving: Vec<Link>,
    /// What could not be searched. If there is anything, the list may lack some.
    pub unscanned: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Link {
    pub path: Bytes,
    pub target: Bytes,
}

impl Links {
    /// Finds the links in `scan` that leave the tree, whose usual path is `root`.
    pub(crate) fn of(scan: &Scan, root: &Path) -> Self {
        let leaving = scan.entries.iter().filter(|entry| leaves(scan, root, entry));
        let link = |entry: &ScanEntry| {
            Some(Link { path: entry.path.clone(), target: entry.target.clone()? })
        };
        Self { leaving: leaving.filter_map(link).collect(), unscanned: scan.problems.clone() }
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} -> {}", self.path, self.target)
    }
}

/// Whether `link` leads out of the tree. Follows the tree's own links, and reads nothing outside
/// it.
fn leaves(scan: &Scan, root: &Path, link: &ScanEntry) -> bool {
    let target_at = |path: &Path| {
        let inside = path.strip_prefix(root).ok()?;
        scan.entries[scan.position(&raw::slashed(inside))?].target.as_ref()
    };
    if link.target.is_none() {
        return false;
    }
    let mut path = PathBuf::from(root);
    let mut pending: Vec<_> = link.path.as_path().components().rev().collect();
    let mut hops = 0;
    while let Some(component) = pending.pop() {
        match component {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            _ => path.push(component),
        }
        // Outside the tree any name may be a link, so only the tree's own ancestors are trusted.
        if !path.starts_with(root) && !root.starts_with(&path) {
            return true;
        }
        if hops < MAX_HOPS
            && let Some(target) = target_at(&path)
        {
            path.pop();
            pending.extend(target.as_path().components().rev());
            hops += 1;
        }
    }
    !path.starts_with(root)
}
