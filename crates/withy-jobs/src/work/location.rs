//! Everything that an operation does differently for a job on a host.
//!
//! The other operations call these functions, and never look at a job's [`Location`] to decide what
//! to do. What the remote arms do is in `remote`.

use withy_store::{Id, Store, TreeRecord};
use withy_trees::{Diff, Lease, NewTree, Result, Trees};

use super::local_stop::finish_local_stop;
use crate::agent::profile::choose_agent;
use crate::config::{AgentTable, Config};
use crate::context::Context;
use crate::model::{Job, Launch, Location, Placement, Profile, RemoteJob, new_id};
use crate::remote::job::{finish_remote_stop, give_up_remote, remote_diff, resume_remote};
use crate::remote::plan::{HostPlanner, remote_agent};
use crate::remote::sync::wake_host_syncs;
use crate::schedule::keeper::{hand_to_keeper, wake_keeper};

/// The machine that a convoy is being planned for.
#[derive(Debug)]
pub(super) enum LaunchTarget {
    Local,
    Host(HostPlanner),
}

impl LaunchTarget {
    /// Connects to the host of `launch`, if it has one, and lets that resolve the agents.
    pub(super) fn open(cx: &Context, launch: &mut Launch) -> Result<Self> {
        match launch.host.clone() {
            None => Ok(Self::Local),
            Some(host) => HostPlanner::connect(cx, &host, launch).map(Self::Host),
        }
    }

    /// The agent `name`, or else the default one, with this machine's defaults for it.
    pub(super) fn agent(&self, cx: &Context, name: Option<&str>) -> Result<(Profile, AgentTable)> {
        match (self, name) {
            (Self::Host(_), Some(name)) => Ok(remote_agent(cx, name)),
            _ => choose_agent(cx, name),
        }
    }

    /// How to create the local trees. A host runs its own copy of the setup script, if that is
    /// trusted there.
    pub(super) fn placement(&self, launch: &Launch) -> Placement {
        match self {
            Self::Local => launch.placement.clone(),
            Self::Host(_) => Placement { no_setup: true, ..launch.placement.clone() },
        }
    }

    /// How many jobs run at once in all, if this machine decides that.
    pub(super) fn global_limit(&self, config: &Config) -> Option<u32> {
        match self {
            Self::Local => Some(config.limits().global),
            Self::Host(_) => None,
        }
    }

    /// Where the jobs of the repository of `new` run. The outer error ends the launch, and the
    /// inner one fails only those jobs.
    pub(super) fn locate(
        &mut self,
        cx: &Context,
        launch: &Launch,
        new: &NewTree,
    ) -> Result<Result<Location>> {
        match self {
            Self::Local => Ok(Ok(Location::Local)),
            Self::Host(planner) => {
                let found = planner.locate(cx, new, launch.placement.no_setup)?;
                Ok(found.map(|remote| Location::Remote(remote.into())))
            }
        }
    }
}

/// The location of one more job at `planned`. On a host, each job needs an id of its own.
pub(super) fn for_new_job(planned: &Location) -> Result<Location> {
    Ok(match planned {
        Location::Local => Location::Local,
        Location::Remote(remote) => {
            Location::Remote(RemoteJob { job: new_id()?, ..(**remote).clone() }.into())
        }
    })
}

/// Records where a new job runs, so that the keeper or the host sync finds it.
pub(super) fn record(store: &Store, id: &Id, location: &Location) -> Result<()> {
    match location {
        Location::Local => Ok(()),
        Location::Remote(remote) => Ok(store.set_host(id, &remote.host)?),
    }
}

/// Hands queued jobs to the process that starts them: their host's sync, or else the keeper.
pub(super) fn submit(cx: &Context, jobs: &[Id]) -> Result<()> {
    let local = wake_host_syncs(cx, jobs)?;
    if local.is_empty() { Ok(()) } else { hand_to_keeper(cx, &local) }
}

/// The token of a new message. A request to a host may be repeated, so it needs one.
pub(super) fn message_token(job: &Job) -> Result<Option<Id>> {
    match job.spec.location {
        Location::Local => Ok(None),
        Location::Remote(_) => new_id().map(Some),
    }
}

/// Refuses a tree that could not take the result of another turn.
pub(super) fn require_ready_for_turn(trees: &Trees, job: &Job, lease: &Lease) -> Result<()> {
    match job.spec.location {
        Location::Local => Ok(()),
        Location::Remote(_) => trees.require_mirrorable(lease),
    }
}

/// Whether a message for an unfinished job should [`submit`] it again, which reconnects at once.
pub(super) fn is_unreachable(job: &Job) -> bool {
    job.host_error.is_some()
}

/// The unfinished jobs that are not in this machine's queue.
pub(super) fn jobs_on_hosts(store: &Store) -> Result<Vec<Id>> {
    let mut jobs = Vec::new();
    for host in store.busy_hosts()? {
        jobs.extend(store.remote_jobs(&host)?.into_iter().map(|row| row.id));
    }
    Ok(jobs)
}

/// Tells the keeper and the host syncs that stops of `jobs` have been recorded.
pub(super) fn announce_stops(cx: &Context, jobs: &[Id]) -> Result<()> {
    wake_keeper(cx.home());
    wake_host_syncs(cx, jobs).map(drop)
}

/// Waits for a job that was asked to stop, and kills any processes that its runner left.
pub(super) fn finish_job_stop(cx: &Context, id: &Id) -> Result<()> {
    match cx.require_job(id)?.spec.location {
        Location::Local => finish_local_stop(cx, id),
        Location::Remote(remote) => finish_remote_stop(cx, id, &remote),
    }
}

/// Reconnects to the hosts of `jobs`, and fetches their missing results. Returns the jobs that this
/// affects.
pub(super) fn resume_on_hosts(cx: &Context, jobs: &[Id]) -> Result<Vec<Id>> {
    let mut resumed = Vec::new();
    for id in jobs {
        if let Some(job) = cx.job(id)?
            && let Location::Remote(_) = job.spec.location
            && resume_remote(cx, &job)?
        {
            resumed.push(job.id);
        }
    }
    wake_host_syncs(cx, &resumed)?;
    Ok(resumed)
}

/// Ends the job of the tree `id` as lost if its host cannot be reached. Returns whether it did.
pub(super) fn give_up_if_unreachable(cx: &Context, id: &Id) -> Result<bool> {
    match cx.job(id)?.map(|job| job.spec.location) {
        None | Some(Location::Local) => Ok(false),
        Some(Location::Remote(_)) => give_up_remote(cx, id),
    }
}

/// The changes that a job has made on its host, while they are newer than those in its tree.
pub(crate) fn diff_on_host(cx: &Context, tree: &TreeRecord) -> Result<Option<Diff>> {
    if let Some(job) = cx.job(&tree.id)?
        && let Location::Remote(remote) = &job.spec.location
    {
        return remote_diff(cx, tree, &job, remote);
    }
    Ok(None)
}
