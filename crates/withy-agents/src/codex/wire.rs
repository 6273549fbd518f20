//! The fields that Withy reads of `codex app-server generate-json-schema --experimental`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::progress::Cause;
use crate::{Choice, LimitScope, Reset, Usage, UsageLimit};

/// A request, a notification or a reply.
#[derive(Deserialize)]
pub(super) struct Envelope {
    pub(super) id: Option<Value>,
    pub(super) method: Option<String>,
    #[serde(default)]
    pub(super) params: Value,
    #[serde(default)]
    pub(super) result: Value,
    pub(super) error: Option<CallError>,
}

#[derive(Deserialize)]
pub(super) struct CallError {
    pub(super) message: String,
    code: Option<i64>,
}

impl CallError {
    /// Whether Codex lacks the method, or cannot parse the call. Its code for the latter is also
    /// that of a broken config or a missing thread.
    pub(super) fn is_protocol_error(&self) -> bool {
        matches!(self.code, Some(-32601 | -32602)) || self.message.starts_with("Invalid request")
    }
}

#[derive(Deserialize)]
pub(super) struct Identified {
    pub(super) id: String,
}

#[derive(Deserialize)]
pub(super) struct ThreadStarted {
    pub(super) thread: Identified,
}

#[derive(Deserialize)]
pub(super) struct TurnStarted {
    pub(super) turn: Identified,
}

#[derive(Deserialize)]
pub(super) struct TurnCompleted {
    pub(super) turn: EndedTurn,
}

