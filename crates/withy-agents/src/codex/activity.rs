//! Codex's items as events.

use std::path::Path;

use super::Progress;
use super::wire::{ExecArguments, Item, ItemNotice, RawItem, Status};
use crate::Event;
use crate::recent::Recent;
use crate::text::{self, DETAIL, PROSE};
use crate::turn::Task;

/// A change of files that Codex may ask about. The request itself names no paths.
#[derive(Debug)]
pub(super) struct Edit {
    pub(super) paths: String,
    pub(super) within_tree: bool,
}

#[derive(Debug)]
pub(super) struct Activity {
    edits: Recent<Edit, 16>,
    /// Commands that the model has called for, and that have not become items.
    unstarted: Recent<String, 64>,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self { edits: Recent::new(), unstarted: Recent::new() }
    }

    pub(super) fn started(
        &mut self,
        notice: ItemNotice<Item>,
        task: &Task,
        progress: &mut Progress,
    ) {
        let event = match notice.item {
            Item::CommandExecution { id, command, .. } => {
                self.unstarted.remove(&id);
                Event::Command { command: without_shell(command) }
            }
            Item::FileChange { id, changes, .. } => {
                self.unstarted.remove(&id);
                let touched = changes
                    .iter()
                    .flat_map(|change| [Some(&change.path), change.kind.move_path.as_ref()]);
                let paths: Vec<_> = touched.flatten().map(|path| task.shorten(path)).collect();
                let within_tree = paths.iter().all(|path| Path::new(path).is_relative());
                let mut edit = Edit { paths: paths.join(", "), within_tree };
                text::clip(&mut edit.paths, PROSE);
                self.edits.insert(&id, edit);
                Event::Edit { paths }
            }
            Item::McpToolCall { server, tool, arguments, .. } => {
                Event::Tool { name: format!("{server}.{tool}"), detail: arguments.to_string() }
            }
            Item::CollabAgentToolCall { tool, prompt, .. } => {
                Event::Tool { name: tool, detail: prompt.unwrap_or_default() }
            }
            Item::WebSearch { query } => {
                Event::Tool { name: "webSearch".to_owned(), detail: query.unwrap_or_default() }
            }
            Item::ImageView { path } => {
                Event::Tool { name: "imageView".to_owned(), detail: task.shorten(&path) }
            }
            Item::AgentMessage { .. } | Item::Other => return,
        };
        progress.report(event);
    }

    /// Finds refusals: a command that the sandbox or a rule stops has a result, but no item.
    pub(super) fn exchanged(&mut self, notice: ItemNotice<RawItem>, progress: &mut Progress) {
        match notice.item {
            RawItem::FunctionCall { call_id, name, arguments } if name == "exec_command" => {
                if let Ok(ExecArguments { mut cmd }) = serde_json::from_str(&arguments) {
                    text::clip(&mut cmd, DETAIL);
                    self.unstarted.insert(&call_id, cmd);
                }
            }
            RawItem::FunctionCallOutput { call_id: Some(call_id), output } => {
                if let Some(command) = self.unstarted.remove(&call_id) {
                    let result = output.as_str().unwrap_or_default();
                    let printed = result.split_once("\nOutput:\n").map_or(result, |(_, text)| text);
                    let reason = text::ending(printed).to_owned();
                    progress.report(Event::Refused { action: format!("run `{command}`"), reason });
                }
            }
            _ => {}
        }
    }

    pub(super) fn take_edit(&mut self, item_id: &str) -> Option<Edit> {
        self.edits.remove(item_id)
    }
}

pub(super) fn completed(notice: ItemNotice<Item>, main_thread: bool, progress: &mut Progress) {
    let (status, output) = match notice.item {
        Item::AgentMessage { text } if main_thread => return progress.say(text),
        Item::CommandExecution { status, aggregated_output, .. } => (status, aggregated_output),
        Item::McpToolCall { status, error, .. } => (status, error.map(|error| error.message)),
        Item::FileChange { status, .. } | Item::CollabAgentToolCall { status, .. } => {
            (status, None)
        }
        Item::WebSearch { .. } | Item::ImageView { .. } => (Status::Completed, None),
        Item::AgentMessage { .. } | Item::Other => return,
    };
    let ok = status == Status::Completed;
    progress.report(Event::Finished { ok, output: output.unwrap_or_default() });
}

/// The script in `/bin/bash -lc 'script'`. Any but a system shell is part of the action, and stays.
pub(super) fn without_shell(command: String) -> String {
    let is_system_shell = |program: &str| {
        let name = program.strip_prefix("/usr").unwrap_or(program);
        matches!(name, "/bin/sh" | "/bin/bash" | "/bin/zsh")
    };
    match shlex::split(&command).as_deref() {
        Some([shell, flag, script])
            if is_system_shell(shell) && (flag == "-lc" || flag == "-c") =>
        {
            script.clone()
        }
        _ => command,
    }
}
