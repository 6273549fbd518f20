//! The operations that change a tree or its source.
//!
//! Each is given the lease of its tree, and takes none but that of a tree which it creates. One of
//! several durable steps defines an intent for the journal and a function that recovers from it.
//!
//! In order, each using only those before it: `swap`, `open_merge`, `prune_guard`, `checkpoint`,
//! `landing` and `landed` are shared steps; then come `describe`, `direct`, `apply`, `land`, `sync`,
//! `outgoing`, `push`, `trial_merge`, `remove`, `create`, `trial_tree`, `adopt` and `restore`. Each
//! serves one kind of tree, and `kind` chooses among them. `review` reads any kind through it.
//!
//! It may use every layer but `maintain` and `facade`.

pub(crate) mod adopt;
pub(crate) mod apply;
pub(crate) mod checkpoint;
pub(crate) mod create;
pub(crate) mod describe;
pub(crate) mod direct;
pub(crate) mod kind;
pub(crate) mod land;
pub(crate) mod landed;
pub(crate) mod landing;
pub(crate) mod open_merge;
pub(crate) mod outgoing;
mod prune_guard;
pub(crate) mod push;
pub(crate) mod remove;
pub(crate) mod restore;
pub(crate) mod review;
mod swap;
pub(crate) mod sync;
pub(crate) mod trial_merge;
pub(crate) mod trial_tree;
pub(crate) mod visit;
