//! Taking, listing and restoring snapshots.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use withy_git::Oid;
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{
    Code, Dropped, DroppedKind, Error, Flag, Hint, Ignored, Notes, Reason, Result, Snapshot, Verb,
    hint,
};

use crate::context::Context;
use crate::work::restore::{self, RestoreRequest};

#[derive(Debug, Clone, Copy, Default)]
pub struct SnapshotRequest {
    /// Do not save the ignored files.
    pub drop_ignored: bool,
}

/// A snapshot, with its tree and its expiry.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Snapshot")]
#[non_exhaustive]
pub struct SnapshotEntry {
    pub id: Id,
    pub tree: Id,
    pub name: Name,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// The earliest time. One that automatic cleanup took stays while it is the only copy of work.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
    pub reason: Reason,
    #[schemars(with = "Option<String>")]
    pub head: Option<Oid>,
    pub files: usize,
    pub bytes: u64,
    pub dropped: Vec<Dropped>,
    /// Whether a hold on its tree keeps it from expiring.
    #[serde(skip)]
    pub is_held: bool,
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SnapshotList {
    /// Oldest first.
    pub snapshots: Vec<SnapshotEntry>,
    /// One for each snapshot that cannot be read.
    pub errors: Vec<Error>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct RestoreResponse {
    pub tree: TreeRecord,
    /// The snapshot that was used. `None` if the tree came back from the trash, or is a direct job.
    pub snapshot: Option<Id>,
    /// After a rewind, how to get the previous state back.
    pub undo: Option<Hint>,
    /// What the snapshot did not hold, and so the tree lacks.
    pub lacking: Vec<Dropped>,
    pub notes: Notes,
}

pub(crate) fn snapshot(
    cx: &Context,
    tree: &TreeRecord,
    request: SnapshotRequest,
) -> Result<SnapshotEntry> {
    let ignored = if request.drop_ignored { Ignored::Drop } else { Ignored::Save };
    let snapshot = restore::snapshot(cx, tree, ignored).map_err(|error| {
        let error = error.during("no snapshot was taken");
        if error.code != Code::OverBudget {
            return error;
        }
        error.hint(hint!["add ", Flag::DropIgnored, " to leave these files out"])
    })?;
    Ok(SnapshotEntry::new(cx, tree, snapshot))
}

/// Lists the snapshots of `tree`, or else those of all trees.
pub(crate) fn snapshots(cx: &Context, tree: Option<&TreeRecord>) -> Result<SnapshotList> {
    let trees = match tree {
        Some(tree) => vec![tree.clone()],
        None => cx.store().trees()?,
    };
    let mut list = SnapshotList::default();
    for tree in &trees {
        let (snapshots, errors) = cx.trees.readable_snapshots(&tree.id)?;
        list.snapshots.extend(snapshots.into_iter().map(|it| SnapshotEntry::new(cx, tree, it)));
        list.errors.extend(errors);
    }
    list.snapshots.sort_by_key(|snapshot| snapshot.created_at);
    Ok(list)
}

/// Brings a removed tree back, rewinds a live one, or forks one.
pub(crate) fn restore(
    cx: &Context,
    tree: &TreeRecord,
    request: &RestoreRequest,
    progress: impl Fn(&str),
) -> Result<RestoreResponse> {
    let restored = restore::restore(cx, tree, request, progress)?;
    let undo = restored.replaced.map(|replaced| {
        let rewind =
            Verb::Restore.on(cx.handle(&restored.tree.id)).with(Flag::Snapshot).value(replaced.id);
        hint![rewind, " takes this back"]
    });
    let (snapshot, lacking) = restored.snapshot.map(|it| (it.id, it.dropped)).unzip();
    let mut lacking = lacking.unwrap_or_default();
    if undo.is_some() {
        // A rewound tree keeps its current caches.
        lacking.retain(|dropped| dropped.kind != DroppedKind::Cache);
    }
    Ok(RestoreResponse { tree: restored.tree, snapshot, undo, lacking, notes: restored.notes })
}

impl SnapshotEntry {
    fn new(cx: &Context, tree: &TreeRecord, snapshot: Snapshot) -> Self {
        Self {
            expires_at: cx.trees.expiry(&snapshot),
            id: snapshot.id,
            tree: tree.id.clone(),
            name: tree.name.clone(),
            created_at: snapshot.created_at,
            reason: snapshot.reason,
            head: snapshot.head,
            files: snapshot.files,
            bytes: snapshot.bytes,
            dropped: snapshot.dropped,
            is_held: tree.held && !tree.state.is_gone(),
        }
    }
}
