//! Jobs that run on another machine, and the requests that other machines have sent to this one.
//!
//! A remote job is `queued` until the host sync takes it, and then `running` until its result is
//! back. Meanwhile front ends show the status that the host last reported.

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Json, Millis, Word};
use crate::{Id, Result, Store, Verdict};

/// An unfinished job on another machine.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RemoteJobRow {
    pub id: Id,
    /// The host sync has not taken it yet.
    pub is_new: bool,
    pub is_unknown: bool,
    pub stopping: bool,
    pub has_message: bool,
}

impl Store {
    pub fn set_host(&self, job: &Id, host: &str) -> Result<()> {
        self.write("UPDATE jobs SET host = ? WHERE id = ?", params![host, job]).map(drop)
    }

    /// The hosts that have an unfinished job.
    pub fn busy_hosts(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT host FROM jobs WHERE ended_at IS NULL AND host IS NOT NULL";
        self.read(sql, [], |row| row.get(0))
    }

    /// The unfinished jobs on `host`, oldest first.
    pub fn remote_jobs(&self, host: &str) -> Result<Vec<RemoteJobRow>> {
        let sql = "SELECT id, status = 'queued', host_status IS 'unknown', stopping,
                          id IN (SELECT job FROM messages)
                   FROM jobs WHERE ended_at IS NULL AND host = ? ORDER BY rowid";
        self.read(sql, [host], |row| {
            Ok(RemoteJobRow {
                id: row.get::<_, Word<_>>(0)?.0,
                is_new: row.get(1)?,
                is_unknown: row.get(2)?,
                stopping: row.get(3)?,
                has_message: row.get(4)?,
            })
        })
    }

    /// Moves the end time of a job back to when it ended on its host, which may be much earlier.
    pub fn backdate_end(&self, job: &Id, ended_at: Timestamp) -> Result<()> {
        let sql = "UPDATE jobs SET ended_at = min(ended_at, ?) WHERE id = ?";
        self.write(sql, params![Millis(ended_at), job]).map(drop)
    }

    /// The host sync's saved progress for a job.
    pub fn progress<T: DeserializeOwned>(&self, job: &Id) -> Result<Option<T>> {
        let sql = "SELECT progress FROM jobs WHERE id = ? AND progress IS NOT NULL";
        Ok(self.read(sql, [job], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }

    pub fn set_progress(&self, job: &Id, progress: &impl Serialize) -> Result<()> {
        let sql = "UPDATE jobs SET progress = ? WHERE id = ?";
        self.write(sql, params![Json(progress), job]).map(drop)
    }

    /// Records the host's verdict on a request, which may have timed out there before the answer
    /// arrived.
    pub fn set_host_verdict(
        &self,
        approval: &Id,
        verdict: Verdict,
        reason: Option<&str>,
    ) -> Result<()> {
        let sql = "UPDATE approvals SET verdict = ?1, reason = ?2, settled_at = ?3
                   WHERE id = ?4 AND verdict IS NOT ?1";
        self.write(sql, params![verdict.as_str(), reason, Millis::now(), approval]).map(drop)
    }

    /// Adds a convoy from another machine, unless an earlier job has added it.
    pub fn join_convoy(&self, id: &Id, at_once: Option<u32>) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO convoys (id, at_once, turn)
                   SELECT ?, ?, ifnull(max(turn), 0) + 1 FROM convoys";
        self.write(sql, params![id, at_once]).map(drop)
    }

    /// Records that the request `token` for `job` was carried out. Returns whether it is new.
    pub fn add_request(&self, job: &Id, token: &Id) -> Result<bool> {
        self.write("INSERT OR IGNORE INTO requests VALUES (?, ?)", [job, token])
    }

    pub fn has_request(&self, job: &Id, token: &Id) -> Result<bool> {
        let sql = "SELECT 1 FROM requests WHERE job = ? AND token = ?";
        Ok(!self.read(sql, params![job, token], |_| Ok(()))?.is_empty())
    }
}
