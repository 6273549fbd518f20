//! Taking a snapshot. Its content and its refs are durable before its own file is written.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_git::Git;
use withy_os::raw::Bytes;
use withy_os::{Cancel, Kind};
use withy_store::{Id, TreeRecord, TreeState};

use super::backup::Packer;
use super::catalog::{drop_snapshot_if_unwritten, pin_prefix, snapshot_file};
use super::format::{
    self, Content, Dropped, Extras, FORMAT, Manifest, Reason, SavedAdminDir, SavedEntry, Snapshot,
};
use super::inventory::{AdminDir, Inventory, Preview, Selection, inventory_of_tree};
use super::lfs;
use super::object_store::{Compression, Digest, ObjectStore};
use super::scan::{Found, Layout, Scan, data_size, may_have_holes};
use super::source::inventory_of_source;
use crate::base::journal::{self, Intent};
use crate::base::{
    Code, Context, Error, IoContext, Lease, Result, Settings, SizeEstimate, concurrently, crash,
};
use crate::tree::{self, Owned, TreeKind};

/// The space that copying files leaves free for the manifest, the refs and the database.
const HEADROOM: u64 = 16 << 20;
/// One thread can save this much in the time it takes to wake others.
const MAX_SERIAL_BYTES: u64 = 64 << 10;

/// What a snapshot does with ignored files that are not caches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ignored {
    /// Save them, and refuse if they exceed the budget.
    Save,
    /// Save as many as fit the budget, smallest first.
    SaveIfFitting,
    Drop,
}

/// The inputs for writing one snapshot.
pub(crate) struct SnapshotInputs<'a> {
    pub(crate) id: &'a Id,
    pub(crate) reason: Reason,
    pub(crate) record: &'a TreeRecord,
    pub(crate) inventory: &'a Inventory,
    pub(crate) git: &'a Git,
    pub(crate) object_store: &'a ObjectStore,
}

/// Copies files into the object store.
struct Saver<'a> {
    object_store: &'a ObjectStore,
    cancel: &'a Cancel,
    /// Set if the files are going to the trash: the object store's device, and its remaining space.
    room: Option<(u64, AtomicU64)>,
    /// The digests handled so far. The object store does not show them until they are persisted.
    seen: Mutex<HashSet<Digest>>,
    /// The content of each hard-linked file, by device and inode.
    linked: Mutex<HashMap<(u64, u64), Content>>,
}

/// Taking or deleting a snapshot, in the journal. Without its file, its refs must go.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SnapshotIntent {
    pub(crate) id: Id,
}

impl Intent for SnapshotIntent {
    const OPERATION: &str = "snapshot";
}

/// Takes a snapshot of a worktree without removing it.
pub(crate) fn take(
    cx: &Context,
    lease: &Lease,
    reason: Reason,
    ignored: Ignored,
) -> Result<Snapshot> {
    take_with(cx, lease, reason, ignored, |cx, record, git, object_store| {
        inventory_of_tree(cx, &Owned::idle(record.clone())?, &record.path, git, object_store)
    })
}

/// Takes a snapshot of the source in which a direct job works.
pub(crate) fn take_of_source(
    cx: &Context,
    lease: &Lease,
    reason: Reason,
    ignored: Ignored,
) -> Result<Snapshot> {
    take_with(cx, lease, reason, ignored, inventory_of_source)
}

#[tracing::instrument(name = "snapshot", level = "debug", skip_all, fields(tree = %lease.id(), reason = reason.as_str()))]
fn take_with(
    cx: &Context,
    lease: &Lease,
    reason: Reason,
    ignored: Ignored,
    read_inventory: fn(&Context, &TreeRecord, &Git, &ObjectStore) -> Result<Inventory>,
) -> Result<Snapshot> {
    let record = &cx.record(lease.id())?;
    let git = cx.git_for(lease);
    let object_store = ObjectStore::open(&cx.home)?;
    let id = Id::random().cannot("make an id")?;
    let inventory = read_inventory(cx, record, &git, &object_store)?;
    let selection = select(&cx.settings, &inventory, record, ignored)?;
    journal::write(&cx.store, lease.id(), &SnapshotIntent { id: id.clone() })?;
    crash::point("snapshot.intent");
    let inputs = SnapshotInputs {
        id: &id,
        reason,
        record,
        inventory: &inventory,
        git: &git,
        object_store: &object_store,
    };
    let taken = save(cx, &inputs, &selection);
    let tidied = recover(cx, lease, &id);
    taken.and_then(|snapshot| tidied.map(|()| snapshot))
}

pub(crate) fn recover(cx: &Context, lease: &Lease, id: &Id) -> Result<()> {
    drop_snapshot_if_unwritten(&cx.home, &cx.git_for(lease), &cx.record(lease.id())?, id)?;
    Ok(cx.store.clear_intent(lease.id())?)
}

