//! The records of changes that `apply` has made in sources.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Json, Millis};
use crate::{Id, Result, Store};

impl Store {
    pub fn add_landing(&self, id: &Id, tree: &Id, landing: &impl Serialize) -> Result<()> {
        let values = params![id, tree, Json(landing), Millis::now()];
        self.write("INSERT INTO landings VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// The landings of a tree that have not been undone, oldest first.
    pub fn landings<T: DeserializeOwned>(&self, tree: &Id) -> Result<Vec<T>> {
        let sql = "SELECT landing FROM landings WHERE tree = ? ORDER BY rowid";
        self.read(sql, [tree], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }

    pub fn remove_landings(&self, tree: &Id) -> Result<()> {
        self.write("DELETE FROM landings WHERE tree = ?", [tree]).map(drop)
    }

    pub fn remove_landing(&self, id: &Id) -> Result<()> {
        self.write("DELETE FROM landings WHERE id = ?", [id]).map(drop)
    }
}
