//! An agent's action, its description, and whether the job's access covers it.

use std::path::{Path, PathBuf};

use crate::text::{ELLIPSIS, MAX_DETAIL_BYTES};
use crate::turn::Task;
use crate::{Access, Event, Remedy, Rule, Subject};

/// An edit of these paths could give a later command, or the next turn, more than write access.
const PROTECTED_PATHS: &[&[&str]] = &[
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
    /// An MCP call, judging by its name.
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
    /// A command, edit or call whose text, paths or name the agent did not reveal.
    Unnamed {
        name: String,
        input: String,
    },
}

impl Action {
    pub(super) fn describe(&self, task: &Task) -> String {
        match self {
            Self::Command(command) => format!("run `{command}`"),
            Self::Edit(paths) => format!("edit {}", display_paths(paths, task).join(", ")),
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
            Self::Edit(paths) => Event::Edit { paths: display_paths(paths, task) },
            Self::Call { name, input, .. }
            | Self::Other { name, input }
            | Self::Unnamed { name, input } => {
                Event::Tool { name: name.clone(), detail: input.clone() }
            }
        }
    }

    pub(super) fn subject(&self) -> Subject {
        if self.is_complete() { self.known_subject() } else { Subject::Unique }
    }

    /// The deny rule that covers the known part of the action.
    pub(super) fn denied_by<'a>(&self, task: &'a Task) -> Option<&'a Rule> {
        task.rules.denying(&self.known_subject())
    }

    /// Whether the job's access allows the action without asking.
    pub(super) fn is_within_access(&self, task: &Task) -> bool {
        match task.access {
            Access::Read => false,
            Access::Write => self.is_plain_edit(task),
            // The unknown part could be what a rule denies.
            Access::Full => match self {
                Self::Command(_) if !self.is_complete() => !denies_commands(task),
                Self::Unnamed { .. } => task.rules.deny.is_empty(),
                _ => self.denied_by(task).is_none(),
            },
        }
    }

    pub(super) fn remedy(&self, task: &Task) -> Option<Remedy> {
        match (self, task.access) {
            (_, Access::Full) => None,
            _ if self.denied_by(task).is_some() => None,
            (Self::Command(_), Access::Read) => Some(Remedy::WriteAccessAndShell),
            (Self::Command(_), Access::Write) if self.is_complete() => Some(Remedy::AllowShell),
            (Self::Call { .. }, _) if self.is_complete() => Some(Remedy::AllowTool),
            (_, Access::Read) if self.is_plain_edit(task) => Some(Remedy::WriteAccess),
            _ => Some(Remedy::FullAccess),
        }
    }

    /// Whether the action changes ordinary files of the tree, and nothing else.
    pub(super) fn is_plain_edit(&self, task: &Task) -> bool {
        let is_guarded = |path: &Path| {
            let parts: Vec<_> = path.iter().map(|part| part.to_ascii_lowercase()).collect();
            PROTECTED_PATHS.iter().any(|names| parts.windows(names.len()).any(|run| run == *names))
        };
        let is_plain =
            |path: &PathBuf| path.strip_prefix(&task.tree).is_ok_and(|rest| !is_guarded(rest));
        matches!(self, Self::Edit(paths) if paths.iter().all(is_plain)) && self.is_complete()
    }

    fn known_subject(&self) -> Subject {
        match self {
            Self::Command(command) => Subject::Shell(command.clone()),
            Self::Call { subject, .. } => subject.clone(),
            Self::Edit(_) | Self::Other { .. } => Subject::Other,
            Self::Unnamed { .. } => Subject::Unique,
        }
    }

    fn is_complete(&self) -> bool {
        let is_truncated = |text: &str| {
            text == ELLIPSIS || (text.len() > MAX_DETAIL_BYTES && text.ends_with(ELLIPSIS))
        };
        match self {
            Self::Command(command) => !is_truncated(command),
            Self::Edit(paths) => !paths.iter().any(|path| is_truncated(&path.to_string_lossy())),
            Self::Call { name, input, .. } | Self::Other { name, input } => {
                !is_truncated(name) && !is_truncated(input)
            }
            Self::Unnamed { .. } => false,
        }
    }
}

pub(super) fn denies_commands(task: &Task) -> bool {
    task.rules.deny.iter().any(|rule| matches!(rule, Rule::Shell | Rule::Command(_)))
}

fn display_paths(paths: &[PathBuf], task: &Task) -> Vec<String> {
    paths.iter().map(|path| task.display_path(path)).collect()
}
