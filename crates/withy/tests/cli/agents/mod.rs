//! Jobs with the real agents: conversations, approvals and usage.

mod approvals;
mod basics;
mod claude_hooks;
mod lost_conversation;
mod private_git;
mod names;
mod questions;
mod send;
mod settings;
mod state;
mod usage;
mod usage_limits;
