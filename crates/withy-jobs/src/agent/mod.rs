//! What a job's program is started with: its profile, attachments and environment.
//!
//! Uses `model`, `config`, `context` and `state`.

pub(crate) mod attachment;
pub(crate) mod drives;
pub(crate) mod environment;
pub(crate) mod profile;
pub(crate) mod upload;
