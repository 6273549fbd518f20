//! The logs of jobs, checks and background processes, which can be read while they are written.
//!
//! Uses `model` and `context`.

pub(crate) mod activity;
pub(crate) mod segments;
pub(crate) mod window;

use std::path::{Path, PathBuf};

pub(crate) use activity::ActivityWriter;
pub use activity::{Activity, ActivityKind, ActivityReader};
pub use segments::{Chunk, LogReader};
pub(crate) use segments::{Log, LogWriter, Position};
pub use window::{Cursor, Transcript, Window};
use withy_store::Id;
use withy_trees::Home;

/// In a tree's data directory: its runner's standard error, which is empty unless the runner dies.
pub(crate) const RUNNER_STDERR: &str = "runner.stderr";

pub(crate) fn check_log(dir: &Path) -> Log {
    Log::new(dir, "check")
}

/// The log of the keeper, and of the other background processes that belong to no single job.
pub(crate) fn keeper_log(home: &Home) -> PathBuf {
    home.path().join("keeper.log")
}

pub(crate) fn runner_log(home: &Home, job: &Id) -> PathBuf {
    home.data(job).join("runner.log")
}
