//! Writing a snapshot's files and git data to temporary paths, reusing a spare if one fits.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use withy_git::{Git, IndexedFile, Restamp, restamp};
use withy_os::{Dir, LogFailure};
use withy_store::{Proof, TreeRecord};

use super::intent::{Built, RestoreIntent};
use super::plan::explain_missing;
use crate::base::space::{DiskRequest, try_claim_space};
use crate::base::{Context, Error, IoContext, Lease, Result, SizeEstimate, concurrently, files};
use crate::provision::spare::{SpareContents, find_spare, request_spares, take_spare_files};
use crate::provision::{self, include};
use crate::snapshot::{
    self, Manifest, ObjectStore, Overlap, Snapshot, StatCache, Unpacked, backup, lfs, unpack,
};
use crate::tree::{GitData, InRepo, new_token};

/// A snapshot to restore, with its manifest and the store that has its content.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SnapshotData<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(crate) manifest: &'a Manifest,
    pub(super) object_store: &'a ObjectStore,
}

#[tracing::instrument(name = "build_restore", level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn build(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    restore: &RestoreIntent,
    saved: SnapshotData<'_>,
) -> Result<(Built, SpareContents)> {
    let SnapshotData { manifest, object_store, .. } = saved;
    let git = cx.git_for(lease).in_repo_of(record);
    let dir = restore.staging_dir(record);
    let admin = restore.staging_admin(record);
    let explain = |error| explain_missing(error, &git, &saved.snapshot.tree);
    backup::load(&cx.home, &git, &record.repo, saved.snapshot, object_store).map_err(explain)?;
    backup::require_objects(&git, manifest).map_err(explain)?;
    // An adopted tree's parent directory is the user's, and keeps its mode.
    if let Some(parent) = dir.parent().filter(|parent| !parent.is_dir()) {
        withy_os::create_private_dir(parent).at("create a directory for", &record.path)?;
    }
    files::create_parent(&admin)?;
    let stat_cache = manifest.read_stat_cache(object_store)?;

    let tracked = stat_cache.as_ref().map_or(SizeEstimate::default(), StatCache::size);
    let git = git.in_worktree(&record.repo, &dir);
    // A rewind takes no spare: a reverted file must look newer than the current build caches.
    let from_spare = match (&stat_cache, &restore.replaces) {
        (Some(stat_cache), None) => unpack_into_spare(cx, record, &dir, stat_cache, saved, &git),
        _ => None,
    };
    let (unpacked, spare_contents) = match from_spare {
        Some(both) => both,
        None => {
            let bytes = tracked.bytes.saturating_add(saved.snapshot.bytes);
            files::remove_dir_all(&dir)?;
            let _room = provision::claim_space_for(cx, record, bytes)?;
            let root = fs::create_dir(&dir).and_then(|()| Dir::open(&dir)).at("create", &dir)?;
            let unpacked = unpack(manifest, stat_cache.as_ref(), &root, None, &git, object_store);
            (unpacked.map_err(explain)?, None)
        }
    };
    request_spares(cx, &record.repository(), tracked);
    let save_stat_cache = |cache: &StatCache| -> Result<_> {
        let Unpacked { scan, cached } = &unpacked;
        let digest = snapshot::save_stat_cache_of_copy(cache, scan, cached, object_store)?;
        Ok((digest, cache.commit.clone()))
    };
    let write_admin = || {
        snapshot::unpack_admin(&manifest.admin, &admin, object_store)?;
        let index = GitData::of_admin_dir(&admin, &record.repo).index();
        stat_cache.as_ref().map_or(Ok(false), |cache| update_index(&index, cache, &unpacked))
    };
    let (new_cache, is_indexed) =
        concurrently(|| stat_cache.as_ref().map(save_stat_cache).transpose(), write_admin);
    let is_indexed = is_indexed?;
    // `git refs migrate` may have run while the tree was removed.
    git.migrate_ref_format(&admin, &record.repo, &record.base).map_err(|error| {
        Error::from(error)
            .note("The repository's ref format has changed since the snapshot.")
            .hint("restore it with git 2.48 or newer")
    })?;
    lfs::restore(&manifest.lfs, &git, &record.repo, object_store)?;

    let id = unpacked.scan.root.own_stat().at("read", &dir)?.id;
    let token = match (&restore.fork, &record.proof) {
        (None, Some(proof)) => proof.token.clone(),
        _ => new_token()?,
    };
    let name = if restore.fork.is_some() {
        record.name.as_str().as_bytes().into()
    } else {
        manifest.admin.name.clone()
    };

    let proof = Proof { admin: name, token, dir_id: id };
    Ok((Built { proof, stat_cache: new_cache?, is_indexed }, spare_contents))
}

