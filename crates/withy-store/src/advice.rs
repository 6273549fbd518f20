//! Advice that is given once for each repository.

use std::path::Path;

use rusqlite::params;
use withy_os::raw::slashed;

use crate::{Result, Store};

impl Store {
    /// Notes that the advice on `topic` is being given. Says whether that is the first time.
    pub fn note_advice(&self, repo: &Path, topic: &str) -> Result<bool> {
        self.write("INSERT OR IGNORE INTO advice VALUES (?, ?)", params![slashed(repo), topic])
    }
}
