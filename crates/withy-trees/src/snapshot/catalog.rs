//! Snapshots: everything needed to bring a tree back exactly.
//!
//! Git's view of a tree is incomplete, so a snapshot is read from the disk. One walk (`scan`)
//! compares each file with the tree's `stat_cache`. A file that still matches is already in git.
//! Everything else is classified as work or cache (`classify`, `dependencies`), and the work is
//! saved in the object store, along with the worktree's admin directory (`admin`). A `manifest`
//! lists it all.
//!
//! Each snapshot is a small file in its tree's data directory, not a database row. So losing the
//! database cannot make a sweep mistake content for unused.

#[path = "inventory/admin.rs"]
mod admin;
#[path = "format/backup.rs"]
pub(crate) mod backup;
#[path = "scan/stat_cache.rs"]
mod birth;
#[path = "scan/cached_file.rs"]
mod born_file;
#[path = "inventory/borrowed.rs"]
mod borrowed;
#[path = "inventory/caches.rs"]
mod caches;
#[path = "inventory/dependencies.rs"]
mod dependencies;
#[path = "../maintain/gc/expiry.rs"]
mod expiry;
#[path = "format/extras.rs"]
mod extras;
#[path = "format/file.rs"]
mod file;
#[path = "../inspect/read_only.rs"]
mod glance;
#[path = "inventory/installed.rs"]
mod installed;
#[path = "inventory/installers.rs"]
mod installers;
#[path = "inventory/read.rs"]
mod inventory;
#[path = "lfs.rs"]
pub(crate) mod lfs;
#[path = "scan/links.rs"]
mod links;
#[path = "unpack/listing.rs"]
mod listing;
#[path = "format/manifest.rs"]
mod manifest;
#[path = "../maintain/gc/only_copy.rs"]
mod only_copy;
#[path = "unpack/reapply.rs"]
mod reapply;
#[path = "unpack/reuse.rs"]
mod reuse;
#[path = "scan/walk.rs"]
mod scan;
#[path = "inventory/sizes.rs"]
mod sizes;
#[path = "inventory/classify.rs"]
mod sort;
#[path = "source.rs"]
mod source;
#[path = "scan/holes.rs"]
mod sparse;
#[path = "scan/used_checkout.rs"]
mod survey;
#[path = "take.rs"]
mod take;
#[path = "inventory/tracked.rs"]
mod tracked;
#[path = "unpack/write.rs"]
mod unpack;
#[path = "unpack/verify.rs"]
mod verify;
#[path = "scan/record.rs"]
mod witness;

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_store::{Event, EventKind, Id, TreeRecord};

pub(crate) use birth::StatCache;
pub use caches::CacheRule;
pub(crate) use expiry::{Kept, partition_expired};
pub(crate) use installed::{may_have_script, record_installed};
pub(crate) use inventory::Inventory;
pub use inventory::Preview;
pub use links::{Link, Links};
pub(crate) use listing::{Listing, Version};
pub(crate) use manifest::{Branch, Manifest, SavedAdminDir};
pub(crate) use reapply::{reapply_edits, remove_edits};
pub(crate) use reuse::Overlap;
pub(crate) use scan::{Found, Scan, ScanOptions};
pub(crate) use sort::Category;
pub use take::Ignored;
pub(crate) use take::SnapshotInputs;
pub(crate) use unpack::{Unpacked, unpack};
pub(crate) use verify::{compare, store_deferred};
pub(crate) use witness::FreshCheckout;

use crate::land::BaseState;
use crate::vault::Digest;
use crate::{Code, Error, IoContext, Result, Trees, Verb, files, hint};

/// The format version of the snapshot file, and of its manifest and stat cache.
const FORMAT: u32 = 2;

/// The namespace of the refs that protect the commits that snapshots build on from `git gc`.
pub(crate) const PINS: &str = "refs/withy/snapshots";

/// One snapshot of a tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    format: u32,
    pub id: Id,
    pub tree: Id,
    pub created_at: Timestamp,
    pub reason: Reason,
    pub head: Option<Oid>,
    /// How many files differ from the fresh checkout, and their size.
    pub files: usize,
    pub bytes: u64,
    /// What the snapshot leaves out.
    pub dropped: Vec<Dropped>,
    pub(crate) manifest: Digest,
    /// Absent in the oldest snapshots, when a tree's base could not change.
    #[serde(default, rename = "footing")]
    pub(crate) base_state: Option<BaseState>,
    /// If absent, refs pin all of its git objects, and only the repository has them.
    #[serde(default)]
    pub(crate) backup: Option<backup::Backup>,
}

/// What a snapshot was taken for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reason {
    Manual,
    Turn,
    Checkpoint,
    Sync,
    Rewind,
    Rm,
    Discard,
    Gc,
    Close,
    /// A direct job is about to take a turn.
    Start,
    /// The work of a direct job is about to be taken back, or put back.
    Undo,
    /// The result of a job on a host is about to replace edits that conflict with it.
    Overwrite,
}

/// A file or directory that a snapshot leaves out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Dropped {
    pub path: Bytes,
    pub bytes: u64,
    pub kind: DroppedKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DroppedKind {
    Cache,
    /// Given up on request, or left out of a snapshot of a tree that stays.
    Ignored,
    /// A socket or a device, which has no content.
    Special,
}

