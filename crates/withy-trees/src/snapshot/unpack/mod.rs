//! Writing a snapshot out, whole or file by file, and comparing a directory with one.

mod listing;
mod reapply;
mod reflog;
mod reuse;
mod verify;
mod write;

pub(crate) use listing::{Listing, Version};
pub(crate) use reapply::{reapply_edits, remove_edits};
pub(crate) use reflog::write_reflog;
pub(crate) use reuse::Overlap;
pub(crate) use verify::{compare, store_deferred};
pub(crate) use write::{Unpacked, unpack, unpack_admin};
