//! Saving, removing and restoring trees.

mod dependencies;
mod large_files;
mod links;
mod mmap;
mod only_copy;
mod reclone;
mod removal;
mod removal_guards;
mod round_trip;
mod round_trip_git;
mod round_trip_nested;
mod timeline;
