//! Background work. The keeper runs it in a process of its own, so that jobs never wait for it.

use withy_os::Sharing;
use withy_store::{Chore, EventKind, TreeRecord, TreeState};

use crate::config::Config;
use crate::{Result, Service};

/// Each waits a second for those who are in the tree to leave.
const MOST_CLOSE_TRIES: u32 = 10;

impl Service {
    /// Sets off the periodic chores that are due, in the background.
    pub fn start_due_chores(&self) {
        if self.is_chore_due(&self.config).unwrap_or(false) {
            self.request_chores();
        }
    }

    /// Sets off the chores if there is trash to empty, a spare to refill, or history to save.
    pub(crate) fn request_chores_if_any(&self) {
        if self.trees.is_refill_due()
            || self.trees.is_backup_due()
            || self.trees.store().trees_with_trash().is_ok_and(|ids| !ids.is_empty())
        {
            self.request_chores();
        }
    }

    /// Empties the trash, and does what is due. `log` gets a line for each thing done or failed.
    pub fn do_chores(&self, log: impl Fn(&str)) -> Result<()> {
        let Some(_alone) = self.trees.home().try_lock("chores", Sharing::Exclusive)? else {
            return Ok(());
        };
        withy_os::lower_priority();
        self.settle()?.iter().for_each(|error| log(&error.message));
        // One chore's failure is no reason to leave the others undone.
        if let Err(error) = self.close_due(&log) {
            log(&error.message);
        }
        self.trees.empty_trash()?.iter().for_each(|error| log(&error.message));
        let is_hourly = self.trees.store().claim_chore(Chore::Gc)?;
        if !is_hourly && self.trees.is_backup_due() {
            self.trees.complete_backups()?.iter().for_each(|error| log(&error.message));
        }
        if is_hourly {
            let collection = self.trees.collect(true)?;
            let removed = collection.trees.iter().filter(|due| due.outcome.is_ok());
            for due in removed.filter(|due| due.tree.state != TreeState::Incomplete) {
                self.note_collected(&due.tree.id);
                log(&gone("removed", &due.tree));
            }
            for (tree, snapshot) in &collection.expired {
                log(&format!("deleted the expired snapshot {} of {}", snapshot.id, tree.name));
            }
            let errors = collection.errors.into_iter().chain(self.sweep_uploads().err());
            errors.for_each(|error| log(&error.message));
        }
        self.trees.tend_spares(is_hourly)?.iter().for_each(|error| log(&error.message));
        Ok(())
    }

    /// Closes the jobs that were cancelled, and if a sweep is due, those that are idle.
    fn close_due(&self, log: impl Fn(&str)) -> Result<()> {
        if !self.config.close.enabled {
            return Ok(());
        }
        let store = self.trees.store();
        let requested = store.trees_whose_last_event_is(EventKind::CloseRequested)?;
        let mut due = store.live_trees()?;
        due.retain(|tree| requested.contains(&tree.id));
        if store.claim_chore(Chore::Close)? {
            due.extend(
                self.idle_for_close()?.into_iter().filter(|tree| !requested.contains(&tree.id)),
            );
        }
        for tree in due {
            // A request is heard only once, whereas a sweep comes again.
            let mut tries = if requested.contains(&tree.id) { MOST_CLOSE_TRIES } else { 1 };
            loop {
                tries -= 1;
                match self.close_if_unused(&tree, &log) {
                    Err(error) if error.code == "in-use" && tries > 0 => {}
                    Err(error) => break log(&error.message),
                    Ok(()) => break,
                }
            }
        }
        Ok(())
    }

    fn close_if_unused(&self, tree: &TreeRecord, log: impl Fn(&str)) -> Result<()> {
        let lease = self.lease_alone(tree)?;
        // Pushing other trees takes time, in which this one may have been used.
        if self.trees.record(&tree.id)?.used_at == tree.used_at {
            self.trees.close(&lease)?;
            self.note_collected(&tree.id);
            log(&gone("closed", tree));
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

    /// Whether some tree may become due for closing, so that the keeper has a reason to stay.
    pub(crate) fn has_trees_to_close(&self, config: &Config) -> Result<bool> {
        let is_candidate = |tree: &TreeRecord| {
            tree.for_job && !tree.held && !tree.carried && tree.shown_state() == TreeState::Ready
        };
        Ok(config.close.enabled && self.trees.store().live_trees()?.iter().any(is_candidate))
    }
}

fn gone(how: &str, tree: &TreeRecord) -> String {
    format!(
        "{how} {} of {}; `withy restore {}` brings it back",
        tree.name,
        tree.source.display(),
        tree.id
    )
}
