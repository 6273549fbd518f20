//! Running checks on request, in one tree or many.

use std::num::NonZeroUsize;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, Result};

use super::plan::{no_check_error, plan_check, plan_repeat};
use super::run::{CheckOrigin, run_check};
use crate::context::Context;
use crate::log::{LogReader, check_log};
use crate::model::{Check, CheckCommand};
use crate::state::authority::{calling_job, require_authority, require_right_to_check};
use crate::state::check::check_record;
use crate::state::lease::lease_without_survivors;

/// A check to run in existing trees.
#[derive(Debug, Clone, Default)]
pub struct CheckRequest {
    /// Defaults to the job's own check, or else the tree's last, or else the repository's.
    pub command: Option<CheckCommand>,
    pub timeout: Option<Duration>,
    /// How many run at once. Defaults to the limit on jobs.
    pub limit: Option<NonZeroUsize>,
}

/// Checks a tree. `on_start` gets a reader of the output, which grows until this returns.
pub(crate) fn check(
    cx: &Context,
    tree: &TreeRecord,
    request: &CheckRequest,
    on_start: impl FnOnce(&Check, LogReader),
) -> Result<Check> {
    cx.caller.cancel.check().map_err(|_| Error::failed(Code::Cancelled, "it was not checked"))?;
    require_authority(cx, &tree.id)?;
    let caller = calling_job(cx)?;
    caller.iter().try_for_each(require_right_to_check)?;
    let lease = lease_without_survivors(cx, tree)?;
    cx.trees.require_idle(&cx.trees.record(&tree.id)?)?;

    let plan = match &request.command {
        Some(command) => plan_check(cx, &tree.repository(), command, request.timeout)?,
        None => plan_repeat(cx, tree, request.timeout)?,
    };
    let saved = cx.trees.prepare_check(&lease)?;
    let outcome =
        run_check(cx, &lease, plan, CheckOrigin::Caller(caller.as_ref()), saved, on_start);
    let notes = cx.trees.finish_check(&lease)?;
    let mut check = outcome?.check;
    check.notes.extend(notes);
    Ok(check)
}

/// Checks `trees` in parallel, and returns the results in their order. `on_end` gets each
/// result as it arrives, and does not delay other checks.
pub(crate) fn check_all(
    cx: &Context,
    trees: &[TreeRecord],
    request: &CheckRequest,
    mut on_end: impl FnMut(&TreeRecord, &Result<Check>),
) -> Vec<Result<Check>> {
    let limit = request.limit.map_or(cx.config.limits().global as usize, NonZeroUsize::get);
    let queue = Mutex::new(trees.iter().enumerate());
    let caller = &cx.caller;
    let work = |sender: mpsc::Sender<_>| {
        // A database connection belongs to one thread.
        let cx = Context::open(caller.clone());
        let next = || queue.lock().ok()?.next();
        while let Some((position, tree)) = next() {
            let cx = cx.as_ref().map_err(Error::clone);
            let outcome = cx.and_then(|cx| check(cx, tree, request, |_, _| ()));
            let _ = sender.send((position, outcome));
        }
    };
    let (sender, receiver) = mpsc::channel();
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, limit.min(trees.len())) {
            scope.spawn(|| work(sender));
        }
        receiver.iter().inspect(|(at, outcome)| on_end(&trees[*at], outcome)).collect()
    });
    outcomes.sort_by_key(|(position, _)| *position);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Returns a reader of the raw output of the tree's last check.
pub(crate) fn check_output(cx: &Context, tree: &TreeRecord) -> Result<LogReader> {
    check_record(cx.store(), &tree.id)?.ok_or_else(|| no_check_error(tree))?;
    Ok(check_log(&cx.home().data(&tree.id)).read())
}

/// Returns the trees of `convoy` that can be checked: those that exist, and whose job has ended.
pub(crate) fn checkable(cx: &Context, convoy: &Id) -> Result<Vec<TreeRecord>> {
    let mut checkable = Vec::new();
    for tree in cx.store().trees_of_convoy(convoy.as_str())? {
        if !tree.state.is_gone() && cx.require_job(&tree.id)?.status.has_ended() {
            checkable.push(tree);
        }
    }
    Ok(checkable)
}
