//! A parallel walk over a directory that follows no links and skips unchanged files.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::slice::ParallelSliceMut;
use withy_os::raw::Bytes;
use withy_os::{Attributes, Dir, Kind, LogFailure, Stat, Timestamps, split_path};

use super::stat_cache::StatCache;
use crate::base::{Code, Error, Result};

/// Far deeper than real trees, and well within the limit on open files.
const MAX_DEPTH: usize = 256;
/// The owner's permissions to list and enter a directory.
const ENTER: u32 = 0o500;
/// One thread can walk this many entries in the time it takes to start others.
const MAX_SERIAL_ENTRIES: usize = 256;

/// The contents of a directory, recursively.
#[derive(Debug)]
pub(crate) struct Scan {
    pub(crate) root: Arc<Dir>,
    /// Every entry except the unchanged files, sorted by path. The first is the root, whose path is
    /// empty.
    pub(crate) entries: Vec<ScanEntry>,
    /// For each file in the stat cache, whether it is unchanged.
    pub(crate) unchanged: Vec<bool>,
    /// The total disk space.
    pub(crate) allocated: u64,
    /// The part of `allocated` that belongs to files with hard links outside the directory.
    shared: u64,
    /// The extended attributes of directories, if [`ScanOptions::attributes`] is set.
    pub(crate) dir_attributes: HashMap<Bytes, Attributes>,
    /// A message for each entry that could not be read.
    pub(crate) problems: Vec<String>,
    _unlocked: Unlocked,
}

/// One file, directory, link or special file in a [`Scan`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ScanEntry {
    pub(crate) path: Bytes,
    pub(crate) stat: Stat,
    /// The target, if it is a symbolic link.
    pub(crate) target: Option<Bytes>,
    /// Whether it is a directory that directly contains an unchanged file.
    pub(crate) has_unchanged_files: bool,
}

/// Looks up paths in a [`Scan`] in ascending order.
#[derive(Debug)]
pub(crate) struct Cursor<'a> {
    entries: &'a [ScanEntry],
    at: usize,
}

/// What a [`Scan`] trusts, skips and reads.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ScanOptions<'a> {
    pub(crate) stat_cache: Option<&'a StatCache>,
    /// Take the names in an untouched directory from the stat cache, instead of listing it.
    pub(crate) trust_dirs: bool,
    /// Trust a file's stat data on any file system. Only for scans that decide nothing about
    /// content.
    pub(crate) trust_files: bool,
    /// Paths to skip, with everything below them.
    pub(crate) skip: Option<&'a HashSet<Bytes>>,
    /// Make directories that their owner cannot enter accessible, until the scan is dropped.
    pub(crate) unlock: bool,
    /// Read the extended attributes of directories, while they are open anyway.
    pub(crate) attributes: bool,
}

/// The directories that were made accessible, each with its parent and original mode, outermost
/// first. Dropping this restores the modes.
#[derive(Debug, Default)]
struct Unlocked(Vec<(Arc<Dir>, Bytes, u32)>);

/// What a walk has collected so far.
#[derive(Default)]
struct ScanResults {
    entries: Vec<ScanEntry>,
    unchanged: Vec<usize>,
    allocated: u64,
    dir_attributes: HashMap<Bytes, Attributes>,
    problems: Vec<String>,
    unlocked: Unlocked,
    pending: Vec<PendingDir>,
}

/// A directory that has not been visited yet.
struct PendingDir {
    parent: Arc<Dir>,
    entry: ScanEntry,
    depth: usize,
}

struct Walker<'a> {
    options: ScanOptions<'a>,
    device: u64,
    results: Mutex<ScanResults>,
}

impl ScanOptions<'_> {
    /// The default options, with [`Self::unlock`] set.
    pub(crate) fn unlocking() -> Self {
        Self { unlock: true, ..Self::default() }
    }
}

impl Scan {
    #[tracing::instrument(name = "scan", level = "debug", skip_all)]
    pub(crate) fn new(root: &Dir, mut options: ScanOptions<'_>) -> io::Result<Self> {
        if options.stat_cache.is_some() {
            let is_exact = root.timestamps() == Timestamps::Exact;
            options.trust_files |= is_exact;
            options.trust_dirs &= is_exact;
        }
        let stat = root.own_stat()?;
        let root = Arc::new(root.descend(b"")?);
        let walker = Walker { options, device: stat.id.device, results: Mutex::default() };
        let top =
            ScanEntry { path: Bytes::default(), stat, target: None, has_unchanged_files: false };
        let mut pending = walker.visit(Ok(Arc::clone(&root)), top, 0);
        while walker.is_small_so_far()
            && let Some(next) = pending.pop()
        {
            pending.extend(walker.descend(next));
        }
        if !pending.is_empty() {
            rayon::scope(|scope| walker.spawn_all(scope, pending));
        }

        let mut results = walker.results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.entries.par_sort_unstable_by(|a, b| a.path.cmp(&b.path));
        results.problems.sort();
        let mut unchanged =
            vec![false; options.stat_cache.map_or(0, |stat_cache| stat_cache.records().len())];
        results.unchanged.into_iter().for_each(|position| unchanged[position] = true);
        let ScanResults { entries, mut allocated, dir_attributes, problems, unlocked, .. } =
            results;
        let mut names_inside = HashMap::new();
        for ScanEntry { stat, .. } in entries.iter().filter(|entry| entry.is_hard_linked()) {
            names_inside.entry(stat.id.inode).or_insert((stat, 0_u32)).1 += 1;
        }
        let mut shared = 0;
        for (stat, names) in names_inside.into_values() {
            allocated = allocated.saturating_sub(stat.allocated * u64::from(names - 1));
            shared += if names < stat.links { stat.allocated } else { 0 };
        }
        Ok(Self {
            root,
            entries,
            unchanged,
            allocated,
            shared,
            dir_attributes,
            problems,
            _unlocked: unlocked,
        })
    }

