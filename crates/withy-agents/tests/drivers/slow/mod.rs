//! Tests that start the real agents, all left out of `scripts/test --fast`.

mod acp;
mod claude;
mod codex;
mod codex_exec;
mod continuing;
mod every_agent;
mod fuzz;
mod questions;
mod review;
mod rules;
mod unfinished;
mod usage;
