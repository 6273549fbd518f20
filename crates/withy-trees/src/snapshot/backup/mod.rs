//! The git objects of snapshots, kept in the home.
//!
//! A snapshot refers to commits and staged content. A ref in the repository would expose those in
//! `git log --all`, send them with `git push --mirror`, and disappear with the repository. So
//! everything outside the repository's [`Trunk`] is packed into the object store, and refs pin only
//! the trunk commits that the packs build on.
//!
//! Packs are shared, so each object is written once: a snapshot extends the packs of its tree's
//! previous snapshot, which extend the packs of its base. If no remote has the trunk, its history
//! is a third series of packs, shared by the whole repository.

pub(crate) mod bundle_file;
mod cache;
mod load;
mod save;
mod trunk;

pub(crate) use cache::sweep_cache;
pub(crate) use load::{
    borrow, borrow_all, load, load_if_pruned, load_packs, missing_commits, missing_commits_error,
    require_objects,
};
pub(crate) use save::Packer;
pub(crate) use trunk::Trunk;
