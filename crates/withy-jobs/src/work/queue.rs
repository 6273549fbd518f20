//! Putting jobs into the queue, and resuming those that are stuck in it.

use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, Result, Trees, Verb, hint};

use super::location;
use super::stop::cancel_jobs;
use crate::context::Context;
use crate::schedule::keeper::wake_keeper;
use crate::schedule::queue::{WaitReason, renew_environment, with_wait_reasons};
use crate::state::authority::require_user;

/// Refuses a job that would only fail, because its directories have gone since it was queued.
fn require_directories(trees: &Trees, id: &Id) -> Result<()> {
    let tree = trees.record(id)?;
    let dirs = [tree.repo.as_path(), tree.path.parent().unwrap_or(&tree.path)];
    let Some(gone) = dirs.iter().find(|dir| tree.has_base() && !dir.is_dir()) else {
        return Ok(());
    };
    let message = format!("{} cannot start: {} is gone", tree.name, gone.display());
    Err(Error::refused(Code::Missing, message).hint(hint![
        "run ",
        Verb::Doctor,
        ", or give the job up with ",
        Verb::Stop.on(tree.handle())
    ]))
}

/// Resumes the queued jobs among `trees`, or else all. One that has lost its environment gets
/// the caller's, and an agent that waits for its usage limit is tried again. Returns those
/// jobs' trees.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn resume(cx: &Context, trees: Option<&[TreeRecord]>) -> Result<Vec<TreeRecord>> {
    require_user(cx, "resume the queue")?;
    let store = cx.store();
    let ids = match trees {
        Some(trees) => trees.iter().map(|tree| tree.id.clone()).collect(),
        None => store.unfinished_jobs()?,
    };
    let mut jobs = with_wait_reasons(cx, &ids)?;
    jobs.retain(|(_, reason)| reason.is_some_and(WaitReason::is_resumable));
    jobs.iter().try_for_each(|(job, _)| require_directories(&cx.trees, &job.id))?;
    store.batch(|| jobs.iter().try_for_each(|(job, _)| store.end_pauses_of(&job.id)))?;
    renew_environment(cx, &jobs)?;
    wake_keeper(cx.home());
    let on_hosts = location::resume_on_hosts(cx, &ids).map_err(|error| {
        if ids.len() > 1 { error.after("Other jobs may have been resumed.") } else { error }
    })?;
    jobs.iter().map(|(job, _)| &job.id).chain(&on_hosts).map(|id| cx.trees.record(id)).collect()
}

/// Hands the queued `jobs` to the keeper or their host sync. If that fails, ends them.
#[tracing::instrument(level = "debug", skip_all, fields(jobs = jobs.len()))]
pub(crate) fn enqueue(cx: &Context, jobs: &[Id]) -> Result<()> {
    let Err(error) = location::submit(cx, jobs) else { return Ok(()) };
    // The keeper may have taken them after all.
    cancel_jobs(cx, jobs, Some(&error).filter(|error| error.code != Code::Cancelled))?;
    Err(error.during("nothing was started"))
}
