//! Building the stat cache of a fresh checkout.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use withy_git::{Git, IndexFile, IndexedFile, Object, Oid};
use withy_os::{Dir, Time};

use super::birth::StatCache;
use super::scan::{Found, Scan, ScanOptions};
use crate::beside::concurrently;
use crate::create::SizeEstimate;
use crate::provide::IncludedFiles;
use crate::vault::{Digest, ObjectStore};
use crate::{IoContext, Result, Trees, files};

/// Longer than a tick of the kernel's clock. Where file times are coarser, the newest files are
/// simply not cached.
const CLOCK_TICK_TIMEOUT: Duration = Duration::from_millis(25);
/// Up to this size, reading the files is faster than asking git about them.
const MAX_BYTES_TO_HASH: u64 = 1 << 20;

/// A checkout that git has just written, and that nobody else knows about yet.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FreshCheckout<'a> {
    pub(crate) dir: &'a Dir,
    pub(crate) index: &'a Path,
    pub(crate) commit: &'a Oid,
    pub(crate) git: &'a Git,
    /// The provisioned files in it, which the stat cache leaves out.
    pub(crate) provided: &'a IncludedFiles,
}

impl Trees {
    /// Saves the stat cache of a fresh checkout. The caller must record the digest, or `gc` deletes
    /// it.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn record_stat_cache(&self, checkout: FreshCheckout<'_>) -> Result<Digest> {
        let FreshCheckout { dir, index: index_path, commit, git, provided } = checkout;
        let bytes = withy_os::file::read(index_path).at("read", index_path)?;
        let index = IndexFile::parse(&bytes, commit.raw_len()).unwrap_or_default();
        let files: Vec<_> = index.files.iter().filter(|file| file.object.is_some()).collect();
        let walk = || Scan::new(dir, ScanOptions::default());
        let weight: SizeEstimate =
            files.iter().map(|it| SizeEstimate::of_file(it.stat.size().into())).sum();
        let (scan, sizes) = if weight.bytes <= MAX_BYTES_TO_HASH {
            (walk(), None)
        } else {
            let (scan, sizes) = concurrently(walk, || unfiltered_sizes(git, &files, commit));
            (scan, Some(sizes?))
        };
        let scan = scan.cannot("read the new checkout")?;

        let mut verbatim = vec![None; scan.found.len()];
        let mut cursor = scan.cursor();
        for (position, file) in files.iter().enumerate() {
            if let Some(at) = cursor.advance_to(&file.path)
                && let found @ Found { stat, .. } = &scan.found[at]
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
        let stat_cache = StatCache::new(commit.clone(), objects, &scan, &verbatim, now, |path| {
            !provided.has(path)
        });
        stat_cache.save(&ObjectStore::open(&self.home)?)
    }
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
pub(super) fn wait_for_clock_tick(scan: &Scan) -> Result<Time> {
    let newest = scan.found.iter().map(|found| found.stat.changed).max().unwrap_or_default();
    let start = Instant::now();
    loop {
        let now = scan.root.touch().cannot("read the new checkout")?.changed;
        if now > newest || start.elapsed() > CLOCK_TICK_TIMEOUT {
            return Ok(now);
        }
        thread::sleep(Duration::from_millis(1));
    }
}
