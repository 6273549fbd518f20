//! The drivers against the real agents and a scripted model, and against output that no agent
//! should print. `tests/agents/README.md` explains the scripts.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::disallowed_methods)]

mod acp;
mod acp_fake;
mod claude;
mod codex;
mod command;
mod every_agent;
mod run;
mod unruly;
mod world;
