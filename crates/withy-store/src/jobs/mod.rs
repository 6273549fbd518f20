//! The records of jobs. A job has the id of its tree.

pub(crate) mod approvals;
mod commit_messages;
pub(crate) mod convoys;
mod messages;
pub(crate) mod queue;
pub(crate) mod remote;
pub(crate) mod state;
pub(crate) mod turns;

use jiff::Timestamp;
use rusqlite::params;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use withy_os::Mark;

use crate::column::{Json, Millis, Word};
use crate::{Id, Result, Store};

/// The stored record of a job, with its settings (`Spec`) and its result (`Report`).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct JobRecord<Spec, Report> {
    pub id: Id,
    pub convoy: Id,
    /// The job that started it.
    pub parent: Option<Id>,
    pub spec: Spec,
    pub status: JobStatus,
    /// The status that its host last reported, for an unfinished remote job.
    pub host_status: Option<JobStatus>,
    /// Why the host's status is unknown.
    pub host_error: Option<String>,
    /// A stop has been requested.
    pub stopping: bool,
    /// The last keeper was given the environment to start it with.
    pub has_environment: bool,
    /// Identifies its runner, and every process that the runner started.
    pub mark: Option<Mark>,
    /// The agent's own id for the conversation.
    pub session: Option<String>,
    /// What the agent has written to describe its work so far.
    pub commit_message: Option<String>,
    pub report: Option<Report>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

/// A job to put into the queue.
#[derive(Debug)]
pub struct NewJob<'a, Spec> {
    pub id: &'a Id,
    pub convoy: &'a Id,
    pub parent: Option<&'a Id>,
    pub agent: &'a str,
    pub is_direct: bool,
    pub spec: &'a Spec,
}

/// The status of a job.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobStatus {
    Queued,
    Preparing,
    Running,
    /// It is waiting for an approval.
    Waiting,
    /// It is on another machine, which cannot be reached.
    Unknown,
    Succeeded,
    Failed,
    Cancelled,
    /// Its runner died without recording a result.
    Lost,
}

impl JobStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Preparing => "preparing",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Unknown => "unknown",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Lost => "lost",
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled | Self::Lost)
    }
}

impl Store {
    pub fn add_job(&self, job: &NewJob<'_, impl Serialize>) -> Result<()> {
        let NewJob { id, convoy, parent, agent, is_direct, spec } = job;
        let sql = "INSERT INTO jobs (id, convoy, parent, agent, is_direct, spec, status)
                   VALUES (?, ?, ?, ?, ?, ?, 'queued')";
        self.write(sql, params![id, convoy, parent, agent, is_direct, Json(spec)]).map(drop)
    }

    pub fn job<S: DeserializeOwned, R: DeserializeOwned>(
        &self,
        id: &Id,
    ) -> Result<Option<JobRecord<S, R>>> {
        let sql = "SELECT *, (SELECT text FROM commit_messages WHERE job = ?1
                              ORDER BY rowid DESC LIMIT 1) AS commit_message
                   FROM jobs WHERE id = ?1";
        let mut jobs = self.read(sql, [id], |row| {
            Ok(JobRecord {
                id: id.clone(),
                convoy: row.get::<_, Word<_>>("convoy")?.0,
                parent: row.get::<_, Option<Word<_>>>("parent")?.map(|word| word.0),
                spec: row.get::<_, Json<_>>("spec")?.0,
                status: row.get::<_, Word<_>>("status")?.0,
                host_status: row.get::<_, Option<Word<_>>>("host_status")?.map(|word| word.0),
                host_error: row.get("host_trouble")?,
                stopping: row.get("stopping")?,
                has_environment: row.get("has_environment")?,
                mark: row.get::<_, Option<Json<_>>>("mark")?.map(|json| json.0),
                session: row.get("session")?,
                commit_message: row.get("commit_message")?,
                report: row.get::<_, Option<Json<_>>>("report")?.map(|json| json.0),
                started_at: row.get::<_, Option<Millis>>("started_at")?.map(|time| time.0),
                ended_at: row.get::<_, Option<Millis>>("ended_at")?.map(|time| time.0),
            })
        })?;
        Ok(jobs.pop())
    }

    pub fn unfinished_jobs(&self) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM jobs WHERE ended_at IS NULL";
        self.read(sql, [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }

    /// The unfinished jobs that are not just waiting in the queue.
    pub fn active_jobs(&self) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM jobs WHERE ended_at IS NULL AND (status != 'queued' OR stopping)";
        self.read(sql, [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }

    pub fn set_spec(&self, id: &Id, spec: &impl Serialize) -> Result<()> {
        self.write("UPDATE jobs SET spec = ? WHERE id = ?", params![Json(spec), id]).map(drop)
    }

    /// Saves the report of a job, which is partial unless the job has ended.
    pub fn set_report(&self, id: &Id, report: &impl Serialize) -> Result<()> {
        self.write("UPDATE jobs SET report = ? WHERE id = ?", params![Json(report), id]).map(drop)
    }

    pub fn clear_report(&self, id: &Id) -> Result<()> {
        self.write("UPDATE jobs SET report = NULL WHERE id = ?", [id]).map(drop)
    }

    /// How many of the jobs that `parent` started are unfinished.
    pub fn unfinished_children(&self, parent: &Id) -> Result<u32> {
        let sql = "SELECT count(*) FROM jobs WHERE ended_at IS NULL AND parent = ?";
        Ok(self.read(sql, [parent], |row| row.get(0))?.pop().unwrap_or_default())
    }

    pub fn set_mark(&self, id: &Id, mark: &Mark) -> Result<()> {
        self.write("UPDATE jobs SET mark = ? WHERE id = ?", params![Json(mark), id]).map(drop)
    }

    pub fn set_session(&self, id: &Id, session: &str) -> Result<()> {
        self.write("UPDATE jobs SET session = ? WHERE id = ?", params![session, id]).map(drop)
    }
}
