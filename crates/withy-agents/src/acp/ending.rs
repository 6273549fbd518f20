//! What the reply to a prompt says: why the agent stopped, and what it used.

use agent_client_protocol_schema::v1::{Error, PromptResponse, StopReason};
use serde_json::Value;

use super::Progress;
use crate::progress::Cause;
use crate::{Agent, Usage};

const AUTH_REQUIRED: i32 = -32000;

pub(super) fn describe(reason: StopReason) -> &'static str {
    match reason {
        StopReason::MaxTokens => "it reached the model's token limit",
        StopReason::MaxTurnRequests => "it reached its limit of model calls",
        StopReason::Refusal => "the model refused to go on",
        _ => "it stopped early",
    }
}

pub(super) fn explain(error: &Error) -> (String, Cause) {
    let data = error.data.as_ref().unwrap_or(&Value::Null);
    let text = match data.as_str().or(data["details"].as_str()) {
        Some(details) => format!("{}: {details}", error.message),
        None => error.message.clone(),
    };
    // Gemini uses the HTTP status as the code.
    let cause = match i32::from(error.code) {
        AUTH_REQUIRED | 401 => Cause::Unauthorized,
        429 => Cause::RateLimited,
        _ => cause_in(&text),
    };
    (text, cause)
}

/// For agents that pass on only the words of their provider.
pub(super) fn cause_in(text: &str) -> Cause {
    let text = text.to_lowercase();
    let says = |status: &str, phrases: &[&str]| {
        text.split(|c: char| !c.is_alphanumeric()).any(|word| word == status)
            || phrases.iter().any(|phrase| text.contains(phrase))
    };
    if says("429", &["rate limit", "too many requests", "quota"]) {
        Cause::RateLimited
    } else if says("401", &["unauthorized", "authentication", "api key", "api-key"]) {
        Cause::Unauthorized
    } else {
        Cause::Other
    }
}

/// Adds up what the prompts of one turn used.
#[derive(Debug, Default)]
pub(super) struct Meter {
    tokens: Usage,
    cost_usd: Option<f64>,
}

impl Meter {
    pub(super) fn note_cost(&mut self, update: &Value) {
        let cost = &update["cost"];
        if update["sessionUpdate"] == "usage_update" && cost["currency"] == "USD" {
            // OpenCode says 0 for a model whose price it does not know.
            self.cost_usd = cost["amount"].as_f64().filter(|amount| *amount > 0.0);
        }
    }

    pub(super) fn count(&mut self, agent: Agent, reply: &PromptResponse, progress: &mut Progress) {
        let Some(latest) = standard(reply).or_else(|| quota(reply)) else { return };
        // By the protocol, each figure includes the earlier prompts.
        let earlier = matches!(agent, Agent::Opencode | Agent::Gemini).then_some(self.tokens);
        self.tokens = Usage::total(earlier.into_iter().chain([latest]), self.cost_usd);
        progress.set_usage(self.tokens);
    }
}

fn standard(reply: &PromptResponse) -> Option<Usage> {
    let usage = reply.usage.as_ref()?;
    // Agents differ in whether input includes the cache, and output the thoughts. The total tells.
    let cached_input_tokens = usage.cached_read_tokens.unwrap_or_default();
    let cache = cached_input_tokens.saturating_add(usage.cached_write_tokens.unwrap_or_default());
    let rest =
        usage.total_tokens.saturating_sub(usage.input_tokens.saturating_add(usage.output_tokens));
    let uncounted_cache = if rest >= cache { cache } else { 0 };
    Some(Usage {
        input_tokens: usage.input_tokens.saturating_add(uncounted_cache),
        cached_input_tokens,
        output_tokens: usage.output_tokens.saturating_add(rest - uncounted_cache),
        cost_usd: None,
    })
}

/// Gemini's own field.
fn quota(reply: &PromptResponse) -> Option<Usage> {
    let count = &reply.meta.as_ref()?.get("quota")?["token_count"];
    Some(Usage {
        input_tokens: count["input_tokens"].as_u64()?,
        output_tokens: count["output_tokens"].as_u64()?,
        ..Usage::default()
    })
}
