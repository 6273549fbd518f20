//! Changes that only `doctor` makes.

use std::path::Path;

use rusqlite::params;
use withy_git::Oid;
use withy_os::raw::slashed;

use crate::{Id, Result, Store, TreeRecord};

impl Store {
    /// Moves the settings of the repository of `was` to the repository of `now`.
    pub fn move_repository(&self, was: &TreeRecord, now: &TreeRecord) -> Result<()> {
        let update = |table: &str, column: &str, from: &Path, to: &Path| {
            let sql = format!("UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?");
            self.write(&sql, params![slashed(to), slashed(from)])
        };
        for table in ["trust", "remembered", "advice", "members"] {
            update(table, "repo", &was.repo, &now.repo)?;
        }
        update("members", "source", &was.source, &now.source)?;
        self.remove_warm_repository(&was.repo)
    }

    /// Replaces a base that the repository has lost. If the old base carried the user's uncommitted
    /// changes, they become the tree's own, so the tree is held to keep cleanups from publishing
    /// them.
    pub fn replace_base(&self, tree: &Id, base: &Oid) -> Result<()> {
        let sql = "UPDATE trees SET base = ?, held = held OR carried, carried = 0 WHERE id = ?";
        self.write(sql, params![base.as_str(), tree])?;
        self.write("DELETE FROM merges WHERE tree = ?", [tree])?;
        self.write("DELETE FROM resolved WHERE tree = ?", [tree]).map(drop)
    }

    /// Forgets the mark of an ended job, so that its processes are not looked for again.
    pub fn clear_mark(&self, job: &Id) -> Result<()> {
        let sql = "UPDATE jobs SET mark = NULL WHERE id = ? AND ended_at IS NOT NULL";
        self.write(sql, [job]).map(drop)
    }
}
