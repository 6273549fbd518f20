//! Git worktrees that never lose work.
//!
//! [`Trees`] creates, lands, removes and restores the trees of one [`Home`]. Code that changes a
//! tree takes its [`Lease`], and code that touches its files first proves that they are Withy's
//! own. An operation of several steps is written to the journal first, and the next holder of the
//! lease finishes or undoes it. This crate knows no agents, prints nothing and reads no
//! environment.

#[path = "base/space.rs"]
mod admit;
#[path = "base/concurrent.rs"]
mod beside;
#[path = "tree/checkout.rs"]
mod checkout;
#[path = "ops/checkpoint.rs"]
mod checkpoint;
#[path = "maintain/close/mod.rs"]
mod close;
#[path = "base/code.rs"]
mod code;
#[path = "maintain/gc/mod.rs"]
mod collect;
#[path = "inspect/content.rs"]
mod content;
#[path = "base/copy.rs"]
mod copy;
#[path = "base/crash.rs"]
pub mod crash;
#[path = "ops/create/mod.rs"]
mod create;
#[path = "ops/direct/mod.rs"]
mod direct;
#[path = "inspect/disk_use.rs"]
mod disk;
#[path = "maintain/doctor/mod.rs"]
mod doctor;
#[path = "base/error.rs"]
mod error;
#[path = "inspect/fingerprint.rs"]
mod expect;
#[path = "isolation/fence.rs"]
mod fence;
#[path = "base/files.rs"]
mod files;
#[cfg(test)]
#[path = "formats.rs"]
mod formats;
#[path = "tree/gitlink.rs"]
mod gitlink;
#[path = "inspect/fast_status.rs"]
mod glimpse;
#[path = "base/hint.rs"]
mod hint;
#[path = "tree/hold.rs"]
mod hold;
#[path = "base/home.rs"]
mod home;
#[path = "inspect/diff.rs"]
mod inspect;
#[path = "maintain/recover.rs"]
mod journal;
#[path = "ops/landing/outcome.rs"]
mod land;
#[path = "inspect/landed.rs"]
mod landed;
#[path = "base/locks.rs"]
mod lease;
#[path = "tree/naming.rs"]
mod naming;
#[path = "tree/owned.rs"]
mod owned;
#[path = "maintain/permissions.rs"]
mod permissions;
#[path = "tree/ports.rs"]
mod ports;
#[path = "provision/include/record.rs"]
mod provide;
#[path = "ops/remove/mod.rs"]
mod remove;
#[path = "ops/create/reserve.rs"]
mod reserve;
#[path = "ops/restore/mod.rs"]
mod restore;
#[path = "tree/record_file.rs"]
mod roster;
#[path = "tree/search.rs"]
mod search;
#[path = "ops/sync/bundle.rs"]
mod shipment;
#[path = "snapshot/catalog.rs"]
mod snapshot;
#[path = "tree/source.rs"]
mod source;
#[path = "provision/spare/pool.rs"]
mod spare;
#[path = "base/text.rs"]
mod text;
#[path = "ops/remove/trash.rs"]
mod trash;
#[path = "provision/trust.rs"]
mod trust;
#[path = "snapshot/object_store.rs"]
mod vault;
#[path = "isolation/watch.rs"]
mod watch;

use std::path::PathBuf;
use std::time::Duration;

use withy_git::Git;
use withy_store::{Id, Store, TreeRecord};

pub use beside::concurrently;
pub use checkout::format_paths;
pub use checkpoint::Checkpoint;
pub use close::Publication;
pub use code::Code;
pub use collect::{Collected, Collection};
pub use content::Content;
pub use create::{AdoptRequest, Cone, Created, NewTree, Notes, SetUp};
pub use direct::{
    AcceptedLoss, Baseline, EndedTurn, UncommittedChanges, Unsaved, save_before_check,
};
pub use disk::{DiskUse, SourceUse};
pub use doctor::Finding;
pub use error::{Error, ErrorKind, IoContext, Result};
pub use expect::{Expected, Fingerprint};
pub use hint::{Action, Argument, Flag, Hint, HintPart, Verb};
pub use home::{Home, Scratch};
pub use inspect::{Changes, Diff, Part};
pub use land::{
    Applied, Conflict, Destination, Landing, LandingMode, OnConflict, Proposal, Synced,
    TreeRevision, TrialMerge,
};
pub use lease::{Lease, Visit};
pub use naming::Naming;
pub use permissions::{Closed, PathIssue, Repair};
pub use provide::FrozenIncludes;
pub use remove::{RemoveOptions, Removed};
pub use reserve::RepoLayout;
pub use restore::{Exported, Restored};
pub use search::Found;
pub use shipment::Bundle;
pub use snapshot::{
    CacheRule, Dropped, DroppedKind, Ignored, Link, Links, Preview, Reason, Snapshot,
};
pub use source::Source;
pub use spare::{Method, Warmed};
pub use text::read_text;
pub use trust::{RepositoryFile, SETUP_SCRIPT};
pub use watch::Watch;
pub use withy_git::{FileChange, Oid};

/// The user's settings for trees.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The directory for new trees, if not the home.
    pub root: Option<PathBuf>,
    /// How many checkouts are kept ready for each slow repository.
    pub spares: usize,
    /// The space that new trees leave free on each volume. The default depends on the volume's
    /// size.
    pub reserve: Option<u64>,
    /// How long a snapshot is kept.
    pub keep: Duration,
    /// The maximum size of the ignored files in one snapshot.
    pub ignored_budget: u64,
    /// Cache rules in addition to the built-in ones.
    pub caches: Vec<CacheRule>,
    /// How long a job's tree must be unused before it is collected.
    pub idle: Duration,
    /// Like `idle`, for a tree whose changes have landed.
    pub landed_idle: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let day = Duration::from_hours(24);
        Self {
            root: None,
            spares: 1,
            reserve: None,
            keep: 30 * day,
            ignored_budget: 1 << 30,
            caches: Vec::new(),
            idle: 7 * day,
            landed_idle: day,
        }
    }
}

/// The trees of one home.
#[derive(Debug)]
pub struct Trees {
    home: Home,
    store: Store,
    git: Git,
    settings: Settings,
}

impl Trees {
    pub fn open(home: Home, git: Git, settings: Settings) -> Result<Self> {
        let git = git.with_scratch_lock(home.scratch_lock());
        Ok(Self { store: Store::open(home.path())?, home, git, settings })
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    /// Makes all later operations obey the cancellation and the deadline of `git`.
    pub fn set_git(&mut self, git: Git) {
        self.git = git;
    }

    /// Reads a tree's current record.
    pub fn record(&self, id: &Id) -> Result<TreeRecord> {
        let unknown =
            || Error::usage(Code::UnknownName, format!("there is no tree with the id {id}"));
        self.store.tree(id)?.ok_or_else(unknown)
    }
}
