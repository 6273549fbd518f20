//! The queue: the jobs that have a slot or wait for one, and the pauses for usage limits.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::params;

use crate::column::{Blob, Json, Millis, Word};
use crate::{Id, JobStatus, Result, Store, TreeState};

/// Whether a row of `pauses` holds a row of `jobs` back.
const COVERS: &str = "pauses.agent = jobs.agent
    AND (model = '*' OR model = ifnull(spec ->> '$.order.task.model', ''))";

/// The models of an agent that a pause is for.
#[derive(Debug, Clone, Copy)]
pub enum Models<'a> {
    All,
    /// The one of this name, or else the agent's default.
    One(Option<&'a str>),
}

/// A local job that is unfinished, or whose processes may have outlived it.
#[derive(Debug, Clone)]
pub struct QueueEntry {
    pub id: Id,
    pub convoy: Id,
    /// Its convoy's place in the queue.
    pub turn: i64,
    /// Its convoy's limit.
    pub at_once: Option<u32>,
    pub agent: String,
    pub parent: Option<Id>,
    pub status: JobStatus,
    /// The last keeper was given the environment to start it with.
    pub has_environment: bool,
    pub is_direct: bool,
    pub tree: TreeState,
    pub repo: PathBuf,
    pub source: PathBuf,
}

/// The status and times of a job, without its spec and report.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobSummary {
    pub id: Id,
    pub agent: String,
    pub status: JobStatus,
    pub has_environment: bool,
    pub is_remote: bool,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl Store {
    /// All jobs that have a slot or wait for one, oldest first.
    pub fn queue_entries(&self) -> Result<Vec<QueueEntry>> {
        let sql = "
            SELECT jobs.id, convoy, turn, at_once, agent, parent, status, has_environment,
                   is_direct, state, repo, source
            FROM jobs JOIN trees USING (id) JOIN convoys ON convoys.id = convoy
            WHERE (ended_at IS NULL AND host IS NULL) OR state = 'quarantined'
               OR (status = 'lost' AND state NOT IN ('ready', 'removed', 'closed'))
            ORDER BY jobs.rowid";
        self.read(sql, [], |row| {
            Ok(QueueEntry {
                id: row.get::<_, Word<_>>(0)?.0,
                convoy: row.get::<_, Word<_>>(1)?.0,
                turn: row.get(2)?,
                at_once: row.get(3)?,
                agent: row.get(4)?,
                parent: row.get::<_, Option<Word<_>>>(5)?.map(|word| word.0),
                status: row.get::<_, Word<_>>(6)?.0,
                has_environment: row.get(7)?,
                is_direct: row.get(8)?,
                tree: row.get::<_, Word<_>>(9)?.0,
                repo: row.get::<_, Blob>(10)?.0,
                source: row.get::<_, Blob>(11)?.0,
            })
        })
    }

    /// Whether a job is queued while the processes of another may have outlived it.
    pub fn may_wait_for_quarantine(&self) -> Result<bool> {
        let sql = "
            SELECT 1 WHERE EXISTS (SELECT 1 FROM jobs WHERE ended_at IS NULL AND status = 'queued')
            AND EXISTS (
                SELECT 1 FROM trees WHERE state = 'quarantined' UNION ALL
                SELECT 1 FROM jobs CROSS JOIN trees USING (id)
                WHERE status = 'lost' AND state IN ('pending', 'incomplete'))";
        Ok(!self.read(sql, [], |_| Ok(()))?.is_empty())
    }

    /// The summaries of `jobs`, oldest first.
    pub fn job_summaries(&self, jobs: &[Id]) -> Result<Vec<JobSummary>> {
        let sql = "SELECT id, agent, ifnull(host_status, status), has_environment, started_at,
                          ended_at, host IS NOT NULL
                   FROM jobs WHERE id IN (SELECT value FROM json_each(?)) ORDER BY rowid";
        self.read(sql, [Json(jobs)], |row| {
            Ok(JobSummary {
                id: row.get::<_, Word<_>>(0)?.0,
                agent: row.get(1)?,
                status: row.get::<_, Word<_>>(2)?.0,
                has_environment: row.get(3)?,
                is_remote: row.get(6)?,
                started_at: row.get::<_, Option<Millis>>(4)?.map(|time| time.0),
                ended_at: row.get::<_, Option<Millis>>(5)?.map(|time| time.0),
            })
        })
    }

    /// Records that the keeper holds the environment of each queued job in `jobs`.
    pub fn mark_environment_held(&self, jobs: &[Id]) -> Result<()> {
        let sql = "UPDATE jobs SET has_environment = 1
                   WHERE status = 'queued' AND id IN (SELECT value FROM json_each(?))";
        self.write(sql, [Json(jobs)]).map(drop)
    }

    /// Records that the keeper holds no environment.
    pub fn drop_environments(&self) -> Result<()> {
        let sql = "UPDATE jobs SET has_environment = 0 WHERE ended_at IS NULL AND has_environment";
        self.write(sql, []).map(drop)
    }

    /// Makes `convoy` the last to get a slot.
    pub fn move_convoy_to_back(&self, convoy: &Id) -> Result<()> {
        let sql = "UPDATE convoys SET turn = (SELECT max(turn) + 1 FROM convoys) WHERE id = ?";
        self.write(sql, [convoy]).map(drop)
    }

    /// Keeps the jobs of `agent` with those `models` in the queue until the time `until`.
    pub fn pause_agent(&self, agent: &str, models: Models<'_>, until: Timestamp) -> Result<()> {
        let model = match models {
            Models::All => "*",
            Models::One(name) => name.unwrap_or_default(),
        };
        let values = params![agent, model, Millis(until)];
        self.write("REPLACE INTO pauses VALUES (?, ?, ?)", values).map(drop)
    }

    /// When the next pause ends, if there is one now.
    pub fn next_pause_end(&self) -> Result<Option<Timestamp>> {
        let sql = "SELECT until FROM pauses WHERE until > ? ORDER BY until LIMIT 1";
        Ok(self.read(sql, [Millis::now()], |row| Ok(row.get::<_, Millis>(0)?.0))?.pop())
    }

    /// The queued jobs that are paused now, each with the end of its last pause.
    pub fn paused_jobs(&self) -> Result<HashMap<Id, Timestamp>> {
        let sql = format!(
            "SELECT id, max(until) FROM pauses CROSS JOIN jobs
             WHERE until > ? AND ended_at IS NULL AND status = 'queued' AND {COVERS} GROUP BY id"
        );
        let paused = self.read(&sql, [Millis::now()], |row| {
            Ok((row.get::<_, Word<_>>(0)?.0, row.get::<_, Millis>(1)?.0))
        })?;
        Ok(paused.into_iter().collect())
    }

    /// Ends the pauses that hold `job` back.
    pub fn end_pauses_of(&self, job: &Id) -> Result<()> {
        let sql = format!(
            "DELETE FROM pauses WHERE EXISTS (SELECT 1 FROM jobs WHERE id = ? AND {COVERS})"
        );
        self.write(&sql, [job]).map(drop)
    }
}
