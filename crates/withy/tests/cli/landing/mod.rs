//! Getting a tree's work into its source or onto a remote.

mod apply;
mod apply_again;
mod apply_commit;
mod apply_files;
mod checkpoint;
mod close;
mod compare;
mod history;
mod landed;
mod message;
mod pr;
mod review;
mod sync;
mod target;
mod undo;
