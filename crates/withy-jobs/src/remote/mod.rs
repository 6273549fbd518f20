//! Jobs on another machine, a *host*, which is reached through a *transport* such as `ssh`.
//!
//! A remote job has two records. On the host it is an ordinary job, which needs no connection. Here
//! it has no runner: the *host sync* hands it over, copies its logs and requests, sends answers,
//! messages and stops, and fetches the result of each turn into a local tree. So front ends use
//! local records as for any job, and never wait for the network.
//!
//! Every request can be repeated, so after any failure the sync simply reconnects.

mod connection;
pub(crate) mod job;
pub(crate) mod plan;
pub(crate) mod protocol;
mod state;
pub(crate) mod sync;
mod transport;
