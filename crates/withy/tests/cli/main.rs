//! The `withy` program, as users run it: with real git, real processes and the real agents.

#![allow(clippy::disallowed_methods, clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod world;

mod first_job;
