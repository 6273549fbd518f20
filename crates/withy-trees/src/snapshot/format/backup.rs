//! Where a snapshot's git objects are.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use withy_git::Oid;

use crate::base::{IoContext, Result};
use crate::snapshot::lfs::LfsObject;
use crate::snapshot::object_store::{Digest, ObjectStore};

/// Where the git objects of one snapshot are stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Backup {
    /// The commits of the trunk that it builds on.
    pub(crate) needs: BTreeSet<Oid>,
    pub(crate) history: History,
    /// The rest of its base's history.
    pub(crate) base: Vec<Pack>,
    /// Everything else: the tree's commits and staged content.
    pub(crate) own: Vec<Pack>,
}

/// Where the history of the commits that a backup builds on is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum History {
    /// On a remote.
    Published,
    /// Only in the repository, until the chores save it.
    Pending,
    /// In the object store. The digest is that of the list of packs.
    Saved(Digest),
}

/// A git bundle, stored as one object in the object store.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pack {
    pub(crate) digest: Digest,
    pub(crate) bytes: u64,
    /// The content behind its Git LFS pointers.
    pub(crate) lfs: Vec<LfsObject>,
}

impl Backup {
    /// Returns the packs of a [`History::Saved`], and none for any other history.
    pub(crate) fn history(&self, object_store: &ObjectStore) -> Result<Vec<Pack>> {
        match self.history {
            History::Saved(list) => object_store.value(list).cannot("read the snapshot's history"),
            History::Published | History::Pending => Ok(Vec::new()),
        }
    }

    /// The stored objects that a restore needs as long as the repository still has its trunk.
    pub(crate) fn digests(&self) -> impl Iterator<Item = Digest> {
        self.base.iter().chain(&self.own).flat_map(Pack::digests)
    }

    /// All stored objects of the backup, including the trunk's history.
    pub(crate) fn all_digests(&self, object_store: &ObjectStore) -> Result<Vec<Digest>> {
        let mut digests: Vec<_> = self.digests().collect();
        if let History::Saved(list) = self.history {
            digests.push(list);
            digests.extend(self.history(object_store)?.iter().flat_map(Pack::digests));
        }
        Ok(digests)
    }

    /// The size of the packs that no other tree shares.
    pub(crate) fn own_bytes(&self) -> u64 {
        self.own.iter().map(|pack| pack.bytes).sum()
    }
}

impl Pack {
    pub(crate) fn digests(&self) -> impl Iterator<Item = Digest> {
        self.lfs.iter().map(|object| object.digest).chain([self.digest])
    }
}