/// Decides what a snapshot of `inventory` holds. Refuses if it would be incomplete.
pub(crate) fn select(
    settings: &Settings,
    inventory: &Inventory,
    record: &TreeRecord,
    ignored: Ignored,
) -> Result<Selection> {
    if !inventory.scan.problems.is_empty() {
        return Err(Error::refused(Code::Unreadable, "not all of it can be read")
            .listing(&inventory.scan.problems));
    }
    let budget = settings.ignored_budget;
    if ignored == Ignored::Save {
        inventory.check_budget(budget)?;
    }
    Ok(inventory.select(record, (ignored != Ignored::Drop).then_some(budget)))
}

#[tracing::instrument(name = "write_snapshot", level = "debug", skip_all, fields(snapshot = %inputs.id))]
pub(crate) fn save(
    cx: &Context,
    inputs: &SnapshotInputs<'_>,
    selection: &Selection,
) -> Result<Snapshot> {
    let &SnapshotInputs { id, reason, record, inventory, git, object_store } = inputs;
    let git = git.in_git_dir(&record.repo);
    let saver = Saver::new(object_store, git.cancel(), reason.precedes_deletion())?;
    let chosen = || {
        let entries = inventory.scan.found.iter().zip(&selection.is_saved);
        entries.filter_map(|(found, &is_saved)| is_saved.then_some(found))
    };
    let packer = Packer { home: &cx.home, object_store, git: &git, record };
    let pin = || packer.back_up_and_pin(inventory.object_names(record), &pin_prefix(id));
    let save = || (saver.save_admin(&inventory.admin), saver.save(&inventory.scan, chosen()));
    let ((admin, files), kept) = concurrently(save, pin);
    // Nested worktrees and LFS content do not go to the trash, so they cannot be deferred.
    let copier = Saver { room: None, ..saver };
    let (objects, backup) = kept?;
    let lfs = match backup {
        Some(_) => Vec::new(),
        None => lfs::save(&git, record, &objects, |file| copier.save_file(file, None))?,
    };
    let mut manifest = Manifest {
        path: record.path.as_path().into(),
        repo: record.repo.as_path().into(),
        is_complete: record.state != TreeState::Incomplete || inventory.stat_cache.is_some(),
        stat_cache: inventory.stat_cache.as_ref().map(|(digest, _)| *digest),
        unchanged: inventory.scan.unchanged.clone(),
        files: files?,
        skipped: selection.skipped.clone(),
        admin: admin?,
        nested_worktrees: inventory
            .nested_worktrees
            .iter()
            .map(|nested| copier.save_admin(nested))
            .collect::<Result<_>>()?,
        head: inventory.head.clone(),
        branches: inventory.branches.clone(),
        objects: objects.iter().map(|object| object.oid.clone()).collect(),
        lfs,
        extras: Extras::read(&inventory.scan, &Vec::from_iter(chosen()), selection.edits.clone())?,
    };
    if !TreeKind::of(record).rules().has_worktree_links {
        add_worktree_links(&mut manifest, object_store).cannot("save the snapshot's git data")?;
    }
    let digest = object_store
        .add_value(&manifest, Compression::Now)
        .cannot("save the snapshot's manifest")?;
    crash::point("snapshot.copied");
    object_store.persist()?;
    crash::point("snapshot.sealed");

    let Preview { saved_files, saved_bytes, dropped, .. } = &selection.preview;
    let snapshot = Snapshot {
        format: FORMAT,
        id: id.clone(),
        tree: record.id.clone(),
        created_at: Timestamp::now(),
        reason,
        head: inventory.head.commit.clone(),
        files: *saved_files,
        bytes: *saved_bytes,
        dropped: dropped.clone(),
        manifest: digest,
        base_state: Some(tree::base_state(&cx.store, record)?),
        backup,
    };
    format::write(&snapshot_file(&cx.home, &record.id, id), &snapshot)?;
    crash::point("snapshot.written");
    Ok(snapshot)
}

impl<'a> Saver<'a> {
    fn new(object_store: &'a ObjectStore, cancel: &'a Cancel, for_trash: bool) -> Result<Self> {
        let room = || {
            io::Result::Ok((
                object_store.dir().own_stat()?.id.device,
                object_store.dir().free_space()?.saturating_sub(HEADROOM).into(),
            ))
        };
        Ok(Self {
            object_store,
            cancel,
            room: for_trash.then(room).transpose().cannot("read the free space")?,
            seen: Mutex::default(),
            linked: Mutex::default(),
        })
    }

