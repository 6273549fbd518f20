//! The `withy` program, as users run it: with real git, real processes and the real agents.

#![allow(
    clippy::disallowed_methods,
    clippy::expect_used,
    clippy::panic,
    clippy::print_stdout,
    clippy::unwrap_used
)]

mod world;

mod admission;
mod adopt;
mod agent_settings;
mod agents;
mod api;
mod api_expect;
mod api_guards;
mod apply;
mod apply_again;
mod apply_commit;
mod apply_files;
mod apply_random;
mod approvals;
mod bad_input;
mod browser;
mod carry;
mod changes;
mod checkpoint;
mod checks;
mod claude_hooks;
mod close;
mod compare;
mod config;
mod config_command;
mod conformance;
mod convoys;
mod delegation;
mod dependencies;
mod diff;
mod direct;
mod direct_undo;
mod doctor;
mod examples;
mod faults;
mod fence;
mod first_job;
mod fuzz;
mod gc;
mod git_settings;
mod groups;
mod include;
mod jobs;
mod large_files;
mod links;
mod logs;
mod lost_conversation;
mod manual;
mod mapped;
mod mcp;
mod new_exec;
mod only_copy;
mod permissions;
mod ports;
mod pr;
mod processes;
mod questions;
mod queue;
mod reclone;
mod ref_files;
mod released;
mod remote;
mod removal;
mod removal_guards;
mod repositories;
mod round_trip;
mod round_trip_git;
mod round_trip_nested;
mod round_trip_random;
mod send;
mod setup;
mod shells;
mod sizes;
mod soak;
mod spares;
mod spares_random;
mod sparse;
mod stopping;
mod submodules;
mod sync;
mod timeline;
mod trees;
mod undo;
mod upgrade;
mod usage;
mod usage_limits;
