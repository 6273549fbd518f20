//! What to run, and with how much access.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Driver;
use crate::claude::Claude;
use crate::codex::Codex;
use crate::command::PlainCommand;
use crate::conversation::Conversation;

/// A coding agent that Withy can drive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Agent {
    Codex,
    Claude,
}

impl Agent {
    /// Every agent, in the order in which a default is looked for.
    pub const ALL: &[Self] = &[Self::Codex, Self::Claude];

    /// Its name on the command line, which is also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Claude => "claude",
        }
    }

    /// What to do when its program is missing.
    pub fn install_hint(self) -> &'static str {
        match self {
            Self::Codex => "install it with `npm install -g @openai/codex`, then run `codex login`",
            Self::Claude => {
                "install it with `npm install -g @anthropic-ai/claude-code`, then run `claude auth login`"
            }
        }
    }

    /// What to do when its provider does not accept it.
    pub(crate) fn login_hint(self) -> &'static str {
        match self {
            Self::Codex => "run `codex login`, or check the API key that Codex is set to use",
            Self::Claude => "run `claude auth login`, or check `ANTHROPIC_API_KEY`",
        }
    }
}

/// How much an agent may do unasked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    #[default]
    Write,
    Full,
}

/// Something that an agent may do unasked, within its [`Access`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Rule {
    /// Any shell command.
    Shell,
}

/// What a job runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Work {
    Task { agent: Agent, text: String, model: Option<String> },
    Command { program: OsString, args: Vec<OsString> },
}

/// One stretch of a job, from a message to its answer.
#[derive(Debug, Clone)]
pub struct Turn {
    pub work: Work,
    pub access: Access,
    pub allow: Vec<Rule>,
    /// What Withy tells the agent about its surroundings, apart from the task.
    pub instructions: String,
    /// The root of the job's tree. The program may be started in a folder below it.
    pub tree: PathBuf,
}

impl Turn {
    /// The driver for this turn's protocol.
    pub fn driver(self) -> Box<dyn Driver> {
        let Self { work, access, allow, instructions, tree } = self;
        match work {
            Work::Command { program, args } => Box::new(PlainCommand::new(program, args)),
            Work::Task { agent, text, model } => {
                let task = Task { text, model, access, allow, instructions, tree };
                match agent {
                    Agent::Codex => Box::new(Conversation::new(Codex::new(task))),
                    Agent::Claude => Box::new(Conversation::new(Claude::new(task))),
                }
            }
        }
    }
}

/// The part of a [`Turn`] that an agent's protocol needs.
#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) text: String,
    pub(crate) model: Option<String>,
    pub(crate) access: Access,
    pub(crate) allow: Vec<Rule>,
    pub(crate) instructions: String,
    pub(crate) tree: PathBuf,
}

impl Task {
    /// `path` as people know it: from the root of the tree, if it is in there.
    pub(crate) fn shorten(&self, path: &Path) -> String {
        path.strip_prefix(&self.tree).unwrap_or(path).display().to_string()
    }
}