    fn save_admin(&self, admin: &AdminDir) -> Result<SavedAdminDir> {
        let entries = admin
            .scan
            .found
            .iter()
            .filter(|found| !matches!(found.stat.kind, Kind::Socket | Kind::Device));
        Ok(SavedAdminDir { name: admin.name.clone(), files: self.save(&admin.scan, entries)? })
    }

    fn save<'f>(
        &self,
        scan: &Scan,
        entries: impl Iterator<Item = &'f Found>,
    ) -> Result<Vec<SavedEntry>> {
        let save = |found: &Found| {
            let content = match (found.stat.kind, &found.target) {
                (Kind::Dir, _) => Content::Dir,
                (Kind::Fifo, _) => Content::Fifo,
                (_, Some(target)) => Content::Link(target.clone()),
                _ => {
                    self.cancel.check()?;
                    self.save_once(scan, found).at("save", found.path.as_path())?
                }
            };
            Ok(SavedEntry {
                path: found.path.clone(),
                mode: found.stat.mode,
                modified: found.stat.modified,
                content,
            })
        };
        let entries: Vec<_> = entries.collect();
        let weight: SizeEstimate =
            entries.iter().map(|found| SizeEstimate::of_file(found.stat.size)).sum();
        if weight.bytes <= MAX_SERIAL_BYTES {
            entries.into_iter().map(save).collect()
        } else {
            entries.into_par_iter().map(save).collect()
        }
    }

    /// Saves a file. All hard links to it get the same content, even while it is being written.
    fn save_once(&self, scan: &Scan, found: &Found) -> io::Result<Content> {
        if !found.is_hard_linked() {
            return self.save_content(scan.open(found)?, found);
        }
        let id = (found.stat.id.device, found.stat.id.inode);
        let linked = || self.linked.lock().unwrap_or_else(PoisonError::into_inner);
        let known = linked().get(&id).cloned();
        let content = known.map_or_else(|| self.save_content(scan.open(found)?, found), Ok)?;
        Ok(linked().entry(id).or_insert(content).clone())
    }

    fn save_content(&self, mut file: File, found: &Found) -> io::Result<Content> {
        if may_have_holes(&found.stat) {
            if data_size(&file)? < found.stat.size {
                let layout = Layout::of(&file)?;
                return Ok(Content::Sparse(self.save_file(layout.data(file), None)?, layout));
            }
            file.rewind()?;
        }
        self.save_file(file, Some(found)).map(Content::File)
    }

    fn save_file(&self, mut file: impl Read + Seek, found: Option<&Found>) -> io::Result<Digest> {
        let digest = Digest::of(&mut file)?;
        let is_first = self.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(digest);
        if is_first
            && !self.object_store.has(digest)
            && !found.is_some_and(|found| self.should_defer(found))
        {
            file.rewind()?;
            let is_index = found.is_some_and(|found| &found.path[..] == b"index");
            self.object_store.add(
                digest,
                file,
                if is_index { Compression::Later } else { Compression::Now },
            )?;
        }
        Ok(digest)
    }

    /// Whether to skip copying a file that does not fit on the disk, and link it from the trash
    /// later.
    fn should_defer(&self, found: &Found) -> bool {
        let Some((device, room)) = &self.room else { return false };
        let claim = |room: u64| room.checked_sub(found.stat.size.max(4096));
        let fits = room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim).is_ok();
        !fits && found.stat.id.device == *device && found.stat.links == 1
    }
}

/// Returns what a snapshot of the source of `record` would leave out.
pub(crate) fn dropped_from_source(cx: &Context, record: &TreeRecord) -> Result<Vec<Dropped>> {
    let inventory = inventory_of_source(cx, record, &cx.git, &ObjectStore::open(&cx.home)?)?;
    Ok(select(&cx.settings, &inventory, record, Ignored::SaveIfFitting)?.preview.dropped)
}

/// Adds the two files through which a linked worktree finds its repository, so that the
/// snapshot of a source can be forked like any other.
fn add_worktree_links(manifest: &mut Manifest, object_store: &ObjectStore) -> io::Result<()> {
    let link = [b"gitdir: ", &manifest.repo[..], b"\n"].concat();
    let added = [
        (&mut manifest.files, ".git", &link[..]),
        (&mut manifest.admin.files, "commondir", b"../..\n"),
    ];
    for (entries, name, content) in added {
        let digest = Digest::of(content)?;
        let path = Bytes::from(name.as_bytes());
        object_store.add(digest, io::Cursor::new(content), Compression::Now)?;
        let modified = entries.first().map(|root| root.modified).unwrap_or_default();
        let position = entries.partition_point(|entry| entry.path < path);
        let content = Content::File(digest);
        entries.insert(position, SavedEntry { path, mode: 0o644, modified, content });
    }
    Ok(())
}
