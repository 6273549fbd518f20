//! The merges that `sync` has started in trees, and whose conflicts are not resolved yet.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use withy_git::Oid;

use crate::column::{Json, Word};
use crate::{Id, Result, Store};

impl Store {
    /// Sets a tree's base, and the unfinished merge that leads to it. Call it in a transaction.
    pub fn set_base(&self, tree: &Id, base: &Oid, merge: Option<&impl Serialize>) -> Result<()> {
        self.write("UPDATE trees SET base = ? WHERE id = ?", params![base.as_str(), tree])?;
        match merge {
            Some(merge) => {
                self.write("REPLACE INTO merges VALUES (?, ?)", params![tree, Json(merge)])
            }
            None => self.write("DELETE FROM merges WHERE tree = ?", [tree]),
        }
        .map(drop)
    }

    pub fn merge<T: DeserializeOwned>(&self, tree: &Id) -> Result<Option<T>> {
        let sql = "SELECT merge FROM merges WHERE tree = ?";
        Ok(self.read(sql, [tree], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }

    pub fn trees_with_merge(&self) -> Result<Vec<Id>> {
        self.read("SELECT tree FROM merges", [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }
}
