//! One directory in which a tool keeps downloads, and the parts of it that a job may write to.

use std::path::{Path, PathBuf};

use withy_store::TreeRecord;

use super::{Opening, Places};

/// A writable part of a tool's directory. The empty name stands for all of it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Part {
    Dir(&'static str),
    /// A file that the tool opens for writing, in order to lock it.
    Lock(&'static str),
    /// A `.gitignore` that the tool fails without, if it cannot create it.
    IgnoreFile,
    /// A directory of installed programs. A job may add to them, but not change those that exist.
    Installs(&'static str),
}

#[derive(Debug)]
pub(super) struct Cache {
    /// The programs that use it, on PATH or as a wrapper in the tree.
    programs: &'static [&'static str],
    /// The variable that tells them where it is.
    variable: Option<&'static str>,
    root: Option<PathBuf>,
    parts: &'static [Part],
}

impl Cache {
    /// The whole directory `root`, if there is one.
    pub(super) fn new(programs: &'static [&'static str], root: Option<PathBuf>) -> Self {
        Self { programs, variable: None, root, parts: &[Part::Dir("")] }
    }

    /// Lets the variable `name` move it.
    pub(super) fn or_in(self, places: &Places<'_>, name: &'static str) -> Self {
        Self { root: places.variable(name).or(self.root), ..self }.named(name)
    }

    /// Names the variable from which the root was taken, if it is set.
    pub(super) fn named(self, name: &'static str) -> Self {
        Self { variable: Some(name), ..self }
    }

    pub(super) fn only(self, parts: &'static [Part]) -> Self {
        Self { parts, ..self }
    }

    pub(super) fn variable(
        &self,
        places: &Places<'_>,
        tree: &TreeRecord,
    ) -> Option<(&'static str, &Path)> {
        Some((self.variable?, self.root_in_use(places, tree)?))
    }

    /// The variable that moves a cache in the source to the same place in `tree`, and its value.
    pub(super) fn moved_to_tree(
        &self,
        places: &Places<'_>,
        tree: &TreeRecord,
    ) -> Option<(&'static str, PathBuf)> {
        Some((self.variable?, tree.path.join(in_source(self.root.as_ref()?, places, tree)?)))
    }

    pub(super) fn openings(&self, places: &Places<'_>, tree: &TreeRecord) -> Vec<Opening> {
        let Some(root) = self.root_in_use(places, tree) else { return Vec::new() };
        let mut openings = Vec::new();
        if in_source(root, places, tree).is_some() {
            return openings;
        }
        for part in self.parts {
            let name = match part {
                Part::Dir(name) | Part::Lock(name) | Part::Installs(name) => name,
                Part::IgnoreFile => ".gitignore",
            };
            let path: PathBuf = root.join(name).components().collect();
            if !places.is_apart_from_home(&path) {
                continue;
            }
            match part {
                Part::Dir(_) => openings.push(Opening::dir(path)),
                Part::Lock(_) => openings.push(Opening::file(path, "")),
                Part::IgnoreFile => openings.push(Opening::file(path, "*")),
                Part::Installs(_) => {
                    openings.push(Opening::dir(&path));
                    openings
                        .extend(installed(&path, tree).map(Opening::existing).map(Opening::closed));
                }
            }
        }
        openings
    }

    /// The root, unless the user lacks the tool: their home gets no directories for those.
    fn root_in_use(&self, places: &Places<'_>, tree: &TreeRecord) -> Option<&Path> {
        let is_there = |program: &&str| tree.path.join(program).is_file() || places.has(program);
        let is_named = || self.variable.is_some_and(|name| places.variable(name).is_some());
        self.root
            .as_deref()
            .filter(|root| root.is_dir() || is_named() || self.programs.iter().any(is_there))
    }
}

/// The path of `root` in the source, unless the whole home is in there.
fn in_source<'a>(root: &'a Path, places: &Places<'_>, tree: &TreeRecord) -> Option<&'a Path> {
    let path = root.strip_prefix(&tree.source).ok()?;
    places.is_apart_from_home(&tree.source).then_some(path)
}

/// The entries of `dir`, without the hidden ones, which are locks and unfinished downloads.
fn installed(dir: &Path, tree: &TreeRecord) -> impl Iterator<Item = PathBuf> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    // A link may lead to a toolchain that is being built in the tree.
    let targets = visible.filter_map(|entry| withy_os::real_path(&entry.path()).ok());
    targets.filter(|path| !path.starts_with(&tree.path))
}
