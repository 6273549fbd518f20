//! Listing, reading and deleting the snapshots of a tree.

use std::path::PathBuf;

use jiff::Timestamp;
use withy_git::Git;
use withy_store::{EventKind, Id, TreeRecord};

use super::format::{self, Manifest, Snapshot};
use super::object_store::ObjectStore;
use crate::base::{
    Code, Context, Error, Flag, Home, IoContext, Result, Settings, Verb, crash, files, hint,
};
use crate::tree::InRepo;

/// The namespace of the refs that protect the commits that snapshots build on from `git gc`.
pub(crate) const PINS: &str = "refs/withy/snapshots";

/// Returns the snapshots of a tree, oldest first. Fails if any of them cannot be read.
pub(crate) fn list(home: &Home, tree: &Id) -> Result<Vec<Snapshot>> {
    let (snapshots, errors) = list_readable(home, tree)?;
    errors.into_iter().next().map_or(Ok(snapshots), Err)
}

/// Returns the readable snapshots of a tree, oldest first, and an error for each of the others.
pub(crate) fn list_readable(home: &Home, tree: &Id) -> Result<(Vec<Snapshot>, Vec<Error>)> {
    let dir = home.data(tree).join("snapshots");
    let mut snapshots = Vec::new();
    let mut errors = Vec::new();
    for entry in files::if_present(dir.read_dir()).at("read", &dir)?.into_iter().flatten() {
        let name = entry.at("read", &dir)?.file_name();
        let id = name.to_str().and_then(|name| name.strip_suffix(".json")?.parse().ok());
        match id.map_or(Ok(None), |id| find(home, tree, &id)) {
            Ok(snapshot) => snapshots.extend(snapshot),
            Err(error) => errors.push(error),
        }
    }
    snapshots.sort_by_key(|snapshot| snapshot.created_at);
    Ok((snapshots, errors))
}

/// Returns the newest readable snapshot of a tree.
pub(crate) fn latest(home: &Home, tree: &Id) -> Result<Option<Snapshot>> {
    Ok(list_readable(home, tree)?.0.pop())
}

pub(crate) fn find(home: &Home, tree: &Id, id: &Id) -> Result<Option<Snapshot>> {
    format::read(&snapshot_file(home, tree, id))
}

/// Replaces the file of a snapshot. The caller holds the lease of its tree.
pub(crate) fn rewrite(home: &Home, snapshot: &Snapshot) -> Result<()> {
    format::write(&snapshot_file(home, &snapshot.tree, &snapshot.id), snapshot)
}

/// Returns an error if a removed tree's snapshot is missing although it has not expired.
pub(crate) fn missing_snapshot_error(cx: &Context, record: &TreeRecord) -> Result<Option<Error>> {
    let (true, Some(id)) = (record.state.is_gone(), &record.removal) else { return Ok(None) };
    let path = snapshot_file(&cx.home, &record.id, id);
    let name = record.handle();
    if files::exists(&path)? || cx.store.has_snapshot_event(&record.id, EventKind::Expired, id)? {
        return Ok(None);
    }
    let hint = hint!["put a backup there, or restore one of ", Verb::Snapshots.on(name)];
    Ok(Some(Error::failed(Code::NoSnapshot, format!("{} is missing", path.display())).hint(hint)))
}

/// Returns the time from which `gc` may delete `snapshot`, unless its tree is held or it has the
/// only copy of some work.
pub(crate) fn expiry(settings: &Settings, snapshot: &Snapshot) -> Timestamp {
    snapshot.created_at.checked_add(settings.keep).unwrap_or(Timestamp::MAX)
}

/// Deletes a snapshot, even a partial one, and its refs. A later sweep frees its content.
#[tracing::instrument(level = "debug", skip_all, fields(snapshot = %id))]
pub(crate) fn delete(home: &Home, git: &Git, record: &TreeRecord, id: &Id) -> Result<()> {
    files::remove(&snapshot_file(home, &record.id, id))?;
    crash::point("snapshot.dropped");
    if record.repo.is_dir() {
        git.uncancellable().in_repo_of(record).unpin(&pin_prefix(id))?;
    }
    Ok(())
}

/// Drops the refs of a snapshot that was started but whose file was never written.
pub(crate) fn drop_snapshot_if_unwritten(
    home: &Home,
    git: &Git,
    record: &TreeRecord,
    id: &Id,
) -> Result<()> {
    if files::exists(&snapshot_file(home, &record.id, id))? {
        return Ok(());
    }
    delete(home, git, record, id)
}

pub(crate) fn snapshot_file(home: &Home, tree: &Id, id: &Id) -> PathBuf {
    home.data(tree).join("snapshots").join(format!("{id}.json"))
}

pub(crate) fn pin_prefix(id: &Id) -> String {
    format!("{PINS}/{id}")
}

/// Returns the snapshot that was taken when a tree was removed.
pub(crate) fn removal_snapshot(home: &Home, record: &TreeRecord) -> Result<Snapshot> {
    let found = record.removal.as_ref().map(|id| find(home, &record.id, id)).transpose()?;
    found.flatten().ok_or_else(|| {
        let why = if record.removal.is_some() {
            "its snapshot has expired"
        } else {
            "it was removed without a snapshot"
        };
        let error = Error::failed(Code::NoSnapshot, why);
        let earlier = list(home, &record.id).ok().and_then(|mut all| all.pop());
        if let Some(earlier) = earlier {
            let restore = Verb::Restore.on(record.handle()).with(Flag::Snapshot).value(earlier.id);
            let fork = restore.with(Flag::As).value("NEW");
            return error.hint(hint!["run ", fork, " for an earlier one"]);
        }
        match &record.branch {
            Some(branch) => error.hint(hint![
                "if its branch is still there, ",
                Verb::New.with(Flag::Base).value(branch),
                " checks out its commits"
            ]),
            None => error,
        }
    })
}

pub(crate) fn read_manifest(snapshot: &Snapshot, object_store: &ObjectStore) -> Result<Manifest> {
    object_store.value(snapshot.manifest).cannot(format_args!("read the snapshot {}", snapshot.id))
}
