//! Refreshing the stat data of an index after all its files have been rewritten.

use crate::index::REFRESH;
use crate::{Git, Result};

impl Git {
    /// Refreshes the stat data and nothing else: a file outside the sparse cone keeps its flag, and
    /// an edit that git would have seen before stays visible.
    pub fn refresh_restored_index(&self) -> Result<()> {
        // Git flags an edit made in the second in which the index was written only if the stat data
        // hide it. They do for a user with these settings, so the first pass uses them too.
        for settings in ["-c core.checkStat=minimal -c core.trustctime=false ", ""] {
            self.call(&format!("{settings}-c sparse.expectFilesOutsideOfPatterns=true {REFRESH}"))
                .ask()?;
        }
        Ok(())
    }
}
