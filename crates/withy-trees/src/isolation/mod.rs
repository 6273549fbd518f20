//! Keeping a job from what is not its own: a private git directory, the fence, and a watch on what
//! neither guards.
//!
//! It may use `base`, `tree`, `snapshot`, `provision` and `inspect`.

pub(crate) mod backup;
mod fence;
pub(crate) mod private;
pub(crate) mod tips;
mod watch;

pub(crate) use fence::fence;
pub use watch::Watch;
pub(crate) use watch::{COMMITS, watch};
