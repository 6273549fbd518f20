//! Creating and inspecting trees.

mod adopt;
mod basics;
mod carry;
mod changes;
mod diff;
mod disk_space;
mod git_settings;
mod include;
mod new_exec;
mod ports;
mod ref_files;
mod repositories;
mod setup;
pub(crate) mod spares;
mod sparse;
mod submodules;
