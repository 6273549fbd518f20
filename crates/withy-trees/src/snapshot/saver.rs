//! Copying a tree's files into the object store.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use withy_os::{Cancel, Kind};

use super::format::{Content, SavedAdminDir, SavedEntry};
use super::inventory::AdminDir;
use super::object_store::{Compression, Digest, ObjectStore};
use super::scan::{Layout, Scan, ScanEntry, data_size, may_have_holes};
use crate::base::{IoContext, Result, SizeEstimate};

/// The space that copying files leaves free for the manifest, the refs and the database.
const HEADROOM: u64 = 16 << 20;
/// One thread can save this much in the time it takes to wake others.
const MAX_SERIAL_BYTES: u64 = 64 << 10;

/// Copies files into the object store.
pub(super) struct Saver<'a> {
    object_store: &'a ObjectStore,
    cancel: &'a Cancel,
    /// Set while files may be deferred.
    room: Option<Room>,
    /// The digests handled so far. The object store does not show them until they are persisted.
    seen: Mutex<HashSet<Digest>>,
    /// The content of each hard-linked file, by device and inode.
    linked: Mutex<HashMap<(u64, u64), Content>>,
}

/// The space that is left for copies on the object store's device.
struct Room {
    device: u64,
    bytes: AtomicU64,
}

impl<'a> Saver<'a> {
    pub(super) fn new(object_store: &'a ObjectStore, cancel: &'a Cancel) -> Self {
        Self { object_store, cancel, room: None, seen: Mutex::default(), linked: Mutex::default() }
    }

    /// Lets files that do not fit on the disk wait in the trash, instead of failing.
    pub(super) fn allow_deferring(&mut self) -> io::Result<()> {
        let dir = self.object_store.dir();
        let bytes = dir.free_space()?.saturating_sub(HEADROOM);
        self.room = Some(Room { device: dir.own_stat()?.id.device, bytes: bytes.into() });
        Ok(())
    }

    pub(super) fn stop_deferring(&mut self) {
        self.room = None;
    }

    pub(super) fn save_admin(&self, admin: &AdminDir) -> Result<SavedAdminDir> {
        let entries = admin.scan.entries.iter().filter(|entry| !entry.is_special());
        Ok(SavedAdminDir { name: admin.name.clone(), files: self.save(&admin.scan, entries)? })
    }

    pub(super) fn save<'f>(
        &self,
        scan: &Scan,
        entries: impl Iterator<Item = &'f ScanEntry>,
    ) -> Result<Vec<SavedEntry>> {
        let save = |entry: &ScanEntry| {
            let content = match (entry.stat.kind, &entry.target) {
                (Kind::Dir, _) => Content::Dir,
                (Kind::Fifo, _) => Content::Fifo,
                (_, Some(target)) => Content::Link(target.clone()),
                _ => {
                    self.cancel.check()?;
                    self.save_once(scan, entry).at("save", entry.path.as_path())?
                }
            };
            Ok(SavedEntry {
                path: entry.path.clone(),
                mode: entry.stat.mode,
                modified: entry.stat.modified,
                content,
            })
        };
        let entries: Vec<_> = entries.collect();
        let size: SizeEstimate =
            entries.iter().map(|entry| SizeEstimate::of_file(entry.stat.size)).sum();
        if size.bytes <= MAX_SERIAL_BYTES {
            entries.into_iter().map(save).collect()
        } else {
            entries.into_par_iter().map(save).collect()
        }
    }

    /// Saves a file. All hard links to it get the same content, even while it is being written.
    fn save_once(&self, scan: &Scan, entry: &ScanEntry) -> io::Result<Content> {
        if !entry.is_hard_linked() {
            return self.save_content(scan.open(entry)?, entry);
        }
        let id = (entry.stat.id.device, entry.stat.id.inode);
        let linked = || self.linked.lock().unwrap_or_else(PoisonError::into_inner);
        let known = linked().get(&id).cloned();
        let content = known.map_or_else(|| self.save_content(scan.open(entry)?, entry), Ok)?;
        Ok(linked().entry(id).or_insert(content).clone())
    }

    fn save_content(&self, mut file: File, entry: &ScanEntry) -> io::Result<Content> {
        if may_have_holes(&entry.stat) {
            if data_size(&file)? < entry.stat.size {
                let layout = Layout::of(&file)?;
                return Ok(Content::Sparse(self.save_file(layout.data(file), None)?, layout));
            }
            file.rewind()?;
        }
        self.save_file(file, Some(entry)).map(Content::File)
    }

    pub(super) fn save_file(
        &self,
        mut file: impl Read + Seek,
        entry: Option<&ScanEntry>,
    ) -> io::Result<Digest> {
        let digest = Digest::of(&mut file)?;
        let is_first = self.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(digest);
        if is_first
            && !self.object_store.has(digest)
            && !entry.is_some_and(|entry| self.should_defer(entry))
        {
            file.rewind()?;
            let is_index = entry.is_some_and(|entry| &entry.path[..] == b"index");
            let compression = if is_index { Compression::Later } else { Compression::Now };
            self.object_store.add(digest, file, compression)?;
        }
        Ok(digest)
    }

    /// Whether to skip copying a file that does not fit on the disk, and link it from the trash
    /// later.
    fn should_defer(&self, entry: &ScanEntry) -> bool {
        let Some(Room { device, bytes }) = &self.room else { return false };
        let claim = |left: u64| left.checked_sub(entry.stat.size.max(4096));
        let fits = bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim).is_ok();
        !fits && entry.stat.id.device == *device && entry.stat.links == 1
    }
}
