//! Resolving an agent's name through the user's config.

use std::ffi::OsStr;

use schemars::JsonSchema;
use serde::Serialize;
use withy_agents::Agent;
use withy_trees::{Code, Error, Result, Verb, hint};

use crate::config::{AgentTable, Protocol};
use crate::context::Context;
use crate::model::{Caller, Profile};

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

pub(crate) fn agents(cx: &Context) -> Result<Vec<Availability>> {
    let default = choose_agent(cx, None).ok().map(|(profile, _)| profile.name);
    let describe = |name: &str| {
        let (profile, _) = agent_profile(cx, name)?;
        Ok(Availability {
            installed: is_installed(&cx.caller, &profile),
            default: default.as_deref() == Some(name),
            hint: profile.agent.install_hint(),
            name: profile.name,
        })
    };
    cx.config.agent_names().into_iter().map(describe).collect()
}

/// The agent `name` and its defaults, whether or not it is installed.
pub(crate) fn agent_profile(cx: &Context, name: &str) -> Result<(Profile, AgentTable)> {
    let table = cx.config.agents.get(name).cloned().unwrap_or_default();
    let known = Agent::built_in().find(|agent| agent.name() == name);
    let agent = match (table.protocol, known) {
        (Some(Protocol::CodexExec), _) => Agent::CodexExec,
        (None, Some(known)) => known,
        _ if cx.config.agents.contains_key(name) => Agent::Acp,
        _ => {
            return Err(Error::usage(Code::UnknownAgent, format!("there is no agent `{name}`"))
                .hint(format!("choose one of {}", cx.config.agent_names().join(", "))));
        }
    };
    let program = table.program.clone().unwrap_or(name.into());
    let home = cx.caller.environment.home().and_then(OsStr::to_str);
    let program = program
        .strip_prefix("~/")
        .zip(home)
        .map(|(rest, home)| format!("{home}/{rest}"))
        .unwrap_or(program);
    let args = table.args.clone();
    let windows_sandbox = table.windows_sandbox;
    Ok((Profile { name: name.into(), agent, program, args, windows_sandbox }, table))
}

/// The agent `name`, or else the configured one, or else the first on PATH. Fails unless it is
/// installed.
pub(crate) fn choose_agent(cx: &Context, name: Option<&str>) -> Result<(Profile, AgentTable)> {
    let Some(name) = name.or(cx.config.default_agent()) else {
        let mut all =
            cx.config.agent_names().into_iter().filter_map(|name| agent_profile(cx, name).ok());
        return all.find(|(profile, _)| is_installed(&cx.caller, profile)).ok_or_else(|| {
            Error::failed(Code::NoAgent, "no coding agent was found on PATH")
                .listing(
                    Agent::built_in()
                        .map(|agent| format!("{}: {}", agent.name(), agent.install_hint())),
                )
                .hint(hint!["or run a plain command, with ", Verb::Run.on("--").value("COMMAND")])
        });
    };
    let (profile, defaults) = agent_profile(cx, name)?;
    if !is_installed(&cx.caller, &profile) {
        return Err(Error::failed(
            Code::NoAgent,
            format!("{} was not found on PATH", profile.program),
        )
        .hint(profile.agent.install_hint()));
    }
    Ok((profile, defaults))
}

pub(crate) fn is_installed(caller: &Caller, profile: &Profile) -> bool {
    which::which_in(&profile.program, caller.environment.get("PATH"), "/").is_ok()
}
