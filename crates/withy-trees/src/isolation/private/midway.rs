//! Reading and saving what a private git directory holds while it is still in use.
//!
//! The lease is with whoever runs the turn. So a snapshot writes the private git data into a copy of
//! the admin directory, and holds a lock that keeps the turn from ending under it.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{Cancel, Copier, Dir, FileLock, LogFailure, Sharing};
use withy_store::{Id, TreeRecord};

use super::site::{Site, Start};
use super::{bring_back, children, files as own, refs};
use crate::base::{Code, Context, Error, IoContext, Item, Result, copy, crash, files};
use crate::snapshot::{
    self, Branch, Ignored, Inventory, ObjectStore, Reason, Scan, ScanOptions, Snapshot,
    SnapshotInputs,
};
use crate::tree::{GitData, Kept, Owned, admin_path, hidden_admin_path, private_marker};

/// The file in a site with the id of the snapshot that is being taken.
const UNFINISHED: &str = "snapshot";
/// A job that is busy with its files may spoil an attempt.
const MAX_ATTEMPTS: usize = 5;

/// A branch, tag or stash entry that stays with a tree, and that its repository does not get.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct KeptWork {
    /// Its full name. Stash entries are `refs/stashes/0` and so on.
    pub name: Bytes,
    pub object: Oid,
    /// Such as "the tag v1, at 0123456789".
    pub description: String,
}

/// Lists the refs that stay with a live tree, or would if its turn ended now.
pub(crate) fn kept_work(cx: &Context, record: &TreeRecord) -> Vec<KeptWork> {
    let Some(proof) = record.proof.as_ref().filter(|_| !record.state.is_gone()) else {
        return Vec::new();
    };
    let admin = admin_path(record, proof);
    let stored = || Kept::read(&admin).or_warn("cannot read what stays with a tree");
    let is_private = || GitData::of_tree(record, proof).is_private();
    let live = || {
        let site = Site::without_lease(cx, record.clone());
        let found = refs::read(&site, &stored()?);
        let mut refs = found.or_debug("cannot read a turn's refs")?.kept;
        refs.retain(|kept| !children::is_shown(&site, kept));
        is_private().then(|| Kept { refs, ..Kept::default() })
    };
    let kept = is_private().then(live).flatten().or_else(stored).unwrap_or_default();
    let work = kept.bundled().into_iter().zip(kept.describe());
    work.map(|((name, object), description)| KeptWork { name, object, description }).collect()
}

/// Takes a snapshot of a tree that has a private git directory. Returns `None` if it has none.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %id))]
pub(crate) fn snapshot_midway(cx: &Context, id: &Id, ignored: Ignored) -> Result<Option<Snapshot>> {
    let _lock = lock(cx, id, cx.git.cancel())?;
    let owned = Owned::usable(cx.record(id)?)?;
    let site = Site::without_lease(cx, owned.record.clone());
    let start = owned.git_data.is_private().then(|| site.read_start()).flatten();
    let Some(start) = start else { return Ok(None) };
    let mut attempts = 1..MAX_ATTEMPTS;
    loop {
        clean_up(cx, &site)?;
        let taken = take(cx, &site, &owned, &start, ignored);
        clean_up(cx, &site)?;
        match taken {
            Err(error) if error.code != Code::OverBudget && attempts.next().is_some() => {
                tracing::debug!("trying again: {error}");
                cx.git.cancel().check()?;
            }
            taken => return taken.map(Some),
        }
    }
}

/// Keeps a snapshot and the end of a turn apart.
pub(super) fn lock(cx: &Context, id: &Id, cancel: &Cancel) -> Result<FileLock> {
    cx.home.lock(&format!("{id}.git"), Sharing::Exclusive, cancel)
}

