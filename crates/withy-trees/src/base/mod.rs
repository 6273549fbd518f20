//! What all other layers build on: the [`Context`], errors and hints, locks, the journal, and
//! helpers for files and paths.
//!
//! It uses no other layer, and knows no operation.

mod code;
mod concurrent;
mod context;
mod copy;
pub mod crash;
mod deletions;
mod error;
pub(crate) mod files;
#[cfg(test)]
pub(crate) mod formats;
mod hint;
mod home;
pub(crate) mod journal;
mod lease;
pub(crate) mod locks;
mod paths;
mod settings;
mod size;
pub(crate) mod space;
mod text;

pub(crate) use crate::hint;
pub use code::Code;
pub use concurrent::concurrently;
pub(crate) use context::{Context, read_record};
pub(crate) use copy::{Item, ItemKind, copy};
pub use error::{Error, ErrorKind, IoContext, Result};
pub(crate) use error::{format_list, rebuild_hint};
pub use hint::{Action, Argument, Flag, Hint, HintPart, Verb};
pub(crate) use home::{BACKUP_REQUEST, BACKUPS_DIR, backup_request, request_backups};
pub use home::{Home, Scratch};
pub use lease::Lease;
pub(crate) use lease::lease_lock;
pub use paths::format_paths;
pub(crate) use paths::{ancestors, digest};
pub use settings::{CacheRule, Settings};
pub(crate) use size::SizeEstimate;
pub use text::read_text;
