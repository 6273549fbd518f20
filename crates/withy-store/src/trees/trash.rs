//! The records of removed trees whose files are still on disk.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Json, Word};
use crate::{Id, Result, Store};

impl Store {
    pub fn set_trash(&self, id: &Id, tree: &Id, item: &impl Serialize) -> Result<()> {
        self.write("REPLACE INTO trash VALUES (?, ?, ?)", params![id, tree, Json(item)]).map(drop)
    }

    pub fn clear_trash(&self, id: &Id) -> Result<()> {
        self.write("DELETE FROM trash WHERE id = ?", [id]).map(drop)
    }

    pub fn trash_of<T: DeserializeOwned>(&self, tree: &Id) -> Result<Vec<T>> {
        self.read("SELECT item FROM trash WHERE tree = ?", [tree], |row| {
            Ok(row.get::<_, Json<_>>(0)?.0)
        })
    }

    pub fn trees_with_trash(&self) -> Result<Vec<Id>> {
        self.read("SELECT DISTINCT tree FROM trash", [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }
}
