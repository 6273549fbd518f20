//! The queue: which job starts next, why the others wait, and how to reach the keeper.
//!
//! The keeper's own loop is in `daemon`. Uses the layers up to `state`.

pub(crate) mod chores;
pub(crate) mod keeper;
pub(crate) mod protocol;
pub(crate) mod queue;
pub(crate) mod relay;
pub(crate) mod slots;
