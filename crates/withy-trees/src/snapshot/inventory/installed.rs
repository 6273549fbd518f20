//! The record of what copies and the setup script put into a tree's dependency directories.
//!
//! A restore recreates those entries, so a snapshot can drop each one that is unchanged. The record
//! is stored with postcard. If it is missing or stale, snapshots are only larger.

use std::io;
use std::path::PathBuf;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, Timestamps, split_path};
use withy_store::{Id, TreeRecord};

use super::caches::{VIRTUALENV, has_dependency_dir_name, is_build_output, is_dependency_dir};
use crate::base::{CacheRule, Context, Home, IoContext, Result, ancestors, files};
use crate::snapshot::object_store::Digest;
use crate::snapshot::scan::{Scan, ScanEntry, ScanOptions, Stamp, stamp, wait_for_clock_tick};
use crate::tree::{Owned, SETUP_SCRIPT};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Installed {
    /// Sorted by path.
    entries: Vec<(Bytes, State)>,
}

/// The data that shows whether an entry is unchanged.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    Dir,
    Link(Bytes),
    File(Stamp),
    /// A stamp with the mtime in place of the ctime. pnpm and uv hard-link files from one store,
    /// and each new link changes the ctime.
    Linked(Stamp),
    /// The mode and the content's hash, for file systems whose timestamps prove nothing.
    Content(u32, Digest),
}

/// Records the contents of the dependency directories of a tree that has just got its included
/// files and been set up. Skips the files for which `is_work` returns true.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %owned.record.id))]
pub(crate) fn record_installed<'a>(
    cx: &Context,
    owned: &Owned,
    included: impl Iterator<Item = &'a Bytes>,
    is_work: impl Fn(&[u8]) -> bool + Sync,
) -> Result<()> {
    let tree = &owned.dir;
    let rules = &cx.settings.caches;
    let dirs = if may_have_script(&owned.record) {
        all_dependency_dirs(tree, rules)?
    } else {
        dependency_dirs_at(tree, included, rules)
    };
    Installed::scan(tree, &dirs, is_work)?.write(&cx.home, &owned.record.id)
}

/// Whether a setup script may run in the tree. For a bare source, the script is in the tree itself.
pub(crate) fn may_have_script(record: &TreeRecord) -> bool {
    let places = [&record.source, &record.path];
    !record.no_setup && places.iter().any(|path| path.join(SETUP_SCRIPT).exists())
}

impl Installed {
    pub(crate) fn read(home: &Home, id: &Id) -> Self {
        let bytes = withy_os::file::read(path(home, id)).unwrap_or_default();
        postcard::from_bytes(&bytes).unwrap_or_default()
    }

    fn scan(tree: &Dir, dirs: &[Bytes], is_work: impl Fn(&[u8]) -> bool + Sync) -> Result<Self> {
        let mut entries = Vec::new();
        for dir_path in dirs {
            let scan =
                tree.descend(dir_path).and_then(|dir| Scan::new(&dir, ScanOptions::default()));
            let scan = scan.at("read", dir_path.as_path())?;
            // A change within the same clock tick would not show in the ctime.
            let now = wait_for_clock_tick(&scan).unwrap_or_default();
            let timestamps = tree.timestamps();
            let entry = |found: &ScanEntry| {
                let path = dir_path.join(&found.path);
                let state = State::of(&scan, found, timestamps)?;
                let is_stable = found.stat.kind != Kind::File || found.stat.changed < now;
                let is_own = found.stat.kind != Kind::Dir && is_work(&path);
                (is_stable && !is_own && !is_build_output(&found.path)).then_some((path, state))
            };
            entries.par_extend(scan.entries.par_iter().skip(1).filter_map(entry));
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { entries })
    }

    fn write(&self, home: &Home, id: &Id) -> Result<()> {
        let path = path(home, id);
        if self.entries.is_empty() {
            return files::remove(&path);
        }
        let bytes = postcard::to_stdvec(self).map_err(io::Error::other).at("write", &path)?;
        files::replace(&path, &bytes)
    }

    /// Whether `entry` is unchanged since it was installed.
    pub(crate) fn has(&self, scan: &Scan, entry: &ScanEntry, timestamps: Timestamps) -> bool {
        let Ok(at) = self.entries.binary_search_by(|(path, _)| path.cmp(&entry.path)) else {
            return false;
        };
        match &self.entries[at].1 {
            State::Linked(then) => entry.stat.kind == Kind::File && *then == by_mtime(&entry.stat),
            then => State::of(scan, entry, timestamps).as_ref() == Some(then),
        }
    }

    /// Returns the outermost entries that were installed in `dir` and have been deleted since.
    pub(super) fn deleted(&self, scan: &Scan, dir: &Bytes) -> Vec<Bytes> {
        let prefix = dir.join(b"");
        let start = self.entries.partition_point(|(path, _)| *path < prefix);
        let paths = self.entries[start..].iter().map(|(path, _)| path);
        let is_outermost_gone = |path: &&Bytes| {
            scan.position(path).is_none() && scan.position(split_path(path).0).is_some()
        };
        paths
            .take_while(|path| path.starts_with(&prefix))
            .filter(is_outermost_gone)
            .cloned()
            .collect()
    }
}

impl State {
    fn of(scan: &Scan, entry: &ScanEntry, timestamps: Timestamps) -> Option<Self> {
        Some(match entry.stat.kind {
            Kind::Dir => Self::Dir,
            Kind::File if timestamps == Timestamps::InMemory => {
                Self::Content(entry.stat.mode, scan.open(entry).and_then(Digest::of).ok()?)
            }
            Kind::File if entry.is_hard_linked() => Self::Linked(by_mtime(&entry.stat)),
            Kind::File => Self::File(stamp(&entry.stat)),
            _ => Self::Link(entry.target.clone()?),
        })
    }
}

/// Returns the outermost dependency directories in `tree` that are, or contain, one of `paths`.
fn dependency_dirs_at<'a>(
    tree: &Dir,
    paths: impl Iterator<Item = &'a Bytes>,
    rules: &[CacheRule],
) -> Vec<Bytes> {
    let outermost =
        |path: &'a Bytes| ancestors(path).filter(|dir| is_dependency_dir(tree, dir, rules)).last();
    let mut dirs: Vec<_> = paths.filter_map(outermost).map(Bytes::from).collect();
    dirs.sort();
    dirs.dedup();
    dirs
}

/// Returns the outermost dependency directories anywhere in `tree`.
fn all_dependency_dirs(tree: &Dir, rules: &[CacheRule]) -> Result<Vec<Bytes>> {
    let scan = Scan::new(tree, ScanOptions::default()).cannot("read the tree")?;
    let mut dirs: Vec<Bytes> = Vec::new();
    for ScanEntry { path, .. } in scan.entries.iter().skip(1).filter(|it| it.stat.kind == Kind::Dir)
    {
        let is_inner = ancestors(path).any(|up| dirs.iter().any(|dir| dir[..] == *up));
        let is_marked = scan.position(&path.join(VIRTUALENV)).is_some();
        if !is_inner
            && (is_marked || has_dependency_dir_name(path))
            && is_dependency_dir(tree, path, rules)
        {
            dirs.push(path.clone());
        }
    }
    Ok(dirs)
}

fn by_mtime(stat: &Stat) -> Stamp {
    stamp(&Stat { changed: stat.modified, ..*stat })
}

fn path(home: &Home, id: &Id) -> PathBuf {
    home.data(id).join("installed.1")
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_postcard::<super::Installed>("trees/installed");
    }
}
