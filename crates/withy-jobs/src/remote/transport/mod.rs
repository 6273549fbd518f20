//! Transports: the ways to reach `withy __host` on another machine.
//!
//! A transport only moves bytes, and explains its own failures. Framing, timeouts and the version
//! check are in `Connection`. To add one, implement [`Transport`] in a file here, on `Pipes` if it
//! runs a program. Then give it a key and a variant of [`TransportConfig`] in `config/hosts.rs`,
//! and match that in [`connect`].

#[cfg(feature = "local-transport")]
mod local;
mod pipes;
mod ssh;

use std::fmt::Debug;
use std::time::Duration;

use withy_trees::{Error, Hint, Result};

use crate::config::TransportConfig;
use crate::model::Caller;

/// A byte stream to the standard input and from the standard output of `withy __host`. Dropping it
/// closes the stream.
pub(super) trait Transport: Debug {
    /// Queues `bytes` for the host, without blocking. A failure shows in [`Self::receive`].
    fn send(&mut self, bytes: &[u8]);

    /// Waits at most `timeout` for bytes from the host, and returns those that have come, if any.
    fn receive(&mut self, timeout: Duration) -> Result<&[u8], Closed>;

    /// What the user can do if the host cannot be reached.
    fn unreachable_hint(&self) -> Hint;

    /// Why the stream closed before Withy greeted, if the host itself was reached.
    fn diagnose_start(&self) -> Option<StartFailure> {
        None
    }
}

/// The stream has ended, for this reason.
#[derive(Debug)]
pub(super) struct Closed(pub(super) String);

/// Why a host that was reached does not speak the protocol.
#[derive(Debug)]
pub(super) enum StartFailure {
    /// It has this other version of Withy, which may not know the protocol at all.
    OtherVersion(String),
    Failed(Error),
}

/// Starts Withy on the host that the config calls `host`.
pub(super) fn connect(
    caller: &Caller,
    host: &str,
    config: &TransportConfig,
) -> Result<Box<dyn Transport>> {
    Ok(match config {
        TransportConfig::Ssh(config) => Box::new(ssh::Ssh::connect(caller, host, config)?),
        #[cfg(feature = "local-transport")]
        TransportConfig::Local { home } => Box::new(local::Local::start(caller, home)?),
    })
}
