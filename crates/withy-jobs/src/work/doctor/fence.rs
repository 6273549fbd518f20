//! Whether the fence works on this system.

use schemars::JsonSchema;
use serde::Serialize;
use withy_os::{Environment, Fence};

/// What this system allows the fence.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FenceSupport {
    pub works: bool,
    /// Whether Codex's own sandbox can start inside it.
    pub nests: bool,
    /// The state in words, with the reason for what fails.
    pub message: String,
    /// How to mend that on this system.
    pub hint: Option<String>,
}

pub(super) fn examine(environment: &Environment) -> FenceSupport {
    let fence = Fence::default();
    if let Err(why) = fence.probe(environment) {
        let message = format!("does not work: {why}");
        let hint = Some(withy_os::fence_advice(environment));
        return FenceSupport { works: false, nests: false, message, hint };
    }
    let Err(why) = withy_os::probe_nesting(&fence, environment) else {
        let message = "works, and Codex's sandbox can start inside it".into();
        return FenceSupport { works: true, nests: true, message, hint: None };
    };
    let message = format!("works, but Codex's sandbox cannot start inside it: {why}");
    let hint = withy_os::nesting_advice().map(String::from);
    FenceSupport { works: true, nests: false, message, hint }
}
