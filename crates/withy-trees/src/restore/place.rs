//! Moving a built restore into place. Every step is idempotent.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use withy_git::{Git, RefFormat};
use withy_os::{Dir, LogFailure, split_path};
use withy_store::{EventKind, TreeRecord, TreeState};

use super::relink::relink;
use super::{Built, Restoration};
use crate::create::{base_pin, birth_pin};
use crate::land::Base;
use crate::owned::admin_path;
use crate::snapshot::{Branch, Manifest};
use crate::trash::{Trash, aside};
use crate::vault::Vault;
use crate::{Code, DroppedKind, Error, IoContext, Lease, Result, Trees, crash, files};

impl Trees {
    /// Commits the restore: from here on, the records describe the restored tree.
    pub(super) fn turn_to_placing(
        &self,
        record: &TreeRecord,
        restoration: &Restoration,
        manifest: &Manifest,
    ) -> Result<()> {
        if files::exists(&record.path)? {
            return Err(Error::refused(
                Code::Occupied,
                format!("something else is at {}", record.path.display()),
            ));
        }
        self.store.transaction(|| {
            match &restoration.replaces {
                Some(trash) => self.store.set_trash(&trash.id, &record.id, trash)?,
                None => _ = self.lease_ports(&record.id)?,
            }
            let state = if manifest.is_complete { TreeState::Ready } else { TreeState::Incomplete };
            self.store.set_tree_state(&record.id, state)?;
            self.store.set_removal(&record.id, None)?;
            if let Some(footing) = &restoration.footing {
                self.set_footing(&record.id, footing)?;
            }
            Ok(self.store.set_intent(&record.id, &restoration.intent())?)
        })
    }

    #[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
    pub(super) fn place(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        mut restoration: Restoration,
        mut built: Built,
    ) -> Result<()> {
        let mut record = record.clone();
        record.base = self.record(&record.id)?.base;
        let (record, vault) = (&record, Vault::open(&self.home)?);
        let manifest: Manifest = vault.value(restoration.manifest).cannot("read the snapshot")?;
        let git = self.git_for(lease).to_the_end().in_git_dir(&record.repo);
        let (folder, admin) = (restoration.folder(record), restoration.admin(record));
        if let Some(trash) = &restoration.replaces {
            self.unregister(&git, record, trash)?;
            self.carry_caches_over(record, trash, &folder)?;
            crash::point("restore.unregistered");
        }

        let administering = self.administer(&git, &record.repo)?;
        Base::read(&git, &record.base)?.pin(&git, record, &base_pin(&record.id))?;
        if let Some((_, commit)) = built.birth.as_ref().filter(|(_, commit)| *commit != record.base)
        {
            Base::read(&git, commit)?.pin(&git, record, &birth_pin(&record.id))?;
        }
        move_branches(&git, record, &restoration, &manifest)?;
        crash::point("restore.branches");
        if files::exists(&admin)? {
            if files::exists(&admin_path(record, &built.proof))? {
                built.proof.admin = format!("{}-{}", record.name, restoration.id).as_bytes().into();
                restoration.built = Some(built.clone());
                self.begin(lease, &restoration.intent())?;
            }
            relink(&git, record, &built.proof, &restoration, &manifest, &vault)?;
            files::create_parent(&admin_path(record, &built.proof))?;
            files::rename(&admin, &admin_path(record, &built.proof))?;
            crash::point("restore.registered");
        }
        if files::exists(&folder)? {
            files::rename(&folder, &record.path)?;
            crash::point("restore.placed");
        }
        drop(administering);

        // Only for speed: with stale stat data, git would read every file every time.
        if !built.is_indexed {
            git.in_worktree(&admin_path(record, &built.proof), &record.path)
                .refresh_restored_index()
                .or_warn("cannot refresh the index");
        }
        if let Some(fork) = &restoration.fork {
            let provided =
                self.provided(&fork.original).or_warn("cannot read the provisioned files");
            self.set_provided(&record.id, &provided.unwrap_or_default())?;
        }
        self.set_birth(&record.id, built.birth.map(|(digest, _)| digest))?;
        self.set_proof(record, &built.proof)?;
        let text = format!("from the snapshot {}", restoration.snapshot);
        self.finish(lease, || Ok(self.store.add_event(&record.id, EventKind::Restored, &text)?))
    }

    /// Moves the caches of the replaced tree into the rewound one, since a rewind is only about
    /// work.
    fn carry_caches_over(&self, record: &TreeRecord, trash: &Trash, to: &Path) -> Result<()> {
        let (Some(present), Ok(from), Ok(to)) = (
            self.find_snapshot(&record.id, &trash.id)?,
            Dir::open(trash.folder.as_path()),
            Dir::open(to),
        ) else {
            return Ok(());
        };
        let skipped = self.manifest(&present, &Vault::open(&self.home)?)?.skipped;
        // A cache that contains a repository is part of the snapshot, and must stay in the trash to
        // be verified.
        let caches = present.dropped.iter().filter(|dropped| {
            dropped.kind == DroppedKind::Cache && skipped.contains(&dropped.path)
        });
        for (folder, name) in caches.map(|cache| split_path(&cache.path)) {
            // A cache that cannot be moved is simply dropped.
            from.descend(folder)
                .and_then(|from| from.rename(name, &to.descend(folder)?, name))
                .or_debug("cannot keep a cache");
        }
        Ok(())
    }
}

fn move_branches(
    git: &Git,
    record: &TreeRecord,
    restoration: &Restoration,
    manifest: &Manifest,
) -> Result<()> {
    for planned in &restoration.moves {
        let (name, from, to) = (&planned.name, planned.from.as_ref(), &planned.to);
        // A branch that someone has moved since the plan was made is left alone.
        if git.tip(name)?.as_ref() == from && from != Some(to) {
            git.move_ref(
                name,
                from,
                Some(to),
                &format!("withy restore: snapshot {}", restoration.snapshot),
            )?;
        }
        if let Some(branch) = manifest.branch(name).filter(|_| from.is_none_or(|from| from == to))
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
    let present = files::if_present(withy_os::file::read(&path))
        .at("read", &path)?
        .filter(|_| !is_new)
        .unwrap_or_default();
    let known: std::collections::HashSet<_> = saved.lines_with_terminator().collect();
    let newer = present.lines_with_terminator().filter(|line| !known.contains(line));
    let log: Vec<u8> = saved.iter().chain(newer.flatten()).copied().collect();
    if log == present {
        return Ok(());
    }
    // The temporary file is elsewhere, because git takes any file among the reflogs for a ref's.
    let temporary = aside(record, &format!("reflog-{}", record.id));
    files::create_parent(&temporary)?;
    files::create_parent(&path)?;
    withy_os::file::write(&temporary, log)
        .and_then(|()| fs::rename(&temporary, &path))
        .at("write", &path)
}
