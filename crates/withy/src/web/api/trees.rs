//! The routes that list, create, save, remove and restore trees.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_jobs::{
    CreateRequest, Entry, Error, Hint, ListRequest, Placement, RemovalPreview, RemoveRequest,
    RemoveResponse, RestoreRequest, Result, SnapshotEntry, SnapshotRequest,
};
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{Expected, Fingerprint, Notes, Preview, format_paths};

use super::{Api, Call, NoInput, Noted, Outcome, each};
use crate::json::{Exported, Refusal};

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
        remove(call, how, false)
    });
    api.post(
        "/trees/{name}/discard",
        "Remove a tree and its branch, restorably",
        |call, how: RemoveBody| remove(call, how, true),
    );
    api.post(
        "/landed/remove",
        "Remove the trees that have landed, with their branches",
        remove_landed,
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
struct RemoveBody {
    /// Delete the ignored files instead of saving them.
    drop_ignored: bool,
    /// Remove it even if its snapshot fails, and lose what that would have held.
    force: bool,
    /// The fingerprint of its removal.
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RemoveLandedBody {
    /// A directory in the repository; by default the server's own.
    repo: String,
}

/// The preview of a removal, with an error if it would be refused.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Foreseen")]
struct PreviewedRemoval {
    removal: Preview,
    fingerprint: Fingerprint,
    #[serde(flatten)]
    refusal: Option<Refusal>,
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
    let limit = limit.or(Some(DEFAULT_PAGE_SIZE));
    call.service.list(&ListRequest {
        all,
        search,
        offset,
        limit,
        newest_first: true,
        with_size: false,
    })
}

fn create(call: &Call, new: NewTree) -> Result<Noted> {
    let mut placement = Placement::default();
    (placement.name, placement.base, placement.carry) = (new.name, new.base, new.carry);
    (placement.detached, placement.no_setup) = (new.no_branch, new.no_setup);
    placement.sparse = new.sparse.iter().map(|dir| dir.as_bytes().into()).collect();
    let request = CreateRequest { repo: Some(call.path(&new.repo)), placement };
    let created = call.service.create(&request, |_| ())?;
    noted(call, &created.tree, created.notes, Vec::new())
}

fn hold(call: &Call, held: bool) -> Result<Entry> {
    let tree = call.tree()?;
    call.service.hold(&tree, held)?;
    call.service.entry(&tree.id)
}

fn snapshots(call: &Call, _: NoInput) -> Result<Vec<SnapshotEntry>> {
    let list = call.service.snapshots(Some(&call.tree()?))?;
    // An array has no place for an error, and must not pass for complete.
    list.errors.into_iter().next().map_or(Ok(list.snapshots), Err)
}

fn snapshot(call: &Call, SnapshotBody { drop_ignored }: SnapshotBody) -> Result<SnapshotEntry> {
    call.service.snapshot(&call.tree()?, SnapshotRequest { drop_ignored })
}

fn preview(call: &Call, SnapshotBody { drop_ignored }: SnapshotBody) -> Result<PreviewedRemoval> {
    let tree = call.tree()?;
    // Computed first, so that it is never newer than the preview.
    let fingerprint = call.service.removal_fingerprint(&tree)?;
    let request = RemoveRequest { drop_ignored, ..RemoveRequest::default() };
    let RemovalPreview { removal, refusal, .. } = call.service.preview_removal(&tree, &request)?;
    Ok(PreviewedRemoval { removal, fingerprint, refusal: refusal.as_ref().map(Refusal::from) })
}

fn remove(call: &Call, body: RemoveBody, discard: bool) -> Result<RemoveResponse> {
    // The request is its own confirmation.
    let accept = |_: &Error| true;
    let request = RemoveRequest {
        discard,
        only_if_landed: false,
        drop_ignored: body.drop_ignored,
        force: body.force.then_some(&accept),
        expected: body.expect,
    };
    call.service.remove(&call.tree()?, &request)
}

fn remove_landed(call: &Call, body: RemoveLandedBody) -> Result<Vec<Outcome<RemoveResponse>>> {
    let trees = call.service.landed_trees(Some(&call.path(&body.repo)))?;
    each(&trees, |tree| call.service.remove(tree, &RemoveRequest::landed()))
}

fn restore(call: &Call, body: RestoreBody) -> Result<Noted> {
    let RestoreBody { snapshot, fork_as, no_setup, expect } = body;
    let request = RestoreRequest { snapshot, fork_as, no_setup, expected: expect };
    let restored = call.service.restore(&call.tree()?, &request, |_| ())?;
    let lacking: Vec<_> = restored.lacking.into_iter().map(|dropped| dropped.path).collect();
    let lacking = (!lacking.is_empty())
        .then(|| format!("the snapshot did not hold {}", format_paths(&lacking)).into());
    noted(call, &restored.tree, restored.notes, lacking.into_iter().chain(restored.undo).collect())
}

fn export(call: &Call, ExportBody { to, snapshot }: ExportBody) -> Result<Exported> {
    Ok(call.service.export(&call.tree()?, snapshot.as_ref(), &call.path(&to))?.into())
}

fn noted(call: &Call, tree: &TreeRecord, notes: Notes, more: Vec<Hint>) -> Result<Noted> {
    let notes = notes.warnings.into_iter().chain(notes.remarks).map(Hint::from);
    Ok(Noted { entry: call.service.entry(&tree.id)?, remarks: notes.chain(more).collect() })
}
