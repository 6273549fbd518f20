//! The context that the functions of this crate work in.

use withy_git::Git;
use withy_store::{Id, Store, TreeRecord};

use super::code::Code;
use super::error::{Error, Result};
use super::home::Home;
use super::lease::{Lease, lease_lock};
use super::settings::Settings;

/// One home with its store, git and settings. A function that needs just one of them takes that.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) home: Home,
    pub(crate) store: Store,
    pub(crate) git: Git,
    pub(crate) settings: Settings,
}

impl Context {
    pub(crate) fn open(home: Home, git: Git, settings: Settings) -> Result<Self> {
        let git = git.with_scratch_lock(home.scratch_lock()).with_stand_ins(home.private_git());
        let git = git.with_empty_git_dir(home.path().join("no-refs"));
        Ok(Self { store: Store::open(home.path())?, home, git, settings })
    }

    /// Reads a tree's current record.
    pub(crate) fn record(&self, id: &Id) -> Result<TreeRecord> {
        read_record(&self.store, id)
    }

    /// Returns a git handle whose processes inherit `lease`.
    pub(crate) fn git_for(&self, lease: &Lease) -> Git {
        self.git.holding_as(lease_lock(&lease.id), &lease.lock)
    }
}

/// Reads the current record of the tree `id`, which must exist.
pub(crate) fn read_record(store: &Store, id: &Id) -> Result<TreeRecord> {
    let unknown = || Error::usage(Code::UnknownName, format!("there is no tree with the id {id}"));
    store.tree(id)?.ok_or_else(unknown)
}
