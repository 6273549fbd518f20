//! A cache of which git objects are already packed. Snapshots list their own packs, so a missing or
//! damaged entry only costs time and space.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::LogFailure;
use withy_store::Id;

use crate::base::{BACKUP_REQUEST, BACKUPS_DIR, Home, digest};
use crate::snapshot::format::Pack;
use crate::snapshot::object_store::ObjectStore;

/// Packs that hold everything reachable from `tips`, except the history of `needs`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct PackSet {
    pub(crate) tips: BTreeSet<Oid>,
    pub(super) packs: Vec<Pack>,
    pub(crate) needs: BTreeSet<Oid>,
    /// Whether a remote has `needs`.
    pub(super) is_published: bool,
}

/// The file of one cache entry.
#[derive(Debug)]
pub(super) struct CacheEntry(PathBuf);

impl CacheEntry {
    pub(super) fn for_base(home: &Home, repo: &Path, base: &Oid) -> Self {
        Self::named(home, &format!("{}-{base}", digest(repo)))
    }

    /// The entry for a tree's own packs, which exclude everything reachable from `base`.
    pub(super) fn for_tree(home: &Home, tree: &Id, base: &Oid) -> Self {
        Self::named(home, &format!("{tree}-{base}"))
    }

    pub(super) fn for_history(home: &Home, repo: &Path) -> Self {
        Self::named(home, &digest(repo))
    }

    fn named(home: &Home, name: &str) -> Self {
        Self(home.path().join(BACKUPS_DIR).join(format!("{name}.json")))
    }

    /// Reads the entry. Returns `None` unless the object store still has all of its packs.
    pub(super) fn read(&self, object_store: &ObjectStore) -> Option<PackSet> {
        let packed: PackSet = serde_json::from_slice(&withy_os::file::read(&self.0).ok()?).ok()?;
        let is_complete =
            packed.packs.iter().flat_map(Pack::digests).all(|digest| object_store.has(digest));
        is_complete.then_some(packed)
    }

    pub(super) fn write(&self, packed: &PackSet) {
        let write = || -> io::Result<_> {
            let mut file = tempfile::NamedTempFile::new_in(self.0.with_file_name(""))?;
            file.write_all(&serde_json::to_vec(packed)?)?;
            Ok(file.persist(&self.0)?)
        };
        write().or_debug("cannot write to the pack cache");
    }
}

/// Deletes the entries whose packs are gone. Also deletes those without packs, since remotes change
/// and such an entry is cheap to recompute. The object store must be locked exclusively.
pub(crate) fn sweep_cache(home: &Home, object_store: &ObjectStore) {
    for file in home.path().join(BACKUPS_DIR).read_dir().into_iter().flatten().flatten() {
        let entry = CacheEntry(file.path());
        let is_useful = entry.read(object_store).is_some_and(|packed| !packed.packs.is_empty());
        if !is_useful && file.file_name() != BACKUP_REQUEST {
            fs::remove_file(entry.0).or_debug("cannot delete an entry of the pack cache");
        }
    }
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::PackSet>("trees/pack-cache");
        crate::base::formats::assert_postcard::<Vec<super::Pack>>("trees/packs");
    }
}
