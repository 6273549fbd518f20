//! What a person at the command line sees and types.

mod blockers;
mod help;
