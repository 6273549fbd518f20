//! Background backup of the git objects that a snapshot left in the repository: a large history,
//! objects that did not fit on the disk, and objects that older versions kept with refs.

use std::collections::{BTreeMap, HashMap};

use withy_git::{Git, Oid};
use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use super::leases;
use crate::base::{Code, Context, Error, Home, Lease, Result, backup_request, crash, files, locks};
use crate::isolation::{COMMITS, tips::pack_owner};
use crate::ops::landing::objects;
use crate::snapshot::backup::{self, Packer, Trunk, bundle_file};
use crate::snapshot::{self, Backup, History, ObjectStore, PINS, Snapshot, pin_prefix};
use crate::tree::InRepo;

const TREE_PINS: &str = "refs/withy/trees";

/// The refs of one repository, grouped by the id of their snapshot or tree.
type Pins = HashMap<String, Vec<(String, Oid)>>;

/// The changes to make for one snapshot, in the order of the fields.
struct Update {
    snapshot: Id,
    unpinned: Vec<Oid>,
    completed: Option<Backup>,
    stale: Vec<String>,
}

pub(crate) fn is_backup_due(home: &Home) -> bool {
    backup_request(home).exists()
}

/// Completes the backup of each snapshot, and deletes the refs that are then unnecessary. Returns
/// an error for each tree where that failed.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn complete_backups(cx: &Context) -> Result<Vec<Error>> {
    files::remove(&backup_request(&cx.home))?;
    let mut by_repo = BTreeMap::<_, Vec<_>>::new();
    let mut errors = Vec::new();
    for record in cx.store.trees()?.into_iter().filter(TreeRecord::has_base) {
        by_repo.entry(record.repo.clone()).or_default().push(record);
    }
    for (repo, records) in by_repo {
        cx.git.cancel().check()?;
        // `doctor` reports a repository that is missing or broken.
        let refs = cx.git.in_git_dir(&repo).refs_of(&[PINS, TREE_PINS]);
        let Some(refs) = refs.or_debug("cannot list the pins") else { continue };
        let mut pins = Pins::new();
        for (name, oid) in refs {
            let owner = name.split('/').nth(3).unwrap_or_default().to_owned();
            pins.entry(owner).or_default().push((name, oid));
        }
        for record in &records {
            if let Err(error) = catch_up(cx, record, &pins) {
                let name = &record.name;
                errors.push(error.during(format!("the commits of {name} are not backed up")));
            }
        }
    }
    Ok(errors)
}

fn catch_up(cx: &Context, record: &TreeRecord, pins: &Pins) -> Result<()> {
    let pins_of = |id: &Id| pins.get(id.as_str()).map_or(&[][..], Vec::as_slice);
    // Pack without the lease: a large history takes long, and the user may need the tree meanwhile.
    let object_store = ObjectStore::open(&cx.home)?;
    let git = cx.git.in_repo_of(record);
    let packer = Packer { home: &cx.home, object_store: &object_store, git: &git, record };
    let mut updates = Vec::new();
    let mut failure = Ok(());
    for snapshot in snapshot::list_readable(&cx.home, &record.id)?.0 {
        let completed = complete(&packer, &snapshot).unwrap_or_else(|error| {
            failure = Err(error);
            None
        });
        let Some(backup) = completed.as_ref().or(snapshot.backup.as_ref()) else { continue };
        let pinned = pins_of(&snapshot.id);
        let stale = pinned.iter().filter(|(_, oid)| !backup.needs.contains(oid));
        let stale: Vec<_> = stale.map(|(name, _)| name.clone()).collect();
        // A new clone has none of the refs.
        let mut unpinned = Vec::from_iter(backup.needs.iter().cloned());
        unpinned.retain(|commit| pinned.iter().all(|(_, oid)| oid != commit));
        if !unpinned.is_empty() {
            unpinned = git.present(&unpinned)?;
        }
        if completed.is_some() || !stale.is_empty() || !unpinned.is_empty() {
            updates.push(Update { snapshot: snapshot.id, completed, unpinned, stale });
        }
    }
    let has_leftovers = pins_of(&record.id).iter().any(|(name, oid)| {
        leftover_group(name).is_some() || objects::exposes_uncommitted(cx, record, name, oid)
    });
    // The pins of a running turn are not leftovers.
    if updates.is_empty() && (!has_leftovers || locks::is_leased(&cx.home, &record.id)) {
        return failure;
    }
    let lease = match leases::wait_briefly_for(cx, &record.id) {
        Err(error) if error.code == Code::TimedOut => return failure,
        lease => lease?,
    };
    let git = cx.git_for(&lease).in_repo_of(record);
    for Update { snapshot: id, completed, unpinned, stale } in updates {
        let Some(mut snapshot) = snapshot::find(&cx.home, &record.id, &id)? else { continue };
        git.pin_all(&pin_prefix(&id), &unpinned)?;
        if let Some(backup) = completed {
            snapshot.backup = Some(backup);
            snapshot::rewrite(&cx.home, &snapshot)?;
            crash::point("backup.recorded");
        }
        git.drop_pins(&stale)?;
    }
    if has_leftovers {
        save_leftover_pins(cx, &lease, record)?;
        objects::replace_exposing_refs(cx, &lease, record)?;
    }
    failure
}

