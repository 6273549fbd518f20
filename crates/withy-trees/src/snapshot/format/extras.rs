//! What format 2 adds to a manifest: hard links, extended attributes, and edits of dependencies.

use std::collections::{BTreeMap, HashMap};
use std::io;

use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Attributes, Dir, Kind, split_path};

use super::entry::{Content, SavedEntry};
use crate::base::{IoContext, Result};
use crate::snapshot::scan::{Scan, ScanEntry};

/// Fewer files are not worth another thread.
const MIN_FILES_PER_THREAD: usize = 64;

/// The changes that a restore must reapply after it has copied or installed the dependencies.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Edits {
    pub(crate) dirs: Vec<Bytes>,
    /// The entries of those directories that the manifest holds, except nested repositories.
    /// Sorted.
    pub(crate) saved: Vec<Bytes>,
    pub(crate) deleted: Vec<Bytes>,
}

impl Edits {
    pub(crate) fn has(&self, path: &Bytes) -> bool {
        self.saved.binary_search(path).is_ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.saved.is_empty() && self.deleted.is_empty()
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extras {
    /// Maps each additional name of a hard-linked file to its first name.
    hard_links: BTreeMap<Bytes, Bytes>,
    attributes: BTreeMap<Bytes, Attributes>,
    pub(crate) edits: Edits,
}

impl Extras {
    /// Reads the hard links and attributes of the `saved` entries of `scan`.
    pub(crate) fn read(scan: &Scan, saved: &[&ScanEntry], edits: Edits) -> Result<Self> {
        let mut hard_links = BTreeMap::new();
        let mut first_names = HashMap::new();
        for file in saved.iter().filter(|entry| entry.is_hard_linked()) {
            let first =
                *first_names.entry((file.stat.id.inode, file.stat.mode)).or_insert(&file.path);
            if *first != file.path {
                hard_links.insert(file.path.clone(), first.clone());
            }
        }
        let read = |entry: &&ScanEntry| {
            let attributes = match entry.stat.kind {
                Kind::File => scan.with_file(entry, withy_os::attributes),
                _ => Ok(scan.dir_attributes.get(&entry.path).cloned().unwrap_or_default()),
            };
            let attributes = attributes.at("save", entry.path.as_path())?;
            Ok((!attributes.is_empty()).then(|| (entry.path.clone(), attributes)))
        };
        let attributes: Vec<_> = if saved.len() < 2 * MIN_FILES_PER_THREAD {
            saved.iter().map(read).collect::<Result<_>>()?
        } else {
            saved.par_iter().with_min_len(MIN_FILES_PER_THREAD).map(read).collect::<Result<_>>()?
        };
        Ok(Self { hard_links, attributes: attributes.into_iter().flatten().collect(), edits })
    }

    /// Deserializes the extras, or defaults them: a manifest of format 1 ends where they would
    /// begin.
    pub(super) fn if_present<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::deserialize(from).unwrap_or_default())
    }

    pub(crate) fn is_hard_link(&self, entry: &SavedEntry) -> bool {
        self.hard_links.contains_key(&entry.path)
    }

    /// Creates `entry` in `root` as a hard link to a file that is already written.
    pub(crate) fn link(&self, entry: &SavedEntry, root: &Dir) -> io::Result<()> {
        let first = self.hard_links.get(&entry.path).ok_or(io::ErrorKind::NotFound)?;
        let (from, first) = split_path(first);
        let (to, name) = split_path(&entry.path);
        root.descend(from)?.hard_link(first, &root.descend(to)?, name)
    }

    /// Sets the extended attributes of `entry` in `root`. A directory must already be filled, or
    /// new entries would inherit its default ACL. It is left accessible to its owner.
    pub(crate) fn set_attributes(&self, entry: &SavedEntry, root: &Dir) -> Result<()> {
        let Some(attributes) = self.attributes.get(&entry.path) else { return Ok(()) };
        let set = || {
            if entry.content == Content::Dir {
                let dir = root.descend(&entry.path)?;
                withy_os::set_attributes(&dir, attributes)?;
                return dir.set_own_metadata(0o700, entry.modified);
            }
            let (parent, name) = split_path(&entry.path);
            let dir = root.descend(parent)?;
            dir.set_mode(name, 0o600)?;
            withy_os::set_attributes(dir.open_file(name)?, attributes)?;
            dir.set_mode(name, entry.mode)
        };
        set().at("restore", entry.path.as_path())
    }
}
