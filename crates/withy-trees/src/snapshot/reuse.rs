//! Restoring into a spare: keeping the files that it already has, and deleting the others.
//!
//! Both stat caches say which files are byte for byte which blobs. So no file is read, and the
//! settings with which the spare was checked out do not matter.

use std::collections::HashSet;
use std::io;

use withy_os::Dir;
use withy_os::raw::Bytes;

use super::birth::Birth;
use super::born_file::BornFile;
use super::manifest::{Content, Manifest};
use crate::create::Weight;

/// The files that a snapshot has in common with a spare.
#[derive(Debug)]
pub(crate) struct Overlap {
    pub(super) spare: Birth,
    /// For each file in the snapshot's stat cache, the position of the same file in the spare's.
    pub(super) twins: Vec<Option<usize>>,
    /// Directories of the spare that are kept, although the snapshot dropped them.
    pub(crate) leave: HashSet<Bytes>,
}

impl Overlap {
    /// Finds the files in common. Returns `None` if there are too few for the spare to save time.
    pub(crate) fn find(wanted: &Birth, as_born: &[bool], spare: Birth) -> Option<Self> {
        let mut twins = vec![None; wanted.file_count()];
        for folder in wanted.folders() {
            let Some(other) = spare.folder(&folder.path) else { continue };
            let mut candidates = spare.files_in(other).peekable();
            for (position, name, file) in wanted.files_in(folder) {
                while candidates.next_if(|(_, other, _)| *other < name).is_some() {}
                twins[position] = candidates.peek().and_then(|&(twin, other_name, other)| {
                    let is_same = (name, file.mode(), wanted.object(file)?)
                        == (other_name, other.mode(), spare.object(other)?);
                    (is_same && *as_born.get(position)?).then_some(twin)
                });
            }
        }
        let is_enough = 2 * twins.iter().flatten().count() > spare.file_count();
        is_enough.then(|| Self { spare, twins, leave: HashSet::new() })
    }

    /// The size of the files in common.
    pub(crate) fn weight(&self) -> Weight {
        let twins = self.twins.iter().flatten().filter_map(|&twin| self.spare.records().get(twin));
        twins.map(|record| Weight::of_file(BornFile(record).size())).sum()
    }

    /// Switches to the stat cache of a copy of the spare. Returns `None` if it lists other files.
    pub(crate) fn follow(&mut self, copy: Birth) -> Option<()> {
        (copy.file_count() == self.spare.file_count()).then(|| self.spare = copy)
    }

    /// Deletes everything from the spare at `root`, except the files in common and the directories
    /// that `manifest` has too.
    pub(super) fn clear(&self, root: &Dir, manifest: &Manifest) -> io::Result<()> {
        let mut is_twin = vec![false; self.spare.file_count()];
        self.twins.iter().flatten().for_each(|&position| is_twin[position] = true);
        let is_shared_folder = |path: &[u8]| {
            manifest.file(path).is_some_and(|saved| saved.content == Content::Folder)
                && self.spare.folder(path).is_some()
        };
        for folder in self.spare.folders().iter().filter(|folder| is_shared_folder(&folder.path)) {
            let files = self.spare.files_in(folder).filter(|(position, ..)| !is_twin[*position]);
            let others = folder.others.iter().filter(|name| {
                let path = folder.path.join(name);
                !is_shared_folder(&path) && !self.leave.contains(&path)
            });
            let unwanted: Vec<_> =
                files.map(|(_, name, _)| name).chain(others.map(|name| &name[..])).collect();
            if !unwanted.is_empty() {
                let dir = root.descend(&folder.path)?;
                unwanted.into_iter().try_for_each(|name| dir.remove_all(name))?;
            }
        }
        Ok(())
    }
}
