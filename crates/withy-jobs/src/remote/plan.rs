//! Checking a launch with its host first, so that a refusal comes before anything is recorded.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use withy_agents::{Agent, WindowsSandbox};
use withy_os::raw::Bytes;
use withy_trees::{Code, Error, Flag, NewTree, Result, hint};

use super::connection::{Connection, host_table};
use super::protocol::{Request, expand_home};
use crate::agent::profile::agent_profile;
use crate::config::AgentTable;
use crate::context::Context;
use crate::model::{Launch, Profile, RemoteJob, Work, new_id};
use crate::state::authority::require_user;

/// The connection to the host of a convoy that is being planned.
#[derive(Debug)]
pub(crate) struct HostPlanner(Connection);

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

impl HostPlanner {
    /// Connects to `host`, and lets it resolve the agents of `launch`.
    pub(crate) fn connect(cx: &Context, host: &str, launch: &mut Launch) -> Result<Self> {
        // On a host it would escape its fence and its delegation limits, and outlive its parent.
        require_user(cx, "start a job on another machine")?;
        if launch.direct {
            return Err(Error::usage(Code::Usage, "a direct job cannot run on a host")
                .hint(hint!["leave ", Flag::Direct, " or the host out"]));
        }
        let mut connection = Connection::open(cx, host)?;
        let scratch = cx.home().scratch()?;
        connection.ask::<()>(&Request::CheckHome { dir: scratch.join("").as_path().into() })?;
        if matches!(launch.work, Work::Task(_)) {
            let mut names = launch.agents.clone();
            if names.is_empty() {
                names.extend(cx.config.default_agent().map(String::from));
            }
            launch.agents = connection.ask(&Request::Agents { names })?;
        }
        Ok(Self(connection))
    }

    /// Plans a job in the host's repository for `new`. The outer error is a failure of the
    /// connection.
    pub(crate) fn locate(
        &mut self,
        cx: &Context,
        new: &NewTree,
        no_setup: bool,
    ) -> Result<Result<RemoteJob>> {
        let host = self.0.host.clone();
        let found = find_request(cx, &host, new, no_setup).and_then(|request| {
            self.0.ask(&request).map_err(|error| match error.hint {
                Some(_) => error,
                None => error.hint(format!(
                    "clone it there, or say where it is with `repos` under `[hosts.{host}]`"
                )),
            })
        });
        let job = new_id()?;
        let policy = cx.config.sender_policy();
        Ok(self.0.split_error(found)?.map(|repo| RemoteJob { host, job, repo, path: None, policy }))
    }
}

/// Asks for the repository of `new`: at the path that the config maps it to, or else at the same
/// path below the home directory, or at the same absolute path.
fn find_request(cx: &Context, host: &str, new: &NewTree, no_setup: bool) -> Result<Request> {
    let repository = &new.source.repository;
    let home = cx.caller.environment.home();
    // A linked worktree has its repository's main checkout to fall back on.
    let mut roots = vec![repository.root()];
    if repository.common_dir.ends_with(".git") {
        roots.extend(repository.common_dir.parent());
    }
    let mapping = &host_table(cx, host)?.repos;
    if let Some(path) = roots.iter().find_map(|root| mapped_path(mapping, root, home)) {
        return Ok(Request::Find { paths: vec![path], commits: Vec::new(), no_setup });
    }
    let mut paths = Vec::new();
    for root in roots {
        let below_home = home.and_then(|home| root.strip_prefix(resolved(home.as_ref())).ok());
        for path in
            below_home.map(|rest| join_remote_path("~", rest)).into_iter().chain([root.into()])
        {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    // A guessed path must share history with this repository.
    let commits = cx.trees.git().in_git_dir(&repository.common_dir).sample_history(&new.base)?;
    Ok(Request::Find { paths, commits, no_setup })
}

/// The host's path for `root`, by the longest match in `mapping`.
fn mapped_path(
    mapping: &BTreeMap<String, String>,
    root: &Path,
    home: Option<&OsStr>,
) -> Option<Bytes> {
    let matches = mapping.iter().filter_map(|(local, remote)| {
        let local = resolved(&expand_home(&local.as_bytes().into(), home));
        Some((root.strip_prefix(local).ok()?, remote))
    });
    let (rest, remote) = matches.min_by_key(|(rest, _)| rest.components().count())?;
    Some(join_remote_path(remote, rest))
}

fn resolved(path: &Path) -> PathBuf {
    withy_os::real_path(path).unwrap_or_else(|_| path.into())
}

/// Joins `rest` to `dir` with the separator that every host understands.
fn join_remote_path(dir: &str, rest: &Path) -> Bytes {
    let names = rest.iter().map(withy_os::raw::bytes);
    names.fold(dir.as_bytes().into(), |path: Bytes, name| path.join(name))
}
