//! Checkouts that are made before they are needed.
//!
//! A *spare* is a hidden directory next to the trees, with its index in the home. Git has no record
//! of it. A new tree takes one with a single rename. A *template* is copied instead of taken, and
//! exists only where the file system can copy cheaply.
//!
//! Each has a directory in the home's `spares`. Its `place.json` is written before anything is
//! created, and its `state.json` once it is complete and synced. To change or take one, a process
//! holds its lock and first deletes `state.json`. So an unlocked one without that file is garbage.

#[path = "build.rs"]
mod build;
#[path = "duplicate.rs"]
mod duplicate;
#[path = "refill.rs"]
mod refill;
#[path = "take.rs"]
mod take;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, FileId, FileLock, LogFailure, Sharing, Time};
use withy_store::Id;

pub use refill::{Method, Warmed};

use crate::admit::volume;
use crate::create::SizeEstimate;
use crate::lease::digest;
use crate::provide::{self, IncludedFiles};
use crate::snapshot::StatCache;
use crate::vault::{Digest, ObjectStore};
use crate::{IoContext, Result, Trees, crash, files};

/// What a tree inherits from its spare: the provisioned files, and when the checkout was written.
pub(crate) type SpareContents = Option<(IncludedFiles, Time)>;

/// A spare or template as it was listed. It may change at any moment.
#[derive(Debug, Clone)]
pub(crate) struct SpareEntry {
    id: Id,
    /// Its data directory in the home.
    data: PathBuf,
    place: SpareLocation,
    /// Present only while it is ready.
    state: Option<SpareState>,
}

/// A spare or template whose lock is held.
#[derive(Debug)]
pub(crate) struct LockedSpare {
    entry: SpareEntry,
    lock: Arc<FileLock>,
}

/// A spare or template that is locked and ready.
#[derive(Debug)]
pub(crate) struct Spare {
    locked: LockedSpare,
    state: SpareState,
}

/// The contents of `place.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct SpareLocation {
    repo: Bytes,
    /// The name is random, so only Withy uses it.
    #[serde(rename = "folder")]
    path: Bytes,
    is_template: bool,
}

/// The contents of `state.json`, which describes a ready spare.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct SpareState {
    #[serde(rename = "folder")]
    dir_id: FileId,
    commit: Oid,
    /// The hash of the settings that affected the checkout.
    #[serde(rename = "conditions")]
    settings_digest: Digest,
    #[serde(rename = "birth")]
    stat_cache: Digest,
    /// The hash of the stat data of all its entries, set when it is marked ready.
    contents: Option<Digest>,
    /// No tracked file is older than this.
    written: Time,
    tracked: SizeEstimate,
    provided: SizeEstimate,
}

impl SizeEstimate {
    /// Whether writing this much takes long enough for a spare to be worth its space.
    pub(crate) fn is_slow(self) -> bool {
        self.files >= 2_000 || self.bytes >= 200 << 20
    }
}

impl SpareEntry {
    fn path(&self) -> &Path {
        self.place.path.as_path()
    }

    fn index(&self) -> PathBuf {
        self.data.join("index")
    }

    fn provided(&self) -> Result<IncludedFiles> {
        IncludedFiles::read(&self.data.join(provide::RECORD))
    }

    fn open(&self) -> Result<Dir> {
        Dir::open(self.path()).at("open", self.path())
    }

    /// Whether it belongs to `repo` and is in the directory `parent`.
    fn is_for(&self, repo: &Path, parent: &Path) -> bool {
        self.place.repo.as_path() == repo && self.path().parent() == Some(parent)
    }

    /// Whether the directory at its path is the one that `state` describes.
    fn has(&self, state: &SpareState) -> bool {
        self.open().is_ok_and(|dir| dir.own_stat().is_ok_and(|stat| stat.id.is_same(&state.dir_id)))
    }
}

impl LockedSpare {
    /// Returns `git` set to run in this checkout, with the configuration of `git_dir`.
    fn git(&self, git: &Git, git_dir: &Path) -> Git {
        git.holding(&self.lock)
            .in_worktree(git_dir, self.entry.path())
            .with_index(&self.entry.index())
    }

    /// Durably marks the spare as not ready.
    fn mark_not_ready(&mut self) -> Result<()> {
        if self.entry.state.take().is_some() {
            let data = &self.entry.data;
            files::remove(&data.join("stock.json"))?;
            Dir::open(data).and_then(|dir| dir.sync()).at("sync", data)?;
            crash::point("spare.unshelved");
        }
        Ok(())
    }

    fn into_spare(self) -> Option<Spare> {
        let state = self.entry.state.clone().filter(|state| self.entry.has(state))?;
        Some(Spare { locked: self, state })
    }
}

impl Spare {
    /// The size of its tracked files.
    pub(crate) fn weight(&self) -> SizeEstimate {
        self.state.tracked
    }

    pub(crate) fn stat_cache(&self, object_store: &ObjectStore) -> Option<StatCache> {
        object_store.value(self.state.stat_cache).or_warn("cannot read the stat cache of a spare")
    }

    /// Estimates how much a tree made from this spare writes, if its provisioned files have the
    /// size `wanted`.
    pub(crate) fn bytes_to_write(&self, wanted: SizeEstimate) -> u64 {
        if self.locked.entry.place.is_template {
            (self.state.tracked + wanted).bytes
        } else {
            wanted.bytes.saturating_sub(self.state.provided.bytes)
        }
    }
}

