//! Typed calls to the `git` program. No other crate spawns it.
//!
//! Git does the work, so filters, LFS and partial clones behave as users know them. Each call
//! drops the inherited variables that select a repository, runs no hook or file system monitor,
//! takes no optional lock, cannot prompt, treats paths as bytes, and can be cancelled. The calls
//! that name hooks are the exception: they act for the user.
//!
//! [`Git`] says where and how to call; `call` runs it. Each other module adds the methods for one
//! family of git commands, and has no state of its own.

mod call;
mod config;
mod diff;
mod discover;
mod error;
mod index;
mod merge;
mod objects;
mod refs;
mod settings;
mod worktree;

pub use call::Git;
pub use call::environment::{environment_for_children, keep_reflogs};
pub use config::Config;
pub use diff::{FileChange, FileStat, TreeChange};
pub use discover::Repository;
pub use error::{Error, Result};
pub use index::file::{IndexFile, IndexedFile};
pub use index::rows::{IndexRow, IndexRows};
pub use index::stat::{IndexStat, Restamp, restamp};
pub use index::{HiddenEntry, IndexEdit};
pub use merge::Stage;
pub use objects::blob_id::is_blob;
pub use objects::blobs::BlobSink;
pub use objects::commits::Commit;
pub use objects::keep::{Object, ObjectKind};
pub use objects::{Entry, Identity, Merge, Oid, Resolved};
pub use refs::Head;
pub use refs::branches::ReflogEntry;
pub use refs::files::RefFiles;
pub use refs::history::Summary;
pub use refs::list::{RefFilter, RefLines, RefList, RefTarget, is_ref_within};
pub use refs::loose::LooseRefs;
pub use refs::messages::Described;
pub use refs::repair::StashEntry;
pub use refs::storage::RefFormat;
pub use settings::{ConfigScope, Setting};
pub use worktree::Operation;
pub use worktree::checkout::TreeEntry;
pub use worktree::commit_hooks::{CommitHook, CommitHooks};
pub use worktree::hooks::OpenCommit;
pub use worktree::status::{Dirty, Status, Worktree};
pub use worktree::submodule::Submodule;
