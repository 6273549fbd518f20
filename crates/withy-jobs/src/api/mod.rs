//! What the front ends call: [`Service`], and the requests and responses of its operations.
//!
//! Uses every layer but `daemon`.

mod apply;
mod config;
mod consent;
mod diff;
mod launch;
mod maintenance;
mod remove;
mod send;
mod service;
mod snapshot;
mod stop;
mod trees;

pub use apply::{ApplyResponse, CheckpointResponse, UndoRequest, UndoState};
pub use config::{set_config, unset_config};
pub use consent::{Confirmation, Consent, Prompt};
pub use diff::{
    CommitSummary, DiffPart, DiffReport, DiffRequest, DiffResponse, PartReport, Patches,
};
pub use launch::{LaunchRequest, WorkRequest};
pub use maintenance::{DoctorRequest, GcRequest};
pub use remove::{ForgetRequest, PushedRef, RemovalPreview, RemoveRequest, RemoveResponse};
pub use send::{SendRequest, Sent};
pub use service::Service;
pub use snapshot::{RestoreResponse, SnapshotEntry, SnapshotList, SnapshotRequest};
pub use stop::{StopOutcome, StopRequest, Stopped};
pub use trees::{CreateRequest, ListRequest};
