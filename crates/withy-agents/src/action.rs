//! The words for a request, which are the same whichever agent makes it.

use std::fmt::Display;
use std::path::Path;

use crate::turn::Task;
use crate::{Access, Subject};

/// Something that an agent wants to do.
#[derive(Debug, Clone)]
pub(crate) struct Action {
    /// The first line, or the command, says what; an edit's changes follow.
    pub(crate) text: String,
    pub(crate) subject: Subject,
    pub(crate) remedy: Option<&'static str>,
}

impl Action {
    pub(crate) fn command(line: String, folder: Option<&Path>, task: &Task) -> Self {
        let text = match folder.filter(|folder| *folder != task.cwd) {
            Some(folder) => format!("run `{line}` in {}", folder.display()),
            None => format!("run `{line}`"),
        };
        let remedy = match task.access {
            Access::Read => Some("--access write --allow shell"),
            Access::Write | Access::Full => Some("--allow shell"),
        };
        Self { text, subject: Subject::Shell(line), remedy }
    }

    pub(crate) fn tool(server: String, tool: String, arguments: impl Display) -> Self {
        let text = format!("call {server}.{tool} with {arguments}");
        Self { text, subject: Subject::Tool { server, tool }, remedy: Some("--allow SERVER.TOOL") }
    }

    /// One that only more access lets through.
    pub(crate) fn other(text: String, task: &Task) -> Self {
        let remedy = (task.access != Access::Full).then_some("--access full");
        Self { text, subject: Subject::Other, remedy }
    }

    /// One that no rule or earlier answer can settle.
    pub(crate) fn unique(text: String) -> Self {
        Self { text, subject: Subject::Unique, remedy: None }
    }
}

/// `text` as the added or removed lines of a diff.
pub(crate) fn marked(mark: char, text: &str) -> String {
    text.split_terminator('\n').map(|line| format!("\n{mark}{line}")).collect()
}

/// Why a deny rule stops an action, for the model and for the result.
pub(crate) fn denial(rule: &crate::Rule) -> String {
    format!("Withy's deny rule `{rule}` forbids this. Do not retry it or work around it.")
}
