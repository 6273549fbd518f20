//! Advice that is shown once per repository.

use std::path::Path;

use rusqlite::params;
use withy_os::raw::slashed;

use crate::{Result, Store};

impl Store {
    /// Records that the advice on `topic` is being shown. Returns whether this is the first time.
    pub fn record_advice(&self, repo: &Path, topic: &str) -> Result<bool> {
        self.write("INSERT OR IGNORE INTO advice VALUES (?, ?)", params![slashed(repo), topic])
    }
}
