//! Launching, supervising and stopping jobs.

mod basics;
mod checks;
mod convoys;
mod debug_log;
mod delegation;
mod direct;
mod direct_undo;
mod fence;
mod first_job;
mod logs;
mod processes;
mod queue;
mod remote;
mod stopping;
mod transitions;
mod transport;
