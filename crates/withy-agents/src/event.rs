//! What a program did, in the same terms for every protocol.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{self, MAX_DETAIL_BYTES, MAX_MESSAGE_BYTES};

/// One piece of activity. All text is the agent's own and may hold control characters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schemars(rename = "AgentEvent")]
pub enum Event {
    /// A whole message from the agent.
    Message { text: String },
    /// A piece of what a plain command printed; it may end in the middle of a line.
    Output { text: String },
    /// The agent starts a shell command.
    Command { command: String },
    /// The agent changes files.
    Edit { paths: Vec<String> },
    /// The agent calls another tool.
    Tool { name: String, detail: String },
    /// A command, edit or tool ended; `output` is shortened to its end.
    Finished { ok: bool, output: String },
    /// The agent will call its model again after an error.
    Retry { reason: String, rate_limited: bool },
    /// The agent's own rules refused an action without asking.
    Refused { action: String, reason: String },
    /// A problem that does not end the turn.
    Warning { text: String },
}

impl Event {
    /// Truncates the event's text to a size that is cheap to store.
    pub(crate) fn truncated(mut self) -> Self {
        const MAX_PATHS: usize = 100;
        match &mut self {
            Self::Message { text } | Self::Output { text } | Self::Command { command: text } => {
                text::truncate(text, MAX_MESSAGE_BYTES);
            }
            Self::Edit { paths } => {
                if paths.len() > MAX_PATHS {
                    let more = paths.drain(MAX_PATHS..).count();
                    paths.push(format!("and {more} more"));
                }
                paths.iter_mut().for_each(|path| text::truncate(path, MAX_DETAIL_BYTES));
            }
            Self::Tool { name: what, detail: text }
            | Self::Refused { action: what, reason: text } => {
                text::truncate(what, MAX_DETAIL_BYTES);
                text::truncate(text, MAX_DETAIL_BYTES);
            }
            Self::Finished { output, .. } => *output = text::tail(output).to_owned(),
            Self::Retry { reason: text, .. } | Self::Warning { text } => {
                text::truncate(text, MAX_DETAIL_BYTES)
            }
        }
        self
    }
}
