//! A thread's goal. While it is active, Codex starts one turn after another by itself.

use serde::Deserialize;
use serde_json::Value;

use crate::progress::Cause;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Goal {
    /// There is none, or it was over before this turn.
    #[default]
    None,
    Active,
    Complete,
    Paused,
    Blocked,
    BudgetLimited,
    UsageLimited,
    #[serde(other)]
    Unknown,
}

impl Goal {
    /// Handles a `thread/goal/updated`.
    pub(super) fn update(&mut self, params: &Value) -> serde_json::Result<()> {
        let status = Self::deserialize(&params["goal"]["status"])?;
        if *self != Self::None || status == Self::Active {
            *self = status;
        }
        Ok(())
    }

    /// Why Codex has abandoned the goal, if it has.
    pub(super) fn failure(self) -> Option<(&'static str, Cause)> {
        Some(match self {
            Self::None | Self::Active | Self::Complete => return None,
            Self::Paused => ("its goal was paused before it was reached", Cause::Other),
            Self::Blocked => ("it is blocked, and has not reached its goal", Cause::Other),
            Self::BudgetLimited => ("its goal has used up its token budget", Cause::Other),
            Self::UsageLimited => ("it has not reached its goal", Cause::RateLimited),
            Self::Unknown => ("it has not reached its goal", Cause::Other),
        })
    }
}