/// Returns the completed backup of `snapshot`, or `None` if it is already complete or its objects
/// are lost.
fn complete(packer: &Packer<'_>, snapshot: &Snapshot) -> Result<Option<Backup>> {
    let mut backup = match &snapshot.backup {
        Some(backup) if backup.history != History::Pending => return Ok(None),
        Some(backup) => backup.clone(),
        None => {
            let manifest = snapshot::read_manifest(snapshot, packer.object_store)?;
            let objects = backup::require_objects(packer.git, &manifest);
            let Some(objects) = objects.or_debug("cannot back up a snapshot") else {
                return Ok(None);
            };
            // The oldest snapshots did not record their base. Any of their commits will do.
            let commits = objects.iter().filter(|it| it.kind == withy_git::ObjectKind::Commit);
            let base = snapshot.base_state.as_ref().map_or(&packer.record.base, |it| &it.base);
            let Some(base) = commits.max_by_key(|commit| commit.oid == *base) else {
                return Ok(None);
            };
            packer.back_up(&objects, &base.oid)?
        }
    };
    if backup.history == History::Pending {
        if !backup::missing_commits(packer.git, &backup)?.is_empty() {
            return Ok(None);
        }
        match packer.pack_history(&backup.needs, || true) {
            Ok(history) => backup.history = history,
            // The rest of the backup is worth keeping, and the next attempt reports this error.
            Err(error) if snapshot.backup.is_none() => {
                tracing::debug!("cannot save the history: {error}")
            }
            Err(error) => return Err(error),
        }
    }
    packer.object_store.persist()?;
    Ok(Some(backup))
}

/// Returns the group of the tree ref `name` if its objects belong in a bundle file: the last
/// exchange with a host, or the state of the source before a turn.
fn leftover_group(name: &str) -> Option<&str> {
    name.split('/').nth(4).filter(|part| *part == "twin" || part.starts_with("before-"))
}

/// Replaces the refs that older versions or killed runners left behind with bundle files.
fn save_leftover_pins(cx: &Context, lease: &Lease, record: &TreeRecord) -> Result<()> {
    let git = cx.git_for(lease).in_repo_of(record);
    let pins = git.refs(&format!("{TREE_PINS}/{}", record.id))?;
    let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (name, oid) in &pins {
        if let Some(group) = leftover_group(name) {
            let (names, objects) = groups.entry(group).or_default();
            names.push(name.clone());
            objects.push(oid.clone());
        }
    }
    let mut known = Trunk::of(&git, &record.repo)?.tips;
    known.extend(git.present(std::slice::from_ref(&record.base))?);
    for (group, (names, objects)) in groups {
        let path = match group {
            "twin" => bundle_file::mirror_path(&cx.home, &record.id),
            _ => cx.home.data(&record.id).join(group).join(COMMITS),
        };
        // An existing file is newer than the ref, or was written just before a crash.
        if !files::exists(&path)? {
            bundle_file::write(&git, &path, &objects, &known)?;
        }
        crash::point("backup.stray-saved");
        Git::release_packs(&record.repo, &pack_owner(group))?;
        git.drop_pins(&names)?;
    }
    Ok(())
}
