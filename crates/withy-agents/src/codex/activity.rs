//! Turns Codex's items into events.

use std::path::Path;

use super::wire::{
    Change, ExecArguments, HookCompleted, HookedCall, Item, ItemNotice, RawItem, Status,
};
use super::{Progress, deny};
use crate::action::{Action, diff_lines};
use crate::recent::Recent;
use crate::text::{self, MAX_DETAIL_BYTES, MAX_MESSAGE_BYTES};
use crate::turn::Task;
use crate::{Access, Event, Remedy, Subject};

#[derive(Debug)]
pub(super) struct Activity {
    /// Running edits and MCP calls. A request about one does not say all that it does.
    actions: Recent<Action, 64>,
    /// Commands that the model has called for, and that have not become items.
    unstarted: Recent<String, 64>,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self { actions: Recent::new(), unstarted: Recent::new() }
    }

    pub(super) fn on_item_started(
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
                let mut action = edit(&changes, task);
                if progress.is_message_truncated() {
                    action.subject = Subject::Unique;
                }
                self.remember(&id, action);
                Event::Edit { paths: touched(&changes, task) }
            }
            Item::McpToolCall { id, server, tool, arguments, .. } => {
                let name = format!("{server}.{tool}");
                self.remember(&id, Action::tool(server, tool, &arguments));
                Event::Tool { name, detail: arguments.to_string() }
            }
            Item::UserMessage { client_id, content } => {
                // Older versions do not echo the id.
                return progress.mark_delivered(|id, text| match &client_id {
                    Some(client_id) => client_id == id,
                    None => content[0]["text"] == text,
                });
            }
            Item::CollabAgentToolCall { tool, prompt, .. } => {
                Event::Tool { name: tool, detail: prompt.unwrap_or_default() }
            }
            Item::WebSearch { query } => {
                Event::Tool { name: "webSearch".to_owned(), detail: query.unwrap_or_default() }
            }
            Item::ImageView { path } => {
                Event::Tool { name: "imageView".to_owned(), detail: task.display_path(&path) }
            }
            Item::AgentMessage { .. } | Item::Other => return,
        };
        progress.report(event);
    }

    /// Finds refusals: a command that the sandbox or a rule stops has a result, but no item.
    pub(super) fn on_raw_item(
        &mut self,
        notice: ItemNotice<RawItem>,
        task: &Task,
        progress: &mut Progress,
    ) {
        match notice.item {
            RawItem::FunctionCall { call_id, name, arguments } if name == "exec_command" => {
                if let Ok(ExecArguments { mut cmd }) = serde_json::from_str(&arguments) {
                    text::truncate(&mut cmd, MAX_DETAIL_BYTES);
                    self.unstarted.insert(&call_id, cmd);
                }
            }
            RawItem::FunctionCallOutput { call_id: Some(call_id), output } => {
                if let Some(command) = self.unstarted.remove(&call_id) {
                    let result = output.as_str().unwrap_or_default();
                    let printed = result.split_once("\nOutput:\n").map_or(result, |(_, text)| text);
                    let reason = text::tail(printed).to_owned();
                    progress.report(Event::Refused { action: format!("run `{command}`"), reason });
                    super::policy::require_enforcement(task, printed, progress);
                }
            }
            _ => {}
        }
    }

    pub(super) fn completed(
        &mut self,
        notice: ItemNotice<Item>,
        main_thread: bool,
        task: &Task,
        progress: &mut Progress,
    ) {
        let (status, output) = match notice.item {
            Item::AgentMessage { text, phase, .. } if main_thread => {
                return on_agent_message(text, phase.as_deref(), progress);
            }
            Item::CommandExecution { status, aggregated_output, .. } => (status, aggregated_output),
            Item::McpToolCall { id, status, error, .. } => {
                self.actions.remove(&id);
                (status, error.map(|error| error.message))
            }
            Item::FileChange { id, status, .. } => {
                self.actions.remove(&id);
                (status, None)
            }
            Item::CollabAgentToolCall { status, .. } => (status, None),
            Item::WebSearch { .. } | Item::ImageView { .. } => (Status::Completed, None),
            Item::AgentMessage { .. } | Item::UserMessage { .. } | Item::Other => return,
        };
        let ok = status == Status::Completed;
        if !ok && let Some(output) = &output {
            super::policy::require_enforcement(task, output, progress);
        }
        progress.report(Event::Finished { ok, output: output.unwrap_or_default() });
    }

    /// Reports what the hook for deny rules has stopped. It prints its reason, then the call.
    pub(super) fn on_hook(&mut self, notice: HookCompleted, task: &Task, progress: &mut Progress) {
        let HookCompleted { run } = notice;
        if run.source.as_deref() != Some(deny::SOURCE) {
            return;
        }
        let said = run.text();
        if run.status == "failed" {
            progress.warn(format!("Codex did not check a call against the deny rules: {said}"));
        } else if run.status == "blocked" {
            let (reason, call) = said.trim_end().rsplit_once('\n').unwrap_or((&said, ""));
            let HookedCall { tool_name, tool_input, tool_use_id } =
                serde_json::from_str(call).unwrap_or_default();
            self.unstarted.remove(&tool_use_id);
            let names = tool_name.strip_prefix("mcp__").and_then(|name| name.split_once("__"));
            let action = match (names, tool_input["command"].as_str()) {
                (Some((server, tool)), _) => {
                    Action::tool(server.into(), tool.into(), &tool_input).text
                }
                (None, Some(line)) => Action::command(line.into(), None, task).text,
                (None, None) => "call a tool".to_owned(),
            };
            progress.report(Event::Refused { action, reason: reason.to_owned() });
        }
    }

    fn remember(&mut self, item_id: &str, mut action: Action) {
        // This is still over the limit, so that a request about it counts as truncated.
        text::truncate(&mut action.text, 2 * MAX_MESSAGE_BYTES);
        self.actions.insert(item_id, action);
    }

    /// Takes an item's action, for a request or a review that reports it from now on.
    pub(super) fn take_action(&mut self, item_id: &str) -> Option<Action> {
        self.unstarted.remove(item_id);
        self.actions.remove(item_id)
    }

    pub(super) fn running_tools(&self, of_server: &str) -> impl Iterator<Item = &str> {
        self.actions.values().filter_map(move |action| match &action.subject {
            Subject::Tool { server, tool } if server == of_server => Some(tool.as_str()),
            _ => None,
        })
    }
}

