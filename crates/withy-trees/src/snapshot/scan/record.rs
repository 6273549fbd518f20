//! Recording the stat cache: which files of a checkout are byte for byte their blobs.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rayon::prelude::*;
use withy_git::{Git, IndexFile, IndexedFile, Object, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, Time, split_path};

use super::cached_file::{CachedFile, record, stamp};
use super::stat_cache::{CachedDir, StatCache};
use super::walk::{Scan, ScanEntry, ScanOptions};
use crate::base::{Home, IoContext, Result, SizeEstimate, concurrently, files};
use crate::snapshot::object_store::{Digest, ObjectStore};

/// Longer than a tick of the kernel's clock. Where file times are coarser, the newest files are
/// simply not cached.
const CLOCK_TICK_TIMEOUT: Duration = Duration::from_millis(25);
/// Up to this size, reading the files is faster than asking git about them.
const MAX_BYTES_TO_HASH: u64 = 1 << 20;

/// A checkout that git has just written, and that nobody else knows about yet.
#[derive(Clone, Copy)]
pub(crate) struct FreshCheckout<'a> {
    pub(crate) dir: &'a Dir,
    pub(crate) index: &'a Path,
    pub(crate) commit: &'a Oid,
    pub(crate) git: &'a Git,
    /// Picks the directories that were copied in from the source, which the stat cache leaves out.
    pub(crate) is_included: &'a dyn Fn(&[u8]) -> bool,
}

/// Saves the stat cache of a fresh checkout. The caller must record the digest, or `gc` deletes it.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn record_stat_cache(home: &Home, checkout: FreshCheckout<'_>) -> Result<Digest> {
    let FreshCheckout { dir, index: index_path, commit, git, is_included } = checkout;
    let bytes = withy_os::file::read(index_path).at("read", index_path)?;
    let index = IndexFile::parse(&bytes, commit.raw_len()).unwrap_or_default();
    let files: Vec<_> = index.files.iter().filter(|file| file.object.is_some()).collect();
    let walk = || Scan::new(dir, ScanOptions::default());
    let size: SizeEstimate =
        files.iter().map(|it| SizeEstimate::of_file(it.stat.size().into())).sum();
    let (scan, sizes) = if size.bytes <= MAX_BYTES_TO_HASH {
        (walk(), None)
    } else {
        let (scan, sizes) = concurrently(walk, || unfiltered_sizes(git, &files, commit));
        (scan, Some(sizes?))
    };
    let scan = scan.cannot("read the new checkout")?;

    let mut verbatim = vec![None; scan.entries.len()];
    let mut cursor = scan.cursor();
    for (position, file) in files.iter().enumerate() {
        if let Some(at) = cursor.advance_to(&file.path)
            && let found @ ScanEntry { stat, .. } = &scan.entries[at]
            // Git recorded the ctime when it wrote the file, so a match means it is untouched.
            && stat.changed == file.stat.changed()
            && match &sizes {
                // If converting line endings changes anything, it changes the size.
                Some(sizes) => sizes[position] == Some(stat.size),
                None => file.object.is_some_and(|id| scan.is_blob(found, id)),
            }
        {
            verbatim[at] = Some(position);
        }
    }

    let now = wait_for_clock_tick(&scan)?;
    // Any later change shows in the stat data, so git need not treat an entry as racily clean.
    let touched =
        files::open_parent(index_path).and_then(|(dir, name)| dir.set_modified(name, now));
    touched.at("write", index_path)?;
    let objects = index.objects().collect::<Vec<_>>().concat().into();
    let stat_cache =
        build_stat_cache(commit.clone(), objects, &scan, &verbatim, now, |path| !is_included(path));
    stat_cache.save(&ObjectStore::open(home)?)
}

/// Returns the blob size of each of `files`, or `None` for a file that a filter may change.
fn unfiltered_sizes(
    git: &Git,
    files: &[&IndexedFile<'_>],
    commit: &Oid,
) -> Result<Vec<Option<u64>>> {
    // A partial clone may lack the blob of a file that is not checked out.
    let blob = |file: &IndexedFile<'_>| {
        if file.skips_worktree { None } else { Oid::from_raw(file.object?) }
    };
    let names: Vec<_> =
        files.iter().map(|file| blob(file).unwrap_or(commit.clone()).to_string()).collect();
    let (unfiltered, blobs) = concurrently(|| git.unfiltered_files(), || git.look_up(&names));
    let unfiltered = unfiltered?;
    let size = |(file, blob): (&&IndexedFile<'_>, Option<Object>)| {
        unfiltered.contains(&file.path[..]).then_some(blob?.size)
    };
    Ok(files.iter().zip(blobs?).map(size).collect())
}

