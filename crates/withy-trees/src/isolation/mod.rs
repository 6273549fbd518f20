//! Keeping a job from what is not its own: the fence, and a watch on the git data that the fence
//! cannot guard.
//!
//! It may use `base`, `tree`, `snapshot`, `provision` and `inspect`.

mod fence;
mod watch;

pub(crate) use fence::fence;
pub use watch::Watch;
pub(crate) use watch::{COMMITS, watch};
