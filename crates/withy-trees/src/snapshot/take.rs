//! Taking a snapshot. Its content and its refs are durable before its own file is written.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use rayon::prelude::*;
use withy_git::Git;
use withy_os::{Cancel, Kind};
use withy_store::{Id, TreeRecord, TreeState};

use super::admin::Admin;
use super::backup::Packer;
use super::extras::Extras;
use super::inventory::{Inventory, Selection};
use super::manifest::{Content, Manifest, Registration, Saved};
use super::scan::{Found, Scan};
use super::sparse::{Layout, data_size, may_have_holes};
use super::{FORMAT, Preview, Reason, Snapshot, lfs, pin_prefix};
use crate::beside::beside;
use crate::create::Weight;
use crate::journal::Intent;
use crate::owned::Owned;
use crate::vault::{Digest, Packing, Vault};
use crate::{Code, Error, IoContext, Lease, Result, Trees, crash};

/// The space that copying files leaves free for the manifest, the refs and the database.
const HEADROOM: u64 = 16 << 20;
/// One thread can save this much in the time it takes to wake others.
const MOST_BYTES_ALONE: u64 = 64 << 10;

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
pub(crate) struct Taking<'a> {
    pub(crate) id: &'a Id,
    pub(crate) reason: Reason,
    pub(crate) record: &'a TreeRecord,
    pub(crate) inventory: &'a Inventory,
    pub(crate) git: &'a Git,
    pub(crate) vault: &'a Vault,
}

/// Copies files into the vault.
struct Saver<'a> {
    vault: &'a Vault,
    cancel: &'a Cancel,
    /// Set if the files are going to the trash: the object store's device, and its remaining space.
    room: Option<(u64, AtomicU64)>,
    /// The digests handled so far. The object store does not show them until they are persisted.
    seen: Mutex<HashSet<Digest>>,
    /// The content of each hard-linked file, by device and inode.
    linked: Mutex<HashMap<(u64, u64), Content>>,
}

impl Trees {
    /// Takes a snapshot of a tree without removing it.
    #[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id(), reason = reason.as_str()))]
    pub fn snapshot(&self, lease: &Lease, reason: Reason, ignored: Ignored) -> Result<Snapshot> {
        let record = &self.record(lease.id())?;
        let (git, vault) = (self.git_for(lease), Vault::open(&self.home)?);
        let id = Id::random().cannot("make an id")?;
        let inventory = match record.is_direct() {
            true => self.inventory_of_source(record, &git, &vault)?,
            false => self.inventory(&Owned::quiet(record.clone())?, &record.path, &git, &vault)?,
        };
        let selection = self.select(&inventory, record, ignored)?;
        self.store.set_intent(lease.id(), &Intent::Snapshot { id: id.clone() })?;
        crash::point("snapshot.intent");
        let taking =
            Taking { id: &id, reason, record, inventory: &inventory, git: &git, vault: &vault };
        let taken = self.take(&taking, &selection);
        let tidied = self.recover_snapshot(lease, &id);
        taken.and_then(|snapshot| tidied.map(|()| snapshot))
    }

    pub(crate) fn recover_snapshot(&self, lease: &Lease, id: &Id) -> Result<()> {
        self.tidy_snapshot(&self.git_for(lease), &self.record(lease.id())?, id)?;
        Ok(self.store.clear_intent(lease.id())?)
    }

    /// Decides what a snapshot of `inventory` holds. Refuses if it would be incomplete.
    pub(crate) fn select(
        &self,
        inventory: &Inventory,
        record: &TreeRecord,
        ignored: Ignored,
    ) -> Result<Selection> {
        if !inventory.scan.problems.is_empty() {
            return Err(Error::refused(Code::Unreadable, "not all of it can be read")
                .listing(&inventory.scan.problems));
        }
        let budget = self.settings.ignored_budget;
        if ignored == Ignored::Save {
            inventory.check_budget(budget)?;
        }
        Ok(inventory.select(record, (ignored != Ignored::Drop).then_some(budget)))
    }

