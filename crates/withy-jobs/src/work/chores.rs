//! Background maintenance. The keeper runs it in a separate process, so that jobs never wait for
//! it.

use std::time::Duration;

use withy_os::{FileLock, LogFailure, Sharing};
use withy_store::{EventKind, Store, TreeRecord, TreeState};
use withy_trees::{Code, Error, ErrorKind, Result, Verb};

use super::collected::record_collected;
use super::remove::idle_for_close;
use crate::agent::upload::sweep_uploads;
use crate::context::Context;
use crate::state::lease::lease_without_survivors;

/// Each attempt waits a second for processes in the tree to exit.
const MAX_CLOSE_TRIES: u32 = 10;

/// Held by the chores while they change trees, and shared by callers that pause them.
pub(crate) const PAUSE_LOCK: &str = "upkeep";

/// A chore may itself be waiting for the caller, as for a hook that runs `withy doctor`.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(300);

/// One chore. Its last failure stays recorded under its name until it succeeds again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    Close,
    Trash,
    Gc,
    Backup,
    Spares,
}

impl Task {
    pub(crate) const ALL: [Self; 5] =
        [Self::Close, Self::Trash, Self::Gc, Self::Backup, Self::Spares];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Close => "closing idle trees",
            Self::Trash => "emptying the trash",
            Self::Gc => "collecting garbage",
            Self::Backup => "saving unpushed history",
            Self::Spares => "refilling spares",
        }
    }
}

/// Waits for chores that are changing trees, and keeps others from starting.
#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn pause_chores(cx: &Context) -> Result<Option<FileLock>> {
    let cancel = cx.caller.cancel.within(PAUSE_TIMEOUT);
    match cx.home().lock(PAUSE_LOCK, Sharing::Shared, &cancel) {
        Err(error) if error.code == Code::TimedOut => Ok(None),
        lock => lock.map(Some),
    }
}

/// Runs a failed chore again, in this process.
pub(super) fn retry_chore(cx: &Context, task: Task) -> Result<()> {
    let outcome = match task {
        Task::Close => close_due(cx, true).map(Option::unwrap_or_default),
        Task::Trash => cx.trees.empty_trash(),
        Task::Gc => collect_due(cx),
        Task::Backup => cx.trees.complete_backups(),
        Task::Spares => cx.trees.maintain_spares(true),
    };
    record_outcome(cx.store(), task, outcome).map_or(Ok(()), Err)
}

/// Logs the errors of a chore. Records and returns the first that is not a refusal.
pub(crate) fn record_outcome(
    store: &Store,
    task: Task,
    outcome: Result<Vec<Error>>,
) -> Option<Error> {
    let errors = outcome.unwrap_or_else(|error| vec![error]);
    log_errors(task.name(), &errors);
    let is_failure = |error: &Error| error.kind == ErrorKind::Failed && error.code != Code::InUse;
    let failure = errors.into_iter().find(is_failure);
    let message = failure.as_ref().map(|error| error.message.as_str());
    store.set_failure(task.name(), message).or_warn("cannot record a chore's outcome");
    failure
}

#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn collect_due(cx: &Context) -> Result<Vec<Error>> {
    let collection = cx.trees.collect(true)?;
    let removed = collection.trees.iter().filter(|due| due.outcome.is_ok());
    for due in removed.filter(|due| due.tree.state != TreeState::Incomplete) {
        record_collected(cx.home(), &due.tree.id);
        log_removal("removed", &due.tree);
    }
    for (tree, snapshot) in &collection.expired {
        tracing::info!("deleted the expired snapshot {} of {}", snapshot.id, tree.name);
    }
    let kept = collection.trees.into_iter().filter_map(|due| due.outcome.err());
    let failed = kept.filter(|error| error.kind == ErrorKind::Failed);
    Ok(failed.chain(collection.errors).chain(sweep_uploads(cx).err()).collect())
}

/// Closes cancelled jobs, and in a sweep idle ones too. Returns the errors, or `None` if there
/// was nothing to try.
pub(crate) fn close_due(cx: &Context, is_sweep: bool) -> Result<Option<Vec<Error>>> {
    if !cx.config.close.enabled {
        return Ok(Some(Vec::new()));
    }
    let store = cx.store();
    let requested = store.trees_whose_last_event_is(EventKind::CloseRequested)?;
    let mut due = store.live_trees()?;
    due.retain(|tree| requested.contains(&tree.id));
    if is_sweep {
        due.extend(idle_for_close(cx)?.into_iter().filter(|tree| !requested.contains(&tree.id)));
    }
    let mut errors = Vec::new();
    for tree in &due {
        // A request is acted on only once, whereas a sweep is repeated.
        let mut tries = if requested.contains(&tree.id) { MAX_CLOSE_TRIES } else { 1 };
        loop {
            tries -= 1;
            match close_if_unused(cx, tree) {
                Err(error) if error.code == Code::InUse && tries > 0 => {}
                outcome => break errors.extend(outcome.err()),
            }
        }
    }
    Ok((is_sweep || !due.is_empty()).then_some(errors))
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
fn close_if_unused(cx: &Context, tree: &TreeRecord) -> Result<()> {
    let lease = lease_without_survivors(cx, tree)?;
    // Pushing other trees takes time, in which this one may have been used.
    if cx.trees.record(&tree.id)?.used_at == tree.used_at {
        cx.trees.close(&lease)?;
        record_collected(cx.home(), &tree.id);
        log_removal("closed", tree);
    }
    Ok(())
}

pub(crate) fn log_errors(doing: &str, errors: &[Error]) {
    for error in errors {
        tracing::warn!("{doing}: {error}");
    }
}

fn log_removal(how: &str, tree: &TreeRecord) {
    let source = tree.source.display();
    let restore = Verb::Restore.on(&tree.id);
    tracing::info!("{how} {} of {source}; {restore} brings it back", tree.name);
}
