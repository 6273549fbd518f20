//! Counts a turn's tokens and cost. Each agent reports a different part of them.

use agent_client_protocol_schema::v1::PromptResponse;
use serde_json::Value;

use crate::{Agent, Usage};

#[derive(Debug)]
pub(super) struct UsageMeter {
    agent: Agent,
    /// The conversation's cost before this turn.
    cost_before: f64,
    cost_usd: Option<f64>,
    /// The tokens in the replies to prompts.
    replied: Option<Usage>,
    /// The tokens that Gemini has reported since the last reply.
    pending: Option<Usage>,
    /// Whether Gemini has run a sub-agent, whose tokens it does not report.
    has_delegated: bool,
}

impl UsageMeter {
    pub(super) fn new(agent: Agent, used_before: Usage) -> Self {
        let cost_before = used_before.cost_usd.unwrap_or_default();
        Self {
            agent,
            cost_before,
            cost_usd: None,
            replied: None,
            pending: None,
            has_delegated: false,
        }
    }

    /// Counts a `session/update`.
    pub(super) fn add_update(&mut self, update: &Value) {
        // Gemini's ids begin with the name of the tool.
        self.has_delegated |= self.agent == Agent::Gemini
            && update["toolCallId"].as_str().is_some_and(|id| id.starts_with("invoke_agent__"));
        if update["sessionUpdate"] != "usage_update" {
            return;
        }
        // The cost is the whole conversation's. OpenCode says 0 if it does not know the price.
        let cost = &update["cost"];
        if let Some(total) = cost["amount"].as_f64()
            && total > 0.0
            && cost["currency"] == "USD"
        {
            self.cost_usd = Some((total - self.cost_before).max(0.0));
        }
        // Gemini's reply has no figures if the prompt fails or is cancelled. This is one model
        // call's input and output together, without the thoughts.
        if let (Agent::Gemini, Some(input_tokens)) = (self.agent, update["used"].as_u64()) {
            let call = Usage { input_tokens, ..Usage::unknown() };
            self.pending = Some(self.pending.unwrap_or_default().plus(call));
        }
    }

    /// Counts the end of a prompt, which has no reply if it has failed.
    pub(super) fn add_reply(&mut self, reply: Option<&PromptResponse>) {
        let pending = self.pending.take();
        let reported = reply.and_then(|reply| self.standard(reply).or_else(|| quota(reply)));
        self.replied = match (reported, self.agent) {
            (Some(new), Agent::Gemini) => Some(self.replied.unwrap_or_default().plus(new)),
            // It reports only the prompt's last call of the model.
            (Some(new), Agent::Opencode) => {
                Some(self.replied.unwrap_or(Usage::unknown()).plus(new))
            }
            // By the protocol, each figure includes the earlier prompts.
            (Some(total), _) => Some(total),
            (None, _) => {
                let known = self.replied.into_iter().chain(pending).reduce(Usage::plus);
                known.map(|known| known.plus(Usage::unknown()))
            }
        };
    }

    pub(super) fn used(&self) -> Option<Usage> {
        let tokens = self.replied.into_iter().chain(self.pending).reduce(Usage::plus);
        let tokens = tokens.or(self.cost_usd.map(|_| Usage::unknown()))?;
        Some(Usage {
            cost_usd: self.cost_usd,
            partial: tokens.partial || self.has_delegated,
            ..tokens
        })
    }

    fn standard(&self, reply: &PromptResponse) -> Option<Usage> {
        let usage = reply.usage.as_ref()?;
        let cached_input_tokens = usage.cached_read_tokens.unwrap_or_default();
        let (more_input, more_output) = if self.agent == Agent::Gemini {
            // Neither its output nor its total includes the thoughts.
            (0, usage.thought_tokens.unwrap_or_default())
        } else {
            // Others differ in whether input includes the cache, and output the thoughts. The
            // total tells.
            let cache =
                cached_input_tokens.saturating_add(usage.cached_write_tokens.unwrap_or_default());
            let counted = usage.input_tokens.saturating_add(usage.output_tokens);
            let rest = usage.total_tokens.saturating_sub(counted);
            if rest >= cache { (cache, rest - cache) } else { (0, rest) }
        };
        Some(Usage {
            input_tokens: usage.input_tokens.saturating_add(more_input),
            cached_input_tokens,
            output_tokens: usage.output_tokens.saturating_add(more_output),
            ..Usage::default()
        })
    }
}

/// Reads Gemini's own `quota` field, which lacks the thought tokens.
fn quota(reply: &PromptResponse) -> Option<Usage> {
    let count = &reply.meta.as_ref()?.get("quota")?["token_count"];
    Some(Usage {
        input_tokens: count["input_tokens"].as_u64()?,
        output_tokens: count["output_tokens"].as_u64()?,
        ..Usage::unknown()
    })
}
