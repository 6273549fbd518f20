//! Reading records for display: resolving names, and building entries, boards and comparisons.
//!
//! Uses the layers up to `schedule`.

pub(crate) mod blocker;
pub(crate) mod board;
pub(crate) mod choice;
pub(crate) mod compare;
pub(crate) mod complete;
pub(crate) mod convoy;
pub(crate) mod entry;
pub(crate) mod paths;
pub(crate) mod resolve;
