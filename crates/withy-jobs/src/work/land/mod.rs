//! `land`, a local merge queue: many trees onto their targets, each commit checked.
//!
//! `plan` sorts the trees into one queue for each target. A `queue` has the target to itself, and
//! works in `round`s: its trees are stacked and checked in parallel, on the guess that those before
//! will pass, and the target follows the results in order. A wrong guess starts a new round. What is
//! left out is explained by `rejection` and `blame`, and may come back through `fix`.
//!
//! Only the moves of a target are journalled. All else can simply be done again.

mod attempt;
mod blame;
mod checks;
mod dry_run;
mod fix;
mod link;
mod plan;
mod queue;
mod rejection;
mod round;
mod run;
mod stack;
mod undo;

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use withy_os::{Cancel, LogFailure};
use withy_store::Id;
use withy_trees::{Error, Result};

use crate::context::Context;
use crate::model::{Caller, LAND_COMMAND, LandOutcome, LandPlan, LandResult};
use crate::schedule::chores::request_chores_if_any;
use crate::schedule::keeper::start_detached;
use crate::state::authority::require_user;
use crate::state::land::{is_in_land, take_land_lock};
use run::Run;

pub(crate) use dry_run::dry_run;
pub use plan::LandRequest;
pub(crate) use plan::plan_land;
pub use run::LandProgress;
pub(crate) use undo::undo_last;

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Carries out `plan`, and returns the results in the order in which they came.
pub(crate) fn land(
    cx: &Context,
    plan: &LandPlan,
    mut on_progress: impl FnMut(&LandProgress),
) -> Result<Vec<LandResult>> {
    let _lock = take_land_lock(cx, &plan.id)?;
    enter(cx, plan)?;
    let mut results = plan.refused.clone();
    results.iter().for_each(|result| on_progress(&LandProgress::Ended(result.clone().into())));
    results.extend(carry_out(cx, plan, on_progress));
    Ok(results)
}

/// Leaves `plan` to a background process.
pub(crate) fn start_land(cx: &Context, plan: &LandPlan) -> Result<Vec<LandResult>> {
    // It would outlive the job.
    require_user(cx, "land in the background")?;
    let lock = take_land_lock(cx, &plan.id)?;
    let queued = enter(cx, plan)?;
    cx.store().add_land_plan(&plan.id, plan)?;
    start_detached(cx, &[LAND_COMMAND, plan.id.as_str()], lock.hand_over())?;
    Ok([plan.refused.clone(), queued].concat())
}

/// Is the background process of the run `id`, whose lock it has inherited.
pub(crate) fn land_in_background(cx: &Context, id: &Id) -> Result<()> {
    if let Some(plan) = cx.store().take_land_plan(id)? {
        carry_out(cx, &plan, |_| ());
    }
    Ok(())
}

/// Records that the trees of `plan` are waiting, with the targets that it has for them.
fn enter(cx: &Context, plan: &LandPlan) -> Result<Vec<LandResult>> {
    let store = cx.store();
    store.transaction(|| {
        let mut queued = Vec::new();
        for queue in &plan.queues {
            for member in &queue.members {
                let tree = cx.trees.record(&member.tree)?;
                let result = LandResult {
                    target: Some(queue.target.clone()),
                    ..LandResult::new(&tree, LandOutcome::Queued)
                };
                // A run that has it already stays the one to wait for and to stop.
                if !is_in_land(cx, &tree.id)? {
                    store.set_target(&tree.id, &queue.target)?;
                    store.begin_land(&tree.id, &plan.id, &result)?;
                }
                queued.push(result);
            }
        }
        Ok::<_, Error>(queued)
    })
}

/// Works off the queues on other threads, so that this one is free for progress and stops.
fn carry_out(
    cx: &Context,
    plan: &LandPlan,
    mut on_progress: impl FnMut(&LandProgress),
) -> Vec<LandResult> {
    let cancel: Cancel = cx.caller.cancel.child();
    let caller = Caller { cancel: cancel.clone(), ..cx.caller.clone() };
    let (sender, receiver) = mpsc::channel();
    let run = Run::new(plan, caller, sender);
    let queues = &Mutex::new(plan.queues.iter());
    let mut results = Vec::new();
    thread::scope(|scope| {
        scope.spawn(move || {
            let next = || queues.lock().ok()?.next();
            let work = || std::iter::from_fn(next).for_each(|queue| queue::land_all(&run, queue));
            thread::scope(|scope| {
                (0..plan.limit.get().min(plan.queues.len())).for_each(|_| _ = scope.spawn(work));
            });
        });
        loop {
            match receiver.recv_timeout(STOP_POLL_INTERVAL) {
                Ok(progress) => {
                    if let LandProgress::Ended(result) = &progress {
                        record(cx, &plan.id, result);
                        results.push(LandResult::clone(result));
                    }
                    on_progress(&progress);
                }
                Err(RecvTimeoutError::Timeout) => on_progress(&LandProgress::Quiet),
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if cx.store().is_land_stopping(&plan.id).or_warn("cannot look for a stop") == Some(true)
            {
                cancel.cancel();
            }
        }
    });
    cx.home().remove_locks(&plan.id).or_debug("cannot delete the land lock");
    request_chores_if_any(cx);
    results
}

fn record(cx: &Context, land: &Id, result: &LandResult) {
    if let Some(tree) = &result.id {
        cx.store().end_land(tree, land, result).or_warn("cannot record the result of a land");
    }
}
