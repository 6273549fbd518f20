//! Describes Claude Code's tool calls.

use std::path::Path;

use serde_json::Value;

use super::question::{self, QUESTION_TOOL};
use crate::action::{Action, diff_lines};
use crate::question::headline;
use crate::turn::Task;
use crate::{Event, Question};

pub(super) const SHELL_TOOL: &str = "Bash";
/// Other tools that take a command line.
pub(super) const OTHER_SHELL_TOOLS: [&str; 2] = ["Monitor", "PowerShell"];
pub(super) const EDIT_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];
pub(super) const SKILL_TOOL: &str = "Skill";
pub(super) const MCP_PREFIX: &str = "mcp__";

/// The input fields that best summarise a call of any other tool, best first.
const SUMMARIES: [&str; 5] = ["pattern", "url", "query", "description", "skill"];

pub(super) enum ToolCall {
    Command(String),
    Edit { path: String, input: Value },
    Mcp { server: String, tool: String, input: Value },
    Questions { questions: Vec<Question>, input: Value },
    Other { name: String, summary: Option<String>, input: Value },
}

impl ToolCall {
    pub(super) fn new(name: String, input: Value, task: &Task) -> Self {
        let field = |key: &str| input[key].as_str();
        let path = field("file_path").or(field("notebook_path"));
        let path = path.map(|path| task.display_path(Path::new(path)));

        if (name == SHELL_TOOL || OTHER_SHELL_TOOLS.contains(&name.as_str()))
            && let Some(command) = field("command")
        {
            Self::Command(command.to_owned())
        } else if EDIT_TOOLS.contains(&name.as_str())
            && let Some(path) = path
        {
            Self::Edit { path, input }
        } else if let Some((server, tool)) =
            name.strip_prefix(MCP_PREFIX).and_then(|name| name.split_once("__"))
        {
            Self::Mcp { server: server.to_owned(), tool: tool.to_owned(), input }
        } else if name == QUESTION_TOOL
            && let Some(questions) = question::read(&input)
        {
            Self::Questions { questions, input }
        } else {
            let summary = path.or_else(|| SUMMARIES.into_iter().find_map(field).map(str::to_owned));
            Self::Other { name, summary, input }
        }
    }

    pub(super) fn action(&self, task: &Task) -> Action {
        match self {
            Self::Command(command) => Action::command(command.clone(), None, task),
            Self::Edit { path, input } => {
                Action::other(format!("edit {path}{}", changes(input)), task)
            }
            Self::Mcp { server, tool, input } => Action::tool(server.clone(), tool.clone(), input),
            Self::Questions { questions, .. } => {
                Action::unique(format!("ask: {}", headline(questions)))
            }
            Self::Other { name, input, .. } => {
                Action::other(format!("use {name} with {input}"), task)
            }
        }
    }

    /// Describes the action without an edit's changes, for a refusal, which nobody has to judge.
    pub(super) fn headline(&self, task: &Task) -> String {
        match self {
            Self::Edit { path, .. } => format!("edit {path}"),
            _ => self.action(task).text,
        }
    }

    pub(super) fn into_event(self) -> Event {
        match self {
            Self::Command(command) => Event::Command { command },
            Self::Edit { path, .. } => Event::Edit { paths: vec![path] },
            Self::Mcp { server, tool, input } => {
                Event::Tool { name: format!("{server}.{tool}"), detail: input.to_string() }
            }
            Self::Questions { questions, .. } => {
                Event::Tool { name: QUESTION_TOOL.to_owned(), detail: headline(&questions) }
            }
            Self::Other { name, summary, input } => {
                Event::Tool { name, detail: summary.unwrap_or_else(|| input.to_string()) }
            }
        }
    }
}

/// Formats the changed lines that follow the name of an edited file.
fn changes(input: &Value) -> String {
    let field = |key: &str| input[key].as_str();
    match (field("content"), field("old_string").zip(field("new_string"))) {
        (Some(content), None) => diff_lines('+', content),
        (None, Some((old, new))) => {
            let scope = if input["replace_all"] == true { "\n@@ every occurrence" } else { "\n@@" };
            [scope, &diff_lines('-', old), &diff_lines('+', new)].concat()
        }
        _ => format!("\n{input}"),
    }
}
