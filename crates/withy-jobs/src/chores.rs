//! Background work. The keeper runs it in a process of its own, so that jobs never wait for it.

use withy_os::Sharing;
use withy_store::{Chore, EventKind, TreeRecord, TreeState};

use crate::config::Config;
use crate::{Result, Service};

impl Service {
    /// Sets off the periodic chores that are due, in the background.
    pub fn start_due_chores(&self) {
        if self.is_chore_due(&self.config).unwrap_or(false) {
            self.request_chores();
        }
    }

    /// Empties the trash, and does what is due. `log` gets a line for each thing done or failed.
    pub fn do_chores(&self, log: impl Fn(&str)) -> Result<()> {
        let Some(_alone) = self.trees.home().try_lock("chores", Sharing::Exclusive)? else {
            return Ok(());
        };
        withy_os::lower_priority();
        let store = self.trees.store();
        self.settle()?.iter().for_each(|error| log(&error.message));
        if self.config.close.enabled {
            let requested = store.trees_whose_last_event_is(EventKind::CloseRequested)?;
            let mut due =
                requested.iter().map(|id| self.trees.record(id)).collect::<Result<Vec<_>>>()?;
            if store.claim_chore(Chore::Close)? {
                due.extend(
                    self.idle_for_close()?.into_iter().filter(|tree| !requested.contains(&tree.id)),
                );
            }
            for tree in due {
                match self.lease(&tree).and_then(|lease| self.trees.close(&lease)) {
                    Ok(_) => log(&gone("closed", &tree)),
                    Err(error) => log(&error.message),
                }
            }
        }
        self.trees.empty_trash()?.iter().for_each(|error| log(&error.message));
        if store.claim_chore(Chore::Gc)? {
            let collection = self.trees.collect(true)?;
            collection
                .trees
                .iter()
                .filter(|due| due.outcome.is_ok())
                .for_each(|due| log(&gone("removed", &due.tree)));
            collection.errors.iter().for_each(|error| log(&error.message));
        }
        Ok(())
    }

    pub(crate) fn is_chore_due(&self, config: &Config) -> Result<bool> {
        let store = self.trees.store();
        Ok(store.is_due(Chore::Gc)?
            || (config.close.enabled
                && store.is_due(Chore::Close)?
                && self.has_trees_to_close(config)?))
    }

    /// Whether some tree may become due for closing, so that the keeper has a reason to stay.
    pub(crate) fn has_trees_to_close(&self, config: &Config) -> Result<bool> {
        let is_candidate =
            |tree: &TreeRecord| tree.for_job && !tree.held && tree.state == TreeState::Ready;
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
