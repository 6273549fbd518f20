//! The records of convoys. One goes with the last of its jobs.

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Json, Millis};
use crate::{Id, Result, Store};

impl Store {
    /// Adds a convoy at the back of the line, with the most jobs that it may run `at_once`.
    pub fn add_convoy(&self, id: &Id, launch: &impl Serialize, at_once: Option<u32>) -> Result<()> {
        let sql = "INSERT INTO convoys SELECT ?, ?, ?, NULL, ifnull(max(turn), 0) + 1 FROM convoys";
        self.write(sql, params![id, Json(launch), at_once]).map(drop)
    }

    /// Notes that `job` has just found the fence to work.
    pub fn note_fenced(&self, job: &Id) -> Result<()> {
        let sql =
            "UPDATE convoys SET fenced_at = ? WHERE id = (SELECT convoy FROM jobs WHERE id = ?)";
        self.write(sql, params![Millis::now(), job]).map(drop)
    }

    /// When a job of the same convoy as `job` last found the fence to work.
    pub fn last_fenced(&self, job: &Id) -> Result<Option<Timestamp>> {
        let sql = "SELECT fenced_at FROM convoys JOIN jobs ON convoy = convoys.id
                   WHERE jobs.id = ? AND fenced_at IS NOT NULL";
        Ok(self.read(sql, [job], |row| Ok(row.get::<_, Millis>(0)?.0))?.pop())
    }

    /// What the convoy `id` was launched with, if that is on record.
    pub fn launch<T: DeserializeOwned>(&self, id: &Id) -> Result<Option<T>> {
        let sql = "SELECT launch FROM convoys WHERE id = ? AND launch IS NOT NULL";
        Ok(self.read(sql, [id], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }
}
