//! Resolving an agent's name through the user's config.

use std::ffi::OsStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_agents::{Agent, WindowsSandbox};

use crate::config::{AgentTable, Protocol};
use crate::{Code, Error, Result, Service, Verb, hint};

/// How to start an agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) agent: Agent,
    pub(crate) program: String,
    /// Arguments that follow Withy's own.
    pub(crate) args: Vec<String>,
    #[serde(default)]
    pub(crate) windows_sandbox: WindowsSandbox,
}

/// An agent that jobs can name.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Availability {
    pub name: String,
    pub installed: bool,
    /// Whether it runs jobs that name no agent.
    pub default: bool,
    /// How to install it.
    pub hint: &'static str,
}

impl Service {
    pub fn agents(&self) -> Result<Vec<Availability>> {
        let default = self.choose_agent(None).ok().map(|(profile, _)| profile.name);
        let describe = |name: &str| {
            let (profile, _) = self.profile(name)?;
            Ok(Availability {
                installed: self.is_installed(&profile),
                default: default.as_deref() == Some(name),
                hint: profile.agent.install_hint(),
                name: profile.name,
            })
        };
        self.config.agent_names().into_iter().map(describe).collect()
    }

    /// The agent `name` and its defaults, whether or not it is installed.
    pub(crate) fn profile(&self, name: &str) -> Result<(Profile, AgentTable)> {
        let table = self.config.agents.get(name).cloned().unwrap_or_default();
        let known = Agent::ALL.iter().copied().find(|agent| agent.name() == name);
        let agent = match (table.protocol, known) {
            (Some(Protocol::CodexExec), _) => Agent::CodexExec,
            (None, Some(known)) => known,
            _ if self.config.agents.contains_key(name) => Agent::Acp,
            _ => {
                return Err(Error::usage(
                    Code::UnknownAgent,
                    format!("there is no agent `{name}`"),
                )
                .hint(format!("choose one of {}", self.config.agent_names().join(", "))));
            }
        };
        let program = table.program.clone().unwrap_or(name.into());
        let home = self.caller.environment.home().and_then(OsStr::to_str);
        let program = program
            .strip_prefix("~/")
            .zip(home)
            .map(|(rest, home)| format!("{home}/{rest}"))
            .unwrap_or(program);
        let (args, windows_sandbox) = (table.args.clone(), table.windows_sandbox);
        Ok((Profile { name: name.into(), agent, program, args, windows_sandbox }, table))
    }

    /// The agent `name`, or else the configured one, or else the first on PATH. Fails unless it is
    /// installed.
    pub(crate) fn choose_agent(&self, name: Option<&str>) -> Result<(Profile, AgentTable)> {
        let Some(name) = name.or(self.config.default_agent()) else {
            let mut all =
                self.config.agent_names().into_iter().filter_map(|name| self.profile(name).ok());
            return all.find(|(profile, _)| self.is_installed(profile)).ok_or_else(|| {
                Error::failed(Code::NoAgent, "no coding agent was found on PATH")
                    .listing(
                        Agent::ALL
                            .iter()
                            .map(|agent| format!("{}: {}", agent.name(), agent.install_hint())),
                    )
                    .hint(hint![
                        "or run a plain command, with ",
                        Verb::Run.on("--").value("COMMAND")
                    ])
            });
        };
        let (profile, defaults) = self.profile(name)?;
        if !self.is_installed(&profile) {
            return Err(Error::failed(
                Code::NoAgent,
                format!("{} was not found on PATH", profile.program),
            )
            .hint(profile.agent.install_hint()));
        }
        Ok((profile, defaults))
    }

    pub(crate) fn is_installed(&self, profile: &Profile) -> bool {
        which::which_in(&profile.program, self.caller.environment.get("PATH"), "/").is_ok()
    }
}
