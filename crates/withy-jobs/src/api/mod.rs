//! What the front ends call: [`Service`], and the requests and responses of its operations.
//!
//! Uses every layer but `daemon`.

mod config;
mod consent;
mod launch;
mod send;
mod service;
mod stop;

pub use config::{set_config, unset_config};
pub use consent::{Confirmation, Consent, Prompt};
pub use launch::{LaunchRequest, WorkRequest};
pub use send::{SendRequest, Sent};
pub use service::Service;
pub use stop::{StopOutcome, StopRequest, Stopped};
