//! The list of everything in a snapshot.
//!
//! It is stored with postcard, which has no field names: any change to these types or to the stat
//! cache is a new format. Format 2 only appends a field and a variant to format 1, so the same
//! types read both.

use serde::{Deserialize, Serialize};
use withy_git::{Head, Oid};
use withy_os::raw::Bytes;

use super::entry::SavedEntry;
use super::extras::Extras;
use crate::base::{IoContext, Result};
use crate::snapshot::lfs::LfsObject;
use crate::snapshot::object_store::{Digest, ObjectStore};
use crate::snapshot::scan::StatCache;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The paths of the tree and its repository at the time, which the links between them refer to.
    pub(crate) path: Bytes,
    pub(crate) repo: Bytes,
    /// Whether git had finished creating the tree.
    pub(crate) is_complete: bool,
    pub(crate) stat_cache: Option<Digest>,
    /// For each file in the stat cache, whether it was unchanged, and so is restored from git.
    pub(crate) unchanged: Vec<bool>,
    /// All other entries, sorted by path.
    pub(crate) files: Vec<SavedEntry>,
    /// The outermost entries that were left out.
    pub(crate) skipped: Vec<Bytes>,
    pub(crate) admin: SavedAdminDir,
    /// The admin directories of the repository's other worktrees that are nested inside the tree.
    pub(crate) nested_worktrees: Vec<SavedAdminDir>,
    pub(crate) head: Head,
    /// The tree's own branch, and the one that HEAD is on.
    pub(crate) branches: Vec<Branch>,
    /// The git objects that a restore needs.
    pub(crate) objects: Vec<Oid>,
    pub(crate) lfs: Vec<LfsObject>,
    #[serde(deserialize_with = "Extras::if_present")]
    pub(crate) extras: Extras,
}

/// A worktree's admin directory, as saved in a snapshot.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedAdminDir {
    pub(crate) name: Bytes,
    pub(crate) files: Vec<SavedEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Branch {
    /// The full ref name.
    pub(crate) name: Bytes,
    pub(crate) tip: Oid,
    /// Its reflog, if the repository keeps reflogs in files.
    pub(crate) log: Option<Bytes>,
}

impl Manifest {
    /// Reads the stat cache that `unchanged` refers to, if there is one.
    pub(crate) fn read_stat_cache(&self, object_store: &ObjectStore) -> Result<Option<StatCache>> {
        let cache = self.stat_cache.map(|digest| object_store.value(digest));
        cache.transpose().cannot("read the snapshot")
    }

    /// Every stored object that the manifest refers to.
    pub(crate) fn digests(&self) -> impl Iterator<Item = Digest> {
        let admins =
            self.nested_worktrees.iter().chain([&self.admin]).flat_map(|admin| &admin.files);
        let files = self.files.iter().chain(admins).filter_map(SavedEntry::digest);
        files.chain(self.lfs.iter().map(|object| object.digest)).chain(self.stat_cache)
    }

    /// Returns the entry at `path`, unless it is restored from git.
    pub(crate) fn file(&self, path: &[u8]) -> Option<&SavedEntry> {
        self.files.get(self.files.binary_search_by(|saved| saved.path[..].cmp(path)).ok()?)
    }

    pub(crate) fn branch(&self, name: &[u8]) -> Option<&Branch> {
        self.branches.iter().find(|branch| &branch.name[..] == name)
    }
}
