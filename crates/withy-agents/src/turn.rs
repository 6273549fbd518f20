//! What to run, and with how much access.

use std::borrow::Cow;
use std::ffi::OsString;
use std::mem;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::acp::Acp;
use crate::claude::Claude;
use crate::codex::Codex;
use crate::codex_exec::CodexExec;
use crate::command::PlainCommand;
use crate::conversation::Conversation;
use crate::{Agent, Driver, Inherited, Rules, Usage};

/// How much an agent may do without asking.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    #[default]
    Write,
    Full,
}

/// Who decides on the actions for which Codex needs approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reviewer {
    /// Codex's own model first, and the supervisor only if that refuses.
    #[default]
    AutoReview,
    User,
}

/// How Codex sandboxes commands on Windows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WindowsSandbox {
    /// As the user, with a restricted token, so that the files stay the user's.
    #[default]
    Unelevated,
    /// As a user of its own, which an administrator has to set up.
    Elevated,
}

/// A file that goes with a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attachment {
    /// The user's own path of the file: absolute, and outside the tree.
    pub path: PathBuf,
    pub content: Content,
}

impl Attachment {
    /// Wraps `text` with the file's name, for a protocol that has no field for it.
    pub(crate) fn quote(&self, text: &str) -> String {
        // The whole path would invite the agent to work on the user's own file.
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        format!("<attachment name={name:?}>\n{text}\n</attachment>")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    Text(String),
    Image { media_type: &'static str, bytes: Vec<u8> },
}

/// What a job runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    Task { agent: Agent, text: String, model: Option<String> },
    Command { program: OsString, args: Vec<OsString> },
}

/// One exchange of a job, from a message to its answer.
#[derive(Debug, Clone)]
pub struct Turn {
    pub work: Work,
    pub access: Access,
    /// The caller checks each request against these. A driver needs them only for actions that the
    /// agent would not ask about.
    pub rules: Rules,
    pub reviewer: Reviewer,
    /// The user's parsed config files, for an agent that cannot report them: the config of Codex
    /// and OpenCode, or Gemini's policies. A later file wins.
    pub agent_config: Vec<Value>,
    pub inherited: Inherited,
    /// `None` except on Windows.
    pub windows_sandbox: Option<WindowsSandbox>,
    /// Whether the agent's own sandbox cannot restrict files here, and the fence does it instead.
    pub has_only_fence: bool,
    /// Whether anyone is there to answer a request.
    pub is_supervised: bool,
    /// The conversation to continue, as an earlier turn reported it in
    /// [`Step::Session`](crate::Step).
    pub session: Option<String>,
    /// The usage of that conversation's earlier turns. Some agents report only a total.
    pub used_before: Usage,
    pub attachments: Vec<Attachment>,
    /// The program's working directory.
    pub cwd: PathBuf,
    /// A random password for this turn, which protects any port that the program opens.
    pub password: String,
    /// A directory for [`Driver::files`], outside the tree, that the program can read but not
    /// write.
    pub scratch: PathBuf,
    /// What Withy tells the agent about its surroundings, apart from the task.
    pub instructions: String,
    /// The root of the job's tree. `cwd` may be below it.
    pub tree: PathBuf,
    /// The directories outside the tree that are the job's alone: its git directory, and its tools'.
    pub own_dirs: Vec<PathBuf>,
    /// The checkout that the tree was made from.
    pub source: PathBuf,
    /// What `~` stands for in the agent's settings.
    pub home: Option<PathBuf>,
}

impl Turn {
    /// The driver for this turn's protocol.
    pub fn driver(mut self) -> Box<dyn Driver> {
        let (agent, text, model) = match &mut self.work {
            Work::Command { program, args } => {
                let (program, args) = (mem::take(program), mem::take(args));
                return Box::new(PlainCommand::new(program, args, &self));
            }
            Work::Task { agent, text, model } => (*agent, mem::take(text), model.take()),
        };
        let task = Task { text, model, turn: self };
        match agent {
            Agent::Codex => Box::new(Conversation::new(agent, Codex::new(task))),
            Agent::CodexExec => Box::new(Conversation::new(agent, CodexExec::new(task))),
            Agent::Claude => Box::new(Conversation::new(agent, Claude::new(task))),
            Agent::Opencode | Agent::Copilot | Agent::Gemini | Agent::Acp => {
                Box::new(Conversation::new(agent, Acp::new(agent, task)))
            }
        }
    }
}

/// A [`Turn`] that is known to be an agent's, with the text and model taken out of its `work`.
#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) text: String,
    pub(crate) model: Option<String>,
    turn: Turn,
}

impl Deref for Task {
    type Target = Turn;

    fn deref(&self) -> &Turn {
        &self.turn
    }
}

impl Task {
    /// The instructions, formatted as part of a message.
    pub(crate) fn inline_instructions(&self) -> Option<String> {
        let text = &self.instructions;
        (!text.is_empty())
            .then(|| format!("<instructions for=\"this turn\">\n{text}\n</instructions>"))
    }

    /// The instructions, if the system prompt cannot take them: that of a continued conversation
    /// cannot change, and the user's own must not be displaced.
    pub(crate) fn late_instructions(&self) -> Option<String> {
        let is_taken = self.session.is_some() || self.inherited.has_users_prompt;
        if is_taken { self.inline_instructions() } else { None }
    }

    /// The directories outside the tree that the agent's own sandbox must leave writable.
    pub(crate) fn writable_dirs(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let dirs = if self.access == Access::Read { &[][..] } else { &self.own_dirs };
        dirs.iter().map(|dir| dir.to_string_lossy())
    }

    /// Formats `path` relative to the root of the tree, if it is inside.
    pub(crate) fn display_path(&self, path: &Path) -> String {
        path.strip_prefix(&self.tree).unwrap_or(path).display().to_string()
    }
}
