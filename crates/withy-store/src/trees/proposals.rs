//! What `pr` has pushed for each tree.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::Json;
use crate::{Id, Result, Store};

impl Store {
    pub fn set_proposal(&self, tree: &Id, proposal: &impl Serialize) -> Result<()> {
        self.write("REPLACE INTO proposals VALUES (?, ?)", params![tree, Json(proposal)]).map(drop)
    }

    pub fn proposal<T: DeserializeOwned>(&self, tree: &Id) -> Result<Option<T>> {
        let sql = "SELECT proposal FROM proposals WHERE tree = ?";
        Ok(self.read(sql, [tree], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }
}
