//! Typed calls to the `git` program. No other crate spawns it.
//!
//! Git does the work, so filters, LFS and partial clones behave as users know them. Each call
//! drops the inherited variables that select a repository, runs no hook or file system monitor,
//! takes no optional lock, cannot prompt, treats paths as bytes, and can be cancelled. The calls
//! that name hooks are the exception: they act for the user.

mod blob_id;
mod blobs;
mod call;
mod checkout;
mod config;
mod conflict;
mod diff;
mod discover;
mod environment;
mod error;
mod history;
mod hooks;
mod index;
mod index_file;
mod index_rows;
mod index_stat;
mod keep;
mod markers;
mod object;
mod pack;
mod paths;
mod ref_files;
mod ref_storage;
mod refresh;
mod refs;
mod remote;
mod status;
mod submodule;
mod transfer;
mod worktree;

pub use blob_id::is_blob;
pub use blobs::BlobSink;
pub use call::Git;
pub use checkout::TreeEntry;
pub use config::Config;
pub use conflict::Stage;
pub use diff::{FileChange, FileStat, TreeChange};
pub use discover::Repository;
pub use environment::environment_for_children;
pub use error::{Error, Result};
pub use history::Summary;
pub use index::{HiddenEntry, IndexEdit};
pub use index_file::{IndexFile, IndexedFile};
pub use index_rows::{IndexRow, IndexRows};
pub use index_stat::{IndexStat, Restamp, restamp};
pub use keep::{Object, ObjectKind};
pub use object::{Entry, Identity, Merge, Oid, Resolved};
pub use ref_files::RefFiles;
pub use ref_storage::RefFormat;
pub use refs::Head;
pub use status::{Dirty, Status, Worktree};
pub use submodule::Submodule;
pub use worktree::Operation;
