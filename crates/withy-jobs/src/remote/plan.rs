//! Asking a host beforehand, so that what it would refuse is refused before anything is recorded.

use std::collections::HashSet;
use std::path::Path;

use withy_agents::{Agent, WindowsSandbox};
use withy_os::raw::Bytes;
use withy_trees::NewTree;

use super::line::Line;
use super::wire::{Request, expand};
use super::{Abroad, Terms};
use crate::config::AgentTable;
use crate::create::new_id;
use crate::profile::Profile;
use crate::{Code, Error, Flag, Launch, Result, Service, Work, hint};

/// The connection to the host of a convoy that is being planned.
#[derive(Debug)]
pub(crate) struct Inquiry(Line);

impl Service {
    /// Connects to the host of `launch`, if it has one, and lets that settle its agents.
    pub(crate) fn inquire(&self, launch: &mut Launch) -> Result<Option<Inquiry>> {
        let Some(host) = &launch.host else { return Ok(None) };
        // There it would be outside its fence, its limits on delegation, and its own end.
        self.require_user("start a job on another machine")?;
        if launch.direct {
            return Err(Error::usage(Code::Usage, "a direct job cannot run on a host")
                .hint(hint!["leave ", Flag::Direct, " or the host out"]));
        }
        let (mut line, scratch) = (Line::open(self, host)?, self.trees.home().scratch()?);
        line.ask::<()>(&Request::Differ { folder: scratch.join("").as_path().into() })?;
        if matches!(launch.work, Work::Task(_)) {
            let mut names = launch.agents.clone();
            names.extend(self.config.default_agent().filter(|_| names.is_empty()).map(Into::into));
            launch.agents = line.ask(&Request::Agents { names })?;
        }
        Ok(Some(Inquiry(line)))
    }

    /// The agent `name` with this machine's defaults for it. How to start it is for the host to say.
    pub(crate) fn agent_abroad(&self, name: &str) -> (Profile, AgentTable) {
        self.profile(name).unwrap_or_else(|_| {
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

    /// Where a new job of the repository `repo` of `host` is to run.
    pub(crate) fn abroad(&self, host: &str, repo: &Bytes) -> Result<Abroad> {
        let (job, terms) = (new_id()?, Terms::of(&self.config));
        Ok(Abroad { host: host.into(), job, repo: repo.clone(), path: None, terms })
    }
}

impl Inquiry {
    /// The host's repository for `new`. The outer error ends the inquiry.
    pub(crate) fn find(
        &mut self,
        service: &Service,
        new: &NewTree,
        no_setup: bool,
    ) -> Result<Result<Bytes>> {
        let (repository, host) = (&new.source.repository, self.0.host.clone());
        let home = service.caller.environment.home();
        // A linked worktree has its repository's main checkout to fall back on.
        let main =
            repository.common_dir.parent().filter(|_| repository.common_dir.ends_with(".git"));
        let roots: Vec<_> = [repository.root()].into_iter().chain(main).collect();

        let real = |path: &Path| withy_os::real_path(path).unwrap_or_else(|_| path.into());
        let mapping = &service.host_table(&host)?.repos;
        let mapped = |root: &&Path| {
            let rests = mapping.iter().filter_map(|(here, there)| {
                let here = real(&expand(&here.as_bytes().into(), home));
                Some((root.strip_prefix(here).ok()?, there))
            });
            let (rest, there) = rests.min_by_key(|(rest, _)| rest.components().count())?;
            Some(below(there, rest))
        };
        let (mut places, landmarks) = match roots.iter().find_map(mapped) {
            Some(place) => (vec![place], Vec::new()),
            // A guess must prove to be the same project.
            None => {
                let in_home =
                    |root: &Path| Some(below("~", root.strip_prefix(real(home?.as_ref())).ok()?));
                let guesses = |root: &&Path| in_home(root).into_iter().chain([Bytes::from(*root)]);
                let git = service.trees.git().in_git_dir(&repository.common_dir);
                match git.landmarks(&new.base) {
                    Ok(landmarks) => {
                        (roots.iter().flat_map(guesses).collect::<Vec<_>>(), landmarks)
                    }
                    Err(error) => return Ok(Err(error.into())),
                }
            }
        };
        let mut seen = HashSet::new();
        places.retain(|place| seen.insert(place.clone()));

        match self.0.ask(&Request::Find { places, landmarks, no_setup }) {
            Err(error) if self.0.is_broken => Err(error),
            Err(error) if error.hint.is_none() => Ok(Err(error.hint(format!(
                "clone it there, or say where it is with `repos` under `[hosts.{host}]`"
            )))),
            found => Ok(found),
        }
    }
}

/// `rest` inside `folder`, with the separator that every host understands.
fn below(folder: &str, rest: &Path) -> Bytes {
    let names = rest.iter().map(withy_os::raw::bytes);
    names.fold(folder.as_bytes().into(), |path: Bytes, name| path.join(name))
}
