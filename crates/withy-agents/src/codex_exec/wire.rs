//! The fields that Withy reads of `codex exec --json`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::codex::{ErrorMessage, Tokens};

#[derive(Deserialize)]
#[serde(tag = "type")]
pub(super) enum Message {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: String },
    #[serde(rename = "item.started")]
    ItemStarted { item: Item },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Item },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Option<Tokens> },
    #[serde(rename = "turn.failed")]
    TurnFailed { error: ErrorMessage },
    #[serde(rename = "error")]
    Error(ErrorMessage),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct Item {
    pub(super) id: String,
    pub(super) status: Option<String>,
    pub(super) aggregated_output: Option<String>,
    pub(super) error: Option<ErrorMessage>,
    #[serde(flatten)]
    pub(super) kind: Kind,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Kind {
    AgentMessage {
        text: String,
    },
    CommandExecution {
        command: String,
    },
    FileChange {
        changes: Vec<Change>,
    },
    McpToolCall {
        server: String,
        tool: String,
        #[serde(default)]
        arguments: Value,
    },
    WebSearch {
        query: String,
    },
    /// Only a warning.
    Error {
        message: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct Change {
    pub(super) path: PathBuf,
}
