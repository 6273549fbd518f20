//! The turns of jobs, with their times and usage.

use jiff::Timestamp;
use rusqlite::{Row, params};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::column::{Json, Millis, Word};
use crate::{Id, JobStatus, Result, Store};

/// One turn of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Turn")]
#[non_exhaustive]
pub struct TurnRecord<Usage> {
    /// Counts from 1.
    pub number: u32,
    pub agent: String,
    /// The conversation that it was part of.
    pub session: Option<String>,
    /// `running`, or how it ended.
    pub status: JobStatus,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// Its duration so far. For a lost turn, this ends at its last update.
    pub seconds: f64,
    /// None if nothing was reported.
    pub usage: Option<Usage>,
}

impl Store {
    /// Records that a job's next turn starts now.
    pub fn begin_turn(&self, job: &Id) -> Result<()> {
        self.mark_turn_lost(job)?;
        let sql = "INSERT INTO turns (job, number, agent, status, started_at, seconds)
                   SELECT id, (SELECT count(*) + 1 FROM turns WHERE job = ?1), agent, 'running', ?2, 0
                   FROM jobs WHERE id = ?1";
        self.write(sql, params![job, Millis::now()]).map(drop)
    }

    /// Updates the duration of a job's running turn, and its `usage` if one is given. Any `status`
    /// other than running ends the turn.
    pub fn update_turn(
        &self,
        job: &Id,
        status: JobStatus,
        usage: Option<&impl Serialize>,
    ) -> Result<()> {
        let sql = "UPDATE turns SET status = ?2, usage = ifnull(?3, usage),
                                    seconds = max(?4 - started_at, 0) / 1000.0,
                                    session = (SELECT session FROM jobs WHERE id = ?1)
                   WHERE job = ?1 AND status = 'running'";
        self.write(sql, params![job, status.as_str(), usage.map(Json), Millis::now()]).map(drop)
    }

    /// Marks a turn as lost if its runner left it running.
    pub fn mark_turn_lost(&self, job: &Id) -> Result<()> {
        let sql = "UPDATE turns SET status = 'lost' WHERE job = ? AND status = 'running'";
        self.write(sql, [job]).map(drop)
    }

    /// Records a turn as the job's host reports it. Its start time is never updated.
    pub fn copy_turn(&self, job: &Id, turn: &TurnRecord<impl Serialize>) -> Result<()> {
        let TurnRecord { number, agent, session, status, started_at, seconds, usage } = turn;
        let sql = "INSERT INTO turns VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                   ON CONFLICT DO UPDATE SET session = ?4, status = ?5, seconds = ?7, usage = ?8";
        let status = status.as_str();
        let start = Millis(*started_at);
        let usage = usage.as_ref().map(Json);
        self.write(sql, params![job, number, agent, session, status, start, seconds, usage])
            .map(drop)
    }

    /// The number of the latest turn of `job`, or 0 before its first.
    pub fn last_turn(&self, job: &Id) -> Result<u32> {
        let sql = "SELECT ifnull(max(number), 0) FROM turns WHERE job = ?";
        Ok(self.read(sql, [job], |row| row.get(0))?.pop().unwrap_or_default())
    }

    /// The turns of `job`, oldest first.
    pub fn turns<U: DeserializeOwned>(&self, job: &Id) -> Result<Vec<TurnRecord<U>>> {
        self.read("SELECT * FROM turns WHERE job = ? ORDER BY number", [job], turn)
    }

    pub fn turns_of_convoy<U: DeserializeOwned>(&self, convoy: &Id) -> Result<Vec<TurnRecord<U>>> {
        let sql = "SELECT turns.* FROM jobs JOIN turns ON job = id WHERE convoy = ?";
        self.read(sql, [convoy], turn)
    }
}

fn turn<U: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<TurnRecord<U>> {
    Ok(TurnRecord {
        number: row.get("number")?,
        agent: row.get("agent")?,
        session: row.get("session")?,
        status: row.get::<_, Word<_>>("status")?.0,
        started_at: row.get::<_, Millis>("started_at")?.0,
        seconds: row.get("seconds")?,
        usage: row.get::<_, Option<Json<_>>>("usage")?.map(|json| json.0),
    })
}
