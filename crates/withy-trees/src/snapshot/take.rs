//! Taking a snapshot. Its content and its refs are durable before its own file is written.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use withy_git::Git;
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord, TreeState};

use super::backup::Packer;
use super::catalog::{drop_snapshot_if_unwritten, pin_prefix, snapshot_file};
use super::format::{
    self, Content, Dropped, Extras, FORMAT, Manifest, Reason, SavedEntry, Snapshot,
};
use super::inventory::{Inventory, Preview, Selection, inventory_of_tree};
use super::lfs;
use super::object_store::{Compression, Digest, ObjectStore};
use super::saver::Saver;
use super::source::inventory_of_source;
use crate::base::journal::{self, Intent};
use crate::base::{Code, Context, Error, IoContext, Lease, Result, Settings, concurrently, crash};
use crate::tree::{self, GitData, InRepo, Owned, TreeKind, admin_path};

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
    let ended = recover(cx, lease, &id);
    taken.and_then(|snapshot| ended.map(|()| snapshot))
}

/// Ends a [`SnapshotIntent`]: drops the refs of the snapshot unless its file exists.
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
    let git = git.in_repo_of(record);
    let mut saver = Saver::new(object_store, git.cancel());
    if reason.precedes_deletion() {
        saver.allow_deferring().cannot("read the free space")?;
    }
    let chosen = || {
        let entries = inventory.scan.entries.iter().zip(&selection.is_saved);
        entries.filter_map(|(found, &is_saved)| is_saved.then_some(found))
    };
    let packer = Packer { home: &cx.home, object_store, git: &git, record };
    let pin = || packer.back_up_and_pin(inventory.object_names(record), &pin_prefix(id));
    let save = || (saver.save_admin(&inventory.admin), saver.save(&inventory.scan, chosen()));
    let ((admin, files), pinned) = concurrently(save, pin);
    // Nested worktrees and LFS content do not go to the trash, so they cannot be deferred.
    saver.stop_deferring();
    let (objects, backup) = pinned?;
    let lfs = match backup {
        Some(_) => Vec::new(),
        None => lfs::save(&git, record, &objects, |file| saver.save_file(file, None))?,
    };
    let nested = inventory.nested_worktrees.iter().map(|nested| saver.save_admin(nested));
    let mut manifest = Manifest {
        path: record.path.as_path().into(),
        repo: record.repo.as_path().into(),
        is_complete: record.state != TreeState::Incomplete || inventory.stat_cache.is_some(),
        stat_cache: inventory.stat_cache.as_ref().map(|(digest, _)| *digest),
        unchanged: inventory.scan.unchanged.clone(),
        files: files?,
        skipped: selection.skipped.clone(),
        admin: admin?,
        nested_worktrees: nested.collect::<Result<_>>()?,
        head: inventory.head.clone(),
        branches: inventory.branches.clone(),
        objects: objects.iter().map(|object| object.oid.clone()).collect(),
        lfs,
        extras: Extras::read(&inventory.scan, &Vec::from_iter(chosen()), selection.edits.clone())?,
    };
    if !TreeKind::of(record).rules().has_worktree_links {
        add_worktree_links(&mut manifest, object_store).cannot("save the snapshot's git data")?;
    }
    if let Some(proof) =
        record.proof.as_ref().filter(|it| GitData::of_tree(record, it).is_private())
    {
        link_to(&admin_path(record, proof), &mut manifest, object_store).cannot("save `.git`")?;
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

/// Returns what a snapshot of the source of `record` would leave out.
pub(crate) fn dropped_from_source(cx: &Context, record: &TreeRecord) -> Result<Vec<Dropped>> {
    let inventory = inventory_of_source(cx, record, &cx.git, &ObjectStore::open(&cx.home)?)?;
    Ok(select(&cx.settings, &inventory, record, Ignored::SaveIfFitting)?.preview.dropped)
}

/// Saves a `.git` that names `admin`, in place of one that names a private git directory.
fn link_to(admin: &Path, manifest: &mut Manifest, object_store: &ObjectStore) -> io::Result<()> {
    let link = [b"gitdir: ", &withy_os::raw::slashed(admin)[..], b"\n"].concat();
    let digest = Digest::of(&link[..])?;
    object_store.add(digest, io::Cursor::new(&link), Compression::Now)?;
    let is_link = |file: &&mut SavedEntry| &file.path[..] == b".git" && file.digest().is_some();
    manifest.files.iter_mut().filter(is_link).for_each(|file| file.content = Content::File(digest));
    Ok(())
}

/// Adds the two files through which a linked worktree finds its repository, so that the snapshot of
/// a source can be forked like any other.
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
