//! Claude Code's tool calls in Withy's words.

use std::path::Path;

use serde_json::Value;

use super::policy::shell_is_free;
use crate::turn::Task;
use crate::{Access, Event};

pub(super) const SHELL_TOOL: &str = "Bash";
pub(super) const EDIT_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];

/// The fields that say most about a call of some other tool, best first.
const SUMMARIES: [&str; 5] = ["pattern", "url", "query", "description", "skill"];

pub(super) enum ToolCall {
    Command(String),
    Edit(String),
    Questions(String),
    Other { name: String, summary: Option<String>, input: Value },
}

impl ToolCall {
    pub(super) fn new(name: String, input: Value, task: &Task) -> Self {
        let field = |key: &str| input[key].as_str();
        let path = field("file_path").or(field("notebook_path"));
        let path = path.map(|path| task.shorten(Path::new(path)));

        if name == SHELL_TOOL
            && let Some(command) = field("command")
        {
            Self::Command(command.to_owned())
        } else if EDIT_TOOLS.contains(&name.as_str())
            && let Some(path) = path
        {
            Self::Edit(path)
        } else if name == "AskUserQuestion"
            && let Some(questions) = input["questions"].as_array()
        {
            let texts: Vec<_> =
                questions.iter().filter_map(|each| each["question"].as_str()).collect();
            Self::Questions(texts.join(" "))
        } else {
            let summary = path.or_else(|| SUMMARIES.into_iter().find_map(field).map(str::to_owned));
            Self::Other { name, summary, input }
        }
    }

    pub(super) fn action(&self) -> String {
        match self {
            Self::Command(command) => format!("run `{command}`"),
            Self::Edit(path) => format!("edit {path}"),
            Self::Questions(text) => format!("ask: {text}"),
            Self::Other { name, input, .. } => format!("use {name} with {input}"),
        }
    }

    pub(super) fn remedy(&self, task: &Task) -> Option<&'static str> {
        match (self, task.access) {
            (Self::Questions(_), _) | (_, Access::Full) => None,
            (Self::Command(_), Access::Read) => Some("--access write --allow shell"),
            (Self::Command(_), Access::Write) if !shell_is_free(task) => Some("--allow shell"),
            _ => Some("--access full"),
        }
    }

    pub(super) fn into_event(self) -> Event {
        match self {
            Self::Command(command) => Event::Command { command },
            Self::Edit(path) => Event::Edit { paths: vec![path] },
            Self::Questions(detail) => Event::Tool { name: "AskUserQuestion".to_owned(), detail },
            Self::Other { name, summary, input } => {
                Event::Tool { name, detail: summary.unwrap_or_else(|| input.to_string()) }
            }
        }
    }
}