impl Trees {
    /// Locks a free spare of `repo` in the directory `parent`, or else its template.
    pub(crate) fn find_spare(&self, repo: &Path, parent: &Path) -> Option<Spare> {
        if self.settings.spares == 0 {
            return None;
        }
        let mut all = self.list_spares().or_warn("cannot list the spares")?;
        all.retain(|entry| entry.state.is_some() && entry.is_for(repo, parent));
        all.sort_by_key(|entry| entry.place.is_template);
        all.iter().find_map(|entry| {
            let sharing =
                if entry.place.is_template { Sharing::Shared } else { Sharing::Exclusive };
            self.try_lock_spare(&entry.id, sharing).or_warn("cannot lock a spare")??.into_spare()
        })
    }

    /// Deletes the unused spares on the volume of `place`, and returns whether there were any. If
    /// `waits` is set, waits for running refills and deletes their spares too.
    pub(crate) fn free_spares_on(&self, place: &Path, waits: bool) -> Result<bool> {
        let device = volume(place)?.0;
        let mut has_freed = false;
        for entry in self.list_spares()? {
            if volume(&entry.path().with_file_name("")).is_ok_and(|(other, _)| other == device) {
                let _no_refill =
                    waits.then(|| self.lock_refills(entry.place.repo.as_path())).transpose()?;
                has_freed |= self.discard_if_free(&entry)?;
            }
        }
        if has_freed {
            // Some file systems count space as free only after their next commit.
            Dir::open(&place.join(".")).and_then(|dir| dir.sync_volume()).at("sync", place)?;
        }
        Ok(has_freed)
    }

    /// The directories of all spares and templates.
    pub(crate) fn spare_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(self.list_spares()?.iter().map(|entry| entry.path().into()).collect())
    }

    /// The digests of the stat caches of all spares and templates.
    pub(crate) fn spare_stat_caches(&self) -> Result<Vec<Digest>> {
        Ok(self
            .list_spares()?
            .into_iter()
            .filter_map(|entry| Some(entry.state?.stat_cache))
            .collect())
    }

    fn lock_refills(&self, repo: &Path) -> Result<FileLock> {
        self.home.lock(&format!("{}.spares", digest(repo)), Sharing::Exclusive, self.git.cancel())
    }

    fn list_spares(&self) -> Result<Vec<SpareEntry>> {
        Ok(self.spare_ids()?.iter().filter_map(|id| self.read_spare(id)).collect())
    }

    fn spare_ids(&self) -> Result<Vec<Id>> {
        files::ids_in(&self.home.path().join("spares"))
    }

    fn spare_data(&self, id: &Id) -> PathBuf {
        self.home.path().join("spares").join(id.as_str())
    }

    /// Reads a spare's files. One whose state is unreadable, as from another version, is simply not
    /// ready.
    fn read_spare(&self, id: &Id) -> Option<SpareEntry> {
        let data = self.spare_data(id);
        let place =
            files::read_json(&data.join("place.json")).or_debug("cannot read a spare")??;
        let state =
            files::read_json(&data.join("stock.json")).or_debug("cannot read a spare").flatten();
        Some(SpareEntry { id: id.clone(), data, place, state })
    }

    fn try_lock_spare(&self, id: &Id, sharing: Sharing) -> Result<Option<LockedSpare>> {
        let Some(lock) = self.home.try_lock(&lock_name(id), sharing)? else { return Ok(None) };
        match self.read_spare(id) {
            Some(entry) => Ok(Some(LockedSpare { entry, lock: Arc::new(lock) })),
            // It was just taken, or its creator died before writing anything else.
            None => self.forget_spare(id).map(|()| None),
        }
    }

    /// Records the location of a new spare or template of `repo` in the directory `parent`.
    fn begin_spare(&self, repo: &Path, parent: &Path, is_template: bool) -> Result<LockedSpare> {
        let id = Id::random().cannot("make an id")?;
        let lock = self.home.lock(&lock_name(&id), Sharing::Exclusive, self.git.cancel())?;
        let name = format!(".{}-{id}", if is_template { "template" } else { "spare" });
        let place = SpareLocation {
            repo: repo.into(),
            path: parent.join(name).as_path().into(),
            is_template,
        };
        let data = self.spare_data(&id);
        files::write_json(&data.join("place.json"), &place)?;
        crash::point("spare.begun");
        Ok(LockedSpare { entry: SpareEntry { id, data, place, state: None }, lock: Arc::new(lock) })
    }

    fn discard_if_free(&self, entry: &SpareEntry) -> Result<bool> {
        let locked = self.try_lock_spare(&entry.id, Sharing::Exclusive)?;
        Ok(locked.map(|locked| self.discard_spare(locked)).transpose()?.is_some())
    }

    /// Deletes a spare. If another directory has replaced that of a ready spare, it is left alone.
    #[tracing::instrument(level = "debug", skip_all, fields(spare = %locked.entry.id))]
    fn discard_spare(&self, mut locked: LockedSpare) -> Result<()> {
        if locked.entry.state.as_ref().is_none_or(|state| locked.entry.has(state)) {
            locked.mark_not_ready()?;
            files::remove_dir_all(locked.entry.path())?;
            crash::point("spare.deleted");
        }
        self.forget_spare(&locked.entry.id)
    }

    fn forget_spare(&self, id: &Id) -> Result<()> {
        files::remove_dir_all(&self.spare_data(id))?;
        files::remove(&self.home.path().join("locks").join(lock_name(id)))
    }
}

fn lock_name(id: &Id) -> String {
    format!("{id}.spare")
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::formats::assert_json::<super::SpareLocation>("trees/spare-place");
        crate::formats::assert_json::<super::SpareState>("trees/spare-stock");
    }
}
