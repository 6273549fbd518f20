//! Bringing a tree up to date: with its target (`merge`), with what was `pushed` of it, or with its
//! `mirror` on another machine, whose commits travel as a `bundle`.

mod bundle;
mod incoming;
mod intent;
mod merge;
mod mirror;
mod plan;
mod pushed;

pub use bundle::Bundle;
pub(crate) use bundle::{read_bundle, write_bundle};
pub(crate) use intent::SyncIntent;
pub use merge::Synced;
pub(crate) use merge::{merge_target, recover};
pub use mirror::TreeRevision;
pub(crate) use mirror::{commit_of, diff_of, mirror, require_mirrorable, revision, save_revision};
pub use plan::OnConflict;
pub(crate) use pushed::{last_pushed, merge_pushed};
