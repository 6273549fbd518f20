//! The history of each tree: what was done to it, and why.

use jiff::Timestamp;
use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::column::{Millis, Word};
use crate::{Id, Result, Store};

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Event {
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub kind: EventKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// It was a worktree that Withy had not created.
    Adopted,
    Removed,
    Restored,
    /// Its base has changed.
    Synced,
    /// Its work was pushed for a pull request.
    Proposed,
    /// Its job was cancelled, and it is to be closed.
    CloseRequested,
    /// Its history was pushed and read back.
    Published,
    Closed,
    /// A cleanup kept it, or put it back.
    Kept,
    Expired,
    #[serde(rename = "mended")]
    Repaired,
    /// The work of a direct job was taken out of its source, or put back.
    Reversed,
    /// The source could not be saved at the end of a direct job's turn.
    Unsaved,
}

impl EventKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Adopted => "adopted",
            Self::Removed => "removed",
            Self::Restored => "restored",
            Self::Synced => "synced",
            Self::Proposed => "proposed",
            Self::CloseRequested => "close_requested",
            Self::Published => "published",
            Self::Closed => "closed",
            Self::Kept => "kept",
            Self::Expired => "expired",
            Self::Repaired => "mended",
            Self::Reversed => "reversed",
            Self::Unsaved => "unsaved",
        }
    }
}

impl Store {
    /// Adds an event, unless it only repeats the tree's last one, as a periodic sweep would.
    pub fn add_event(&self, tree: &Id, kind: EventKind, text: &str) -> Result<()> {
        self.insert_event(tree, kind, text, None)
    }

    /// Like [`Self::add_event`], for something that has happened to `snapshot`.
    pub fn add_snapshot_event(
        &self,
        tree: &Id,
        kind: EventKind,
        text: &str,
        snapshot: &Id,
    ) -> Result<()> {
        self.insert_event(tree, kind, text, Some(snapshot))
    }

    /// Whether a tree has an event of `kind` about `snapshot`.
    pub fn has_snapshot_event(&self, tree: &Id, kind: EventKind, snapshot: &Id) -> Result<bool> {
        let sql = "SELECT 1 FROM events WHERE tree = ? AND kind = ? AND snapshot = ? LIMIT 1";
        Ok(!self.read(sql, params![tree, kind.as_str(), snapshot], |_| Ok(()))?.is_empty())
    }

    /// The events of a tree, oldest first.
    pub fn events(&self, tree: &Id) -> Result<Vec<Event>> {
        self.read(
            "SELECT at, kind, text FROM events WHERE tree = ? ORDER BY rowid",
            [tree],
            |row| {
                Ok(Event {
                    at: row.get::<_, Millis>(0)?.0,
                    kind: row.get::<_, Word<_>>(1)?.0,
                    text: row.get(2)?,
                })
            },
        )
    }

    /// The trees whose last event is of `kind`.
    pub fn trees_whose_last_event_is(&self, kind: EventKind) -> Result<Vec<Id>> {
        let sql = "SELECT tree FROM events WHERE kind = ? AND rowid IN (SELECT max(rowid) FROM events GROUP BY tree)";
        self.read(sql, [kind.as_str()], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }

    fn insert_event(
        &self,
        tree: &Id,
        kind: EventKind,
        text: &str,
        snapshot: Option<&Id>,
    ) -> Result<()> {
        self.write(
            "INSERT INTO events (tree, at, kind, text, snapshot)
             SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS (
                 SELECT 1 FROM events WHERE kind = ?3 AND text = ?4 AND snapshot IS ?5
                 AND rowid = (SELECT max(rowid) FROM events WHERE tree = ?1))",
            params![tree, Millis::now(), kind.as_str(), text, snapshot],
        )
        .map(drop)
    }
}
