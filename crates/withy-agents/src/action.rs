//! Descriptions of requests, in the same words for every agent.

use std::fmt::Display;
use std::path::Path;

use crate::turn::Task;
use crate::{Access, Remedy, Subject};

/// Something that an agent wants to do.
#[derive(Debug, Clone)]
pub(crate) struct Action {
    /// The description. For an edit, the changed lines follow the first line.
    pub(crate) text: String,
    pub(crate) subject: Subject,
    pub(crate) remedy: Option<Remedy>,
}

impl Action {
    pub(crate) fn command(line: String, directory: Option<&Path>, task: &Task) -> Self {
        let text = match directory.filter(|directory| *directory != task.cwd) {
            Some(directory) => format!("run `{line}` in {}", directory.display()),
            None => format!("run `{line}`"),
        };
        let remedy = match task.access {
            Access::Read => Some(Remedy::WriteAccessAndShell),
            Access::Write | Access::Full => Some(Remedy::AllowShell),
        };
        Self { text, subject: Subject::Shell(line), remedy }
    }

    pub(crate) fn tool(server: String, tool: String, arguments: impl Display) -> Self {
        let text = format!("call {server}.{tool} with {arguments}");
        Self { text, subject: Subject::Tool { server, tool }, remedy: Some(Remedy::AllowTool) }
    }

    /// An action that only a higher access level allows.
    pub(crate) fn other(text: String, task: &Task) -> Self {
        let remedy = (task.access != Access::Full).then_some(Remedy::FullAccess);
        Self { text, subject: Subject::Other, remedy }
    }

    /// An action that no rule or earlier answer can decide.
    pub(crate) fn unique(text: String) -> Self {
        Self { text, subject: Subject::Unique, remedy: None }
    }
}

/// Formats `text` as the added or removed lines of a diff.
pub(crate) fn diff_lines(mark: char, text: &str) -> String {
    text.split_terminator('\n').map(|line| format!("\n{mark}{line}")).collect()
}

/// The reason given to the model and in the result when a deny rule stops an action.
pub(crate) fn denial_reason(rule: &crate::Rule) -> String {
    format!("Withy's deny rule `{rule}` forbids this. Do not retry it or work around it.")
}
