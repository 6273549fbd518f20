//! Named sets of repositories.

use std::path::Path;

use rusqlite::params;
use withy_git::Repository;
use withy_os::raw::slashed;

use crate::column::{Blob, Word};
use crate::{Name, Result, Store};

impl Store {
    pub fn add_member(&self, group: &Name, repository: &Repository) -> Result<()> {
        let (repo, source) = (slashed(&repository.common_dir), slashed(repository.root()));
        self.write("REPLACE INTO members VALUES (?, ?, ?)", params![group, repo, source]).map(drop)
    }

    pub fn remove_member(&self, group: &str, repo: &Path) -> Result<()> {
        let sql = "DELETE FROM members WHERE name = ? AND repo = ?";
        self.write(sql, params![group, slashed(repo)]).map(drop)
    }

    /// The repositories of a group, in the order of their paths.
    pub fn members(&self, group: &str) -> Result<Vec<Repository>> {
        self.read(
            "SELECT repo, source FROM members WHERE name = ? ORDER BY source",
            [group],
            |row| {
                let (common_dir, source) = (row.get::<_, Blob>(0)?.0, row.get::<_, Blob>(1)?.0);
                let work_tree = Some(source).filter(|source| *source != common_dir);
                Ok(Repository { common_dir, work_tree })
            },
        )
    }

    pub fn group_names(&self) -> Result<Vec<Name>> {
        let sql = "SELECT DISTINCT name FROM members ORDER BY name";
        self.read(sql, [], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }
}
