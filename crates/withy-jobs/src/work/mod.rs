//! The steps that change jobs and trees: launching, sending, stopping, landing and removing.
//!
//! Both `api` and `daemon` build on these. Uses the layers up to `query`.

pub(crate) mod adopt;
pub(crate) mod apply;
pub(crate) mod approval;
pub(crate) mod chores;
pub(crate) mod claude_settings;
pub(crate) mod claude_worktree;
pub(crate) mod collected;
pub(crate) mod comment;
pub(crate) mod commit;
pub(crate) mod create;
pub(crate) mod doctor;
pub(crate) mod exec;
pub(crate) mod group;
pub(crate) mod land;
pub(crate) mod launch;
mod local_stop;
pub(crate) mod location;
pub(crate) mod message;
pub(crate) mod pull_request;
pub(crate) mod queue;
pub(crate) mod recover;
pub(crate) mod remove;
pub(crate) mod restore;
pub(crate) mod send;
pub(crate) mod stop;
pub(crate) mod sync;
pub(crate) mod template;
pub(crate) mod wait;
