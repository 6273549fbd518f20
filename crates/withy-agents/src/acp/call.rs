//! One tool call, assembled from the messages about it.

use std::path::{Component, Path, PathBuf};

use agent_client_protocol_schema::v1::{
    ContentBlock, Meta, ToolCallContent, ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;

use super::action::Action;
use crate::action::diff_lines;
use crate::text::{self, ELLIPSIS, MAX_MESSAGE_BYTES};
use crate::turn::Task;
use crate::{Agent, Subject};

/// The keys under which agents put the path of an edit, if they send no locations.
const PATH_KEYS: [&str; 5] = ["path", "filePath", "filepath", "file_path", "fileName"];

#[derive(Debug, Default)]
pub(super) struct Call {
    kind: ToolKind,
    name: String,
    title: String,
    /// The MCP tool that is called, if `name` does not show it.
    tool: Option<Subject>,
    command: Option<String>,
    /// The command's working directory, if it differs from the agent's.
    directory: Option<PathBuf>,
    paths: Vec<PathBuf>,
    /// The lines that an edit removes and adds.
    changes: String,
    /// The arguments, as JSON.
    input: String,
    /// The latest text that came with the call.
    pub(super) output: String,
    pub(super) is_reported: bool,
    pub(super) was_asked: bool,
}

impl Call {
    /// Identifies the MCP tool from the fields that are specific to `agent`.
    pub(super) fn identify(
        &mut self,
        id: &str,
        fields: &ToolCallUpdateFields,
        meta: Option<&Meta>,
        agent: Agent,
    ) {
        let title = fields.title.as_deref().unwrap_or_default();
        match agent {
            // Its ids begin with the name of the tool, and a request has the exact names.
            Agent::Gemini => {
                let name = id.rsplit_once("__").map_or(id, |(name, _)| name);
                replace(&mut self.name, name.to_owned());
                let names = meta.and_then(|meta| meta.get("gemini-cli")).map(|own| &own["mcp"]);
                let exact = names.and_then(|names| {
                    Some(tool(names["server_name"].as_str()?, names["tool_name"].as_str()?))
                });
                let joined = name.strip_prefix("mcp_").map(|name| Subject::JoinedTool(name.into()));
                self.tool = exact.or(self.tool.take()).or(joined);
            }
            // A request names only the tool. The call's title is `SERVER-TOOL`, unless the model
            // has put a description in its place.
            Agent::Copilot if self.was_asked && fields.kind == Some(ToolKind::Other) => {
                let server = self.title.strip_suffix(title).and_then(|rest| rest.strip_suffix('-'));
                let is_described = self
                    .input
                    .parse::<Value>()
                    .is_ok_and(|input| input["description"] == self.title);
                if !is_described && let Some(server) = server {
                    self.tool = Some(tool(server, title));
                    self.name.clone_from(&self.title);
                }
            }
            _ => {}
        }
    }

    pub(super) fn merge(&mut self, fields: ToolCallUpdateFields, task: &Task) {
        let ToolCallUpdateFields { kind, title, name, content, locations, raw_input, .. } = fields;
        let (content, input) = (content.unwrap_or_default(), raw_input.unwrap_or_default());
        self.kind = kind.unwrap_or(self.kind);
        replace(&mut self.name, name.unwrap_or_default());
        replace(&mut self.title, title.unwrap_or_default());
        self.merge_text(&content);
        if !input.is_null() && input.as_object().is_none_or(|fields| !fields.is_empty()) {
            replace(&mut self.input, input.to_string());
            self.command = command_in(&input).or(self.command.take());
        }

        // Gemini names the directory only in its text.
        let told = self.output.strip_prefix("[in ").and_then(|rest| Some(rest.split_once(']')?.0));
        if let Some(directory) = input["workdir"].as_str().or(input["cwd"].as_str()).or(told) {
            self.directory =
                Some(resolve(Path::new(directory), &task.cwd)).filter(|it| *it != task.cwd);
        }
        replace(&mut self.changes, content.iter().filter_map(changes_in).collect());

        let mut paths: Vec<_> = locations.into_iter().flatten().map(|place| place.path).collect();
        paths.extend(content.into_iter().filter_map(|part| match part {
            ToolCallContent::Diff(diff) => Some(diff.path),
            _ => None,
        }));
        // A patch of OpenCode's can move files.
        let files = input["files"].as_array().into_iter().flatten();
        let moved = files.flat_map(|file| [&file["filePath"], &file["movePath"]]);
        paths.extend(moved.filter_map(Value::as_str).map(PathBuf::from));
        if paths.is_empty() {
            paths.extend(PATH_KEYS.iter().find_map(|key| input[key].as_str()).map(PathBuf::from));
        }
        if !paths.is_empty() {
            self.paths = paths.iter().map(|path| resolve(path, &task.cwd)).collect();
            self.paths.sort();
            self.paths.dedup();
        }
    }

    pub(super) fn merge_text(&mut self, content: &[ToolCallContent]) {
        let texts = content.iter().filter_map(|part| match part {
            ToolCallContent::Content(part) => match &part.content {
                ContentBlock::Text(block) => Some(&*block.text),
                _ => None,
            },
            _ => None,
        });
        replace(&mut self.output, text::tail(&texts.collect::<Vec<_>>().join("\n")).to_owned());
    }

    /// The details that a request adds to the description of `action`.
    pub(super) fn details(&self, action: &Action) -> String {
        match (action, &self.directory) {
            (Action::Command(_), Some(directory)) => format!(" in {}", directory.display()),
            (Action::Edit(_), _) => self.changes.clone(),
            _ => String::new(),
        }
    }

    pub(super) fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    /// Treats the arguments as entirely truncated, unless they arrive later.
    pub(super) fn lose_input(&mut self) {
        ELLIPSIS.clone_into(&mut self.input);
    }

    pub(super) fn has_lost_input(&self) -> bool {
        self.input == ELLIPSIS
    }

    pub(super) fn action(&self, agent: Agent) -> Action {
        let name = if self.name.is_empty() { &self.title } else { &self.name }.clone();
        // Gemini sends no arguments, but summarises them in the title.
        let input =
            if agent == Agent::Gemini && !self.has_input() { &self.title } else { &self.input }
                .clone();
        let is_edit = matches!(self.kind, ToolKind::Edit | ToolKind::Delete | ToolKind::Move);

        if let Some(subject) = self.tool.clone().or_else(|| self.tool_by_name(&name, agent)) {
            return Action::Call { name, subject, input };
        }
        match (self.kind, &self.command) {
            (ToolKind::Execute, Some(command)) => Action::Command(command.clone()),
            (ToolKind::Execute, None) if agent == Agent::Gemini => {
                Action::Command(self.title.clone())
            }
            _ if is_edit && !self.paths.is_empty() => Action::Edit(self.paths.clone()),
            _ if is_edit || self.kind == ToolKind::Execute => Action::Unnamed { name, input },
            _ => Action::Other { name, input },
        }
    }

    /// Guesses the MCP tool from the usual naming schemes, since the protocol does not mark such
    /// calls.
    fn tool_by_name(&self, name: &str, agent: Agent) -> Option<Subject> {
        // The model chooses the title of a command, a path or a search, so it may look like this.
        if agent == Agent::Acp
            && self.kind != ToolKind::Execute
            && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
            && let Some((server, name)) =
                name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"))
        {
            return Some(tool(server, name));
        }
        let separators: &[char] = match agent {
            Agent::Gemini => &[],
            Agent::Copilot if self.was_asked => &[],
            Agent::Copilot => &['-'],
            _ => &['_', '-', '/', '.'],
        };
        let is_joined = name.contains(separators) && !name.contains(char::is_whitespace);
        (self.kind == ToolKind::Other && is_joined).then(|| Subject::JoinedTool(name.into()))
    }
}

fn tool(server: &str, tool: &str) -> Subject {
    Subject::Tool { server: server.into(), tool: tool.into() }
}

/// Replaces `old` with `new`, unless that is empty.
fn replace(old: &mut String, mut new: String) {
    if !new.is_empty() {
        text::truncate(&mut new, MAX_MESSAGE_BYTES);
        *old = new;
    }
}

/// Returns the changed lines. Agents send the whole old and new file, so common ends are left out.
fn changes_in(content: &ToolCallContent) -> Option<String> {
    let ToolCallContent::Diff(diff) = content else { return None };
    let mut old = diff.old_text.as_deref().unwrap_or_default().split_inclusive('\n').peekable();
    let mut new = diff.new_text.split_inclusive('\n').peekable();
    while old.next_if(|line| new.peek() == Some(line)).is_some() {
        new.next();
    }
    let (mut old, mut new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
    while old.pop_if(|line| new.last() == Some(line)).is_some() {
        new.pop();
    }
    Some(diff_lines('-', &old.concat()) + &diff_lines('+', &new.concat()))
}

fn command_in(input: &Value) -> Option<String> {
    let mut command = match &input["command"] {
        Value::Array(words) => {
            let words: Option<Vec<_>> = words.iter().map(Value::as_str).collect();
            shlex::try_join(words?).ok()?
        }
        other => other.as_str()?.to_owned(),
    };
    text::truncate(&mut command, MAX_MESSAGE_BYTES);
    Some(command)
}

/// Resolves `path` lexically, since a driver does no I/O. `~` may be the home, so it stays outside.
fn resolve(path: &Path, cwd: &Path) -> PathBuf {
    if path.starts_with("~") {
        return path.to_owned();
    }
    let mut resolved = PathBuf::new();
    for part in cwd.join(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(part),
        }
    }
    resolved
}