/// Reports a message. Not every model sends the `phase` that tells commentary from the answer.
fn on_agent_message(text: String, phase: Option<&str>, progress: &mut Progress) {
    progress.report_message(text);
    match phase {
        Some("commentary") => progress.answer().mark_commentary(),
        Some("partial_answer" | "final_answer") => progress.answer().finish_part(),
        _ => {}
    }
}

fn touched(changes: &[Change], task: &Task) -> Vec<String> {
    let paths = changes.iter().flat_map(|it| [Some(&it.path), it.kind.move_path.as_ref()]);
    paths.flatten().map(|path| task.display_path(path)).collect()
}

pub(super) fn edit(changes: &[Change], task: &Task) -> Action {
    let paths = touched(changes, task);
    let mut text = format!("edit {}", paths.join(", "));
    for Change { path, kind, diff } in changes {
        if paths.len() > 1 || kind.name == "delete" {
            text += &format!("\n{} {}", kind.name, task.display_path(path));
            text.extend(kind.move_path.as_ref().map(|to| format!(" as {}", task.display_path(to))));
        }
        text += &match kind.name.as_str() {
            "add" => diff_lines('+', diff),
            "delete" => diff_lines('-', diff),
            _ => format!("\n{}", diff.trim_end_matches('\n')),
        };
    }
    let mut action = Action::other(text, task);
    if task.access == Access::Read && paths.iter().all(|path| Path::new(path).is_relative()) {
        action.remedy = Some(Remedy::WriteAccess);
    }
    action
}

/// Returns the script in `/bin/bash -lc 'script'`. Any but a system shell is part of the action,
/// and stays.
pub(crate) fn without_shell(command: String) -> String {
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
