//! Checking that each snapshot could be restored.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use withy_git::Git;
use withy_store::TreeRecord;

use super::examination::Doctor;
use super::finding::{Finding, FindingKind};
use crate::base::{Code, Error, Result};
use crate::snapshot::{
    self, Digest, History, ObjectStore, PINS, Snapshot, backup, missing_snapshot_error, pin_prefix,
};
use crate::tree::InRepo;

/// Caches the checks that many snapshots share.
#[derive(Default)]
struct Shared {
    damage: HashMap<Digest, Option<String>>,
    pin_prefixes: HashMap<PathBuf, HashSet<String>>,
}

impl Shared {
    fn is_pinned(&mut self, git: &Git, repo: &Path, prefix: &str) -> Result<bool> {
        if self.pin_prefixes.get(repo).is_some_and(|prefixes| prefixes.contains(prefix)) {
            return Ok(true);
        }
        // The pin may be newer than the cached list. Listing all pins costs git no more than
        // finding one.
        let pins = git.refs(PINS)?;
        let prefixes: HashSet<_> =
            pins.iter().filter_map(|(name, _)| Some(name.rsplit_once('/')?.0.to_owned())).collect();
        let is_pinned = prefixes.contains(prefix);
        self.pin_prefixes.insert(repo.to_owned(), prefixes);
        Ok(is_pinned)
    }
}

#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn examine_snapshots(doctor: &mut Doctor<'_>) -> Result<()> {
    let object_store = ObjectStore::open(&doctor.cx.home)?;
    let mut shared = Shared::default();
    for record in doctor.cx.store.trees()? {
        let read = snapshot::list_readable(&doctor.cx.home, &record.id);
        let (snapshots, mut errors) = read.unwrap_or_else(|error| (Vec::new(), vec![error]));
        errors.extend(missing_snapshot_error(doctor.cx, &record).unwrap_or_else(Some));
        for snapshot in snapshots {
            let error =
                examine_snapshot(doctor, &record, &snapshot, &object_store, &mut shared).err();
            let context = format!("the snapshot {} cannot be restored", snapshot.id);
            let file = snapshot::snapshot_file(&doctor.cx.home, &record.id, &snapshot.id);
            let hint = format!("put back a backup, or delete {} to give it up", file.display());
            errors.extend(error.map(|error| match error.during(context) {
                error if error.hint.is_none() => error.hint(hint),
                error => error,
            }));
        }
        let about = |error: Error| Finding {
            hint: error.hint,
            ..Finding::about(&record, FindingKind::DamagedSnapshot, error.message)
        };
        doctor.findings.extend(errors.into_iter().map(about));
    }
    Ok(())
}

fn examine_snapshot(
    doctor: &mut Doctor<'_>,
    record: &TreeRecord,
    snapshot: &Snapshot,
    object_store: &ObjectStore,
    shared: &mut Shared,
) -> Result<()> {
    let manifest = snapshot::read_manifest(snapshot, object_store)?;
    // Content that the disk had no room to copy is in the trash until that is emptied.
    let may_be_deferred = doctor.cx.store.trees_with_trash()?.contains(&record.id);
    let files = manifest.digests().filter(|&digest| !may_be_deferred || object_store.has(digest));
    let packs =
        snapshot.backup.as_ref().map(|backup| backup.all_digests(object_store)).transpose()?;
    for digest in files.chain(packs.into_iter().flatten()) {
        let read = || {
            if doctor.repairs {
                object_store.check(digest)
            } else {
                object_store.copy_to(digest, io::sink())
            }
        };
        if let Some(damage) = shared
            .damage
            .entry(digest)
            .or_insert_with(|| read().err().map(|error| error.to_string()))
        {
            return Err(Error::failed(Code::DamagedSnapshot, damage.clone()));
        }
    }
    if !record.repo.is_dir() {
        return Ok(());
    }
    let git = doctor.cx.git.in_repo_of(record);
    let objects = match &snapshot.backup {
        None => backup::require_objects(&git, &manifest)?,
        Some(backup) => match backup::missing_commits(&git, backup)? {
            missing if missing.is_empty() => Vec::new(),
            // A restore brings them back, and pins them.
            _ if matches!(backup.history, History::Saved(_)) => return Ok(()),
            missing => return Err(backup::missing_commits_error(&record.repo, missing)),
        },
    };
    let needs = snapshot.backup.as_ref().map(|backup| &backup.needs);
    if needs.is_some_and(BTreeSet::is_empty) {
        return Ok(());
    }
    let prefix = pin_prefix(&snapshot.id);
    if !shared.is_pinned(&git, &record.repo, &prefix)? {
        let what = format!(
            "the refs of the snapshot {} were deleted, so `git gc` may delete its commits",
            snapshot.id
        );
        doctor.add_repairable(Finding::about(record, FindingKind::Unpinned, what), || {
            Ok(match needs {
                Some(needs) => git.pin_all(&prefix, needs),
                None => git.keep(&prefix, &objects),
            }?)
        });
    }
    Ok(())
}
