//! The columns that say where a job is in its life, and the only statement that updates its status.
//!
//! Which changes are legal is decided by the caller, in `withy-jobs`.

use jiff::Timestamp;
use rusqlite::params;
use withy_os::Mark;

use crate::column::{Json, Millis, Word};
use crate::{Id, JobStatus, Result, Store};

/// The part of a [`JobRecord`](crate::JobRecord) that transitions read and write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobState {
    pub status: JobStatus,
    /// Whether it runs on another machine. Updates do not change this.
    pub is_remote: bool,
    pub host_status: Option<JobStatus>,
    pub host_error: Option<String>,
    pub stopping: bool,
    pub has_environment: bool,
    pub mark: Option<Mark>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl Store {
    pub fn job_state(&self, id: &Id) -> Result<Option<JobState>> {
        let sql = "SELECT status, host IS NOT NULL, host_status, host_trouble, stopping,
                          has_environment, mark, started_at, ended_at
                   FROM jobs WHERE id = ?";
        let mut states = self.read(sql, [id], |row| {
            Ok(JobState {
                status: row.get::<_, Word<_>>(0)?.0,
                is_remote: row.get(1)?,
                host_status: row.get::<_, Option<Word<_>>>(2)?.map(|word| word.0),
                host_error: row.get(3)?,
                stopping: row.get(4)?,
                has_environment: row.get(5)?,
                mark: row.get::<_, Option<Json<_>>>(6)?.map(|json| json.0),
                started_at: row.get::<_, Option<Millis>>(7)?.map(|time| time.0),
                ended_at: row.get::<_, Option<Millis>>(8)?.map(|time| time.0),
            })
        })?;
        Ok(states.pop())
    }

    /// Replaces the state of a job with what `next` makes of it, under the write lock. If `next`
    /// refuses, or returns the same state, nothing is written. It gets `None` if there is no job.
    pub fn update_job_state<Refusal>(
        &self,
        id: &Id,
        next: impl FnOnce(Option<JobState>) -> Result<JobState, Refusal>,
    ) -> Result<Result<(), Refusal>> {
        self.batch(|| {
            let old = self.job_state(id)?;
            let new = match next(old.clone()) {
                Ok(new) if old.as_ref() != Some(&new) => new,
                unchanged => return Ok(unchanged.map(drop)),
            };
            self.write(
                "UPDATE jobs SET status = ?, host_status = ?, host_trouble = ?, stopping = ?,
                                 has_environment = ?, mark = ?, started_at = ?, ended_at = ?
                 WHERE id = ?",
                params![
                    new.status.as_str(),
                    new.host_status.map(JobStatus::as_str),
                    new.host_error,
                    new.stopping,
                    new.has_environment,
                    new.mark.map(Json),
                    new.started_at.map(Millis),
                    new.ended_at.map(Millis),
                    id,
                ],
            )?;
            Ok(Ok(()))
        })
    }
}
