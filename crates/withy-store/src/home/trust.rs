//! The scripts that the user lets each repository run.

use std::path::Path;

use rusqlite::params;
use withy_os::raw::slashed;

use crate::{Result, Store};

impl Store {
    pub fn add_trust(&self, repo: &Path, digest: &str, script: &[u8]) -> Result<()> {
        self.write("REPLACE INTO trust VALUES (?, ?, ?)", params![slashed(repo), digest, script])
            .map(drop)
    }

    pub fn trusted_script(&self, repo: &Path, digest: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT script FROM trust WHERE repo = ? AND digest = ?";
        Ok(self.read(sql, params![slashed(repo), digest], |row| row.get(0))?.pop())
    }

    /// Removes the trust in all scripts of `repo`. Returns whether there was any.
    pub fn remove_trust(&self, repo: &Path) -> Result<bool> {
        self.write("DELETE FROM trust WHERE repo = ?", [slashed(repo)])
    }
}