#[derive(Deserialize)]
pub(super) struct EndedTurn {
    pub(super) status: TurnStatus,
    pub(super) error: Option<TurnError>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum TurnStatus {
    Completed,
    Interrupted,
    #[serde(other)]
    Failed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ErrorNotice {
    pub(super) error: TurnError,
    pub(super) will_retry: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TurnError {
    message: String,
    additional_details: Option<String>,
    /// A name, or `{name: {httpStatusCode}}`.
    #[serde(default)]
    codex_error_info: Value,
}

impl TurnError {
    /// The error's best description. Where there are details, the message is only "Reconnecting...
    /// 1/5".
    pub(super) fn text(&self) -> &str {
        self.additional_details.as_ref().unwrap_or(&self.message)
    }

    pub(super) fn cause(&self) -> Cause {
        match &self.codex_error_info {
            Value::Object(info) => Cause::from_http_status(
                info.values().find_map(|fields| fields["httpStatusCode"].as_u64()),
            ),
            Value::String(name) => match name.as_str() {
                "unauthorized" => Cause::Unauthorized,
                "rateLimitExceeded" | "usageLimitExceeded" => Cause::RateLimited,
                // A provider's API key is not set.
                _ if self.message.starts_with("Missing environment variable") => {
                    Cause::Unauthorized
                }
                _ => Cause::Other,
            },
            _ => Cause::Other,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LimitsUpdated {
    rate_limits: Limits,
}

#[derive(Deserialize)]
struct Limits {
    primary: Option<Window>,
    secondary: Option<Window>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    used_percent: f64,
    resets_at: Option<u64>,
}

impl LimitsUpdated {
    /// The limit, if a window is used up. It resets with the last of those.
    pub(super) fn reached(self) -> Option<UsageLimit> {
        let windows = [self.rate_limits.primary, self.rate_limits.secondary].into_iter().flatten();
        let end = windows.filter(|it| it.used_percent >= 100.0).filter_map(|it| it.resets_at).max();
        Some(UsageLimit { scope: LimitScope::Account, reset: Reset::from_unix(end?)? })
    }
}

#[derive(Deserialize)]
pub(super) struct McpServerStatus {
    pub(super) name: String,
    pub(super) error: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct ErrorMessage {
    pub(crate) message: String,
}

#[derive(Deserialize)]
pub(super) struct ConfigWarning {
    pub(super) summary: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TokenUsageUpdated {
    pub(super) thread_id: String,
    pub(super) token_usage: ThreadTokens,
}

#[derive(Deserialize)]
pub(super) struct ThreadTokens {
    pub(super) total: Tokens,
    pub(super) last: Tokens,
}

/// Token counts. The app server spells the fields in camel case, and `codex exec` does not.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "cachedInputTokens")]
    cached_input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u64,
}

impl From<Tokens> for Usage {
    fn from(Tokens { input_tokens, cached_input_tokens, output_tokens }: Tokens) -> Self {
        Self { input_tokens, cached_input_tokens, output_tokens, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub(super) struct ItemNotice<T> {
    pub(super) item: T,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Item {
    UserMessage {
        client_id: Option<String>,
        #[serde(default)]
        content: Value,
    },
    AgentMessage {
        text: String,
        phase: Option<String>,
        questions: Option<Vec<AsyncQuestion>>,
    },
    CommandExecution {
        id: String,
        command: String,
        status: Status,
        aggregated_output: Option<String>,
    },
    FileChange {
        id: String,
        changes: Vec<Change>,
        status: Status,
    },
    McpToolCall {
        id: String,
        server: String,
        tool: String,
        arguments: Value,
        status: Status,
        error: Option<ErrorMessage>,
    },
    CollabAgentToolCall {
        tool: String,
        prompt: Option<String>,
        status: Status,
    },
    WebSearch {
        query: Option<String>,
    },
    ImageView {
        path: PathBuf,
    },
    #[serde(other)]
    Other,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Status {
    Completed,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) kind: ChangeKind,
    /// For a file that is added or deleted, its content.
    #[serde(default)]
    pub(super) diff: String,
}

#[derive(Deserialize)]
pub(super) struct ChangeKind {
    #[serde(rename = "type")]
    pub(super) name: String,
    pub(super) move_path: Option<PathBuf>,
}

#[derive(Deserialize)]
pub(super) struct LegacyChange {
    #[serde(flatten)]
    kind: ChangeKind,
    #[serde(alias = "content")]
    unified_diff: String,
}

impl LegacyChange {
    pub(super) fn at(self, path: PathBuf) -> Change {
        Change { path, kind: self.kind, diff: self.unified_diff }
    }
}

/// An item that passes between Codex and its model.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum RawItem {
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: Option<String>,
        output: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct ExecArguments {
    pub(super) cmd: String,
}

/// A request from Codex.
#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub(super) enum Approval {
    #[serde(rename = "item/commandExecution/requestApproval")]
    Command(CommandApproval),
    #[serde(rename = "item/fileChange/requestApproval")]
    FileChange { item_id: String, grant_root: Option<String> },
    #[serde(rename = "execCommandApproval")]
    LegacyCommand { command: Vec<String>, cwd: Option<PathBuf> },
    #[serde(rename = "applyPatchApproval")]
    LegacyPatch { file_changes: BTreeMap<PathBuf, LegacyChange>, grant_root: Option<String> },
    #[serde(rename = "item/permissions/requestApproval")]
    Permissions { permissions: Value },
    #[serde(rename = "mcpServer/elicitation/request")]
    Elicitation(Elicitation),
    #[serde(rename = "item/tool/requestUserInput")]
    Questions { questions: Vec<BlockingQuestion> },
}

#[derive(Deserialize)]
pub(super) struct Network {
    pub(super) host: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BlockingQuestion {
    #[serde(default)]
    pub(super) id: String,
    pub(super) question: String,
    pub(super) options: Option<Vec<Choice>>,
    #[serde(default)]
    pub(super) is_secret: bool,
}

#[derive(Deserialize)]
pub(super) struct AsyncQuestion {
    pub(super) title: String,
    pub(super) options: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommandApproval {
    pub(super) kind: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) command: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) network_approval_context: Option<Network>,
    pub(super) additional_permissions: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Elicitation {
    pub(super) server_name: String,
    #[serde(alias = "title")]
    pub(super) message: String,
    pub(super) url: Option<String>,
    pub(super) mode: Option<String>,
    #[serde(default)]
    pub(super) requested_schema: Value,
    #[serde(default, rename = "_meta")]
    pub(super) meta: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReviewCompleted {
    pub(super) review_id: String,
    pub(super) target_item_id: Option<String>,
    pub(super) review: Review,
    pub(super) action: Value,
}

#[derive(Deserialize)]
pub(super) struct Review {
    pub(super) status: ReviewStatus,
    pub(super) rationale: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ReviewStatus {
    Denied,
    TimedOut,
    Aborted,
    #[serde(other)]
    Other,
}

/// The reviewed actions that have a better description than their JSON.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum Reviewed {
    Command { command: String, cwd: Option<PathBuf> },
    ApplyPatch,
    McpToolCall,
}

#[derive(Deserialize)]
pub(super) struct HookListing {
    pub(super) data: Vec<DirectoryHooks>,
}

#[derive(Deserialize)]
pub(super) struct DirectoryHooks {
    pub(super) hooks: Vec<Hook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hook {
    pub(super) key: String,
    pub(super) source: String,
    pub(super) command: Option<String>,
    pub(super) current_hash: String,
}

#[derive(Deserialize)]
pub(super) struct HookCompleted {
    pub(super) run: HookRun,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookRun {
    #[serde(default)]
    pub(super) event_name: String,
    pub(super) source: Option<String>,
    pub(super) status: String,
    pub(super) entries: Vec<HookEntry>,
}

impl HookRun {
    pub(super) fn text(&self) -> String {
        self.entries.iter().map(|entry| entry.text.as_str()).collect()
    }

    /// Whether the hook has kept a prompt from the model. Codex then calls the turn completed.
    pub(super) fn has_blocked_prompt(&self) -> bool {
        matches!(self.event_name.as_str(), "userPromptSubmit" | "sessionStart")
            && matches!(self.status.as_str(), "blocked" | "stopped")
    }
}

#[derive(Deserialize)]
pub(super) struct HookEntry {
    pub(super) text: String,
}

/// A tool call as a hook gets it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HookedCall {
    pub(super) tool_name: String,
    pub(super) tool_input: Value,
    pub(super) tool_use_id: String,
}
