//! Jobs with the real agents: conversations, approvals and usage.

mod approvals;
mod basics;
mod claude_hooks;
mod lost_conversation;
mod names;
mod private_git;
mod questions;
mod send;
mod settings;
mod state;
mod usage;
mod usage_limits;
