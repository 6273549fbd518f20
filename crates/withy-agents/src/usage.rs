//! Tokens and cost, and how they add up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tokens and cost of one or more turns, as far as their agents report them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Includes cached tokens.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    /// Includes reasoning tokens.
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
    /// Whether more tokens may have been used than were reported.
    #[serde(default)]
    pub partial: bool,
    /// Whether the cost leaves out tokens for which none was reported.
    #[serde(default)]
    pub partial_cost: bool,
}

impl Usage {
    /// The usage of a turn whose agent has reported nothing.
    pub fn unknown() -> Self {
        Self { partial: true, ..Self::default() }
    }

    /// Returns the sum of both.
    pub fn plus(self, other: Self) -> Self {
        let cost_usd = self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b);
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_input_tokens: self.cached_input_tokens.saturating_add(other.cached_input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd,
            partial: self.partial || other.partial,
            partial_cost: cost_usd.is_some() && (self.lacks_cost() || other.lacks_cost()),
        }
    }

    /// Whether it has neither tokens nor a cost.
    pub fn is_empty(self) -> bool {
        self.input_tokens == 0 && self.output_tokens == 0 && self.cost_usd.is_none()
    }

    /// Returns how much this running total has grown since `before`.
    pub(crate) fn since(self, before: Self) -> Self {
        let cached = self.cached_input_tokens.saturating_sub(before.cached_input_tokens);
        let paid = before.cost_usd.unwrap_or_default();
        Self {
            input_tokens: self.input_tokens.saturating_sub(before.input_tokens),
            cached_input_tokens: cached,
            output_tokens: self.output_tokens.saturating_sub(before.output_tokens),
            cost_usd: self.cost_usd.map(|cost| (cost - paid).max(0.0)),
            ..self
        }
    }

    fn lacks_cost(self) -> bool {
        self.partial_cost || (self.cost_usd.is_none() && (self.partial || !self.is_empty()))
    }
}
