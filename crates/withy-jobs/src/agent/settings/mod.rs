//! Reading the user's settings of each agent, so that they hold in a job.
//!
//! Some agents cannot report their settings, and the driver must repeat their restrictions. And some
//! apply the main checkout's settings in a worktree, which they cannot find from a private git
//! directory. Withy hands those over.
//!
//! A file that is missing or broken is left out. The agent reports the latter itself.

mod claude;
mod codex;
mod copilot;
mod files;
mod gemini;
mod opencode;

use std::path::{Path, PathBuf};

use serde_json::Value;
use withy_agents::{Agent, Inherited};
use withy_os::Environment;
use withy_store::TreeRecord;
use withy_trees::Result;

use self::files::parse_jsonc;
pub(crate) use self::files::{read_jsonc, read_toml};
use crate::model::JobKind;

/// What a [`Turn`](withy_agents::Turn) needs of the user's settings.
#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) layers: Vec<Value>,
    pub(crate) inherited: Inherited,
}

/// Where an agent is about to start.
pub(crate) struct Search<'a> {
    pub(crate) environment: &'a Environment,
    pub(crate) tree: &'a TreeRecord,
    pub(crate) cwd: &'a Path,
    /// Whether the tree has a private git directory.
    pub(crate) is_private: bool,
    /// The turn's scratch directory.
    pub(crate) scratch: &'a Path,
}

impl Search<'_> {
    /// The settings of the agent that a job of this `kind` runs, also as a plain command.
    pub(crate) fn read(&self, kind: &JobKind) -> Result<Settings> {
        match kind {
            JobKind::Task { profile, .. } => self.read_for(profile.agent, &profile.args),
            JobKind::Command { program, args } => {
                match Agent::of_program(&program.to_os_string()) {
                    Some(agent @ (Agent::Codex | Agent::Claude)) => {
                        self.read_for(agent, &Vec::from_iter(args.iter().map(ToString::to_string)))
                    }
                    _ => Ok(Settings::default()),
                }
            }
        }
    }

    fn read_for(&self, agent: Agent, args: &[String]) -> Result<Settings> {
        let inherited = |inherited| Settings { inherited, ..Settings::default() };
        Ok(match agent {
            // `Codex` may fall back to `CodexExec`.
            Agent::Codex | Agent::CodexExec => codex::read(self, args),
            Agent::Claude => inherited(claude::inherit(self, args)?),
            Agent::Copilot => inherited(copilot::inherit(self)),
            Agent::Opencode => Settings { layers: opencode::layers(self), ..Settings::default() },
            Agent::Gemini => gemini::read(self),
            Agent::Acp => Settings::default(),
        })
    }

    /// The repository's main checkout, if it has one that the agent cannot find.
    fn hidden_main(&self) -> Option<&Path> {
        let repo = &self.tree.repo;
        if self.is_private && repo.ends_with(".git") { repo.parent() } else { None }
    }

    /// The directories from the root of the tree down to the working directory.
    fn project_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let dirs = self.cwd.ancestors().take_while(|dir| dir.starts_with(&self.tree.path));
        dirs.map(Path::to_path_buf).collect::<Vec<_>>().into_iter().rev()
    }

    fn home(&self) -> PathBuf {
        self.environment.home().unwrap_or("/".as_ref()).into()
    }

    fn variable(&self, name: &str) -> Option<PathBuf> {
        let value = self.environment.get(name).filter(|value| !value.is_empty());
        value.map(|path| self.cwd.join(path))
    }
}

/// The value of the last option `name` in `args`.
fn option<'a>(args: &'a [String], name: &str) -> Option<&'a str> {
    args.iter().enumerate().rev().find_map(|(index, arg)| match arg.strip_prefix(name)? {
        "" => args.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}
