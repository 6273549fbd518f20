//! Checking a launch with its host first, so that a refusal comes before anything is recorded.

use std::collections::HashSet;
use std::path::Path;

use withy_agents::{Agent, WindowsSandbox};
use withy_os::raw::Bytes;
use withy_trees::{Code, Error, Flag, NewTree, Result, hint};

use super::connection::{Connection, host_table};
use super::protocol::{Request, expand_home};
use crate::agent::profile::agent_profile;
use crate::config::{AgentTable, Config};
use crate::context::Context;
use crate::model::{Launch, Profile, RemoteJob, Work, new_id};
use crate::state::authority::require_user;

/// The connection to the host of a convoy that is being planned.
#[derive(Debug)]
pub(crate) struct HostPlanner(Connection);

/// Connects to the host of `launch`, if it has one, and lets the host resolve the agents.
pub(crate) fn connect_for_launch(cx: &Context, launch: &mut Launch) -> Result<Option<HostPlanner>> {
    let Some(host) = &launch.host else { return Ok(None) };
    // On a host it would escape its fence and its delegation limits, and outlive its parent.
    require_user(cx, "start a job on another machine")?;
    if launch.direct {
        return Err(Error::usage(Code::Usage, "a direct job cannot run on a host").hint(hint![
            "leave ",
            Flag::Direct,
            " or the host out"
        ]));
    }
    let mut connection = Connection::open(cx, host)?;
    let scratch = cx.home().scratch()?;
    connection.ask::<()>(&Request::CheckHome { dir: scratch.join("").as_path().into() })?;
    if matches!(launch.work, Work::Task(_)) {
        let mut names = launch.agents.clone();
        names.extend(cx.config.default_agent().filter(|_| names.is_empty()).map(Into::into));
        launch.agents = connection.ask(&Request::Agents { names })?;
    }
    Ok(Some(HostPlanner(connection)))
}

/// The agent `name` with this machine's defaults. The host decides how to start it.
pub(crate) fn remote_agent(cx: &Context, name: &str) -> (Profile, AgentTable) {
    agent_profile(cx, name).unwrap_or_else(|_| {
        let profile = Profile {
            name: name.into(),
            agent: Agent::Acp,
            program: name.into(),
            args: vec![],
            windows_sandbox: WindowsSandbox::default(),
        };
        (profile, AgentTable::default())
    })
}

/// The location of a new job in the repository `repo` of `host`.
pub(crate) fn new_remote_job(config: &Config, host: &str, repo: &Bytes) -> Result<RemoteJob> {
    let job = new_id()?;
    let policy = config.sender_policy();
    Ok(RemoteJob { host: host.into(), job, repo: repo.clone(), path: None, policy })
}

impl HostPlanner {
    /// Finds the host's repository for `new`. The outer error is a failure of the connection.
    pub(crate) fn find(
        &mut self,
        cx: &Context,
        new: &NewTree,
        no_setup: bool,
    ) -> Result<Result<Bytes>> {
        let repository = &new.source.repository;
        let host = self.0.host.clone();
        let home = cx.caller.environment.home();
        // A linked worktree has its repository's main checkout to fall back on.
        let main =
            repository.common_dir.parent().filter(|_| repository.common_dir.ends_with(".git"));
        let roots: Vec<_> = [repository.root()].into_iter().chain(main).collect();

        let real = |path: &Path| withy_os::real_path(path).unwrap_or_else(|_| path.into());
        let mapping = &host_table(cx, &host)?.repos;
        let mapped = |root: &&Path| {
            let rests = mapping.iter().filter_map(|(here, there)| {
                let here = real(&expand_home(&here.as_bytes().into(), home));
                Some((root.strip_prefix(here).ok()?, there))
            });
            let (rest, there) = rests.min_by_key(|(rest, _)| rest.components().count())?;
            Some(join_remote_path(there, rest))
        };
        let (mut places, landmarks) = match roots.iter().find_map(mapped) {
            Some(place) => (vec![place], Vec::new()),
            // A guessed path must share history with this repository.
            None => {
                let in_home = |root: &Path| {
                    Some(join_remote_path("~", root.strip_prefix(real(home?.as_ref())).ok()?))
                };
                let guesses = |root: &&Path| in_home(root).into_iter().chain([Bytes::from(*root)]);
                let git = cx.trees.git().in_git_dir(&repository.common_dir);
                match git.sample_history(&new.base) {
                    Ok(landmarks) => {
                        (roots.iter().flat_map(guesses).collect::<Vec<_>>(), landmarks)
                    }
                    Err(error) => return Ok(Err(error.into())),
                }
            }
        };
        let mut seen = HashSet::new();
        places.retain(|place| seen.insert(place.clone()));

        let found = self.0.ask(&Request::Find { places, landmarks, no_setup });
        match self.0.split_error(found)? {
            Err(error) if error.hint.is_none() => Ok(Err(error.hint(format!(
                "clone it there, or say where it is with `repos` under `[hosts.{host}]`"
            )))),
            found => Ok(found),
        }
    }
}

/// Joins `rest` to `dir` with the separator that every host understands.
fn join_remote_path(dir: &str, rest: &Path) -> Bytes {
    let names = rest.iter().map(withy_os::raw::bytes);
    names.fold(dir.as_bytes().into(), |path: Bytes, name| path.join(name))
}
