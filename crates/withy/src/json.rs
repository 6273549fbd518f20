//! Results that the command line and the API print alike.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use withy_jobs::{Code, Diffstat, Error, Hint, Service};
use withy_store::{Id, Name, TreeRecord};
use withy_trees::{Collected, Dropped, Landing, Reason};

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Refusal {
    error: Cause,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Cause {
    /// A stable word for programs.
    #[schemars(with = "String")]
    code: Code,
    message: String,
    hint: Option<Hint>,
}

/// What an apply has brought, or an undo has taken back.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Applied {
    id: Id,
    commit: Option<String>,
    /// None if there was nothing new.
    pub(crate) diffstat: Option<Diffstat>,
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Snapshot {
    id: Id,
    tree: Id,
    name: Name,
    #[schemars(with = "String")]
    created_at: Timestamp,
    /// The earliest time. `gc` keeps one that its cleanup made while it is the only copy of work.
    #[schemars(with = "String")]
    expires_at: Timestamp,
    reason: Reason,
    head: Option<String>,
    files: usize,
    bytes: u64,
    dropped: Vec<Dropped>,
}

/// A snapshot that has been written to a folder.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Exported {
    snapshot: Id,
    path: String,
    /// Files that the tree never changed, and that only its repository or a remote has.
    missing: Vec<String>,
    dropped: Vec<Dropped>,
}

/// What gc has done, or would do.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Collection {
    done: bool,
    trees: Vec<Due>,
    /// Snapshots.
    expired: Vec<Id>,
    /// Snapshots that are past their time, and stay because they have the only copy of some work.
    kept: Vec<KeptSnapshot>,
    swept_bytes: u64,
    errors: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct KeptSnapshot {
    id: Id,
    tree: Id,
    name: Name,
    bytes: u64,
    /// One piece of that work, in words.
    work: String,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Due {
    id: Id,
    name: Name,
    landed: bool,
    /// The space that it frees, or else why it is kept.
    bytes: Option<u64>,
    kept: Option<String>,
}

impl From<&Error> for Refusal {
    fn from(Error { code, message, hint, .. }: &Error) -> Self {
        Self { error: Cause { code: *code, message: message.clone(), hint: hint.clone() } }
    }
}

impl Applied {
    pub(crate) fn new(tree: &TreeRecord, landing: Option<Landing>, notes: Vec<String>) -> Self {
        let mut applied = Self { id: tree.id.clone(), commit: None, diffstat: None, notes };
        if let Some(landing) = landing {
            applied.commit = landing.commit.map(|commit| commit.to_string());
            applied.diffstat = Some(Diffstat::new(landing.files));
            applied.notes.extend(landing.notes);
        }
        applied
    }
}

impl Snapshot {
    pub(crate) fn new(service: &Service, tree: &TreeRecord, of: &withy_trees::Snapshot) -> Self {
        Self {
            id: of.id.clone(),
            tree: tree.id.clone(),
            name: tree.name.clone(),
            created_at: of.created_at,
            expires_at: service.trees().expiry(of),
            reason: of.reason,
            head: of.head.as_ref().map(ToString::to_string),
            files: of.files,
            bytes: of.bytes,
            dropped: of.dropped.clone(),
        }
    }
}

impl From<withy_trees::Exported> for Exported {
    fn from(exported: withy_trees::Exported) -> Self {
        Self {
            snapshot: exported.snapshot.id,
            path: exported.path.display().to_string(),
            missing: exported.missing.iter().map(ToString::to_string).collect(),
            dropped: exported.snapshot.dropped,
        }
    }
}

impl Collection {
    pub(crate) fn new(collection: &withy_trees::Collection, done: bool) -> Self {
        let due = |Collected { tree, has_landed, outcome, .. }: &Collected| Due {
            id: tree.id.clone(),
            name: tree.name.clone(),
            landed: *has_landed,
            bytes: outcome.as_ref().ok().copied(),
            kept: outcome.as_ref().err().map(|error| error.message.clone()),
        };
        Self {
            done,
            trees: collection.trees.iter().map(due).collect(),
            expired: collection.expired.iter().map(|(_, snapshot)| snapshot.id.clone()).collect(),
            kept: Vec::from_iter(collection.kept.iter().map(|kept| KeptSnapshot {
                id: kept.snapshot.id.clone(),
                tree: kept.tree.id.clone(),
                name: kept.tree.name.clone(),
                bytes: kept.bytes,
                work: kept.work.clone(),
            })),
            swept_bytes: collection.swept_bytes,
            errors: collection.errors.iter().map(|error| error.message.clone()).collect(),
        }
    }
}