    /// The disk space that deleting the directory would free.
    pub(crate) fn freeable(&self) -> u64 {
        self.allocated.saturating_sub(self.shared)
    }

    /// Fails unless everything could be read.
    pub(crate) fn require_complete(self) -> Result<Self> {
        if self.problems.is_empty() {
            return Ok(self);
        }
        Err(Error::failed(Code::Unreadable, "not all of it can be read").listing(&self.problems))
    }

    pub(crate) fn position(&self, path: &[u8]) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.path[..].cmp(path)).ok()
    }

    /// Returns a cursor for looking up many paths in sorted order, such as those of an index.
    pub(crate) fn cursor(&self) -> Cursor<'_> {
        Cursor { entries: &self.entries, at: 0 }
    }

    /// The positions of all entries below the directory `path`.
    pub(crate) fn below(&self, path: &Bytes) -> std::ops::Range<usize> {
        let prefix = path.join(b"");
        let start = self.entries.partition_point(|entry| entry.path <= prefix);
        start
            ..start + self.entries[start..].partition_point(|entry| entry.path.starts_with(&prefix))
    }

    /// Opens a file, even if its mode does not let its owner read it.
    pub(crate) fn open(&self, file: &ScanEntry) -> io::Result<File> {
        self.with_file(file, Ok)
    }

    /// Reads a whole file.
    pub(crate) fn read(&self, file: &ScanEntry) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(file)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Like [`Self::open`], but keeps the file readable until `act` returns.
    pub(crate) fn with_file<T>(
        &self,
        file: &ScanEntry,
        act: impl FnOnce(File) -> io::Result<T>,
    ) -> io::Result<T> {
        let (parent, name) = split_path(&file.path);
        let dir = self.root.descend(parent)?;
        match dir.open_file(name) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                dir.set_mode(name, file.stat.mode | 0o400)?;
                let outcome = dir.open_file(name).and_then(act);
                dir.set_mode(name, file.stat.mode).and(outcome)
            }
            opened => opened.and_then(act),
        }
    }

    /// Whether `entry` is a file with exactly the content of the blob with the binary `id`.
    pub(crate) fn is_blob(&self, entry: &ScanEntry, id: &[u8]) -> bool {
        let compare = |file| withy_git::is_blob(id, entry.stat.size, file);
        entry.stat.kind == Kind::File && self.open(entry).and_then(compare).unwrap_or(false)
    }

    /// Like [`Self::is_blob`], for a file that a process may have mapped. It starts writeback
    /// first, so that any write that the comparison misses changes the file's ctime.
    pub(crate) fn is_blob_after_writeback(&self, entry: &ScanEntry, id: &[u8]) -> bool {
        let compare = |file| {
            withy_os::begin_sync(&file);
            withy_git::is_blob(id, entry.stat.size, file)
        };
        entry.stat.kind == Kind::File && self.open(entry).and_then(compare).unwrap_or(false)
    }

    /// Returns the first of `entries` that has changed since the walk. A directory changes when an
    /// entry is added or removed.
    pub(crate) fn first_changed<'a>(
        &self,
        entries: impl Iterator<Item = &'a ScanEntry>,
    ) -> Option<&'a Bytes> {
        let key = |stat: Stat| (stat.kind, stat.id, stat.size, stat.modified);
        let is_same = |entry: &&ScanEntry| {
            let now = if entry.path.is_empty() {
                self.root.own_stat().map(Some)
            } else {
                self.root.stat_path(&entry.path)
            };
            now.is_ok_and(|now| now.map(key) == Some(key(entry.stat)))
        };
        entries.into_iter().find(|entry| !is_same(entry)).map(|entry| &entry.path)
    }
}

impl ScanEntry {
    /// Whether it is a socket or a device, which has no content to save.
    pub(crate) fn is_special(&self) -> bool {
        matches!(self.stat.kind, Kind::Socket | Kind::Device)
    }

    pub(crate) fn is_hard_linked(&self) -> bool {
        self.stat.kind == Kind::File && self.stat.links > 1
    }
}

