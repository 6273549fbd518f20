//! The records of convoys. A convoy is deleted with its last job.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Json, Millis};
use crate::{Id, Result, Store};

/// A successful probe is reused for this long, since it costs a tenth of a short job.
const PROBE_VALID_FOR_MILLIS: i64 = 5000;

/// A test of the system, whose success a convoy's jobs share.
#[derive(Debug, Clone, Copy)]
pub enum Probe {
    Fence,
    /// A sandbox inside the fence.
    Nesting,
}

impl Probe {
    fn column(self) -> &'static str {
        match self {
            Self::Fence => "fenced_at",
            Self::Nesting => "nested_at",
        }
    }
}

impl Store {
    /// Adds a convoy at the back of the queue. `at_once` limits how many of its jobs run at a time.
    pub fn add_convoy(&self, id: &Id, launch: &impl Serialize, at_once: Option<u32>) -> Result<()> {
        let sql = "INSERT INTO convoys
                   SELECT ?, ?, ?, NULL, ifnull(max(turn), 0) + 1, NULL FROM convoys";
        self.write(sql, params![id, Json(launch), at_once]).map(drop)
    }

    /// Records that `probe` has just succeeded for `job`.
    pub fn record_probe(&self, job: &Id, probe: Probe) -> Result<()> {
        let sql = format!(
            "UPDATE convoys SET {} = ? WHERE id = (SELECT convoy FROM jobs WHERE id = ?)",
            probe.column()
        );
        self.write(&sql, params![Millis::now(), job]).map(drop)
    }

    /// Whether `probe` has recently succeeded for a job in the convoy of `job`.
    pub fn was_probed(&self, job: &Id, probe: Probe) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM convoys JOIN jobs ON convoy = convoys.id
             WHERE jobs.id = ? AND abs(? - {}) < ?",
            probe.column()
        );
        let values = params![job, Millis::now(), PROBE_VALID_FOR_MILLIS];
        Ok(!self.read(&sql, values, |_| Ok(()))?.is_empty())
    }

    /// The launch settings of the convoy `id`, if they were saved.
    pub fn launch<T: DeserializeOwned>(&self, id: &Id) -> Result<Option<T>> {
        let sql = "SELECT launch FROM convoys WHERE id = ? AND launch IS NOT NULL";
        Ok(self.read(sql, [id], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }
}
