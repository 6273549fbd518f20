//! The journal: the unfinished operation of each tree.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Json, Word};
use crate::{Id, Result, Store};

impl Store {
    /// Records the operation that is about to run on a tree, or its progress.
    pub fn set_intent(&self, tree: &Id, intent: &impl Serialize) -> Result<()> {
        self.write("REPLACE INTO journal VALUES (?, ?)", params![tree, Json(intent)]).map(drop)
    }

    pub fn clear_intent(&self, tree: &Id) -> Result<()> {
        self.write("DELETE FROM journal WHERE tree = ?", [tree]).map(drop)
    }

    pub fn intent<T: DeserializeOwned>(&self, tree: &Id) -> Result<Option<T>> {
        let sql = "SELECT intent FROM journal WHERE tree = ?";
        Ok(self.read(sql, [tree], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }

    pub fn trees_with_intent(&self) -> Result<Vec<Id>> {
        self.read("SELECT tree FROM journal", [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }
}
