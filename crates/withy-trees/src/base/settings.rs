//! What the user can configure about trees.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

/// The user's settings for trees.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The directory for new trees, if not the home.
    pub root: Option<PathBuf>,
    /// How many checkouts are kept ready for each slow repository.
    pub spares: usize,
    /// The space that new trees leave free on each volume. The default depends on the volume's
    /// size.
    pub reserve: Option<u64>,
    /// How long a snapshot is kept.
    pub keep: Duration,
    /// The maximum size of the ignored files in one snapshot.
    pub ignored_budget: u64,
    /// Cache rules in addition to the built-in ones.
    pub caches: Vec<CacheRule>,
    /// How long a job's tree must be unused before it is collected.
    pub idle: Duration,
    /// Like `idle`, for a tree whose changes have landed.
    pub landed_idle: Duration,
}

/// A kind of cache that the user adds to the known ones.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheRule {
    /// The directory's name.
    #[serde(rename = "folder")]
    pub(crate) name: String,
    /// A path that must exist, relative to the directory's parent.
    pub(crate) marker: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let day = Duration::from_hours(24);
        Self {
            root: None,
            spares: 1,
            reserve: None,
            keep: 30 * day,
            ignored_budget: 1 << 30,
            caches: Vec::new(),
            idle: 7 * day,
            landed_idle: day,
        }
    }
}