/// Unpacks the snapshot into a spare at `path`. On any failure, returns `None` and may leave files
/// there.
fn unpack_into_spare<'a>(
    cx: &Context,
    record: &TreeRecord,
    path: &Path,
    stat_cache: &'a StatCache,
    SnapshotData { snapshot, manifest, object_store }: SnapshotData<'_>,
    git: &Git,
) -> Option<(Unpacked<'a>, SpareContents)> {
    let parent = &path.with_file_name("");
    let repo = &record.repo;
    let spare = find_spare(cx, repo, parent)?;
    let mut overlap =
        Overlap::find(stat_cache, &manifest.unchanged, spare.stat_cache(object_store)?)?;
    let missing = stat_cache.size().bytes.saturating_sub(overlap.size().bytes);
    let bytes =
        (spare.bytes_to_write(SizeEstimate::default()) + missing).saturating_add(snapshot.bytes);
    let _room = try_claim_space(cx, DiskRequest { directory: parent, repo, bytes }).ok()?.ok()?;
    let (mut provided, written) = take_spare_files(cx, spare, path, object_store, &mut overlap)?;

    // Keep only what is already correct: a crash may prevent the included files from being copied
    // again.
    let had =
        include::provided(&cx.home, &snapshot.tree).or_debug("cannot read the included files")?;
    let paths = provided.groups.iter().map(|group| group.path.clone());
    let paths = paths.filter(|path| manifest.skipped.contains(path) && had.group(path).is_some());
    let wanted =
        include::select_paths(cx, &record.source, paths.collect()).unwrap_or_default().wanted;
    let root = Dir::open(path).or_debug("cannot open the spare")?;
    provided.retain_whole(&wanted, &root);
    overlap.keep_dirs = provided.groups.iter().map(|group| group.path.clone()).collect();
    let unpacked = unpack(manifest, Some(stat_cache), &root, Some(&overlap), git, object_store)
        .or_debug("cannot restore into the spare")?;
    Some((unpacked, Some((provided, written))))
}

/// Updates the restored index at `path` with the stat data of the files known to equal their blobs.
/// Returns whether so little is left that the index needs no refresh.
fn update_index(
    path: &Path,
    stat_cache: &StatCache,
    Unpacked { scan, cached }: &Unpacked<'_>,
) -> Result<bool> {
    let Some(bytes) = files::if_present(withy_os::file::read(path)).at("read", path)? else {
        return Ok(false);
    };
    let written = path.metadata().and_then(|index| index.modified()).at("read", path)?;
    let second = written.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let mut known = SizeEstimate::default();
    let mut unknown = SizeEstimate::default();
    let mut cursor = scan.cursor();
    let decide = |file: &IndexedFile<'_>| {
        let position = cursor.advance_to(&file.path);
        let is_blob =
            |&at: &usize| cached[at].is_some_and(|cached| stat_cache.object(cached) == file.object);
        let size = SizeEstimate::of_file(position.map_or(0, |at| scan.entries[at].stat.size));
        if let Some(at) = position.filter(is_blob) {
            known = known + size;
            return Restamp::To(scan.entries[at].stat);
        }
        unknown = unknown + size;
        // Rewriting the index advances its mtime, which must not hide an edit made in the same
        // second as the original.
        if file.stat.modified().seconds.unsigned_abs() >= second {
            Restamp::Unknown
        } else {
            Restamp::Keep
        }
    };
    let Some(new) = restamp(&bytes, stat_cache.commit.raw_len(), decide) else {
        return Ok(false);
    };
    // A read-only index is left as it is.
    match withy_os::file::write(path, new) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(false),
        written => written.at("write", path).map(|()| unknown.bytes < known.bytes / 100),
    }
}
