//! Finding out which files of a fresh checkout are byte for byte their blobs.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use withy_git::{Git, IndexFile, IndexedFile, Object, Oid};
use withy_os::{Dir, Time};

use super::birth::Birth;
use super::scan::{Found, Scan, Walk};
use crate::beside::beside;
use crate::create::Weight;
use crate::provide::Provisions;
use crate::vault::{Digest, Vault};
use crate::{IoContext, Result, Trees, files};

/// Longer than a tick of the kernel's clock. Where file times are coarser, the youngest files are
/// simply not trusted.
const CLOCK_PATIENCE: Duration = Duration::from_millis(25);
/// Up to this weight, reading the files is quicker than asking git about them.
const MOST_BYTES_TO_HASH: u64 = 1 << 20;

/// A checkout that git has just written, and nobody else knows of.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Newborn<'a> {
    pub(crate) dir: &'a Dir,
    pub(crate) index: &'a Path,
    pub(crate) commit: &'a Oid,
    pub(crate) git: &'a Git,
    /// What is in it besides, and is no part of its birth.
    pub(crate) provided: &'a Provisions,
}

impl Trees {
    /// Records the birth of a checkout, which is then for its owner to keep.
    pub(crate) fn witness_birth(&self, newborn: Newborn<'_>) -> Result<Digest> {
        let Newborn { dir, index: index_path, commit, git, provided } = newborn;
        let bytes = withy_os::file::read(index_path).at("read", index_path)?;
        let index = IndexFile::parse(&bytes, commit.raw_len()).unwrap_or_default();
        let files: Vec<_> = index.files.iter().filter(|file| file.object.is_some()).collect();
        let walk = || Scan::new(dir, Walk::default());
        let weight: Weight = files.iter().map(|it| Weight::of_file(it.stat.size().into())).sum();
        let (scan, sizes) = if weight.bytes <= MOST_BYTES_TO_HASH {
            (walk(), None)
        } else {
            let (scan, sizes) = beside(walk, || unfiltered_sizes(git, &files, commit));
            (scan, Some(sizes?))
        };
        let scan = scan.cannot("read the new checkout")?;

        let (mut verbatim, mut cursor) = (vec![None; scan.found.len()], scan.cursor());
        for (position, file) in files.iter().enumerate() {
            if let Some(at) = cursor.advance_to(&file.path)
                && let found @ Found { stat, .. } = &scan.found[at]
                // Git noted each file's ctime as it wrote it, so nobody has been at it since.
                && stat.changed == file.stat.changed()
                && match &sizes {
                    // Converting line ends changes the size, if it changes anything.
                    Some(sizes) => sizes[position] == Some(stat.size),
                    None => file.object.is_some_and(|id| scan.is_blob(found, id)),
                }
            {
                verbatim[at] = Some(position);
            }
        }

        let now = tick(&scan)?;
        // From now on a change shows in the stat data, so no entry needs to look racy any more.
        let settled =
            files::open_parent(index_path).and_then(|(dir, name)| dir.set_modified(name, now));
        settled.at("write", index_path)?;
        let objects = index.objects().collect::<Vec<_>>().concat().into();
        let birth = Birth::new(commit.clone(), objects, &scan, &verbatim, now, |folder| {
            !provided.has(folder)
        });
        birth.save(&Vault::open(&self.home)?)
    }
}

/// The size of the blob of each of `files` that no filter changes.
fn unfiltered_sizes(
    git: &Git,
    files: &[&IndexedFile<'_>],
    commit: &Oid,
) -> Result<Vec<Option<u64>>> {
    // Of a file that is not there, a partial clone may not have the blob.
    let blob =
        |file: &IndexedFile<'_>| Oid::from_raw(file.object?).filter(|_| !file.skips_worktree);
    let names: Vec<_> =
        files.iter().map(|file| blob(file).unwrap_or(commit.clone()).to_string()).collect();
    let (unfiltered, blobs) = beside(|| git.unfiltered_files(), || git.look_up(&names));
    let unfiltered = unfiltered?;
    let size = |(file, blob): (&&IndexedFile<'_>, Option<Object>)| {
        Some(blob?.size).filter(|_| unfiltered.contains(&file.path[..]))
    };
    Ok(files.iter().zip(blobs?).map(size).collect())
}

/// The file system's own time, once it has moved past every file of `scan`.
pub(super) fn tick(scan: &Scan) -> Result<Time> {
    let youngest = scan.found.iter().map(|found| found.stat.changed).max().unwrap_or_default();
    let start = Instant::now();
    loop {
        let now = scan.root.touch().cannot("read the new checkout")?.changed;
        if now > youngest || start.elapsed() > CLOCK_PATIENCE {
            return Ok(now);
        }
        thread::sleep(Duration::from_millis(1));
    }
}
