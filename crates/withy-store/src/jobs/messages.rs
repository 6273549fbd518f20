//! Messages that are waiting to be delivered to jobs.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::Json;
use crate::{Id, Result, Store};

impl Store {
    pub fn add_message(&self, job: &Id, message: &impl Serialize) -> Result<()> {
        self.write("INSERT INTO messages VALUES (?, ?)", params![job, Json(message)]).map(drop)
    }

    /// Like [`Self::add_message`], but ahead of the waiting messages.
    pub fn add_first_message(&self, job: &Id, message: &impl Serialize) -> Result<()> {
        let sql = "INSERT INTO messages (rowid, job, message)
                   VALUES ((SELECT min(rowid) - 1 FROM messages), ?, ?)";
        self.write(sql, params![job, Json(message)]).map(drop)
    }

    /// The oldest message for `job`.
    pub fn next_message<T: DeserializeOwned>(&self, job: &Id) -> Result<Option<T>> {
        let sql = "SELECT message FROM messages WHERE job = ? ORDER BY rowid LIMIT 1";
        Ok(self.read(sql, [job], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop())
    }

    /// Whether `word` occurs in any job's spec or in a waiting message.
    pub fn is_mentioned(&self, word: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM jobs WHERE instr(spec, ?1)
                   UNION ALL SELECT 1 FROM messages WHERE instr(message, ?1) LIMIT 1";
        Ok(!self.read(sql, [word], |_| Ok(()))?.is_empty())
    }

    /// Deletes the message that [`Self::next_message`] returns.
    pub fn drop_next_message(&self, job: &Id) -> Result<()> {
        let sql =
            "DELETE FROM messages WHERE rowid = (SELECT min(rowid) FROM messages WHERE job = ?)";
        self.write(sql, [job]).map(drop)
    }
}
