//! The records of `land`: each tree's last result, and the content that has passed a check.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;
use withy_git::Oid;
use withy_os::raw::slashed;

use crate::column::{Json, Millis, Word};
use crate::{Id, Result, Store, TreeRecord};

/// After this long, tools and dependencies may have changed enough to matter.
const PASS_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Nobody means to undo an older one.
const LAND_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

/// A tree's part in the last run of `land` that named it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LandRecord<T> {
    pub land: Id,
    pub result: T,
    pub ended_at: Option<Timestamp>,
}

impl Store {
    /// Records that a tree waits in the run `land`, replacing its last result.
    pub fn begin_land(&self, tree: &Id, land: &Id, result: &impl Serialize) -> Result<()> {
        let sql = "REPLACE INTO land_results (tree, land, result) VALUES (?, ?, ?)";
        self.write(sql, params![tree, land, Json(result)]).map(drop)
    }

    /// Records how a tree has fared, unless that is on record, or it waits in another run.
    pub fn end_land(&self, tree: &Id, land: &Id, result: &impl Serialize) -> Result<()> {
        let sql = "UPDATE land_results
                   SET result = ?1, ended_at = ?2, land = ?4, stopping = stopping AND land = ?4
                   WHERE tree = ?3 AND (land = ?4) = (ended_at IS NULL)";
        self.write(sql, params![Json(result), Millis::now(), tree, land]).map(drop)
    }

    pub fn land_record<T: DeserializeOwned>(&self, tree: &Id) -> Result<Option<LandRecord<T>>> {
        let mut records =
            self.read("SELECT * FROM land_results WHERE tree = ?", [tree], |row| {
                Ok(LandRecord {
                    land: row.get::<_, Word<_>>("land")?.0,
                    result: row.get::<_, Json<_>>("result")?.0,
                    ended_at: row.get::<_, Option<Millis>>("ended_at")?.map(|time| time.0),
                })
            })?;
        Ok(records.pop())
    }

    pub fn remove_land_record(&self, tree: &Id) -> Result<()> {
        self.write("DELETE FROM land_results WHERE tree = ?", [tree]).map(drop)
    }

    /// The trees that wait in some run.
    pub fn trees_in_land(&self) -> Result<Vec<Id>> {
        let sql = "SELECT tree FROM land_results WHERE ended_at IS NULL";
        self.read(sql, [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }

    /// Asks the run in which `tree` waits to stop.
    pub fn request_land_stop(&self, tree: &Id) -> Result<bool> {
        self.write(
            "UPDATE land_results SET stopping = 1 WHERE tree = ? AND ended_at IS NULL",
            [tree],
        )
    }

    pub fn is_land_stopping(&self, land: &Id) -> Result<bool> {
        let sql = "SELECT 1 FROM land_results WHERE land = ? AND stopping";
        Ok(!self.read(sql, [land], |_| Ok(()))?.is_empty())
    }

    /// Leaves the plan of a run for the background process that carries it out.
    pub fn add_land_plan(&self, land: &Id, plan: &impl Serialize) -> Result<()> {
        self.write("INSERT INTO land_plans VALUES (?, ?)", params![land, Json(plan)]).map(drop)
    }

    pub fn take_land_plan<T: DeserializeOwned>(&self, land: &Id) -> Result<Option<T>> {
        let sql = "SELECT plan FROM land_plans WHERE land = ?";
        let plan = self.read(sql, [land], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.pop();
        self.write("DELETE FROM land_plans WHERE land = ?", [land]).map(|_| plan)
    }

    /// Records that `tree` has landed on the ref `branch` in the run `land`. `by_job` is the tree of
    /// the job that has run it.
    pub fn add_to_land(
        &self,
        land: &Id,
        tree: &TreeRecord,
        branch: &str,
        by_job: Option<&Path>,
    ) -> Result<()> {
        let oldest = Millis(Timestamp::now() - LAND_LIFETIME);
        self.write("DELETE FROM land_moves WHERE moved_at < ?", [oldest])?;
        let values =
            params![land, tree.id, slashed(&tree.repo), branch, by_job.map(slashed), Millis::now()];
        self.write("INSERT INTO land_moves VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn remove_from_land(&self, land: &Id, tree: &Id) -> Result<()> {
        self.write("DELETE FROM land_moves WHERE land = ? AND member = ?", [land, tree]).map(drop)
    }

    /// The last run that has not been undone, of the user or of the job in the tree `by_job`. It
    /// must have reached `repo`, and landed `tree`, if those are given.
    pub fn last_land(
        &self,
        by_job: Option<&Path>,
        repo: Option<&Path>,
        tree: Option<&Id>,
    ) -> Result<Option<Id>> {
        let sql = "SELECT land FROM land_moves
                   WHERE by_job IS ? AND repo = ifnull(?, repo) AND member = ifnull(?, member)
                   ORDER BY rowid DESC LIMIT 1";
        let values = params![by_job.map(slashed), repo.map(slashed), tree];
        Ok(self.read(sql, values, |row| Ok(row.get::<_, Word<_>>(0)?.0))?.pop())
    }

    /// The trees that have landed in a run, each with the full name of its branch. The last comes
    /// first.
    pub fn landed_in(&self, land: &Id) -> Result<Vec<(Id, String)>> {
        let sql = "SELECT member, branch FROM land_moves WHERE land = ? ORDER BY rowid DESC";
        self.read(sql, [land], |row| Ok((row.get::<_, Word<_>>(0)?.0, row.get(1)?)))
    }

    /// When the first tree of a run landed.
    pub fn start_of_land(&self, land: &Id) -> Result<Option<Timestamp>> {
        let sql = "SELECT moved_at FROM land_moves WHERE land = ? ORDER BY rowid LIMIT 1";
        Ok(self.read(sql, [land], |row| Ok(row.get::<_, Millis>(0)?.0))?.pop())
    }

    /// Records that the git tree `files` has passed `check`, and drops the passes that are too old.
    pub fn add_pass(
        &self,
        repo: &Path,
        files: &Oid,
        check: &impl Serialize,
        at: Timestamp,
    ) -> Result<()> {
        self.write("DELETE FROM passes WHERE passed_at < ?", [oldest_pass()])?;
        let values = params![slashed(repo), files.as_str(), Json(check), Millis(at)];
        let sql = "INSERT INTO passes VALUES (?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET passed_at = max(passed_at, excluded.passed_at)";
        self.write(sql, values).map(drop)
    }

    pub fn has_passed(&self, repo: &Path, files: &Oid, check: &impl Serialize) -> Result<bool> {
        let sql =
            "SELECT 1 FROM passes WHERE repo = ? AND files = ? AND command = ? AND passed_at >= ?";
        let values = params![slashed(repo), files.as_str(), Json(check), oldest_pass()];
        Ok(!self.read(sql, values, |_| Ok(()))?.is_empty())
    }
}

fn oldest_pass() -> Millis {
    Millis(Timestamp::now() - PASS_LIFETIME)
}
