//! The drivers against the real agents and a scripted model, and against output that no agent
//! should print. `tests/agents/README.md` explains the scripts.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::disallowed_methods,
    clippy::print_stdout
)]

/// Runs each of these functions in a world of Codex and in one of Claude Code.
macro_rules! for_every_agent {
    ($($test:ident,)*) => {
        mod codex {
            $(#[test] fn $test() { super::$test(super::World::new(withy_agents::Agent::Codex)) })*
        }
        mod claude {
            $(#[test] fn $test() { super::$test(super::World::new(withy_agents::Agent::Claude)) })*
        }
    };
}

mod acp_fake;
mod command;
mod fake;
mod limits;
mod malformed;
mod run;
mod slow;
mod windows_sandbox;
mod world;
