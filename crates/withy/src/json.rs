//! The JSON form of errors, exports and collections, which the front ends share.

use schemars::JsonSchema;
use serde::Serialize;
use withy_jobs::{Code, Error, Hint};
use withy_store::{Id, Name};
use withy_trees::{Collected, Dropped};

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Refusal {
    error: Cause,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Cause {
    /// A stable code for programs.
    #[schemars(with = "String")]
    code: Code,
    message: String,
    hint: Option<Hint>,
}

/// A snapshot that was written to a directory.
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
    /// The ids of the expired snapshots.
    expired: Vec<Id>,
    /// Expired snapshots that are kept because they hold the only copy of some work.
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
    /// A description of one piece of that work.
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