impl Snapshot {
    /// The ignored files that the snapshot leaves out. A directory stands for all of its contents,
    /// or for part of them if it holds dependencies.
    pub fn unsaved(&self) -> impl Iterator<Item = &Dropped> {
        self.dropped.iter().filter(|dropped| dropped.kind == DroppedKind::Ignored)
    }

    /// Whether the snapshot dropped files that provisioning or a setup script may bring back.
    pub fn lacks_files(&self) -> bool {
        self.dropped.iter().any(|dropped| dropped.kind != DroppedKind::Special)
    }
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Turn => "turn",
            Self::Checkpoint => "checkpoint",
            Self::Sync => "sync",
            Self::Rewind => "rewind",
            Self::Rm => "rm",
            Self::Discard => "discard",
            Self::Gc => "gc",
            Self::Close => "close",
            Self::Start => "start",
            Self::Undo => "undo",
            Self::Overwrite => "overwrite",
        }
    }

    /// Whether Withy, not the user, chose to remove or replace the files. Such a snapshot does not
    /// expire while it has the only copy of some work.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Gc | Self::Close | Self::Overwrite)
    }

    /// Whether the tree's files are deleted after the snapshot.
    pub(crate) fn precedes_deletion(self) -> bool {
        matches!(self, Self::Rewind | Self::Rm | Self::Discard | Self::Gc | Self::Close)
    }
}

impl Trees {
    /// Returns the snapshots of a tree, oldest first. Fails if any of them cannot be read.
    pub fn snapshots(&self, tree: &Id) -> Result<Vec<Snapshot>> {
        let (snapshots, errors) = self.readable_snapshots(tree)?;
        errors.into_iter().next().map_or(Ok(snapshots), Err)
    }

    /// Returns the readable snapshots of a tree, oldest first, and an error for each of the others.
    pub fn readable_snapshots(&self, tree: &Id) -> Result<(Vec<Snapshot>, Vec<Error>)> {
        let dir = self.home.data(tree).join("snapshots");
        let mut snapshots = Vec::new();
        let mut errors = Vec::new();
        for entry in files::if_present(dir.read_dir()).at("read", &dir)?.into_iter().flatten() {
            let name = entry.at("read", &dir)?.file_name();
            let id = name.to_str().and_then(|name| name.strip_suffix(".json")?.parse().ok());
            match id.map_or(Ok(None), |id| self.find_snapshot(tree, &id)) {
                Ok(snapshot) => snapshots.extend(snapshot),
                Err(error) => errors.push(error),
            }
        }
        snapshots.sort_by_key(|snapshot| snapshot.created_at);
        Ok((snapshots, errors))
    }

    pub(crate) fn find_snapshot(&self, tree: &Id, id: &Id) -> Result<Option<Snapshot>> {
        file::read(&self.snapshot_file(tree, id))
    }

    /// Replaces the file of a snapshot. The caller holds the lease of its tree.
    pub(crate) fn rewrite_snapshot(&self, snapshot: &Snapshot) -> Result<()> {
        file::write(&self.snapshot_file(&snapshot.tree, &snapshot.id), snapshot)
    }

    /// Returns an error if a removed tree's snapshot is missing although it has not expired.
    pub(crate) fn missing_snapshot_error(&self, record: &TreeRecord) -> Result<Option<Error>> {
        let (true, Some(id)) = (record.state.is_gone(), &record.removal) else { return Ok(None) };
        let path = self.snapshot_file(&record.id, id);
        let name = record.handle();
        let is_expiry =
            |event: &Event| event.kind == EventKind::Expired && event.text.contains(id.as_str());
        if files::exists(&path)? || self.store.events(&record.id)?.iter().any(is_expiry) {
            return Ok(None);
        }
        let hint = hint!["put a backup there, or restore one of ", Verb::Snapshots.on(name)];
        Ok(Some(
            Error::failed(Code::NoSnapshot, format!("{} is missing", path.display())).hint(hint),
        ))
    }

    /// Returns the time from which `gc` may delete `snapshot`, unless its tree is held or it has
    /// the only copy of some work.
    pub fn expiry(&self, snapshot: &Snapshot) -> Timestamp {
        snapshot.created_at.checked_add(self.settings.keep).unwrap_or(Timestamp::MAX)
    }

    /// Deletes a snapshot, even a partial one, and its refs. A later sweep frees its content.
    #[tracing::instrument(level = "debug", skip_all, fields(snapshot = %id))]
    pub(crate) fn drop_snapshot(&self, git: &Git, record: &TreeRecord, id: &Id) -> Result<()> {
        files::remove(&self.snapshot_file(&record.id, id))?;
        crate::crash::point("snapshot.dropped");
        if record.repo.is_dir() {
            git.uncancellable().in_git_dir(&record.repo).unpin(&pin_prefix(id))?;
        }
        Ok(())
    }

    /// Drops the refs of a snapshot that was started but whose file was never written.
    pub(crate) fn drop_snapshot_if_unwritten(
        &self,
        git: &Git,
        record: &TreeRecord,
        id: &Id,
    ) -> Result<()> {
        if files::exists(&self.snapshot_file(&record.id, id))? {
            Ok(())
        } else {
            self.drop_snapshot(git, record, id)
        }
    }

    fn snapshot_file(&self, tree: &Id, id: &Id) -> PathBuf {
        self.home.data(tree).join("snapshots").join(format!("{id}.json"))
    }
}

pub(crate) fn pin_prefix(id: &Id) -> String {
    format!("{PINS}/{id}")
}
