//! The git objects of snapshots, kept in the home.
//!
//! A snapshot names commits and staged content. A ref in the repository would show those in
//! `git log --all`, send them with `git push --mirror`, and go when the repository does. So all that
//! the repository's [`Trunk`] lacks is packed into the vault, and refs pin only the
//! commits of the trunk that the packs build on.
//!
//! Packs are shared, so that each object is written once: a snapshot adds to the packs of its tree's
//! last one, and those to the packs of its base. Where no remote has the trunk, its history is a
//! third series of packs, for the whole repository.

mod cache;
mod catch_up;
pub(crate) mod file;
mod load;
mod save;
mod trunk;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use withy_git::Oid;

pub(crate) use cache::sweep_cache;
pub(crate) use catch_up::request_catch_up;
pub(crate) use load::{lacking, lacks_commits, load, load_if_pruned, load_packs};
pub(crate) use save::Packer;
pub(crate) use trunk::Trunk;

use crate::snapshot::lfs::LfsObject;
use crate::vault::{Digest, Vault};
use crate::{IoContext, Result};

/// The folder of the home for the notes of this module. Nothing is lost with it.
pub(crate) const FOLDER: &str = "backups";

/// Where the git objects of one snapshot are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Backup {
    /// The commits of the trunk that it builds on.
    pub(crate) needs: BTreeSet<Oid>,
    pub(crate) history: History,
    /// The rest of its base's history.
    pub(crate) base: Vec<Pack>,
    /// All else: the tree's commits, and what was staged.
    pub(crate) own: Vec<Pack>,
}

/// Who has the history of the commits that a backup builds on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum History {
    Published,
    /// Only the repository, until the chores have saved it.
    Pending,
    /// The vault. This is the list of its packs.
    Saved(Digest),
}

/// Git objects in one object of the vault.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pack {
    digest: Digest,
    bytes: u64,
    /// The content behind its Git LFS pointers.
    lfs: Vec<LfsObject>,
}

impl Backup {
    /// The packs of [`History::Saved`].
    pub(crate) fn history(&self, vault: &Vault) -> Result<Vec<Pack>> {
        match self.history {
            History::Saved(list) => vault.value(list).cannot("read the snapshot's history"),
            History::Published | History::Pending => Ok(Vec::new()),
        }
    }

    /// The objects of the vault that a restore needs while the repository has its trunk.
    pub(crate) fn digests(&self) -> impl Iterator<Item = Digest> {
        self.base.iter().chain(&self.own).flat_map(Pack::digests)
    }

    /// Every object of the vault that it needs.
    pub(crate) fn all_digests(&self, vault: &Vault) -> Result<Vec<Digest>> {
        let mut digests: Vec<_> = self.digests().collect();
        if let History::Saved(list) = self.history {
            digests.push(list);
            digests.extend(self.history(vault)?.iter().flat_map(Pack::digests));
        }
        Ok(digests)
    }

    /// The size of what it shares with no other tree.
    pub(crate) fn own_bytes(&self) -> u64 {
        self.own.iter().map(|pack| pack.bytes).sum()
    }
}

impl Pack {
    fn digests(&self) -> impl Iterator<Item = Digest> {
        self.lfs.iter().map(|object| object.digest).chain([self.digest])
    }
}
