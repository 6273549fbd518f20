//! The commit messages that agents have written for their work. A job's last one counts.

use jiff::Timestamp;
use rusqlite::params;

use crate::{Id, Result, Store};

impl Store {
    pub fn set_commit_message(&self, job: &Id, text: &str) -> Result<()> {
        let sql = "INSERT INTO commit_messages VALUES (?, ?, ?)";
        self.write(sql, params![job, Timestamp::now().as_millisecond(), text]).map(drop)
    }

    /// Brings back the message that `job` had at the time `then`, or the lack of one. This can
    /// itself be rewound.
    pub fn rewind_commit_message(&self, job: &Id, then: Timestamp) -> Result<()> {
        let sql = "INSERT INTO commit_messages
                   SELECT id, ?2, (SELECT text FROM commit_messages WHERE job = ?1 AND at <= ?3
                                   ORDER BY rowid DESC LIMIT 1)
                   FROM jobs WHERE id = ?1";
        let now = Timestamp::now();
        self.write(sql, params![job, now.as_millisecond(), then.as_millisecond()]).map(drop)
    }
}
