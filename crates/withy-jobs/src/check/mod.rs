//! Checks and setup scripts: the commands that Withy runs in a tree besides its job.
//!
//! A check is a command, such as the tests, whose exit code judges the content of a tree. It runs
//! under the tree's lease, behind a supervisor, and inside the fence of the tree's job. Its result
//! names the content that it is valid for. Nothing marks it stale: readers compare that content
//! with the tree, so the result is valid again if the content comes back.
//!
//! The process that runs a check holds the *check lock*, and so does its supervisor. An unfinished
//! check is cancelled once that lock is free and none of its processes is alive.
//!
//! Uses the layers up to `agent`.

pub(crate) mod gate;
pub(crate) mod hooks;
pub(crate) mod import;
pub(crate) mod plan;
mod private_git;
pub(crate) mod request;
pub(crate) mod run;
pub(crate) mod setup;
pub(crate) mod stop;
pub(crate) mod supervisor;
pub(crate) mod trial;
pub(crate) mod trust;
