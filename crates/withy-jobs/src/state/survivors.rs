//! Processes that may have outlived their job, and the quarantine of their tree.

use std::io;

use withy_os::{Mark, Process};
use withy_store::{Id, JobStatus, TreeRecord, TreeState};
use withy_trees::Result;

use crate::context::Context;

/// Whether there is no proof that all processes of the job `id` are gone.
pub(crate) fn may_have_survivors(cx: &Context, id: &Id) -> bool {
    cx.job(id).map_or(true, |job| job.and_then(|job| job.mark).is_some_and(|mark| !is_gone(&mark)))
}

/// Whether the job `id` was lost, and its processes are not proven gone.
pub(crate) fn has_survivors(cx: &Context, id: &Id) -> Result<bool> {
    let lost = cx.job(id)?.filter(|job| job.status == JobStatus::Lost);
    Ok(lost.and_then(|job| job.mark).is_some_and(|mark| !is_gone(&mark)))
}

/// Lifts a quarantine whose processes have ended by themselves.
pub(crate) fn lift_quarantine_if_clear(cx: &Context, mut tree: TreeRecord) -> Result<TreeRecord> {
    if tree.state == TreeState::Quarantined
        && let Some(mark) = cx.job(&tree.id)?.and_then(|job| job.mark)
        && is_gone(&mark)
    {
        tracing::debug!(tree = %tree.id, "lifting the quarantine");
        tree.state = TreeState::Ready;
        cx.store().set_tree_state(&tree.id, tree.state)?;
    }
    Ok(tree)
}

/// Whether it is proven that no process with `mark` lives.
pub(super) fn is_gone(mark: &Mark) -> bool {
    mark.live_processes().is_ok_and(|living| living.is_empty())
}

/// Whether the processes with `mark` were started in a namespace that this one cannot see.
pub(crate) fn is_invisible(mark: &Mark) -> bool {
    mark.live_processes().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported)
}

/// Describes the processes that could not be proven gone.
pub(crate) fn describe_survivors(survivors: &[Process]) -> String {
    match survivors {
        [] => "Withy cannot see whether its processes have ended".into(),
        _ => {
            let names: Vec<_> = survivors.iter().map(Process::to_string).collect();
            format!("these processes could not be ended: {}", names.join(", "))
        }
    }
}
