//! The pool of spares and templates: listing, locking, adding and deleting them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_os::{Dir, FileId, FileLock, LogFailure, Sharing, Time, split_path};
use withy_store::Id;

use super::conditions::require_pure_filters;
use crate::base::space::volume;
use crate::base::{
    Context, Home, IoContext, Result, SizeEstimate, ancestors, crash, digest, files,
};
use crate::provision::include::{IncludedFiles, RECORD};
use crate::snapshot::{Digest, ObjectStore, StatCache};

/// A change to one of these can change files that are the same in both commits.
const CHECKOUT_CONFIG_FILES: &[&[u8]] = &[b".gitattributes", b".lfsconfig"];
/// This many files may always differ. In a large checkout, up to a quarter may.
const MIN_CHANGED_FILES_LIMIT: u64 = 200;

/// What a tree inherits from its spare: the included files, and when the checkout was written.
pub(crate) type SpareContents = Option<(IncludedFiles, Time)>;

/// A spare or template as it was listed. It may change at any moment.
#[derive(Debug, Clone)]
pub(crate) struct SpareEntry {
    pub(super) id: Id,
    /// Its data directory in the home.
    pub(super) data: PathBuf,
    pub(super) location: SpareLocation,
    /// Present only while it is ready.
    pub(super) state: Option<SpareState>,
}

/// A spare or template whose lock is held.
#[derive(Debug)]
pub(crate) struct LockedSpare {
    pub(super) entry: SpareEntry,
    lock: Arc<FileLock>,
}

/// A spare or template that is locked and ready.
#[derive(Debug)]
pub(crate) struct Spare {
    pub(super) locked: LockedSpare,
    pub(super) state: SpareState,
}

/// The contents of `place.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SpareLocation {
    pub(super) repo: Bytes,
    /// The name is random, so only Withy uses it.
    #[serde(rename = "folder")]
    pub(super) path: Bytes,
    pub(super) is_template: bool,
}

/// The contents of `stock.json`, which describes a ready spare.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SpareState {
    #[serde(rename = "folder")]
    pub(super) dir_id: FileId,
    pub(super) commit: Oid,
    /// The hash of the settings that affected the checkout.
    #[serde(rename = "conditions")]
    pub(super) settings_digest: Digest,
    #[serde(rename = "birth")]
    pub(super) stat_cache: Digest,
    /// The hash of the stat data of all its entries, set when it is marked ready.
    pub(super) contents: Option<Digest>,
    /// No tracked file is older than this.
    pub(super) written: Time,
    pub(super) tracked: SizeEstimate,
    pub(super) provided: SizeEstimate,
}

impl SpareEntry {
    pub(super) fn path(&self) -> &Path {
        self.location.path.as_path()
    }

    pub(super) fn index(&self) -> PathBuf {
        self.data.join("index")
    }

    pub(super) fn provided(&self) -> Result<IncludedFiles> {
        IncludedFiles::read(&self.data.join(RECORD))
    }

    pub(super) fn open(&self) -> Result<Dir> {
        Dir::open(self.path()).at("open", self.path())
    }

    /// Whether it belongs to `repo` and is in the directory `parent`.
    pub(super) fn is_for(&self, repo: &Path, parent: &Path) -> bool {
        self.location.repo.as_path() == repo && self.path().parent() == Some(parent)
    }

    /// Whether the directory at its path is the one that `state` describes.
    pub(super) fn has(&self, state: &SpareState) -> bool {
        self.open().is_ok_and(|dir| dir.own_stat().is_ok_and(|stat| stat.id.is_same(&state.dir_id)))
    }
}

impl LockedSpare {
    /// Returns `git` set to run in this checkout, with the configuration of `git_dir`.
    pub(super) fn git(&self, git: &Git, git_dir: &Path) -> Git {
        git.holding(&self.lock)
            .in_worktree(git_dir, self.entry.path())
            .with_index(&self.entry.index())
    }

    /// Durably marks the spare as not ready.
    pub(super) fn mark_not_ready(&mut self) -> Result<()> {
        if self.entry.state.take().is_some() {
            let data = &self.entry.data;
            files::remove(&data.join("stock.json"))?;
            Dir::open(data).and_then(|dir| dir.sync()).at("sync", data)?;
            crash::point("spare.withdrawn");
        }
        Ok(())
    }

    pub(super) fn into_spare(self) -> Option<Spare> {
        let state = self.entry.state.clone().filter(|state| self.entry.has(state))?;
        Some(Spare { locked: self, state })
    }
}

