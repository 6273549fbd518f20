//! Restoring into a spare: keeping the files that it already has, and deleting the others.
//!
//! Both stat caches say which files are byte for byte which blobs. So no file is read, and the
//! settings with which the spare was checked out do not matter.

use std::collections::HashSet;
use std::io;

use withy_os::Dir;
use withy_os::raw::Bytes;

use crate::base::SizeEstimate;
use crate::snapshot::format::{Content, Manifest};
use crate::snapshot::scan::{CachedFile, StatCache};

/// The files that a snapshot has in common with a spare.
#[derive(Debug)]
pub(crate) struct Overlap {
    pub(super) spare: StatCache,
    /// For each file in the snapshot's stat cache, the position of the same file in the spare's.
    pub(super) matches: Vec<Option<usize>>,
    /// Directories of the spare that are kept, although the snapshot dropped them.
    pub(crate) keep_dirs: HashSet<Bytes>,
}

impl Overlap {
    /// Finds the files in common. Returns `None` if there are too few for the spare to save time.
    pub(crate) fn find(wanted: &StatCache, unchanged: &[bool], spare: StatCache) -> Option<Self> {
        let mut matches = vec![None; wanted.file_count()];
        for dir in wanted.dirs() {
            let Some(other) = spare.dir(&dir.path) else { continue };
            let mut candidates = spare.files_in(other).peekable();
            for (position, name, file) in wanted.files_in(dir) {
                while candidates.next_if(|(_, other, _)| *other < name).is_some() {}
                matches[position] = candidates.peek().and_then(|&(matched, other_name, other)| {
                    let is_same = (name, file.mode(), wanted.object(file)?)
                        == (other_name, other.mode(), spare.object(other)?);
                    (is_same && *unchanged.get(position)?).then_some(matched)
                });
            }
        }
        let is_enough = 2 * matches.iter().flatten().count() > spare.file_count();
        is_enough.then(|| Self { spare, matches, keep_dirs: HashSet::new() })
    }

    /// The size of the files in common.
    pub(crate) fn size(&self) -> SizeEstimate {
        let matches =
            self.matches.iter().flatten().filter_map(|&matched| self.spare.records().get(matched));
        matches.map(|record| SizeEstimate::of_file(CachedFile(record).size())).sum()
    }

    /// Switches to the stat cache of a copy of the spare. Returns `None` if it lists other files.
    pub(crate) fn use_copy(&mut self, copy: StatCache) -> Option<()> {
        (copy.file_count() == self.spare.file_count()).then(|| self.spare = copy)
    }

    /// Deletes everything from the spare at `root`, except the files in common and the directories
    /// that `manifest` has too.
    pub(crate) fn clear(&self, root: &Dir, manifest: &Manifest) -> io::Result<()> {
        let mut is_match = vec![false; self.spare.file_count()];
        self.matches.iter().flatten().for_each(|&position| is_match[position] = true);
        let is_shared_dir = |path: &[u8]| {
            manifest.file(path).is_some_and(|saved| saved.content == Content::Dir)
                && self.spare.dir(path).is_some()
        };
        for cached in self.spare.dirs().iter().filter(|cached| is_shared_dir(&cached.path)) {
            let files = self.spare.files_in(cached).filter(|(position, ..)| !is_match[*position]);
            let others = cached.others.iter().filter(|name| {
                let path = cached.path.join(name);
                !is_shared_dir(&path) && !self.keep_dirs.contains(&path)
            });
            let unwanted: Vec<_> =
                files.map(|(_, name, _)| name).chain(others.map(|name| &name[..])).collect();
            if !unwanted.is_empty() {
                let dir = root.descend(&cached.path)?;
                unwanted.into_iter().try_for_each(|name| dir.remove_all(name))?;
            }
        }
        Ok(())
    }
}