/// Waits until the file system's clock is past the ctime of every entry of `scan`, and returns its
/// time.
pub(crate) fn wait_for_clock_tick(scan: &Scan) -> Result<Time> {
    let newest = scan.entries.iter().map(|entry| entry.stat.changed).max().unwrap_or_default();
    let start = Instant::now();
    loop {
        let now = scan.root.touch().cannot("read the new checkout")?.changed;
        if now > newest || start.elapsed() > CLOCK_TICK_TIMEOUT {
            return Ok(now);
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Builds the cache from `scan`. `blobs` has, for each entry that equals a blob, that blob's
/// position in `objects`. Only directories for which `includes_dir` returns true are recorded.
pub(crate) fn build_stat_cache(
    commit: Oid,
    objects: Bytes,
    scan: &Scan,
    blobs: &[Option<usize>],
    now: Time,
    includes_dir: impl Fn(&[u8]) -> bool,
) -> StatCache {
    // A change within the same clock tick would not show in the ctime.
    let stable_stamp = |stat: &Stat| (stat.changed < now).then(|| stamp(stat));
    let mut children: HashMap<_, Vec<_>> = HashMap::default();
    for (entry, blob) in scan.entries.iter().zip(blobs).skip(1) {
        children.entry(split_path(&entry.path).0).or_default().push((entry, blob));
    }
    let mut names = Vec::new();
    let mut dirs = Vec::new();
    let mut files = Vec::new();
    for dir in scan
        .entries
        .iter()
        .filter(|entry| entry.stat.kind == Kind::Dir && includes_dir(&entry.path))
    {
        let first = files.len();
        let mut others = Vec::new();
        for (child, blob) in children.get(&dir.path[..]).into_iter().flatten() {
            let name = split_path(&child.path).1;
            if child.stat.kind == Kind::File
                && let Some((object, stamp)) = blob.zip(stable_stamp(&child.stat))
                && let Some(record) = record(stamp, names.len()..names.len() + name.len(), object)
            {
                files.push(record);
                names.extend(name);
            } else {
                others.push(name.into());
            }
        }
        let stamp = if scan.problems.is_empty() { stable_stamp(&dir.stat) } else { None };
        dirs.push(CachedDir { path: dir.path.clone(), stamp, files: first..files.len(), others });
    }
    StatCache { commit, objects, names: names.into(), dirs, files: files.into_flattened().into() }
}

/// Saves a new cache for a copy of the checkout. `cached` has, for each entry of `scan`, the file
/// of `cache` that it was just written from.
pub(crate) fn save_stat_cache_of_copy(
    cache: &StatCache,
    scan: &Scan,
    cached: &[Option<CachedFile<'_>>],
    object_store: &ObjectStore,
) -> Result<Digest> {
    let blobs: Vec<_> = cached.iter().map(|file| file.map(CachedFile::object)).collect();
    let includes_dir = |dir: &[u8]| cache.dir(dir).is_some();
    let now = wait_for_clock_tick(scan)?;
    build_stat_cache(cache.commit.clone(), cache.objects.clone(), scan, &blobs, now, includes_dir)
        .save(object_store)
}

/// Returns, for each entry of `scan`, the cached file at the same path, if `accepts` returns true
/// for its position and stat data.
pub(crate) fn match_stat_cache<'a>(
    cache: &'a StatCache,
    scan: &Scan,
    accepts: impl Fn(usize, &Stat) -> bool + Sync,
) -> Vec<Option<CachedFile<'a>>> {
    let files = scan.entries.par_iter().map_init(
        || None,
        |last: &mut Option<&CachedDir>, entry| {
            let (path, name) = split_path(&entry.path);
            *last = last.filter(|last| last.path[..] == *path).or_else(|| cache.dir(path));
            let position = cache.find((*last)?, name)?;
            let record = cache.records().get(position)?;
            (entry.stat.kind == Kind::File && accepts(position, &entry.stat))
                .then_some(CachedFile(record))
        },
    );
    files.collect()
}