impl Spare {
    /// The size of its tracked files.
    pub(crate) fn size(&self) -> SizeEstimate {
        self.state.tracked
    }

    pub(crate) fn stat_cache(&self, object_store: &ObjectStore) -> Option<StatCache> {
        object_store.value(self.state.stat_cache).or_warn("cannot read the stat cache of a spare")
    }

    /// Estimates how much a tree made from this spare writes, if its included files have the size
    /// `wanted`.
    pub(crate) fn bytes_to_write(&self, wanted: SizeEstimate) -> u64 {
        if self.locked.entry.location.is_template {
            (self.state.tracked + wanted).bytes
        } else {
            wanted.bytes.saturating_sub(self.state.provided.bytes)
        }
    }

    /// Updates the spare's files to `commit`, and deletes the `provided` files that are not
    /// `wanted`.
    pub(super) fn advance(
        &self,
        git: &Git,
        commit: &Oid,
        provided: &mut IncludedFiles,
        wanted: &IncludedFiles,
    ) -> Result<()> {
        // Prune first, so that git can remove a directory that this leaves empty.
        provided.prune(wanted, &self.locked.entry.open()?)?;
        if self.state.commit != *commit {
            git.update_checkout(&self.state.commit, commit)?;
            require_pure_filters(git)?;
        }
        Ok(())
    }

    /// Estimates the writes that update the spare to `commit`. Returns `None` if the result would
    /// not be a correct checkout.
    pub(crate) fn update_cost(&self, git: &Git, commit: &Oid) -> Option<SizeEstimate> {
        self.state.update_cost(git, commit, &self.locked.entry.provided().ok()?)
    }
}

impl SpareState {
    /// Returns the size of the files that differ in `commit`, if writing only those is correct and
    /// worthwhile.
    pub(super) fn update_cost(
        &self,
        git: &Git,
        commit: &Oid,
        provided: &IncludedFiles,
    ) -> Option<SizeEstimate> {
        let is_harmless = |path: &[u8]| {
            let overlaps = |copied: &[u8]| {
                ancestors(path).any(|up| up == copied) || ancestors(copied).any(|up| up == path)
            };
            !CHECKOUT_CONFIG_FILES.contains(&split_path(path).1)
                && !provided.groups.iter().any(|group| overlaps(&group.path))
        };
        let changes = git.changes(&self.commit, commit).or_debug("cannot compare the spare")?;
        let is_near = changes.len() as u64 <= MIN_CHANGED_FILES_LIMIT.max(self.tracked.files / 4);
        if !is_near || !changes.iter().all(|change| is_harmless(&change.path)) {
            tracing::debug!(changes = changes.len(), "the spare cannot be updated to {commit}");
            return None;
        }
        let blobs: Vec<_> =
            changes.iter().filter_map(|change| Some(change.after.as_ref()?.oid.as_str())).collect();
        let found = if blobs.is_empty() { Vec::new() } else { git.look_up(&blobs).ok()? };
        let sizes = found.iter().map(|blob| blob.as_ref().map_or(0, |blob| blob.size));
        Some(sizes.map(SizeEstimate::of_file).sum())
    }
}

/// Locks a free spare of `repo` in the directory `parent`, or else its template.
pub(crate) fn find_spare(cx: &Context, repo: &Path, parent: &Path) -> Option<Spare> {
    if cx.settings.spares == 0 {
        return None;
    }
    let mut all = list_spares(&cx.home).or_warn("cannot list the spares")?;
    all.retain(|entry| entry.state.is_some() && entry.is_for(repo, parent));
    all.sort_by_key(|entry| entry.location.is_template);
    all.iter().find_map(|entry| {
        let sharing = if entry.location.is_template { Sharing::Shared } else { Sharing::Exclusive };
        try_lock_spare(&cx.home, &entry.id, sharing).or_warn("cannot lock a spare")??.into_spare()
    })
}

/// Deletes the unused spares on the volume of `path`, and returns whether there were any. If
/// `waits` is set, waits for running refills and deletes their spares too.
pub(crate) fn free_spares_on(cx: &Context, path: &Path, waits: bool) -> Result<bool> {
    let device = volume(path)?.0;
    let mut has_freed = false;
    for entry in list_spares(&cx.home)? {
        if volume(&entry.path().with_file_name("")).is_ok_and(|(other, _)| other == device) {
            let _no_refill =
                waits.then(|| lock_refills(cx, entry.location.repo.as_path())).transpose()?;
            has_freed |= discard_if_free(&cx.home, &entry)?;
        }
    }
    if has_freed {
        // Some file systems count space as free only after their next commit.
        Dir::open(&path.join(".")).and_then(|dir| dir.sync_volume()).at("sync", path)?;
    }
    Ok(has_freed)
}

