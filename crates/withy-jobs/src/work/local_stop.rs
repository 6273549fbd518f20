//! The end of a stop on this machine: making sure that no process of the job is left.

use withy_os::Cancel;
use withy_store::{EventKind, Id, JobStatus, TreeState};
use withy_trees::{Code, Error, Result};

use super::wait::await_end;
use crate::context::Context;
use crate::schedule::keeper::wake_keeper;
use crate::state::authority::require_user;
use crate::state::survivors::{describe_survivors, is_invisible};

/// Waits for a job that was asked to stop, and kills any processes that its runner left.
pub(super) fn finish_local_stop(cx: &Context, id: &Id) -> Result<()> {
    await_end(cx, id, &Cancel::default())?;
    let job = cx.require_job(id)?;
    let tree = cx.trees.record(id)?;
    let is_quarantined = tree.state == TreeState::Quarantined;
    if (is_quarantined || job.status == JobStatus::Lost)
        && let Some(mark) = job.mark
    {
        match mark.end_all() {
            Ok(()) => {}
            Err(_) if is_invisible(&mark) => assume_processes_ended(cx, id)?,
            Err(survivors) => {
                let message = format!("{}: {}", tree.name, describe_survivors(&survivors.0));
                return Err(Error::failed(Code::Survivors, message)
                    .hint("end them as a user who may, then stop it again"));
            }
        }
    }
    if is_quarantined {
        cx.store().set_tree_state(id, TreeState::Ready)?;
        cx.trees.await_open_turn(id)?;
        wake_keeper(cx.home());
    }
    Ok(())
}

/// Takes the user's word that processes which cannot be seen from here have ended. Nothing else
/// could tell a restarted container from one that runs next to this one.
fn assume_processes_ended(cx: &Context, id: &Id) -> Result<()> {
    require_user(cx, "declare processes ended that cannot be seen")?;
    let store = cx.store();
    let text = "its processes cannot be seen from here, and count as ended since this stop";
    Ok(store.transaction(|| {
        store.add_event(id, EventKind::Repaired, text).and_then(|()| store.clear_mark(id))
    })?)
}
