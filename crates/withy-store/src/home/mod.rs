//! Records that belong to the home or to a repository, rather than to a tree.

mod advice;
pub(crate) mod chores;
pub(crate) mod failures;
mod groups;
mod notices;
mod templates;
mod trust;
pub(crate) mod warm;
