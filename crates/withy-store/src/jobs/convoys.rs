//! The records of convoys. A convoy is deleted with its last job.

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Json, Millis};
use crate::{Id, Result, Store};

impl Store {
    /// Adds a convoy at the back of the queue. `at_once` limits how many of its jobs run at a time.
    pub fn add_convoy(&self, id: &Id, launch: &impl Serialize, at_once: Option<u32>) -> Result<()> {
        let sql = "INSERT INTO convoys SELECT ?, ?, ?, NULL, ifnull(max(turn), 0) + 1 FROM convoys";
        self.write(sql, params![id, Json(launch), at_once]).map(drop)
    }

    /// Records that `job` has just probed the fence successfully.
    pub fn record_fence_probe(&self, job: &Id) -> Result<()> {
        let sql =
            "UPDATE convoys SET fenced_at = ? WHERE id = (SELECT convoy FROM jobs WHERE id = ?)";
        self.write(sql, params![Millis::now(), job]).map(drop)
    }

    /// When a job in the convoy of `job` last probed the fence successfully.
    pub fn last_fence_probe(&self, job: &Id) -> Result<Option<Timestamp>> {
        let sql = "SELECT fenced_at FROM convoys JOIN jobs ON convoy = convoys.id
                   WHERE jobs.id = ? AND fenced_at IS NOT NULL";
        Ok(self.read(sql, [job], |row| Ok(row.get::<_, Millis>(0)?.0))?.pop())
    }

    /// The launch settings of the convoy `id`, if they were saved.
    pub fn launch<T: DeserializeOwned>(&self, id: &Id) -> Result<Option<T>> {
        let sql = "SELECT launch FROM convoys WHERE id = ? AND launch IS NOT NULL";
        Ok(self.read(sql, [id], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }
}
