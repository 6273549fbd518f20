//! Switching a directory from one snapshot's state to another's: a [`Swap`] of its files, plus the
//! subdirectories and modes that a swap does not handle.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, split_path};
use withy_store::Id;

use crate::base::{IoContext, Result, ancestors};
use crate::inspect::direct::{Change, ChangeSet};
use crate::ops::swap::{Paths, Side, Swap};
use crate::snapshot::{ObjectStore, Version};
use crate::tree::SourceCheckout;

/// A switch whose files are saved in both versions. The wanted version is [`Side::Before`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Switch {
    id: Id,
    kept: Bytes,
    paths: Paths,
    /// The modes of the directories that change, outermost first.
    #[serde(rename = "folders")]
    directories: Vec<(Bytes, Change<u32>)>,
    /// The modes of the files that will not be readable by their owner.
    unreadable: Vec<(Bytes, u32)>,
    #[serde(rename = "tangled")]
    interleaved: Vec<Bytes>,
}

impl Switch {
    /// Writes both versions of the files in `changes` below `kept`.
    pub(super) fn prepare(
        (id, kept): (&Id, PathBuf),
        ChangeSet(changes): &ChangeSet<Version>,
        source: &SourceCheckout,
        object_store: &ObjectStore,
    ) -> Result<Self> {
        let paths = Paths { files: Vec::new(), new_directories: BTreeSet::new() };
        let write = |side| {
            let versions = changes.iter().filter_map(|(path, Change { from, to, .. })| {
                Some((path, file(if side == Side::Before { to } else { from })?))
            });
            let directory = Swap::new(kept.clone(), id, &paths, &source.dir).side_dir(side);
            Version::write_all(versions, &directory, (&source.git, &source.git_data), object_store)
        };
        let wanted = write(Side::Before)?;
        let present = write(Side::After)?;

        let id = id.clone();
        let kept = kept.as_path().into();
        let mut switch = Self {
            id,
            kept,
            paths,
            directories: Vec::new(),
            unreadable: Vec::new(),
            interleaved: Vec::new(),
        };
        for (path, Change { from, to, is_interleaved }) in changes {
            let is_due = match (file(from), file(to)) {
                (Some(from), Some(to)) => {
                    let is_touch = || {
                        Ok(from.is_blob_of(to, &present, path)?
                            || to.is_blob_of(from, &wanted, path)?)
                    };
                    !is_touch().at("read", path.as_path())?
                }
                (from, to) => from.or(to).is_some(),
            };
            if is_due {
                switch.paths.files.push(path.clone());
                switch.interleaved.extend(is_interleaved.then(|| path.clone()));
                let closed = file(to).filter(|to| to.mode & 0o400 == 0);
                switch.unreadable.extend(closed.map(|to| (path.clone(), to.mode)));
            }
            let from = directory_mode(from);
            let to = directory_mode(to);
            if from.is_some() && to.is_none() {
                switch.paths.new_directories.insert(path.clone());
            }
            if from != to {
                switch.directories.push((path.clone(), Change { from, to, is_interleaved: false }));
            }
        }
        Ok(switch)
    }

    pub(super) fn files(&self) -> &[Bytes] {
        &self.paths.files
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.files.is_empty() && self.directories.is_empty()
    }

    /// Returns the files in `root` that someone else has changed.
    pub(super) fn edited(&self, root: &Dir) -> Result<BTreeSet<Bytes>> {
        Ok(self.swap(root).edited()?.into_iter().chain(&self.interleaved).cloned().collect())
    }

    /// Excludes `paths` from the switch.
    pub(super) fn exclude(&mut self, paths: &BTreeSet<Bytes>) {
        self.paths.files.retain(|path| !paths.contains(path));
        self.unreadable.retain(|(path, _)| !paths.contains(path));
    }

