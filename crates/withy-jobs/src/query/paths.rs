//! Resolving the paths that select some of a tree's changes.

use std::path::{Component, Path, PathBuf};

use withy_os::raw::Bytes;
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Result};

/// Files and directories of a tree. None at all stands for everything.
#[derive(Debug, Clone, Default)]
pub struct PathFilter {
    pub paths: Vec<PathBuf>,
    /// Where they were typed. If that is in the tree or its source, relative paths start there, and
    /// else at the root.
    pub cwd: Option<PathBuf>,
}

impl PathFilter {
    pub const NONE: Self = Self { paths: Vec::new(), cwd: None };

    pub fn from_root(paths: Vec<PathBuf>) -> Self {
        Self { paths, cwd: None }
    }

    /// Returns the paths as git spells them. The root is the empty path.
    pub(crate) fn resolve(&self, tree: &TreeRecord) -> Result<Vec<Bytes>> {
        // An adopted tree may be inside its source.
        let inside = |path: &Path| {
            let rest =
                [&tree.path, &tree.source].into_iter().find_map(|it| path.strip_prefix(it).ok());
            rest.map(Bytes::from)
        };
        let cwd = self.cwd.as_ref().filter(|cwd| inside(cwd).is_some()).unwrap_or(&tree.source);
        let resolve = |typed: &PathBuf| {
            // An unset variable in a script must not select everything.
            if typed.as_os_str().is_empty() {
                return Err(Error::usage(Code::BadPath, "a path is empty"));
            }
            let path = without_dots(&cwd.join(typed));
            let through_link = || {
                let dirs = Vec::from_iter(path.ancestors());
                dirs.into_iter().rev().find_map(|dir| {
                    let real = withy_os::real_path(dir).ok()?;
                    inside(&without_dots(&real.join(path.strip_prefix(dir).ok()?)))
                })
            };
            inside(&path).or_else(through_link).ok_or_else(|| {
                let message =
                    format!("{} is outside {} and its source", typed.display(), tree.name);
                Error::usage(Code::BadPath, message)
            })
        };
        self.paths.iter().map(resolve).collect()
    }
}

/// Resolves `.` and `..` by the names alone, since a changed file need not exist.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}
