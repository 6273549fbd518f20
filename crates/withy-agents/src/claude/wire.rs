//! The fields that Withy reads of Claude Code's stream-json output.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::ask::Reason;
use crate::{LimitScope, Reset, Usage, UsageLimit};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Message {
    System(Notice),
    Assistant {
        message: Body,
        parent_tool_use_id: Option<String>,
        error: Option<String>,
    },
    User {
        message: Body,
        uuid: Option<String>,
    },
    Result(TurnResult),
    RateLimitEvent {
        rate_limit_info: Limit,
    },
    ControlRequest {
        request_id: Value,
        #[serde(default)]
        request: Value,
    },
    ControlCancelRequest {
        request_id: Value,
    },
    ControlResponse {
        response: ControlResponse,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum Notice {
    Init {
        session_id: String,
        #[serde(default)]
        mcp_servers: Vec<McpServer>,
    },
    ApiRetry {
        error_status: Option<u64>,
        error: String,
    },
    PermissionDenied {
        tool_name: String,
        tool_use_id: String,
        message: String,
    },
    Informational {
        #[serde(default)]
        content: String,
        #[serde(default)]
        prevent_continuation: bool,
    },
    BackgroundTasksChanged {
        tasks: Vec<BackgroundTask>,
    },
    SessionStateChanged {
        state: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct McpServer {
    pub(super) name: String,
    pub(super) status: String,
}

#[derive(Deserialize)]
pub(super) struct BackgroundTask {
    /// Claude Code's own housekeeping, which leads to no turn.
    #[serde(default)]
    pub(super) ambient: bool,
}

/// The state of a subscription's usage limit. An API key has none.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Limit {
    status: String,
    resets_at: Option<u64>,
    rate_limit_type: Option<String>,
    is_using_overage: Option<bool>,
}

impl Limit {
    /// The limit, if calls are rejected for it.
    pub(super) fn reached(self) -> Option<UsageLimit> {
        let is_rejected = self.status == "rejected" && self.is_using_overage != Some(true);
        // An unknown type is most likely that of a new model. If it covers the whole account after
        // all, the next job of each other model runs into it too.
        let scope = match self.rate_limit_type.as_deref() {
            None | Some("five_hour" | "seven_day") => LimitScope::Account,
            Some(_) => LimitScope::Model,
        };
        is_rejected.then_some(UsageLimit { scope, reset: Reset::from_unix(self.resets_at?)? })
    }
}

#[derive(Deserialize)]
pub(super) struct Body {
    pub(super) content: Content,
    #[serde(default)]
    pub(super) id: String,
    /// Parsed separately, so that a provider's odd figures do not make the message unreadable.
    #[serde(default)]
    usage: Value,
}

impl Body {
    pub(super) fn tokens(&self) -> Option<Tokens> {
        Tokens::deserialize(&self.usage).ok()
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

impl Content {
    pub(super) fn into_blocks(self) -> Vec<Block> {
        match self {
            Self::Text(text) => vec![Block::Text { text }],
            Self::Blocks(blocks) => blocks,
        }
    }

    pub(super) fn into_text(self) -> String {
        let texts = self.into_blocks().into_iter().filter_map(|block| match block {
            Block::Text { text } => Some(text),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block {
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        content: Option<Content>,
        is_error: Option<bool>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct TurnResult {
    /// "success" even after an error of the model; see `is_error`.
    pub(super) subtype: String,
    pub(super) is_error: bool,
    pub(super) result: Option<String>,
    #[serde(default)]
    pub(super) errors: Vec<String>,
    pub(super) api_error_status: Option<u64>,
    pub(super) terminal_reason: Option<String>,
    /// Unlike `usage`, this includes sub-agents.
    #[serde(default, rename = "modelUsage")]
    model_usage: BTreeMap<String, Tokens>,
    total_cost_usd: Option<f64>,
    /// The totals include the earlier turns of a resumed conversation.
    model_usage_since_last_result: Option<BTreeMap<String, Tokens>>,
    #[serde(default)]
    pub(super) permission_denials: Vec<Call>,
}

impl TurnResult {
    /// The usage since the last result. Older versions do not report it.
    pub(super) fn usage_since_last(&self) -> Option<Usage> {
        self.model_usage_since_last_result.as_ref().map(sum)
    }

    pub(super) fn total_usage(&self) -> Option<Usage> {
        let total = Usage { cost_usd: self.total_cost_usd, ..sum(&self.model_usage) };
        (!self.model_usage.is_empty()).then_some(total)
    }
}

fn sum(by_model: &BTreeMap<String, Tokens>) -> Usage {
    by_model.values().copied().map(Usage::from).fold(Usage::default(), Usage::plus)
}

/// Token counts. A result spells the fields in camel case, and a message does not.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    #[serde(alias = "input_tokens")]
    input_tokens: u64,
    #[serde(alias = "cache_read_input_tokens")]
    cache_read_input_tokens: u64,
    #[serde(alias = "cache_creation_input_tokens")]
    cache_creation_input_tokens: u64,
    #[serde(alias = "output_tokens")]
    output_tokens: u64,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let uncached = tokens.input_tokens.saturating_add(tokens.cache_creation_input_tokens);
        Self {
            input_tokens: uncached.saturating_add(tokens.cache_read_input_tokens),
            cached_input_tokens: tokens.cache_read_input_tokens,
            output_tokens: tokens.output_tokens,
            cost_usd: tokens.cost_usd,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Call {
    pub(super) tool_name: String,
    #[serde(default)]
    pub(super) tool_use_id: String,
    #[serde(default)]
    pub(super) tool_input: Value,
}

/// The control requests that Withy answers.
#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum ControlRequest {
    HookCallback {
        input: Call,
    },
    CanUseTool {
        tool_name: String,
        input: Value,
        #[serde(default)]
        tool_use_id: String,
        /// No rule or earlier answer may allow it.
        #[serde(default)]
        requires_user_interaction: bool,
        #[serde(flatten)]
        reason: Box<Reason>,
    },
}

#[derive(Deserialize)]
pub(super) struct ControlResponse {
    pub(super) request_id: String,
    #[serde(default)]
    pub(super) response: Value,
    pub(super) error: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct RuleListing {
    pub(super) state: RuleState,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RuleState {
    pub(super) rules: Vec<ListedRule>,
    pub(super) workspace_directories: Vec<ListedDirectory>,
}

#[derive(Deserialize)]
pub(super) struct ListedRule {
    /// Such as `Bash(cargo test *)`.
    pub(super) rule: String,
    pub(super) behavior: String,
    pub(super) source: String,
}

#[derive(Deserialize)]
pub(super) struct ListedDirectory {
    pub(super) path: PathBuf,
    pub(super) source: String,
}
