//! Copying the ignored files that `.worktreeinclude` selects into a tree.

mod copy;
mod frozen;
mod links;
mod record;
mod relocate;
mod select;

pub(crate) use copy::{CopyTarget, copy_selection};
pub use frozen::FrozenIncludes;
pub(crate) use frozen::freeze_included;
pub(crate) use record::{FileGroup, IncludedFiles, RECORD, provided, set_provided};
pub(crate) use relocate::relocate_copies;
pub(crate) use select::{Selection, advice_on_including, select_included, select_paths};
