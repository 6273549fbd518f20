//! Keeping a home in order: taking leases, recovering interrupted operations, `gc`, `close` and
//! `doctor`.
//!
//! It may use every layer but `facade`.

pub(crate) mod backups;
pub(crate) mod close;
pub(crate) mod doctor;
mod forced;
mod forget;
pub(crate) mod gc;
pub(crate) mod leases;
mod permissions;
mod recover;
mod shortage;
mod targets;
mod trash;

pub(crate) use forced::remove;
pub(crate) use forget::forget;
pub(crate) use permissions::repair_permissions;
pub use permissions::{Closed, PathIssue, Repair};
pub(crate) use shortage::explain_shortage;
pub(crate) use targets::fill_targets;
pub(crate) use trash::{empty_trash, export, fork};
