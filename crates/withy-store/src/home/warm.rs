//! The repositories for which spares are kept.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::params;
use withy_git::Repository;
use withy_os::raw::slashed;

use crate::column::{Blob, Millis};
use crate::{Result, Store};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WarmRecord {
    pub repository: Repository,
    /// The umask of the process that created its last tree.
    pub umask: u32,
    /// Its spares may be used up or outdated.
    pub is_due: bool,
    pub used_at: Timestamp,
}

impl Store {
    /// Records that `repository` needs spares now.
    pub fn keep_warm(&self, repository: &Repository, umask: u32) -> Result<()> {
        let (repo, source) = (slashed(&repository.common_dir), slashed(repository.root()));
        self.write(
            "REPLACE INTO warm VALUES (?, ?, ?, 1, ?)",
            params![repo, source, umask, Millis::now()],
        )
        .map(drop)
    }

    pub fn warm_repositories(&self) -> Result<Vec<WarmRecord>> {
        self.read("SELECT repo, source, umask, is_due, used_at FROM warm", [], |row| {
            let (common_dir, source) = (row.get::<_, Blob>(0)?.0, row.get::<_, Blob>(1)?.0);
            let work_tree = Some(source).filter(|source| *source != common_dir);
            Ok(WarmRecord {
                repository: Repository { common_dir, work_tree },
                umask: row.get(2)?,
                is_due: row.get(3)?,
                used_at: row.get::<_, Millis>(4)?.0,
            })
        })
    }

    /// Records that a refill of the spares of `repo` has started.
    pub fn begin_refill(&self, repo: &Path) -> Result<()> {
        self.write("UPDATE warm SET is_due = 0 WHERE repo = ?", [slashed(repo)]).map(drop)
    }

    pub fn remove_warm_repository(&self, repo: &Path) -> Result<()> {
        self.write("DELETE FROM warm WHERE repo = ?", [slashed(repo)]).map(drop)
    }
}
