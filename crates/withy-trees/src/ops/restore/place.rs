//! Moving a built restore into place. Every step is idempotent.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use withy_git::{Git, RefFormat};
use withy_os::{Dir, LogFailure, split_path};
use withy_store::{EventKind, TreeRecord, TreeState};

use super::relink::relink;
use super::{Built, RestoreIntent};
use crate::create::{base_pin, stat_cache_pin};
use crate::land::Base;
use crate::owned::admin_path;
use crate::snapshot::{Branch, Manifest};
use crate::trash::{Trash, hidden_admin_path};
use crate::vault::ObjectStore;
use crate::{Code, DroppedKind, Error, IoContext, Lease, Result, Trees, crash, files};

impl Trees {
    /// Commits the restore: from here on, the records describe the restored tree.
    pub(super) fn commit_restore(
        &self,
        record: &TreeRecord,
        restore: &RestoreIntent,
        manifest: &Manifest,
    ) -> Result<()> {
        if files::exists(&record.path)? {
            return Err(Error::refused(
                Code::Occupied,
                format!("something else is at {}", record.path.display()),
            ));
        }
        self.store.transaction(|| {
            match &restore.replaces {
                Some(trash) => self.store.set_trash(&trash.id, &record.id, trash)?,
                None => _ = self.assign_ports(&record.id)?,
            }
            let state = if manifest.is_complete { TreeState::Ready } else { TreeState::Incomplete };
            self.store.set_tree_state(&record.id, state)?;
            self.store.set_removal(&record.id, None)?;
            if let Some(base_state) = &restore.base_state {
                self.set_base_state(&record.id, base_state)?;
            }
            Ok(self.store.set_intent(&record.id, &restore.intent())?)
        })
    }

    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(super) fn finish_restore(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        mut restore: RestoreIntent,
        mut built: Built,
    ) -> Result<()> {
        let mut record = record.clone();
        record.base = self.record(&record.id)?.base;
        let record = &record;
        let object_store = ObjectStore::open(&self.home)?;
        let manifest: Manifest =
            object_store.value(restore.manifest).cannot("read the snapshot")?;
        let git = self.git_for(lease).uncancellable().in_git_dir(&record.repo);
        let dir = restore.staging_dir(record);
        let admin = restore.staging_admin(record);
        if let Some(trash) = &restore.replaces {
            self.unregister(&git, record, trash)?;
            self.move_caches(record, trash, &dir)?;
            crash::point("restore.unregistered");
        }

        let administering = self.lock_worktrees(&git, &record.repo)?;
        Base::read(&git, &record.base)?.pin(&git, record, &base_pin(&record.id))?;
        if let Some((_, commit)) =
            built.stat_cache.as_ref().filter(|(_, commit)| *commit != record.base)
        {
            Base::read(&git, commit)?.pin(&git, record, &stat_cache_pin(&record.id))?;
        }
        move_branches(&git, record, &restore, &manifest)?;
        crash::point("restore.branches");
        if files::exists(&admin)? {
            if files::exists(&admin_path(record, &built.proof))? {
                built.proof.admin = format!("{}-{}", record.name, restore.id).as_bytes().into();
                restore.built = Some(built.clone());
                self.begin(lease, &restore.intent())?;
            }
            relink(&git, record, &built.proof, &restore, &manifest, &object_store)?;
            files::create_parent(&admin_path(record, &built.proof))?;
            files::rename(&admin, &admin_path(record, &built.proof))?;
            crash::point("restore.registered");
        }
        if files::exists(&dir)? {
            files::rename(&dir, &record.path)?;
            crash::point("restore.placed");
        }
        drop(administering);

        // Only for speed: with stale stat data, git would read every file every time.
        if !built.is_indexed {
            git.in_worktree(&admin_path(record, &built.proof), &record.path)
                .refresh_restored_index()
                .or_warn("cannot refresh the index");
        }
        if let Some(fork) = &restore.fork {
            let provided =
                self.provided(&fork.original).or_warn("cannot read the provisioned files");
            self.set_provided(&record.id, &provided.unwrap_or_default())?;
        }
        self.set_stat_cache(&record.id, built.stat_cache.map(|(digest, _)| digest))?;
        self.set_proof(record, &built.proof)?;
        let text = format!("from the snapshot {}", restore.snapshot);
        self.finish(lease, || Ok(self.store.add_event(&record.id, EventKind::Restored, &text)?))
    }

    /// Moves the caches of the replaced tree into the rewound one, since a rewind is only about
    /// work.
    fn move_caches(&self, record: &TreeRecord, trash: &Trash, to: &Path) -> Result<()> {
        let (Some(present), Ok(from), Ok(to)) = (
            self.find_snapshot(&record.id, &trash.id)?,
            Dir::open(trash.path.as_path()),
            Dir::open(to),
        ) else {
            return Ok(());
        };
        let skipped = self.manifest(&present, &ObjectStore::open(&self.home)?)?.skipped;
        // A cache that contains a repository is part of the snapshot, and must stay in the trash to
        // be verified.
        let caches = present.dropped.iter().filter(|dropped| {
            dropped.kind == DroppedKind::Cache && skipped.contains(&dropped.path)
        });
        for (parent, name) in caches.map(|cache| split_path(&cache.path)) {
            // A cache that cannot be moved is simply dropped.
            from.descend(parent)
                .and_then(|from| from.rename(name, &to.descend(parent)?, name))
                .or_debug("cannot keep a cache");
        }
        Ok(())
    }
}

fn move_branches(
    git: &Git,
    record: &TreeRecord,
    restore: &RestoreIntent,
    manifest: &Manifest,
) -> Result<()> {
    for planned in &restore.moves {
        let name = &planned.name;
        let from = planned.from.as_ref();
        let to = &planned.to;
        // A branch that someone has moved since the plan was made is left alone.
        if git.tip(name)?.as_ref() == from && from != Some(to) {
            git.move_ref(
                name,
                from,
                Some(to),
                &format!("withy restore: snapshot {}", restore.snapshot),
            )?;
        }
        if let Some(branch) = manifest.branch(name)
            && from.is_none_or(|from| from == to)
            && git.tip(name)?.as_ref() == Some(to)
        {
            write_reflog(record, branch, from.is_none())?;
        }
    }
    Ok(())
}

/// Writes a branch's saved reflog back. Keeps newer entries, unless the branch `is_new`.
pub(crate) fn write_reflog(record: &TreeRecord, branch: &Branch, is_new: bool) -> Result<()> {
    let (Some(saved), RefFormat::Files) = (&branch.log, RefFormat::of(&record.repo)) else {
        return Ok(());
    };
    let path = record.repo.join("logs").join(branch.name.as_path());
    let present = if is_new {
        Vec::new()
    } else {
        files::if_present(withy_os::file::read(&path)).at("read", &path)?.unwrap_or_default()
    };
    let known: std::collections::HashSet<_> = saved.lines_with_terminator().collect();
    let newer = present.lines_with_terminator().filter(|line| !known.contains(line));
    let log: Vec<u8> = saved.iter().chain(newer.flatten()).copied().collect();
    if log == present {
        return Ok(());
    }
    // The temporary file is elsewhere, because git takes any file among the reflogs for a ref's.
    let temporary = hidden_admin_path(record, &format!("reflog-{}", record.id));
    files::create_parent(&temporary)?;
    files::create_parent(&path)?;
    withy_os::file::write(&temporary, log)
        .and_then(|()| fs::rename(&temporary, &path))
        .at("write", &path)
}
