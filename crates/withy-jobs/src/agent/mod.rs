//! What a job's program is started with: its profile, settings, attachments, environment and fence.
//!
//! Uses `model`, `config`, `context` and `state`.

pub(crate) mod attachment;
pub(crate) mod drives;
pub(crate) mod environment;
pub(crate) mod fence;
pub(crate) mod profile;
pub(crate) mod settings;
pub(crate) mod upload;
