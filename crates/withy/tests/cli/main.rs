//! The `withy` program, as users run it: with real git, real processes and the real agents.

#![allow(
    clippy::disallowed_methods,
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout,
    clippy::unwrap_used
)]

mod land;
mod world;

mod agents;
mod architecture;
mod command_line;
mod front_ends;
mod home;
mod isolation;
mod jobs;
mod landing;
mod released;
mod slow;
mod snapshots;
mod tools;
mod trees;