    /// Returns the entries that occupy a path where a file or directory must go.
    pub(super) fn obstacles(&self, root: &Dir) -> Result<BTreeSet<Bytes>> {
        let wanted = self.swap(root).side_dir(Side::Before);
        let wanted = Dir::open(&wanted).at("open", &wanted)?;
        let is_switched = |path: &[u8]| self.paths.files.binary_search(&path.into()).is_ok();
        let mut found = BTreeSet::new();
        let mut search = || -> io::Result<()> {
            let mut directories: BTreeSet<&[u8]> = BTreeSet::new();
            let mut to_clear = Vec::new();
            for path in &self.paths.files {
                if kind(&wanted, path)?.is_some_and(|kind| kind != Kind::Dir) {
                    directories.extend(ancestors(path).skip(1));
                    to_clear.push(path.clone());
                }
            }
            let new = self.directories.iter().filter(|(_, change)| change.from.is_none());
            for directory in new.flat_map(|(path, _)| ancestors(path)).chain(directories) {
                if kind(root, directory)?.is_some_and(|kind| kind != Kind::Dir)
                    && !is_switched(directory)
                {
                    found.insert(directory.into());
                }
            }
            while let Some(path) = to_clear.pop() {
                match kind(root, &path)? {
                    Some(Kind::Dir) if self.paths.new_directories.contains(&path) => {
                        let names = root.descend(&path)?.names()?;
                        to_clear.extend(names.iter().map(|name| path.join(name)));
                    }
                    Some(kind) if kind == Kind::Dir || !is_switched(&path) => {
                        _ = found.insert(path)
                    }
                    _ => {}
                }
            }
            Ok(())
        };
        search().cannot("read the source").map(|()| found)
    }

    /// Performs the switch, which can be interrupted and repeated. A directory that someone has
    /// added a file to is kept. Returns notes on the files that were edited at the last moment.
    pub(super) fn perform(&self, root: &Dir) -> Result<Vec<String>> {
        let set_mode = |path: &Bytes, wanted: Kind, mode: u32| {
            let (directory, name) = split_path(path);
            let set = || {
                if kind(root, path)? != Some(wanted) {
                    return Ok(());
                }
                root.descend(directory)?.set_mode(name, mode)
            };
            set().at("write", path.as_path())
        };
        for (path, change) in &self.directories {
            let closed = change.from.or(change.to).filter(|mode| mode & 0o700 != 0o700);
            closed.map_or(Ok(()), |mode| set_mode(path, Kind::Dir, mode | 0o700))?;
        }
        for (directory, name) in
            self.paths.new_directories.iter().rev().map(|path| split_path(path))
        {
            // This fails, and keeps the directory, if it is not empty.
            let _ = root.descend(directory).and_then(|dir| dir.remove_dir(name));
        }
        let skipped = self.swap(root).switch_to(Side::Before)?;
        self.unreadable.iter().try_for_each(|(path, mode)| set_mode(path, Kind::File, *mode))?;
        for (path, Change { from, to, .. }) in self.directories.iter().rev() {
            if from.is_none() {
                root.create_path(path).at("create", path.as_path())?;
            }
            to.map_or(Ok(()), |mode| set_mode(path, Kind::Dir, mode))?;
        }
        Ok(skipped.notes())
    }

    /// Abandons an interrupted switch, leaving the files as they are.
    pub(super) fn abandon(&self, root: &Dir) -> Result<()> {
        self.swap(root).recover().map(drop)
    }

    fn swap<'a>(&'a self, root: &'a Dir) -> Swap<'a> {
        Swap::new(self.kept.as_path().into(), &self.id, &self.paths, root)
    }
}

fn file(version: &Option<Version>) -> Option<&Version> {
    version.as_ref().filter(|version| version.kind() != Kind::Dir)
}

fn directory_mode(version: &Option<Version>) -> Option<u32> {
    version.as_ref().filter(|version| version.kind() == Kind::Dir).map(|directory| directory.mode)
}

fn kind(root: &Dir, path: &[u8]) -> io::Result<Option<Kind>> {
    Ok(root.stat_path(path)?.map(|stat| stat.kind))
}
