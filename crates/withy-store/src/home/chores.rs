//! When each periodic chore last began.

use rusqlite::params;

use crate::column::Millis;
use crate::{Result, Store};

/// Work that is done in the background, at intervals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chore {
    Gc,
    Close,
}

impl Chore {
    /// The chore's stored name, and the milliseconds between two runs.
    fn schedule(self) -> (&'static str, i64) {
        match self {
            Self::Gc => ("gc", 60 * 60_000),
            Self::Close => ("close", 15 * 60_000),
        }
    }
}

/// Uses `abs`, so that a clock that was once set ahead does not stop a chore for good.
const IS_DUE: &str = "name = ?1 AND abs(?3 - began_at) >= ?2";

impl Store {
    pub fn is_due(&self, chore: Chore) -> Result<bool> {
        let (name, interval) = chore.schedule();
        let sql = format!("SELECT 1 FROM chores WHERE {IS_DUE}");
        Ok(!self.read(&sql, params![name, interval, Millis::now()], |_| Ok(()))?.is_empty())
    }

    /// Claims a chore if it is due. Only one process succeeds.
    pub fn claim_chore(&self, chore: Chore) -> Result<bool> {
        let (name, interval) = chore.schedule();
        let sql = format!("UPDATE chores SET began_at = ?3 WHERE {IS_DUE}");
        self.write(&sql, params![name, interval, Millis::now()])
    }
}
