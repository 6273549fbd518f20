//! What an agent does, in Withy's words, and how it stands to the job's access.

use std::path::{Path, PathBuf};

use crate::text::{DETAIL, ELLIPSIS};
use crate::turn::Task;
use crate::{Access, Event, Rule, Subject};

/// An edit of these could give a later command, or the next turn, more than write access.
const GUARDED: &[&[&str]] = &[
    &[".git"],
    &[".gemini"],
    &[".opencode"],
    &["opencode.json"],
    &["opencode.jsonc"],
    // Copilot starts the hooks and servers that these name.
    &[".claude"],
    &[".mcp.json"],
    &[".github", "agents"],
    &[".github", "copilot"],
    &[".github", "extensions"],
    &[".github", "hooks"],
    &[".github", "lsp.json"],
    &[".github", "mcp.json"],
];

#[derive(Debug)]
pub(super) enum Action {
    Command(String),
    /// Absolute paths without `..`, at least one.
    Edit(Vec<PathBuf>),
    /// An MCP call, as far as its name tells.
    Call {
        name: String,
        subject: Subject,
        input: String,
    },
    /// One of the agent's other tools.
    Other {
        name: String,
        input: String,
    },
    /// A command, edit or call whose text, paths or name the agent has kept to itself.
    Unnamed {
        name: String,
        input: String,
    },
}

impl Action {
    pub(super) fn words(&self, task: &Task) -> String {
        match self {
            Self::Command(command) => format!("run `{command}`"),
            Self::Edit(paths) => format!("edit {}", shorten(paths, task).join(", ")),
            Self::Call { subject: Subject::Tool { server, tool }, input, .. } => {
                format!("call {server}.{tool} with {}", if input.is_empty() { "{}" } else { input })
            }
            Self::Call { name, input, .. }
            | Self::Other { name, input }
            | Self::Unnamed { name, input } => {
                let with = if input.is_empty() { "" } else { " with " };
                let verb = if matches!(self, Self::Call { .. }) { "call" } else { "use" };
                format!("{verb} {name}{with}{input}")
            }
        }
    }

    pub(super) fn event(&self, task: &Task) -> Event {
        match self {
            Self::Command(command) => Event::Command { command: command.clone() },
            Self::Edit(paths) => Event::Edit { paths: shorten(paths, task) },
            Self::Call { name, input, .. }
            | Self::Other { name, input }
            | Self::Unnamed { name, input } => {
                Event::Tool { name: name.clone(), detail: input.clone() }
            }
        }
    }

    pub(super) fn subject(&self) -> Subject {
        if self.is_whole() { self.apparent_subject() } else { Subject::Unique }
    }

    /// The deny rule that covers the part of it that is known.
    pub(super) fn denied_by<'a>(&self, task: &'a Task) -> Option<&'a Rule> {
        task.rules.denying(&self.apparent_subject())
    }

    /// Whether the job's access lets it happen unasked.
    pub(super) fn is_free(&self, task: &Task) -> bool {
        match task.access {
            Access::Read => false,
            Access::Write => self.is_plain_edit(task),
            // What is unknown of it could be what a rule denies.
            Access::Full => match self {
                Self::Command(_) if !self.is_whole() => !denies_commands(task),
                Self::Unnamed { .. } => task.rules.deny.is_empty(),
                _ => self.denied_by(task).is_none(),
            },
        }
    }

    pub(super) fn remedy(&self, task: &Task) -> Option<&'static str> {
        match (self, task.access) {
            (_, Access::Full) => None,
            _ if self.denied_by(task).is_some() => None,
            (Self::Command(_), Access::Read) => Some("--access write --allow shell"),
            (Self::Command(_), Access::Write) if self.is_whole() => Some("--allow shell"),
            (Self::Call { .. }, _) if self.is_whole() => Some("--allow SERVER.TOOL"),
            (_, Access::Read) if self.is_plain_edit(task) => Some("--access write"),
            _ => Some("--access full"),
        }
    }

    /// Whether it changes ordinary files of the tree, and nothing else.
    pub(super) fn is_plain_edit(&self, task: &Task) -> bool {
        let is_guarded = |path: &Path| {
            let parts: Vec<_> = path.iter().map(|part| part.to_ascii_lowercase()).collect();
            GUARDED.iter().any(|names| parts.windows(names.len()).any(|run| run == *names))
        };
        let is_plain =
            |path: &PathBuf| path.strip_prefix(&task.tree).is_ok_and(|rest| !is_guarded(rest));
        matches!(self, Self::Edit(paths) if paths.iter().all(is_plain)) && self.is_whole()
    }

    fn apparent_subject(&self) -> Subject {
        match self {
            Self::Command(command) => Subject::Shell(command.clone()),
            Self::Call { subject, .. } => subject.clone(),
            Self::Edit(_) | Self::Other { .. } => Subject::Other,
            Self::Unnamed { .. } => Subject::Unique,
        }
    }

    fn is_whole(&self) -> bool {
        let is_cut =
            |text: &str| text == ELLIPSIS || (text.len() > DETAIL && text.ends_with(ELLIPSIS));
        match self {
            Self::Command(command) => !is_cut(command),
            Self::Edit(paths) => !paths.iter().any(|path| is_cut(&path.to_string_lossy())),
            Self::Call { name, input, .. } | Self::Other { name, input } => {
                !is_cut(name) && !is_cut(input)
            }
            Self::Unnamed { .. } => false,
        }
    }
}

pub(super) fn denies_commands(task: &Task) -> bool {
    task.rules.deny.iter().any(|rule| matches!(rule, Rule::Shell | Rule::Command(_)))
}

fn shorten(paths: &[PathBuf], task: &Task) -> Vec<String> {
    paths.iter().map(|path| task.shorten(path)).collect()
}
