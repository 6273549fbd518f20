//! The stored types of a snapshot. A change to them is a new format.

mod backup;
mod entry;
mod extras;
mod file;
mod manifest;
mod summary;

pub(crate) use backup::{Backup, History, Pack};
pub(crate) use entry::{Content, SavedEntry};
pub(crate) use extras::{Edits, Extras};
pub(crate) use file::{read, write};
pub(crate) use manifest::{Branch, Manifest, SavedAdminDir};
pub(crate) use summary::FORMAT;
pub use summary::{Dropped, DroppedKind, Reason, Snapshot};