impl Cursor<'_> {
    /// Returns the position of `path`, which must not sort before the previous one.
    pub(crate) fn advance_to(&mut self, path: &[u8]) -> Option<usize> {
        self.at +=
            self.entries[self.at..].iter().take_while(|entry| entry.path[..] < *path).count();
        self.entries.get(self.at).is_some_and(|entry| entry.path[..] == *path).then_some(self.at)
    }
}

impl<'a> Walker<'a> {
    fn is_small_so_far(&self) -> bool {
        let all = self.results.lock().unwrap_or_else(PoisonError::into_inner);
        all.entries.len() + all.unchanged.len() < MAX_SERIAL_ENTRIES
    }

    fn spawn_all<'s>(&'s self, scope: &rayon::Scope<'s>, pending: Vec<PendingDir>) {
        for next in pending {
            scope.spawn(move |scope| self.spawn_all(scope, self.descend(next)));
        }
    }

    fn descend(&self, PendingDir { parent, entry, depth }: PendingDir) -> Vec<PendingDir> {
        self.visit(self.enter(parent, split_path(&entry.path).1.into(), &entry.stat), entry, depth)
    }

    /// Collects the direct entries of a directory, and returns its subdirectories.
    fn visit(
        &self,
        dir: io::Result<Arc<Dir>>,
        mut entry: ScanEntry,
        depth: usize,
    ) -> Vec<PendingDir> {
        let mut own = ScanResults { allocated: entry.stat.allocated, ..ScanResults::default() };
        if let Err(error) = dir.and_then(|dir| self.list(&dir, &entry, depth, &mut own)) {
            own.problems.push(format!("{}/: {error}", entry.path));
        }
        entry.has_unchanged_files = !own.unchanged.is_empty();
        let mut all = self.results.lock().unwrap_or_else(PoisonError::into_inner);
        all.entries.push(entry);
        all.entries.append(&mut own.entries);
        all.unchanged.append(&mut own.unchanged);
        all.problems.append(&mut own.problems);
        all.dir_attributes.extend(own.dir_attributes);
        all.allocated += own.allocated;
        own.pending
    }

    fn list(
        &self,
        dir: &Arc<Dir>,
        entry: &ScanEntry,
        depth: usize,
        own: &mut ScanResults,
    ) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} directories deep")));
        }
        if self.options.attributes {
            let attributes = withy_os::attributes(&**dir)?;
            if !attributes.is_empty() {
                own.dir_attributes.insert(entry.path.clone(), attributes);
            }
        }
        let cached = self
            .options
            .stat_cache
            .and_then(|stat_cache| Some((stat_cache, stat_cache.dir(&entry.path)?)));
        let cached_names = match cached {
            Some((cache, cached_dir)) if self.options.trust_dirs => {
                cache.listing(cached_dir, &entry.stat)
            }
            _ => None,
        };
        let read = if cached_names.is_none() { dir.names()? } else { Vec::new() };
        let read = read.iter().map(|name| {
            (&name[..], cached.and_then(|(stat_cache, cached)| stat_cache.find(cached, name)))
        });
        for (name, position) in cached_names.into_iter().flatten().chain(read) {
            let Some(stat) = dir.stat(name)? else { continue };
            if let Some((position, (stat_cache, _))) = position.zip(cached)
                && stat_cache.is_untouched(position, &stat)
                && (self.options.trust_files || stat_cache.has_content(position, dir, name))
            {
                own.unchanged.push(position);
                own.allocated += stat.allocated;
                continue;
            }
            let path = entry.path.join(name);
            if self.options.skip.is_some_and(|skip| skip.contains(&path)) {
                continue;
            }
            if stat.is_mount || (stat.kind == Kind::Dir && stat.id.device != self.device) {
                own.problems.push(format!("{path}: another volume is mounted there"));
                continue;
            }
            let target = (stat.kind == Kind::Link).then(|| dir.read_link(name)).transpose()?;
            let found = ScanEntry { path, stat, target, has_unchanged_files: false };
            if stat.kind == Kind::Dir {
                own.pending.push(PendingDir {
                    parent: Arc::clone(dir),
                    entry: found,
                    depth: depth + 1,
                });
            } else {
                own.allocated += stat.allocated;
                own.entries.push(found);
            }
        }
        Ok(())
    }

    fn enter(&self, parent: Arc<Dir>, name: Bytes, stat: &Stat) -> io::Result<Arc<Dir>> {
        if self.options.unlock
            && stat.mode & ENTER != ENTER
            && parent.set_mode(&name, stat.mode | ENTER).is_ok()
        {
            let mut all = self.results.lock().unwrap_or_else(PoisonError::into_inner);
            all.unlocked.0.push((Arc::clone(&parent), name.clone(), stat.mode));
        }
        parent.open_dir(&name).map(Arc::new)
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (parent, name, mode) in self.0.drain(..).rev() {
            parent.set_mode(&name, mode).or_warn(format_args!("cannot restore the mode of {name}"));
        }
    }
}
