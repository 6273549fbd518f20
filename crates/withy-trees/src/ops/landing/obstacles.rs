//! Finding files on disk that block a landing, which git's merge cannot see.

use std::collections::{BTreeSet, HashSet};
use std::io;

use withy_git::{Entry, Oid, TreeChange};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind};
use withy_store::TreeRecord;

use crate::base::{Code, Error, IoContext, Result};
use crate::ops::swap::{Paths, file_at, require_no_writer};

/// The checkout that changes are written to.
#[derive(Debug, Clone, Copy)]
pub(crate) enum WriteTo<'a> {
    Source,
    /// The tree, into which this commit is merged.
    Tree(&'a Oid),
}

/// Returns the paths that `changes` will write. Refuses if that would destroy or miss something.
pub(crate) fn check(
    record: &TreeRecord,
    place: WriteTo<'_>,
    root: &Dir,
    changes: &[TreeChange],
) -> Result<Paths> {
    let whose = if matches!(place, WriteTo::Source) { "source" } else { "tree" };
    let is_submodule =
        |change: &&TreeChange| change.before.iter().chain(&change.after).any(Entry::is_submodule);
    let submodules: Vec<_> =
        changes.iter().filter(is_submodule).map(|change| &change.path).collect();
    if !submodules.is_empty() {
        let branch = record.branch.as_deref().unwrap_or("COMMIT");
        let (what, hint) = match place {
            WriteTo::Source => (
                "it",
                format!(
                    "push the submodules' commits from the tree, then run `git merge {branch}`"
                ),
            ),
            WriteTo::Tree(commit) => (
                "the merge",
                format!(
                    "run `git merge {}` and `git submodule update --init` in the tree, then sync again",
                    commit.short()
                ),
            ),
        };
        let message = format!("{what} adds, moves or removes submodules");
        return Err(Error::refused(Code::Submodule, message).listing(submodules).hint(hint));
    }

    let removed = changes.iter().filter(|change| change.after.is_none());
    let mut search = Search {
        root,
        removed: removed.map(|change| &change.path[..]).collect(),
        in_the_way: BTreeSet::new(),
        new_directories: BTreeSet::new(),
    };
    let mut absent = Vec::new();
    for TreeChange { path, before, .. } in changes {
        if before.is_none() {
            search.check_new_file(path).at("read", path.as_path())?;
        } else if file_at(root, path).at("read", path.as_path())?.is_none() {
            absent.push(path);
        }
    }
    if !search.in_the_way.is_empty() {
        return Err(Error::refused(
            Code::InTheWay,
            format!("untracked or ignored files of the {whose} are in the way"),
        )
        .listing(search.in_the_way)
        .hint("move them away, then try again"));
    }
    if !absent.is_empty() {
        return Err(Error::refused(
            Code::Sparse,
            format!("it changes files outside the {whose}'s sparse checkout"),
        )
        .listing(absent)
        .hint("bring them in with `git sparse-checkout add DIRECTORY`, then try again"));
    }
    let files: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
    require_no_writer(root, &files)?;
    Ok(Paths { files, new_directories: search.new_directories })
}

struct Search<'a> {
    root: &'a Dir,
    removed: HashSet<&'a [u8]>,
    in_the_way: BTreeSet<Bytes>,
    new_directories: BTreeSet<Bytes>,
}

impl Search<'_> {
    /// Checks the new file `path` and each directory above it.
    fn check_new_file(&mut self, path: &Bytes) -> io::Result<()> {
        for end in (0..path.len()).filter(|&end| path[end] == b'/') {
            let directory = Bytes::from(&path[..end]);
            match self.root.stat_path(&directory)? {
                Some(stat) if stat.kind == Kind::Dir => {
                    if self.root.stat_path(&directory.join(b".git"))?.is_some() {
                        self.in_the_way.insert(directory);
                    }
                }
                Some(_) if !self.removed.contains(&directory[..]) => {
                    self.in_the_way.insert(directory);
                }
                _ => {
                    self.new_directories.insert(directory);
                }
            }
        }
        self.collect_obstacles(path)
    }

    /// Records everything at or below `path` that the landing does not itself remove.
    fn collect_obstacles(&mut self, path: &Bytes) -> io::Result<()> {
        let Some(stat) = self.root.stat_path(path)? else { return Ok(()) };
        let names =
            if stat.kind == Kind::Dir { self.root.descend(path)?.names()? } else { Vec::new() };
        if names.is_empty() && !self.removed.contains(&path[..]) {
            self.in_the_way.insert(path.clone());
        }
        names.iter().try_for_each(|name| self.collect_obstacles(&path.join(name)))
    }
}
