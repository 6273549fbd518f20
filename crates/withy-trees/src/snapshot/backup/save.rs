//! Packing the objects of a snapshot into the object store.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;

use withy_git::{Git, Object, ObjectKind, Oid};
use withy_os::LogFailure;
use withy_store::TreeRecord;

use super::cache::{CacheEntry, PackSet};
use super::trunk::Trunk;
use crate::base::{Error, Home, IoContext, Result, request_backups};
use crate::snapshot::format::{Backup, History, Pack};
use crate::snapshot::lfs;
use crate::snapshot::object_store::{Compression, Digest, ObjectStore};
use crate::tree::TreeKind;

/// A larger repository's history is saved by the chores, so that no snapshot waits for it.
const MAX_INLINE_HISTORY_BYTES: u64 = 8 << 20;

/// Packs the git objects of one tree. The packs become durable with [`ObjectStore::persist`].
pub(crate) struct Packer<'a> {
    pub(crate) home: &'a Home,
    pub(crate) object_store: &'a ObjectStore,
    /// Runs in the repository's common directory.
    pub(crate) git: &'a Git,
    pub(crate) record: &'a TreeRecord,
}

impl Packer<'_> {
    /// Backs up the objects called `names`, which include the tree's base, and pins the commits
    /// they build on below `prefix`. Returns the objects and their backup.
    ///
    /// If the backup fails, as on a full disk, refs pin all the objects until the chores make it. A
    /// direct job fails instead: staged content of the user's own checkout must never get a ref.
    #[tracing::instrument( level = "debug", skip_all, fields(tree = %self.record.id))]
    pub(crate) fn back_up_and_pin(
        &self,
        names: BTreeSet<&str>,
        prefix: &str,
    ) -> Result<(Vec<Object>, Option<Backup>)> {
        let git = self.git;
        let base = &self.record.base;
        let pinned = |objects: &[Object]| {
            let backup = self.back_up(objects, base)?;
            git.pin_all(prefix, &backup.needs)?;
            if backup.history == History::Pending {
                request_backups(self.home);
            }
            Ok::<_, Error>(backup)
        };
        if names.len() == 1 {
            // Skip the lookup: git rejects a missing commit anyway, and only blobs need a size.
            let objects = vec![commit(base)];
            if let Some(backup) = pinned(&objects).or_debug("cannot back up the base") {
                return Ok((objects, Some(backup)));
            }
        }
        let mut objects: Vec<_> =
            git.look_up(&Vec::from_iter(names))?.into_iter().flatten().collect();
        objects.sort_by(|a, b| a.oid.cmp(&b.oid));
        objects.dedup();
        match pinned(&objects) {
            Ok(backup) => Ok((objects, Some(backup))),
            Err(error) if !TreeKind::of(self.record).rules().may_pin_staged => Err(error),
            Err(error) => {
                tracing::warn!("cannot back up git objects, so refs keep them: {error}");
                git.keep(prefix, &objects)?;
                request_backups(self.home);
                Ok((objects, None))
            }
        }
    }

    /// Packs `objects`. They and `base` must be in the repository.
    pub(crate) fn back_up(&self, objects: &[Object], base: &Oid) -> Result<Backup> {
        let mut trunk = None;
        let below = self.pack_base(base, &mut trunk)?;
        let own = self.pack_own(objects, base, &mut trunk)?;
        let needs = &below.needs | &own.needs;
        let history = if below.is_published && own.is_published {
            History::Published
        } else {
            self.pack_history_if_small(&needs)
        };
        Ok(Backup { needs, history, base: below.packs, own: own.packs })
    }

    fn pack_base(&self, base: &Oid, trunk: &mut Option<Trunk>) -> Result<PackSet> {
        let entry = |commit| CacheEntry::for_base(self.home, &self.record.repo, commit);
        if let Some(packed) = entry(base).read(self.object_store) {
            return Ok(packed);
        }
        let trunk = self.trunk(trunk)?;
        let (beyond, boundary) = self.git.split(std::slice::from_ref(base), &trunk.tips)?;
        let earlier = beyond.iter().find_map(|commit| entry(commit).read(self.object_store));
        let mut packed = earlier.unwrap_or(PackSet { is_published: true, ..PackSet::default() });
        packed.needs.extend(boundary);
        packed.is_published &= trunk.is_published;
        if !beyond.is_empty() {
            let known = Vec::from_iter(&packed.tips | &packed.needs);
            packed.packs.extend(self.pack(&[commit(base)], &known)?);
        }
        packed.tips = BTreeSet::from([base.clone()]);
        entry(base).write(&packed);
        Ok(packed)
    }

    fn pack_own(
        &self,
        objects: &[Object],
        base: &Oid,
        trunk: &mut Option<Trunk>,
    ) -> Result<PackSet> {
        let nothing = PackSet { is_published: true, ..PackSet::default() };
        if objects.iter().all(|object| object.oid == *base) {
            return Ok(nothing);
        }
        let entry = CacheEntry::for_tree(self.home, &self.record.id, base);
        let mut packed = entry.read(self.object_store).unwrap_or(nothing);
        let is_known = |object: &Object| object.oid == *base || packed.tips.contains(&object.oid);
        let (known, new): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(is_known);
        if new.is_empty() {
            return Ok(packed);
        }
        let mut known: Vec<_> = known.into_iter().map(|object| object.oid).collect();
        let commits = new.iter().filter(|object| object.kind == ObjectKind::Commit);
        let commits: Vec<_> = commits.map(|commit| commit.oid.clone()).collect();
        if !commits.is_empty() {
            let trunk = self.trunk(trunk)?;
            // A direct job may have committed the user's changes on the main branch itself. After
            // an undo, no ref may lead to them.
            let is_local_trunk =
                TreeKind::of(self.record).rules().changes_source_head && !trunk.is_published;
            let lasting = if is_local_trunk { std::slice::from_ref(base) } else { &trunk.tips };
            let (_, boundary) = self.git.split(&commits, lasting)?;
            known.extend(boundary.iter().cloned());
            packed.needs.extend(boundary);
            packed.is_published &= trunk.is_published;
        }
        if commits.len() < new.len() {
            known.push(self.git.tree_of(base)?);
        }
        packed.packs.extend(self.pack(&new, &known)?);
        packed.tips.extend(new.into_iter().map(|object| object.oid));
        entry.write(&packed);
        Ok(packed)
    }

    fn pack_history_if_small(&self, commits: &BTreeSet<Oid>) -> History {
        let is_small = || {
            matches!(self.lfs_storage(), Ok(None))
                && self.git.object_bytes().is_ok_and(|bytes| bytes <= MAX_INLINE_HISTORY_BYTES)
        };
        let history = self.pack_history(commits, is_small);
        history.or_debug("cannot save the history yet").unwrap_or(History::Pending)
    }

    /// Adds `commits` to the repository's saved history. If no history is saved yet, starts one
    /// only if `may_start` returns true.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn pack_history(
        &self,
        commits: &BTreeSet<Oid>,
        may_start: impl FnOnce() -> bool,
    ) -> Result<History> {
        let entry = CacheEntry::for_history(self.home, &self.record.repo);
        let mut packed = entry.read(self.object_store).unwrap_or_default();
        if !commits.is_subset(&packed.tips) {
            let known = self.git.present(&Vec::from_iter(packed.tips.iter().cloned()))?;
            if known.is_empty() {
                if !may_start() {
                    return Ok(History::Pending);
                }
                // Any earlier packs belong to another repository that had this path.
                packed = PackSet::default();
            }
            let new: Vec<_> = commits.difference(&packed.tips).map(commit).collect();
            packed.packs.extend(self.pack(&new, &known)?);
            packed.tips.extend(commits.iter().cloned());
            entry.write(&packed);
        }
        let list = self.object_store.add_value(&packed.packs, Compression::Now);
        list.map(History::Saved).cannot("save the repository's history")
    }

    /// Packs the objects reachable from `wanted` but not from `known`, if there are any.
    fn pack(&self, wanted: &[Object], known: &[Oid]) -> Result<Option<Pack>> {
        // Leave half of the free space for the snapshot's files and for the user.
        let room = || self.object_store.dir().free_space().map(|free| free / 2);
        let ids: Vec<_> = wanted.iter().map(|object| object.oid.clone()).collect();
        let mut writer = self.object_store.writer().cannot("save git objects")?;
        let initial_room = room().cannot("read the free space")?;
        let mut sink = LimitedWriter { sink: &mut writer, room: initial_room };
        if !self.git.write_objects(&ids, known, &mut sink)? {
            return Ok(None);
        }
        let bytes = initial_room - sink.room;
        let digest = self.object_store.add_written(writer).cannot("save git objects")?;

        let add = |mut file: File| {
            let digest = Digest::of(&mut file)?;
            if !self.object_store.has(digest) && file.stream_position()? > room()? {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.object_store.add(digest, file, Compression::Now).map(|()| digest)
        };
        let lfs = match self.lfs_storage()? {
            Some(storage) => {
                let pointers = self.git.lfs_pointers_beyond(wanted, known)?;
                lfs::save_named(self.git, &storage, pointers, add)?
            }
            None => Vec::new(),
        };
        Ok(Some(Pack { digest, bytes, lfs }))
    }

    fn trunk<'t>(&self, known: &'t mut Option<Trunk>) -> Result<&'t Trunk> {
        let trunk = known.take().map_or_else(|| Trunk::of(self.git, &self.record.repo), Ok)?;
        Ok(known.insert(trunk))
    }

    fn lfs_storage(&self) -> Result<Option<PathBuf>> {
        lfs::storage_in_use(self.git, &self.record.repo)
    }
}

fn commit(oid: &Oid) -> Object {
    Object { oid: oid.clone(), kind: ObjectKind::Commit, size: 0 }
}

/// A writer that fails like a full disk after `room` bytes.
struct LimitedWriter<'a> {
    sink: &'a mut dyn Write,
    room: u64,
}

impl Write for LimitedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::StorageFull)?;
        self.sink.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
