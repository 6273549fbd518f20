//! Reading a tree without changing it: status, diff, fingerprints and disk use.
//!
//! It uses `base`, `tree`, `snapshot` and `provision`.

mod changes;
mod content;
mod diff;
pub(crate) mod direct;
mod disk_use;
mod fast_status;
mod fingerprint;
mod git_trees;
mod hook_edits;
mod read_only;
mod saved;
mod selection;
mod staging;
mod status;
mod turns;

pub use changes::Changes;
pub(crate) use changes::INSPECT_TIMEOUT;
pub use content::Content;
pub(crate) use content::{CAPTURE_TIMEOUT, is_committed_content};
pub use diff::{Diff, Part};
pub(crate) use diff::{Objects, capture, stat_of_checkpoint};
pub(crate) use disk_use::disk;
pub use disk_use::{DiskUse, SourceUse};
pub(crate) use fingerprint::fingerprint_files;
pub use fingerprint::{Expected, Fingerprint};
pub(crate) use git_trees::{differing, merge_or_ours, take_files};
pub(crate) use hook_edits::{keep_hook_edits, record_hook_edits, with_hook_edits};
pub(crate) use read_only::{disk_use, last_change, links};
pub(crate) use saved::diff_of_snapshot;
pub(crate) use selection::{Selection, spelled};
pub(crate) use staging::{add_staged, edit_tree, stage_work, too_large_files, too_large_reason};
pub(crate) use status::{StatusBatch, changes};
pub(crate) use turns::{Bound, TurnBounds, diff_to_bound, remove_turn_bounds};
