//! What the front ends call: [`Service`], and the requests and responses of its operations.
//!
//! Uses every layer but `daemon`.

mod config;
mod service;

pub use config::{set_config, unset_config};
pub use service::Service;
