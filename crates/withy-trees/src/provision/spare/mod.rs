//! Checkouts that are made before they are needed.
//!
//! A *spare* is a hidden directory next to the trees, with its index in the home. Git has no record
//! of it. A new tree takes one with a single rename. A *template* is copied instead of taken, and
//! exists only where the file system can copy cheaply.
//!
//! Each has a directory in the home's `spares`. Its `place.json` is written before anything is
//! created, and its `stock.json` once it is complete and synced. To change or take one, a process
//! holds its lock and first deletes `stock.json`. So an unlocked one without that file is garbage.

mod build;
mod conditions;
mod duplicate;
mod pool;
mod refill;
mod take;

pub use build::Method;
pub(crate) use pool::{
    Spare, SpareContents, find_spare, free_spares_on, spare_dirs, spare_stat_caches,
};
pub use refill::Warmed;
pub(crate) use refill::{expire_spares, is_refill_due, maintain_spares, request_spares, warm};
pub(crate) use take::{take_spare, take_spare_files};