/// The directories of all spares and templates.
pub(crate) fn spare_dirs(home: &Home) -> Result<Vec<PathBuf>> {
    Ok(list_spares(home)?.iter().map(|entry| entry.path().into()).collect())
}

/// The digests of the stat caches of all spares and templates.
pub(crate) fn spare_stat_caches(home: &Home) -> Result<Vec<Digest>> {
    Ok(list_spares(home)?.into_iter().filter_map(|entry| Some(entry.state?.stat_cache)).collect())
}

pub(super) fn lock_refills(cx: &Context, repo: &Path) -> Result<FileLock> {
    cx.home.lock(&format!("{}.spares", digest(repo)), Sharing::Exclusive, cx.git.cancel())
}

pub(super) fn list_spares(home: &Home) -> Result<Vec<SpareEntry>> {
    Ok(spare_ids(home)?.iter().filter_map(|id| read_spare(home, id)).collect())
}

pub(super) fn spare_ids(home: &Home) -> Result<Vec<Id>> {
    files::ids_in(&home.path().join("spares"))
}

fn spare_data(home: &Home, id: &Id) -> PathBuf {
    home.path().join("spares").join(id.as_str())
}

/// Reads a spare's files. One whose state is unreadable, as from another version, is simply not
/// ready.
pub(super) fn read_spare(home: &Home, id: &Id) -> Option<SpareEntry> {
    let data = spare_data(home, id);
    let location = files::read_json(&data.join("place.json")).or_debug("cannot read a spare")??;
    let state =
        files::read_json(&data.join("stock.json")).or_debug("cannot read a spare").flatten();
    Some(SpareEntry { id: id.clone(), data, location, state })
}

pub(super) fn try_lock_spare(
    home: &Home,
    id: &Id,
    sharing: Sharing,
) -> Result<Option<LockedSpare>> {
    let Some(lock) = home.try_lock(&lock_name(id), sharing)? else { return Ok(None) };
    match read_spare(home, id) {
        Some(entry) => Ok(Some(LockedSpare { entry, lock: Arc::new(lock) })),
        // It was just taken, or its creator died before writing anything else.
        None => forget_spare(home, id).map(|()| None),
    }
}

/// Records the location of a new spare or template of `repo` in the directory `parent`.
pub(super) fn begin_spare(
    cx: &Context,
    repo: &Path,
    parent: &Path,
    is_template: bool,
) -> Result<LockedSpare> {
    let id = Id::random().cannot("make an id")?;
    let lock = cx.home.lock(&lock_name(&id), Sharing::Exclusive, cx.git.cancel())?;
    let name = format!(".{}-{id}", if is_template { "template" } else { "spare" });
    let location =
        SpareLocation { repo: repo.into(), path: parent.join(name).as_path().into(), is_template };
    let data = spare_data(&cx.home, &id);
    files::write_json(&data.join("place.json"), &location)?;
    crash::point("spare.begun");
    Ok(LockedSpare { entry: SpareEntry { id, data, location, state: None }, lock: Arc::new(lock) })
}

pub(super) fn discard_if_free(home: &Home, entry: &SpareEntry) -> Result<bool> {
    let locked = try_lock_spare(home, &entry.id, Sharing::Exclusive)?;
    Ok(locked.map(|locked| discard_spare(home, locked)).transpose()?.is_some())
}

/// Deletes a spare. If another directory has replaced that of a ready spare, it is left alone.
#[tracing::instrument(level = "debug", skip_all, fields(spare = %locked.entry.id))]
pub(super) fn discard_spare(home: &Home, mut locked: LockedSpare) -> Result<()> {
    if locked.entry.state.as_ref().is_none_or(|state| locked.entry.has(state)) {
        locked.mark_not_ready()?;
        files::remove_dir_all(locked.entry.path())?;
        crash::point("spare.deleted");
    }
    forget_spare(home, &locked.entry.id)
}

fn forget_spare(home: &Home, id: &Id) -> Result<()> {
    files::remove_dir_all(&spare_data(home, id))?;
    files::remove(&home.path().join("locks").join(lock_name(id)))
}

fn lock_name(id: &Id) -> String {
    format!("{id}.spare")
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_json::<super::SpareLocation>("trees/spare-place");
        crate::base::formats::assert_json::<super::SpareState>("trees/spare-stock");
    }
}
