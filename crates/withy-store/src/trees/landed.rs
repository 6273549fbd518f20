//! A cache of whether each tree's work has landed on its target.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use withy_git::Oid;

use crate::column::{Json, Word};
use crate::{Id, Result, Store};

impl Store {
    /// Replaces what is known of `tree`. A finding has the field `commit`, which may be null.
    pub fn set_landed(&self, tree: &Id, finding: Option<&impl Serialize>) -> Result<()> {
        let sql = "INSERT INTO landed VALUES (?1, ?2) ON CONFLICT DO UPDATE SET finding = ?2";
        match finding {
            Some(finding) => self.write(sql, params![tree, Json(finding)]),
            None => self.write("DELETE FROM landed WHERE tree = ?", [tree]),
        }
        .map(drop)
    }

    pub fn landed<T: DeserializeOwned>(&self, tree: &Id) -> Result<Option<T>> {
        let sql = "SELECT finding FROM landed WHERE tree = ?";
        Ok(self.read(sql, [tree], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }

    /// The commit as which `tree` was last found to have landed.
    pub fn landed_as(&self, tree: &Id) -> Result<Option<Oid>> {
        let sql = "SELECT finding ->> 'commit' AS id FROM landed WHERE tree = ? AND id NOT NULL";
        Ok(self.read(sql, [tree], |row| Ok(row.get::<_, Word<_>>(0)?.0))?.pop())
    }
}