    #[tracing::instrument(name = "write_snapshot", level = "debug", skip_all, fields(snapshot = %taking.id))]
    pub(crate) fn take(&self, taking: &Taking<'_>, selection: &Selection) -> Result<Snapshot> {
        let &Taking { id, reason, record, inventory, git, vault } = taking;
        let git = git.in_git_dir(&record.repo);
        let saver = Saver::new(vault, git.cancel(), reason.precedes_deletion())?;
        let chosen = || {
            let entries = inventory.scan.found.iter().zip(&selection.is_saved);
            entries.filter_map(|(found, &is_saved)| is_saved.then_some(found))
        };
        let packer = Packer { home: &self.home, vault, git: &git, record };
        let pin = || packer.keep(inventory.object_names(record), &pin_prefix(id));
        let save = || (saver.save_admin(&inventory.admin), saver.save(&inventory.scan, chosen()));
        let ((admin, files), kept) = beside(save, pin);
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
            is_complete: record.state != TreeState::Incomplete || inventory.birth.is_some(),
            birth: inventory.birth.as_ref().map(|(digest, _)| *digest),
            as_born: inventory.scan.as_born.clone(),
            files: files?,
            skipped: selection.skipped.clone(),
            admin: admin?,
            guests: inventory
                .guests
                .iter()
                .map(|guest| copier.save_admin(guest))
                .collect::<Result<_>>()?,
            head: inventory.head.clone(),
            branches: inventory.branches.clone(),
            objects: objects.iter().map(|object| object.oid.clone()).collect(),
            lfs,
            extras: Extras::read(
                &inventory.scan,
                &Vec::from_iter(chosen()),
                selection.edits.clone(),
            )?,
        };
        if record.is_direct() {
            manifest.pose_as_worktree(vault).cannot("save the snapshot's git data")?;
        }
        let digest =
            vault.add_value(&manifest, Packing::Now).cannot("save the snapshot's manifest")?;
        crash::point("snapshot.copied");
        vault.seal()?;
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
            footing: Some(self.footing(record)?),
            backup,
        };
        super::file::write(&self.snapshot_file(&record.id, id), &snapshot)?;
        crash::point("snapshot.written");
        Ok(snapshot)
    }
}

impl<'a> Saver<'a> {
    fn new(vault: &'a Vault, cancel: &'a Cancel, for_trash: bool) -> Result<Self> {
        let room = || {
            io::Result::Ok((
                vault.dir().own_stat()?.id.device,
                vault.dir().free_space()?.saturating_sub(HEADROOM).into(),
            ))
        };
        Ok(Self {
            vault,
            cancel,
            room: for_trash.then(room).transpose().cannot("read the free space")?,
            seen: Mutex::default(),
            linked: Mutex::default(),
        })
    }

    fn save_admin(&self, admin: &Admin) -> Result<Registration> {
        let entries = admin
            .scan
            .found
            .iter()
            .filter(|found| !matches!(found.stat.kind, Kind::Socket | Kind::Device));
        Ok(Registration { name: admin.name.clone(), files: self.save(&admin.scan, entries)? })
    }

    fn save<'f>(
        &self,
        scan: &Scan,
        entries: impl Iterator<Item = &'f Found>,
    ) -> Result<Vec<Saved>> {
        let save = |found: &Found| {
            let content = match (found.stat.kind, &found.target) {
                (Kind::Dir, _) => Content::Folder,
                (Kind::Fifo, _) => Content::Fifo,
                (_, Some(target)) => Content::Link(target.clone()),
                _ => {
                    self.cancel.check()?;
                    self.save_once(scan, found).at("save", found.path.as_path())?
                }
            };
            Ok(Saved {
                path: found.path.clone(),
                mode: found.stat.mode,
                modified: found.stat.modified,
                content,
            })
        };
        let entries: Vec<_> = entries.collect();
        let weight: Weight = entries.iter().map(|found| Weight::of_file(found.stat.size)).sum();
        match weight.bytes <= MOST_BYTES_ALONE {
            true => entries.into_iter().map(save).collect(),
            false => entries.into_par_iter().map(save).collect(),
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
        if is_first && !self.vault.has(digest) && !found.is_some_and(|found| self.defers(found)) {
            file.rewind()?;
            let is_index = found.is_some_and(|found| &found.path[..] == b"index");
            self.vault.add(digest, file, if is_index { Packing::Later } else { Packing::Now })?;
        }
        Ok(digest)
    }

    /// Whether to skip copying a file that does not fit on the disk, and link it from the trash
    /// later.
    fn defers(&self, found: &Found) -> bool {
        let Some((device, room)) = &self.room else { return false };
        let claim = |room: u64| room.checked_sub(found.stat.size.max(4096));
        let fits = room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim).is_ok();
        !fits && found.stat.id.device == *device && found.stat.links == 1
    }
}