/// Deletes what only a snapshot in progress needs. The caller holds the [`lock`].
pub(super) fn clean_up(cx: &Context, site: &Site<'_>) -> Result<()> {
    let file = site.root.join(UNFINISHED);
    let Ok(text) = withy_os::file::read_to_string(&file) else { return Ok(()) };
    if let Ok(id) = text.parse() {
        snapshot::drop_snapshot_if_unwritten(&cx.home, &cx.git, &site.record, &id)?;
    }
    files::remove_dir_all(&copy_path(&site.record))?;
    files::remove(&file)
}

fn take(
    cx: &Context,
    site: &Site<'_>,
    owned: &Owned,
    start: &Start,
    ignored: Ignored,
) -> Result<Snapshot> {
    let id = &Id::random().cannot("make an id")?;
    files::replace(&site.root.join(UNFINISHED), id.as_str().as_bytes())?;
    let object_store = &ObjectStore::open(&cx.home)?;
    let (record, git) = (&site.record, &cx.git);
    let inventory = &read_inventory(cx, site, owned, start, object_store)?;
    crash::point("private.snapshot-read");
    let selection = snapshot::select(&cx.settings, inventory, record, ignored)?;
    let reason = Reason::Manual;
    snapshot::save(
        cx,
        &SnapshotInputs { id, reason, record, inventory, git, object_store },
        &selection,
    )
}

/// Reads the tree as it would be if its turn ended now.
fn read_inventory(
    cx: &Context,
    site: &Site<'_>,
    owned: &Owned,
    start: &Start,
    object_store: &ObjectStore,
) -> Result<Inventory> {
    let record = &site.record;
    let admin = copy_path(record);
    copy_dir(&owned.admin(), &admin, cx.git.cancel())?;
    files::remove(&private_marker(&admin))?;

    let index = own::digest(&owned.git_data.index()).ok();
    let mut branch = None;
    let outcome =
        bring_back::write_back(site, &admin, Some(start), &Kept::read(&admin)?, |_, own, tip| {
            let log = (!own.log.is_empty()).then(|| own.log.clone());
            branch = Some(Branch { name: own.name.clone(), tip: tip.clone(), log });
            Ok(None)
        })?;
    let git_data = GitData::of_admin_dir(&admin, &record.repo);
    // A later index may name objects that were not imported.
    if outcome.loss.is_some() || own::digest(&git_data.index()).ok() != index {
        let message = format!("the git data of {} keeps changing, or is damaged", record.name);
        return Err(Error::refused(Code::Busy, message).hint("try again, or after its turn"));
    }

    let copy = Owned { git_data, ..Owned::usable(record.clone())? };
    let mut inventory =
        snapshot::inventory_of_tree(cx, &copy, &record.path, &cx.git, object_store)?;
    inventory.admin.name = owned.proof.admin.clone();
    if let Some(branch) = branch {
        let logged = branch.log.iter().flat_map(|log| snapshot::ids_in_file(b"", log, &branch.tip));
        inventory.admin.history.extend(logged.chain([branch.tip.to_string()]));
        if inventory.head.branch.as_ref() == Some(&branch.name) {
            inventory.head.commit = Some(branch.tip.clone());
        }
        inventory.branches.retain(|other| other.name != branch.name);
        inventory.branches.push(branch);
    }
    Ok(inventory)
}

fn copy_path(record: &TreeRecord) -> PathBuf {
    hidden_admin_path(record, &format!("midway-{}", record.id))
}

fn copy_dir(from: &Path, to: &Path, cancel: &Cancel) -> Result<()> {
    let scan = Dir::open(from).and_then(|dir| Scan::new(&dir, ScanOptions::default()));
    let Scan { root, entries, .. } = scan.at("read", from)?.require_complete()?;
    let items =
        entries.into_iter().skip(1).filter_map(|it| Item::new(it.path, &it.stat, it.target));
    let dir = std::fs::create_dir_all(to).and_then(|()| Dir::open(to)).at("create", to)?;
    let copier = Copier::new().cannot("read the umask")?;
    copy(&Vec::from_iter(items), b"", (&root, &dir), &copier, cancel).map(drop)
}
