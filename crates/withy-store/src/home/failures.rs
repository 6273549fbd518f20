//! The last failure of each background task, kept until that task succeeds again.

use jiff::Timestamp;
use rusqlite::params;

use crate::column::Millis;
use crate::{Result, Store};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Failure {
    /// The task that failed, such as a chore.
    pub subject: String,
    pub message: String,
    pub at: Timestamp,
}

impl Store {
    /// Records the failure of `subject`, or with no `message`, that it succeeded.
    pub fn set_failure(&self, subject: &str, message: Option<&str>) -> Result<()> {
        if let Some(message) = message {
            let sql = "REPLACE INTO failures VALUES (?, ?, ?)";
            self.write(sql, params![subject, message, Millis::now()])?;
        } else if self.failures()?.iter().any(|failure| failure.subject == subject) {
            self.write("DELETE FROM failures WHERE subject = ?", [subject])?;
        }
        Ok(())
    }

    /// All recorded failures, oldest first.
    pub fn failures(&self) -> Result<Vec<Failure>> {
        self.read("SELECT subject, message, at FROM failures ORDER BY at", [], |row| {
            Ok(Failure {
                subject: row.get(0)?,
                message: row.get(1)?,
                at: row.get::<_, Millis>(2)?.0,
            })
        })
    }
}
