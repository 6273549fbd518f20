//! Background maintenance. The keeper runs it in a separate process, so that jobs never wait for
//! it.

use std::time::Duration;

use withy_os::{FileLock, LogFailure, Sharing};
use withy_store::{Chore, EventKind, TreeRecord, TreeState};

use crate::config::Config;
use crate::{Code, Error, ErrorKind, Result, Service, Verb};

/// Each attempt waits a second for processes in the tree to exit.
const MAX_CLOSE_TRIES: u32 = 10;
/// Held by the chores while they change trees, and shared by callers that pause them.
const PAUSE_LOCK: &str = "upkeep";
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

impl Service {
    /// Starts the periodic chores that are due, in the background.
    pub fn start_due_chores(&self) {
        if self.is_chore_due(&self.config).or_warn("cannot look for due chores") == Some(true) {
            self.request_chores();
        }
    }

    /// Starts the chores if there is trash to empty, a spare to refill, or history to save.
    pub(crate) fn request_chores_if_any(&self) {
        if self.trees.is_refill_due()
            || self.trees.is_backup_due()
            || self.trees.store().trees_with_trash().is_ok_and(|ids| !ids.is_empty())
        {
            self.request_chores();
        }
    }

    /// Empties the trash, and does what is due.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn run_chores(&self) -> Result<()> {
        let Some(_alone) = self.trees.home().try_lock("chores", Sharing::Exclusive)? else {
            return Ok(());
        };
        withy_os::lower_priority();
        let (home, store) = (self.trees.home(), self.trees.store());
        let at_work = home.lock(PAUSE_LOCK, Sharing::Exclusive, &self.caller.cancel)?;
        // One chore's failure does not stop the others.
        log_errors("recovering", &self.recover().unwrap_or_else(|error| vec![error]));
        let is_sweep = self.config.close.enabled && store.claim_chore(Chore::Close)?;
        if let Some(outcome) = self.close_due(is_sweep).transpose() {
            self.record_outcome(Task::Close, outcome);
        }
        self.record_outcome(Task::Trash, self.trees.empty_trash());
        let is_hourly = store.claim_chore(Chore::Gc)?;
        if is_hourly {
            self.record_outcome(Task::Gc, self.collect_due());
        } else if self.trees.is_backup_due() {
            self.record_outcome(Task::Backup, self.trees.complete_backups());
        }
        // A refill takes long, and changes no tree.
        drop(at_work);
        if is_hourly || self.trees.is_refill_due() {
            self.record_outcome(Task::Spares, self.trees.maintain_spares(is_hourly));
        } else {
            log_errors(Task::Spares.name(), &self.trees.maintain_spares(false)?);
        }
        Ok(())
    }

    /// Waits for chores that are changing trees, and keeps others from starting.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn pause_chores(&self) -> Result<Option<FileLock>> {
        let cancel = self.caller.cancel.within(PAUSE_TIMEOUT);
        match self.trees.home().lock(PAUSE_LOCK, Sharing::Shared, &cancel) {
            Err(error) if error.code == Code::TimedOut => Ok(None),
            lock => lock.map(Some),
        }
    }

    /// Runs a failed chore again, in this process.
    pub(crate) fn retry_chore(&self, task: Task) -> Result<()> {
        let outcome = match task {
            Task::Close => self.close_due(true).map(Option::unwrap_or_default),
            Task::Trash => self.trees.empty_trash(),
            Task::Gc => self.collect_due(),
            Task::Backup => self.trees.complete_backups(),
            Task::Spares => self.trees.maintain_spares(true),
        };
        self.record_outcome(task, outcome).map_or(Ok(()), Err)
    }

    /// Logs the errors of a chore. Records and returns the first that is not a refusal.
    fn record_outcome(&self, task: Task, outcome: Result<Vec<Error>>) -> Option<Error> {
        let errors = outcome.unwrap_or_else(|error| vec![error]);
        log_errors(task.name(), &errors);
        let is_failure =
            |error: &Error| error.kind == ErrorKind::Failed && error.code != Code::InUse;
        let failure = errors.into_iter().find(is_failure);
        let message = failure.as_ref().map(|error| error.message.as_str());
        self.trees
            .store()
            .set_failure(task.name(), message)
            .or_warn("cannot record a chore's outcome");
        failure
    }

    #[tracing::instrument(level = "debug", skip_all)]
    fn collect_due(&self) -> Result<Vec<Error>> {
        let collection = self.trees.collect(true)?;
        let removed = collection.trees.iter().filter(|due| due.outcome.is_ok());
        for due in removed.filter(|due| due.tree.state != TreeState::Incomplete) {
            self.record_collected(&due.tree.id);
            log_removal("removed", &due.tree);
        }
        for (tree, snapshot) in &collection.expired {
            tracing::info!("deleted the expired snapshot {} of {}", snapshot.id, tree.name);
        }
        let kept = collection.trees.into_iter().filter_map(|due| due.outcome.err());
        let failed = kept.filter(|error| error.kind == ErrorKind::Failed);
        Ok(failed.chain(collection.errors).chain(self.sweep_uploads().err()).collect())
    }

    /// Closes cancelled jobs, and in a sweep idle ones too. Returns the errors, or `None` if there
    /// was nothing to try.
    fn close_due(&self, is_sweep: bool) -> Result<Option<Vec<Error>>> {
        if !self.config.close.enabled {
            return Ok(Some(Vec::new()));
        }
        let store = self.trees.store();
        let requested = store.trees_whose_last_event_is(EventKind::CloseRequested)?;
        let mut due = store.live_trees()?;
        due.retain(|tree| requested.contains(&tree.id));
        if is_sweep {
            due.extend(
                self.idle_for_close()?.into_iter().filter(|tree| !requested.contains(&tree.id)),
            );
        }
        let mut errors = Vec::new();
        for tree in &due {
            // A request is acted on only once, whereas a sweep is repeated.
            let mut tries = if requested.contains(&tree.id) { MAX_CLOSE_TRIES } else { 1 };
            loop {
                tries -= 1;
                match self.close_if_unused(tree) {
                    Err(error) if error.code == Code::InUse && tries > 0 => {}
                    outcome => break errors.extend(outcome.err()),
                }
            }
        }
        Ok((is_sweep || !due.is_empty()).then_some(errors))
    }

    #[tracing::instrument(level = "debug", skip_all, fields(tree = %tree.id))]
    fn close_if_unused(&self, tree: &TreeRecord) -> Result<()> {
        let lease = self.lease_without_survivors(tree)?;
        // Pushing other trees takes time, in which this one may have been used.
        if self.trees.record(&tree.id)?.used_at == tree.used_at {
            self.trees.close(&lease)?;
            self.record_collected(&tree.id);
            log_removal("closed", tree);
        }
        Ok(())
    }

    pub(crate) fn is_chore_due(&self, config: &Config) -> Result<bool> {
        let store = self.trees.store();
        Ok(store.is_due(Chore::Gc)?
            || self.trees.is_backup_due()
            || (config.close.enabled
                && store.is_due(Chore::Close)?
                && self.has_trees_to_close(config)?))
    }

    /// Whether some tree may become due for closing, so that the keeper must keep running.
    pub(crate) fn has_trees_to_close(&self, config: &Config) -> Result<bool> {
        let is_candidate = |tree: &TreeRecord| {
            tree.for_job && !tree.held && !tree.carried && tree.shown_state() == TreeState::Ready
        };
        Ok(config.close.enabled && self.trees.store().live_trees()?.iter().any(is_candidate))
    }
}

fn log_errors(doing: &str, errors: &[Error]) {
    for error in errors {
        tracing::warn!("{doing}: {error}");
    }
}

fn log_removal(how: &str, tree: &TreeRecord) {
    let (source, restore) = (tree.source.display(), Verb::Restore.on(&tree.id));
    tracing::info!("{how} {} of {source}; {restore} brings it back", tree.name);
}
