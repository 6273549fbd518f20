//! The routes that list, create, save, remove and restore trees.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_jobs::{Caller, Entry, Error, Placement, RestoreOptions, Result, Service};
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{Expected, Fingerprint, Ignored, Notes, Preview, RemoveOptions};

use super::{Api, Call, NoInput, Noted};
use crate::json::{Exported, Refusal, Snapshot};

const DEFAULT_PAGE_SIZE: usize = 100;

pub(super) fn add(api: &mut Api) {
    api.get("/trees", "List trees with their jobs, newest first", list);
    api.post("/trees", "Create a tree to work in by hand", create);
    api.get("/trees/{name}", "Show a tree and its job", |call, NoInput {}| {
        call.service.entry(&call.tree()?.id)
    });
    api.post(
        "/trees/{name}/hold",
        "Keep a tree from being collected or closed",
        |call, NoInput {}| hold(call, true),
    );
    api.post(
        "/trees/{name}/release",
        "Let it be collected and closed again",
        |call, NoInput {}| hold(call, false),
    );
    api.get("/trees/{name}/snapshots", "List a tree's snapshots, oldest first", snapshots);
    api.post("/trees/{name}/snapshots", "Save a tree's current state", snapshot);
    api.get("/trees/{name}/removal", "Say what a removal would save, drop and free", preview);
    api.post("/trees/{name}/remove", "Remove a tree, restorably", |call, how: RemoveBody| {
        remove(call, &call.tree()?, &how, false)
    });
    api.post(
        "/trees/{name}/discard",
        "Remove a tree and its branch, restorably",
        |call, how: RemoveBody| discard(call, &call.tree()?, &how),
    );
    api.post("/trees/{name}/restore", "Bring a tree back, rewind it, or fork it", restore);
    api.post("/trees/{name}/export", "Write a snapshot to a directory", export);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ListQuery {
    /// Include those that are removed or closed.
    all: bool,
    /// Words that must each occur in its id, name, source, agent, status, convoy or task.
    search: String,
    offset: usize,
    /// By default 100.
    limit: Option<usize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct NewTree {
    /// A directory in the repository; by default the server's own.
    repo: String,
    name: Option<Name>,
    base: Option<String>,
    carry: bool,
    sparse: Vec<String>,
    no_branch: bool,
    no_setup: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SnapshotBody {
    /// Leave the ignored files out.
    drop_ignored: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RemoveBody {
    /// Delete the ignored files instead of saving them.
    drop_ignored: bool,
    /// Remove it even if its snapshot fails, and lose what that would have held.
    force: bool,
    /// The fingerprint of its removal.
    pub(super) expect: Expected,
}

/// The preview of a removal, with an error if it would be refused.
#[derive(Serialize, JsonSchema)]
struct Foreseen {
    removal: Preview,
    fingerprint: Fingerprint,
    #[serde(flatten)]
    refusal: Option<Refusal>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Removed {
    #[serde(flatten)]
    entry: Entry,
    removal: Preview,
    remarks: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RestoreBody {
    /// A live tree is rewound to this snapshot, after a snapshot of its current state.
    snapshot: Option<Id>,
    /// Create a new tree with this name, and leave the original unchanged.
    #[serde(rename = "as")]
    fork_as: Option<Name>,
    no_setup: bool,
    /// The fingerprint of the tree as the dashboard has shown it, removed or not.
    expect: Expected,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExportBody {
    /// A new or empty directory.
    to: String,
    /// By default the last.
    snapshot: Option<Id>,
}

fn list(call: &Call, ListQuery { all, search, offset, limit }: ListQuery) -> Result<Vec<Entry>> {
    let store = call.service.trees().store();
    let found = store.outlines(&search)?.into_iter().filter(|it| all || !it.tree.is_gone());
    let page = found.skip(offset).take(limit.unwrap_or(DEFAULT_PAGE_SIZE));
    let trees = page.filter_map(|it| store.tree(&it.id).transpose());
    call.service.entries_of(&trees.collect::<Result<Vec<_>, _>>()?)
}

fn create(call: &Call, new: NewTree) -> Result<Noted> {
    let caller = Caller { cwd: Some(call.path(&new.repo)), ..call.service.caller().clone() };
    let mut placement = Placement::default();
    (placement.name, placement.base, placement.carry) = (new.name, new.base, new.carry);
    (placement.detached, placement.no_setup) = (new.no_branch, new.no_setup);
    placement.sparse = new.sparse.iter().map(|dir| dir.as_bytes().into()).collect();
    let created = Service::open(caller)?.create(&placement, |_| ())?;
    noted(call, &created.tree, created.notes)
}

fn hold(call: &Call, held: bool) -> Result<Entry> {
    let tree = call.tree()?;
    call.service.hold(&tree, held)?;
    call.service.entry(&tree.id)
}

fn snapshots(call: &Call, _: NoInput) -> Result<Vec<Snapshot>> {
    let (service, tree) = (&call.service, call.tree()?);
    Ok(service
        .trees()
        .snapshots(&tree.id)?
        .iter()
        .map(|it| Snapshot::new(service, &tree, it))
        .collect())
}

fn snapshot(call: &Call, SnapshotBody { drop_ignored }: SnapshotBody) -> Result<Snapshot> {
    let (tree, ignored) = (call.tree()?, if drop_ignored { Ignored::Drop } else { Ignored::Save });
    Ok(Snapshot::new(&call.service, &tree, &call.service.snapshot(&tree, ignored)?))
}

fn preview(call: &Call, SnapshotBody { drop_ignored }: SnapshotBody) -> Result<Foreseen> {
    let mut options = RemoveOptions::default();
    options.drop_ignored = drop_ignored;
    let tree = call.tree()?;
    // First, so that it is never newer than the preview.
    let fingerprint = call.service.removal_fingerprint(&tree)?;
    let (removal, refusal) = call.service.preview_removal(&tree, &options)?;
    Ok(Foreseen { removal, fingerprint, refusal: refusal.as_ref().map(Refusal::from) })
}

pub(super) fn discard(call: &Call, tree: &TreeRecord, how: &RemoveBody) -> Result<Removed> {
    if !call.service.discard_closes(tree) {
        return remove(call, tree, how, true);
    }
    let (_, removed) = call.service.close_expected(tree, &how.expect)?;
    let remarks = vec!["it was closed instead, because `[close] enabled` is set".into()];
    Ok(Removed { entry: call.service.entry(&tree.id)?, removal: removed.preview, remarks })
}

fn remove(call: &Call, tree: &TreeRecord, how: &RemoveBody, discard: bool) -> Result<Removed> {
    let (mut options, accept) = (RemoveOptions::default(), |_: &Error| true);
    (options.drop_ignored, options.discard) = (how.drop_ignored, discard);
    options.force = how.force.then_some(&accept);
    let removed = call.service.remove_expected(tree, &options, &how.expect)?;
    let kept = tree.branch.as_ref().filter(|_| discard && !removed.deleted_branch);
    let kept = kept.map(|branch| format!("the branch {branch} was left alone"));
    let unsaved = removed.snapshot.is_none().then(|| "there is no snapshot of it".into());
    let remarks = kept.into_iter().chain(unsaved).collect();
    Ok(Removed { entry: call.service.entry(&tree.id)?, removal: removed.preview, remarks })
}

fn restore(call: &Call, body: RestoreBody) -> Result<Noted> {
    let mut how = RestoreOptions::default();
    RestoreBody {
        snapshot: how.snapshot,
        fork_as: how.fork_as,
        no_setup: how.no_setup,
        expect: how.expected,
    } = body;
    let restored = call.service.restore(&call.tree()?, &how, |_| ())?;
    noted(call, &restored.tree, restored.notes)
}

fn export(call: &Call, ExportBody { to, snapshot }: ExportBody) -> Result<Exported> {
    Ok(call.service.export(&call.tree()?, snapshot.as_ref(), &call.path(&to))?.into())
}

fn noted(call: &Call, tree: &TreeRecord, notes: Notes) -> Result<Noted> {
    Ok(Noted {
        entry: call.service.entry(&tree.id)?,
        remarks: [notes.warnings, notes.remarks].concat(),
    })
}
