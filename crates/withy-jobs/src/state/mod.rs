//! The recorded state of jobs and checks: how it changes, and who may change it.
//!
//! Uses `model`, `config`, `context` and `log`.

pub(crate) mod authority;
pub(crate) mod check;
pub(crate) mod follower;
pub(crate) mod land;
pub(crate) mod lease;
pub(crate) mod notice;
pub(crate) mod survivors;
pub(crate) mod transitions;
pub(crate) mod usage;
pub(crate) mod wait;
