//! The supported agents, with their program names and setup hints.

use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{Failure, claude};

/// A coding agent that Withy can drive.
///
/// A match that decides how an agent is started or restricted has no `_` arm, so that the compiler
/// shows what a new agent needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Agent {
    Codex,
    Claude,
    Opencode,
    Copilot,
    Gemini,
    /// Codex through `codex exec`, for versions without an app server.
    CodexExec,
    /// Any other program that speaks the Agent Client Protocol.
    Acp,
}

impl Agent {
    /// The agents that need no config, in the order in which a default is chosen.
    pub fn built_in() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|agent| !matches!(agent, Self::CodexExec | Self::Acp))
    }

    /// The built-in agent whose program is `program`, by its name or its path.
    pub fn of_program(program: &OsStr) -> Option<Self> {
        let name = Path::new(program).file_stem()?;
        Self::built_in().find(|agent| name == agent.name())
    }

    /// The agent's name on the command line, which is also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Codex | Self::CodexExec => "codex",
            Self::Claude => "claude",
            Self::Opencode => "opencode",
            Self::Copilot => "copilot",
            Self::Gemini => "gemini",
            Self::Acp => "the agent",
        }
    }

    /// How to install the agent's program.
    pub fn install_hint(self) -> &'static str {
        match self {
            Self::Codex | Self::CodexExec => {
                "install it with `npm install -g @openai/codex`, then run `codex login`"
            }
            Self::Claude => {
                "install it with `npm install -g @anthropic-ai/claude-code`, then run `claude auth login`"
            }
            Self::Opencode => {
                "install it with `npm install -g opencode-ai`, then run `opencode auth login`"
            }
            Self::Copilot => {
                "install it with `npm install -g @github/copilot`, then run `copilot login`"
            }
            Self::Gemini => {
                "install it with `npm install -g @google/gemini-cli`, then sign in by running `gemini`"
            }
            Self::Acp => "check its `program` in the config",
        }
    }

    /// The arguments that open `session` in the agent's own interface.
    pub fn open_arguments(self, session: &str) -> Option<Vec<String>> {
        let words = |option: &str| Some(vec![option.to_owned(), session.to_owned()]);
        match self {
            Self::Codex | Self::CodexExec => words("resume"),
            Self::Claude | Self::Gemini => words("--resume"),
            Self::Opencode => words("--session"),
            Self::Copilot => Some(vec![format!("--resume={session}")]),
            Self::Acp => None,
        }
    }

    /// Returns the problem with the agent's `version`, as its program prints it, if there is one.
    pub fn check_version(self, version: &str) -> Option<Failure> {
        if self == Self::Claude { claude::version::problem(version) } else { None }
    }

    /// How to log in after the provider has rejected the agent's credentials.
    pub(crate) fn login_hint(self) -> &'static str {
        match self {
            Self::Codex | Self::CodexExec => {
                "run `codex login`, or check the API key that Codex is set to use"
            }
            Self::Claude => "run `claude auth login`, or check `ANTHROPIC_API_KEY`",
            Self::Opencode => "run `opencode auth login`, or check its provider's API key",
            Self::Copilot => "run `copilot login`, or check its token or its provider's API key",
            Self::Gemini => "sign in by running `gemini`, or check `GEMINI_API_KEY`",
            Self::Acp => "log in with its own program",
        }
    }
}
