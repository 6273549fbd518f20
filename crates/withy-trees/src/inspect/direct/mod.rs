//! What a direct job has changed in its source, from its turn log.

mod baseline;
mod change;
mod diff;
pub(crate) mod turn_log;

pub(crate) use baseline::uncommitted_changes;
pub use baseline::{Baseline, UncommittedChanges};
pub(crate) use change::{Change, ChangeSet};
pub(crate) use diff::{changes, diff, diff_of_steps, diff_of_turns};
