//! Moving a built restore into place. Every step is idempotent.

use std::path::Path;

use withy_git::Git;
use withy_os::{Dir, LogFailure, split_path};
use withy_store::{EventKind, TreeRecord, TreeState};

use super::intent::{Built, RestoreIntent};
use super::relink::relink;
use crate::base::locks::lock_worktrees;
use crate::base::{Code, Context, Error, Home, IoContext, Lease, Result, crash, files, journal};
use crate::ops::remove::trash::{self, Trash};
use crate::provision::include;
use crate::snapshot::{self, DroppedKind, Manifest, ObjectStore, write_reflog};
use crate::tree::{self, Base, GitData, InRepo, admin_path, base_pin, record_file, stat_cache_pin};

/// Commits the restore: from here on, the records describe the restored tree.
pub(super) fn commit_restore(
    cx: &Context,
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
    cx.store.transaction(|| {
        match &restore.replaces {
            Some(trash) => cx.store.set_trash(&trash.id, &record.id, trash)?,
            None => _ = tree::assign_ports(&cx.store, &record.id)?,
        }
        let state = if manifest.is_complete { TreeState::Ready } else { TreeState::Incomplete };
        cx.store.set_tree_state(&record.id, state)?;
        cx.store.set_removal(&record.id, None)?;
        if let Some(base_state) = &restore.base_state {
            tree::set_base_state(&cx.store, &record.id, base_state)?;
        }
        Ok(journal::write(&cx.store, &record.id, restore)?)
    })
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn finish_restore(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    mut restore: RestoreIntent,
    mut built: Built,
) -> Result<()> {
    let mut record = record.clone();
    record.base = cx.record(&record.id)?.base;
    let record = &record;
    let object_store = ObjectStore::open(&cx.home)?;
    let manifest: Manifest = object_store.value(restore.manifest).cannot("read the snapshot")?;
    let git = cx.git_for(lease).uncancellable().in_repo_of(record);
    let dir = restore.staging_dir(record);
    let admin = restore.staging_admin(record);
    if let Some(trash) = &restore.replaces {
        trash::unregister(&cx.home, &git, record, trash)?;
        move_caches(&cx.home, record, trash, &dir)?;
        crash::point("restore.unregistered");
    }

    let locked_git = lock_worktrees(&cx.home, &git, &record.repo)?;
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
            journal::begin(&cx.store, lease, &restore)?;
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
    drop(locked_git);

    // Only for speed: with stale stat data, git would read every file every time.
    if !built.is_indexed {
        GitData::of_tree(record, &built.proof)
            .git(&git, &record.path)
            .refresh_restored_index()
            .or_warn("cannot refresh the index");
    }
    if let Some(fork) = &restore.fork {
        let provided =
            include::provided(&cx.home, &fork.original).or_warn("cannot read the included files");
        include::set_provided(&cx.home, &record.id, &provided.unwrap_or_default())?;
    }
    snapshot::set_stat_cache(&cx.home, &record.id, built.stat_cache.map(|(digest, _)| digest))?;
    record_file::set_proof(cx, record, &built.proof)?;
    let text = format!("from the snapshot {}", restore.snapshot);
    journal::finish(&cx.store, lease, || {
        Ok(cx.store.add_snapshot_event(
            &record.id,
            EventKind::Restored,
            &text,
            &restore.snapshot,
        )?)
    })
}

/// Moves the caches of the replaced tree into the rewound one, since a rewind is only about work.
fn move_caches(home: &Home, record: &TreeRecord, trash: &Trash, to: &Path) -> Result<()> {
    let (Some(replaced), Ok(from), Ok(to)) = (
        snapshot::find(home, &record.id, &trash.id)?,
        Dir::open(trash.path.as_path()),
        Dir::open(to),
    ) else {
        return Ok(());
    };
    let skipped = snapshot::read_manifest(&replaced, &ObjectStore::open(home)?)?.skipped;
    // A cache that contains a repository is part of the snapshot, and must stay in the trash to be
    // verified.
    let caches = replaced
        .dropped
        .iter()
        .filter(|dropped| dropped.kind == DroppedKind::Cache && skipped.contains(&dropped.path));
    for (parent, name) in caches.map(|cache| split_path(&cache.path)) {
        // A cache that cannot be moved is simply dropped.
        from.descend(parent)
            .and_then(|from| from.rename(name, &to.descend(parent)?, name))
            .or_debug("cannot keep a cache");
    }
    Ok(())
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
            let message = format!("withy restore: snapshot {}", restore.snapshot);
            git.move_ref(name, from, Some(to), &message)?;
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
