//! Codex, through `codex exec --json`, for versions without a usable app server.
//!
//! The task is the whole of its input, so nothing can be asked, answered or added afterwards.

mod wire;

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, from_value, json};

use self::wire::{Item, Kind, Message};
use crate::codex::profile::Profile;
use crate::codex::{NO_THREAD, limit, policy, without_shell};
use crate::config::merged;
use crate::conversation::Protocol;
use crate::progress::Cause;
use crate::recent::Recent;
use crate::turn::Task;
use crate::{Agent, Content, Decision, Event, Launch, Usage};

type Progress = crate::progress::Progress<Infallible>;

const LIMITS: &str = "Codex runs through `codex exec`, which cannot ask for approval, use a \
    reviewer, apply allow and deny rules, or take a message while it works. What needs approval \
    fails, and is not listed. Update Codex to lift these limits";

#[derive(Debug)]
pub(crate) struct CodexExec {
    task: Task,
    profile: Result<Option<Profile>, String>,
    /// Items whose start has been reported. Some have no start of their own.
    started: Recent<(), 1024>,
}

impl CodexExec {
    pub(crate) fn new(task: Task) -> Self {
        let profile = Profile::for_task(&merged(&task.agent_config), &task);
        Self { task, profile, started: Recent::new() }
    }

    fn images(&self) -> impl Iterator<Item = &Path> {
        let attachments = self.task.attachments.iter();
        attachments.filter(|it| matches!(it.content, Content::Image { .. })).map(|it| &*it.path)
    }

    /// The settings that affect access, as config, since `resume` lacks the flags.
    fn settings(&self) -> Value {
        let task = &self.task;
        let mut settings = vec![
            ("approval_policy", json!("never")),
            ("approvals_reviewer", json!("user")),
            // It would exit after one turn, without saying that a goal needs more.
            ("features.goals", json!(false)),
        ];
        settings.extend(policy::confinement(task, self.profile.iter().flatten().next()));
        settings.extend(task.model.as_ref().map(|model| ("model", json!(model))));
        settings.into_iter().collect()
    }

    fn item(&mut self, item: Item, is_complete: bool, progress: &mut Progress) {
        let event = match item.kind {
            Kind::AgentMessage { text } if is_complete => return progress.report_message(text),
            Kind::Error { message } if is_complete => return progress.warn(message),
            Kind::CommandExecution { command } => {
                Event::Command { command: without_shell(command) }
            }
            Kind::FileChange { changes } => Event::Edit {
                paths: changes.iter().map(|change| self.task.display_path(&change.path)).collect(),
            },
            Kind::McpToolCall { server, tool, arguments } => {
                Event::Tool { name: format!("{server}.{tool}"), detail: arguments.to_string() }
            }
            Kind::WebSearch { query } => Event::Tool { name: "webSearch".into(), detail: query },
            _ => return,
        };
        if self.started.insert(&item.id, ()).is_none() {
            progress.report(event);
        }
        if is_complete {
            let ok = item.status.is_none_or(|status| status == "completed");
            let output = item.aggregated_output.or(item.error.map(|error| error.message));
            if !ok && let Some(output) = &output {
                policy::require_enforcement(&self.task, output, progress);
            }
            progress.report(Event::Finished { ok, output: output.unwrap_or_default() });
        }
    }
}

impl Protocol for CodexExec {
    type Ticket = Infallible;

    fn launch(&self) -> Launch {
        let mut args: Vec<OsString> = vec!["exec".into(), "--json".into()];
        args.extend(policy::overrides(&self.task.inherited.settings));
        args.extend(policy::overrides(&self.settings()));
        let mut last_args: Vec<OsString> = Vec::new();
        if let Some(session) = &self.task.session {
            last_args.extend(["resume".into(), session.into()]);
        }
        // Before the images, whose option takes any number of values.
        last_args.push("-".into());
        last_args.extend(
            self.images().map(|path| ["--image=".as_ref(), path.as_os_str()].into_iter().collect()),
        );
        // `resume` lacks some options of `exec`, such as `--profile`, so the user's go before it.
        Launch { program: Agent::CodexExec.name().into(), args, last_args, env: Vec::new() }
    }

    fn start(&mut self, progress: &mut Progress) {
        progress.warn(LIMITS.to_owned());
        if let Err(problem) = &self.profile {
            return progress.fail(problem, Cause::Other);
        }
        if let Some(path) = self.images().find(|path| path.to_string_lossy().contains(',')) {
            let message = format!("`codex exec` takes the comma in {} for a list", path.display());
            return progress.fail_with(message, Some("rename the image, or update Codex"));
        }
        let texts = self.task.attachments.iter().filter_map(|each| match &each.content {
            Content::Text(text) => Some(each.quote(text)),
            Content::Image { .. } => None,
        });
        // Older versions have no setting for instructions.
        let parts = self
            .task
            .inline_instructions()
            .into_iter()
            .chain(texts)
            .chain([self.task.text.clone()]);
        progress.send_last(parts.collect::<Vec<_>>().join("\n\n"));
    }

    fn receive(&mut self, message: Value, progress: &mut Progress) -> serde_json::Result<()> {
        match from_value(message)? {
            Message::ThreadStarted { thread_id } => progress.session(thread_id),
            Message::ItemStarted { item } => self.item(item, false, progress),
            Message::ItemCompleted { item } => self.item(item, true, progress),
            Message::TurnCompleted { usage } => {
                // A resumed thread's count includes its earlier turns.
                if let Some(total) = usage {
                    progress.set_usage(Usage::from(total).since(self.task.used_before));
                }
                progress.succeed_unless_idle();
            }
            Message::TurnFailed { error } => {
                limit::fail(&error.message, cause(&error.message), progress)
            }
            Message::Error(error) if error.message.starts_with("Reconnecting") => {
                let cause = cause(&error.message);
                if !progress.retry(error.message.clone(), cause) {
                    progress.fail(&error.message, cause);
                }
            }
            // An error that ends the turn comes again with that end.
            Message::Error(_) | Message::Other => {}
        }
        Ok(())
    }

    /// No message is awaited: the program exits by itself.
    fn is_awaited(_: &str) -> bool {
        false
    }

    fn decide(&mut self, ticket: Infallible, _: Decision, _: &mut Progress) {
        match ticket {}
    }

    fn interrupt_message(&self) -> Option<Value> {
        None
    }

    fn has_lost_session(&self, stderr: &str) -> bool {
        self.task.session.is_some() && stderr.contains(NO_THREAD)
    }

    fn early_exit_hint(_: &str) -> Option<&'static str> {
        None
    }
}

/// Guesses the cause of an error, which comes only as prose.
fn cause(message: &str) -> Cause {
    let has_any = |marks: [&str; 2]| marks.iter().any(|mark| message.contains(mark));
    if has_any(["401 Unauthorized", "Missing environment variable"]) {
        Cause::Unauthorized
    } else if has_any(["429 Too Many Requests", "usage limit"]) {
        Cause::RateLimited
    } else {
        Cause::Other
    }
}
