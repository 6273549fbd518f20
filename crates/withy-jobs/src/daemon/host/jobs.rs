//! Accepting jobs from another machine. The sender decides what a job may do. The host decides how
//! its agent starts, which setup script is trusted, and how many jobs run at once.

use std::path::Path;

use withy_git::Oid;
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, NewJob};
use withy_trees::{Code, Error, Naming, NewTree, Result, crash};

use crate::agent::profile::choose_agent;
use crate::check::setup::plan_setup;
use crate::context::Context;
use crate::model::JobKind;
use crate::remote::protocol::{SendMessage, StartJob, expand_home};
use crate::work::launch::spec::validate_fence;
use crate::work::queue::enqueue;
use crate::work::send::deliver_message;
use crate::work::stop::{cancel_jobs, request_job_stops};

pub(super) fn resolve_agents_for_sender(cx: &Context, names: &[String]) -> Result<Vec<String>> {
    let names =
        names.iter().map(|name| Some(name.as_str())).chain(names.is_empty().then_some(None));
    names.map(|name| Ok(choose_agent(cx, name)?.0.name)).collect()
}

/// Refuses a sender whose scratch directory is in this home, as on a shared file system.
pub(super) fn require_own_home(cx: &Context, dir: &Path) -> Result<()> {
    let home = cx.home().path();
    if !dir.starts_with(home) || !dir.exists() {
        return Ok(());
    }
    Err(Error::usage(Code::SameHome, format!("{} is this machine's home too", home.display()))
        .hint("give Withy a home of its own, with WITHY_HOME"))
}

pub(super) fn find_repository_for_sender(
    cx: &Context,
    paths: &[Bytes],
    commits: &[Oid],
    no_setup: bool,
) -> Result<Bytes> {
    cx.trees.git().check_version()?;
    let mut misses = Vec::new();
    for path in paths {
        let path = expand_home(path, cx.caller.environment.home());
        let source = match cx.trees.discover(&path) {
            Ok(source) if source.subdir.as_os_str().is_empty() => source,
            Ok(_) => {
                misses.push(format!("{} is not the top of a repository", path.display()));
                continue;
            }
            Err(error) => {
                misses.push(error.message);
                continue;
            }
        };
        let git = cx.trees.git().in_git_dir(&source.repository.common_dir);
        if !commits.is_empty() && git.present(commits)?.is_empty() {
            misses.push(format!("{} has no history in common with it", path.display()));
            continue;
        }
        if !no_setup {
            plan_setup(cx, &source.repository, &mut Vec::new())?;
        }
        return Ok(source.repository.root().into());
    }
    Err(Error::usage(Code::NoRepository, "the repository was not found").listing(misses))
}

/// Records and queues a job, unless an earlier request did. Returns the path of its tree.
pub(super) fn start_sent_job(cx: &Context, request: StartJob) -> Result<Bytes> {
    let id = request.id.clone();
    let is_stopped = request.is_stopped;
    let jobs = std::slice::from_ref(&id);
    let is_new = !cx.store().has_request(&id, &request.token)? && record_sent_job(cx, request)?;
    let tree = cx.trees.record(&id)?;
    if is_new {
        // Creating the tree pins the base again, and fails the job if it cannot.
        cx.trees.pin_reserved(&tree).or_warn("cannot pin a job's base");
        crash::point("host.recorded");
    }
    if is_stopped {
        cancel_jobs(cx, jobs, None)?;
    } else if is_new {
        enqueue(cx, jobs)?;
    }
    Ok(tree.path.as_path().into())
}

/// Records a job. Returns false if another connection has just done so.
fn record_sent_job(cx: &Context, request: StartJob) -> Result<bool> {
    let StartJob { id, token, convoy, at_once, name, repo, base, mut spec, .. } = request;
    let source = cx.trees.discover(repo.as_path())?;
    if let JobKind::Task { profile, model, .. } = &mut spec.order {
        let (own, defaults) = choose_agent(cx, Some(&profile.name))?;
        (*profile, *model) = (own, model.take().or(defaults.model));
    }
    validate_fence(&cx.config, &spec)?;
    if !request.no_setup {
        spec.setup = plan_setup(cx, &source.repository, &mut Vec::new())?;
    }
    let site = cx.trees.repo_layout(&source.repository)?;
    let store = cx.store();
    let mut new = NewTree::new(source, base, Naming::Free { stem: name.to_string(), from: 1 });
    // No branch: that belongs to the sender, and the two may share a repository.
    (new.on_branch, new.carried, new.no_setup) = (false, request.carried, request.no_setup);
    store.transaction(|| {
        if store.has_request(&id, &token)? {
            return Ok(false);
        }
        store.join_convoy(&convoy, at_once)?;
        cx.trees.reserve_for_job(&id, &new, &site, &new.naming)?;
        let agent = spec.order.agent_name();
        let spec = &spec;
        let job = NewJob { id: &id, convoy: &convoy, parent: None, agent, is_direct: false, spec };
        store.add_job(&job)?;
        // Without a branch, unfetched work would expire with the tree's snapshot.
        store.set_held(&id, true)?;
        Ok(store.add_request(&id, &token)?)
    })
}

/// Queues a message and applies the sender's edits, unless an earlier request did. Returns
/// notes for the user.
pub(super) fn receive_message(cx: &Context, request: SendMessage) -> Result<Vec<String>> {
    let SendMessage { job, message, edits } = request;
    let mut notes = Vec::new();
    if let Some(token) = &message.token
        && cx.store().has_request(&job, token)?
    {
        return Ok(notes);
    }
    let tree = cx.trees.record(&job)?;
    deliver_message(
        cx,
        &tree,
        &message,
        |_| (),
        |lease| {
            cx.trees.hold(&job, true)?;
            let Some((revision, since)) = &edits else { return Ok(()) };
            let busy = || Error::refused(Code::Busy, format!("{} is in use", tree.name));
            notes = cx.trees.mirror(lease.ok_or_else(busy)?, revision, since.as_ref())?;
            cx.trees.save_revision(&tree, revision).map(drop)
        },
    )?;
    crash::point("host.message-recorded");
    Ok(notes)
}

pub(super) fn stop_sent_jobs(cx: &Context, jobs: &[Id]) -> Result<()> {
    let mut known = Vec::new();
    for id in jobs {
        known.extend(cx.job(id)?.map(|job| job.id));
    }
    request_job_stops(cx, &known)
}
