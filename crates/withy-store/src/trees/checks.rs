//! The last check of each tree.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use withy_os::Mark;

use crate::column::{Json, Word};
use crate::{Id, Result, Store};

/// The stored record of a check.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CheckRecord<Run> {
    pub run: Run,
    pub has_ended: bool,
    /// A stop has been requested.
    pub stopping: bool,
    /// Identifies the check's processes, unless they belong to a job.
    pub mark: Option<Mark>,
}

impl Store {
    /// Records a running check, replacing the tree's last one.
    pub fn begin_check(&self, tree: &Id, run: &impl Serialize) -> Result<()> {
        let sql = "REPLACE INTO checks (tree, run) VALUES (?, ?)";
        self.write(sql, params![tree, Json(run)]).map(drop)
    }

    pub fn check<Run: DeserializeOwned>(&self, tree: &Id) -> Result<Option<CheckRecord<Run>>> {
        let mut checks = self.read("SELECT * FROM checks WHERE tree = ?", [tree], |row| {
            Ok(CheckRecord {
                run: row.get::<_, Json<_>>("run")?.0,
                has_ended: row.get("ended")?,
                stopping: row.get("stopping")?,
                mark: row.get::<_, Option<Json<_>>>("mark")?.map(|json| json.0),
            })
        })?;
        Ok(checks.pop())
    }

    pub fn unfinished_checks(&self) -> Result<Vec<Id>> {
        let sql = "SELECT tree FROM checks WHERE NOT ended";
        self.read(sql, [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }

    pub fn set_check_mark(&self, tree: &Id, mark: &Mark) -> Result<()> {
        self.write("UPDATE checks SET mark = ? WHERE tree = ?", params![Json(mark), tree]).map(drop)
    }

    /// Asks the tree's check to stop. Returns whether one is running.
    pub fn request_check_stop(&self, tree: &Id) -> Result<bool> {
        self.write("UPDATE checks SET stopping = 1 WHERE tree = ? AND NOT ended", [tree])
    }

    /// Records the end of a check, unless it has already ended.
    pub fn end_check(&self, tree: &Id, run: &impl Serialize) -> Result<()> {
        let sql = "UPDATE checks SET run = ?, ended = 1 WHERE tree = ? AND NOT ended";
        self.write(sql, params![Json(run), tree]).map(drop)
    }
}
