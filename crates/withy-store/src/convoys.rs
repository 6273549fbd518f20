//! The records of convoys. One goes with the last of its jobs.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::Json;
use crate::{Id, Result, Store};

impl Store {
    /// Adds a convoy at the back of the line, with the most jobs that it may run `at_once`.
    pub fn add_convoy(&self, id: &Id, launch: &impl Serialize, at_once: Option<u32>) -> Result<()> {
        let sql = "INSERT INTO convoys SELECT ?, ?, ?, ifnull(max(turn), 0) + 1 FROM convoys";
        self.write(sql, params![id, Json(launch), at_once]).map(drop)
    }

    /// What the convoy `id` was launched with, if that is on record.
    pub fn launch<T: DeserializeOwned>(&self, id: &Id) -> Result<Option<T>> {
        let sql = "SELECT launch FROM convoys WHERE id = ? AND launch IS NOT NULL";
        Ok(self.read(sql, [id], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }
}
