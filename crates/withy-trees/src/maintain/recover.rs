//! The journal: operations of several durable steps, and their recovery.

use serde::{Deserialize, Serialize};
use withy_store::Id;

use crate::create::Adoption;
use crate::direct::Reversal;
use crate::land::{Plan, SyncIntent};
use crate::restore::{Reinstall, RestoreIntent};
use crate::trash::Trash;
use crate::{Error, Lease, Result, Trees};

/// An operation in progress. Each has one recovery, which may itself be interrupted and repeated.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub(crate) enum Intent {
    Create {
        token: String,
    },
    Adopt(Adoption),
    Apply(Box<Plan>),
    Undo(Box<Plan>),
    Sync(Box<SyncIntent>),
    /// Committing the merge that a sync has left open.
    Conclude,
    /// Taking or dropping a snapshot. If its file does not exist, its refs must be deleted.
    Snapshot {
        id: Id,
    },
    Remove(Box<Trash>),
    PutBack(Box<Trash>),
    Restore(Box<RestoreIntent>),
    Reinstall(Reinstall),
    /// A direct job is running in its source.
    Turn,
    Reverse(Box<Reversal>),
}

impl Trees {
    /// Recovers every operation whose process has died. Returns the errors of the recoveries that
    /// failed.
    pub fn settle(&self) -> Result<Vec<Error>> {
        let ids = self.store.trees_with_intent()?;
        let mut errors: Vec<_> = ids.iter().filter_map(|id| self.try_lease(id).err()).collect();
        errors.extend(self.refresh_merges()?);
        errors.extend(self.home.sweep_scratch().err());
        self.home.create_ballast();
        Ok(errors)
    }

    /// Durably records what the holder of `lease` is about to do.
    pub(crate) fn begin(&self, lease: &Lease, intent: &Intent) -> Result<()> {
        self.store.transaction(|| Ok(self.store.set_intent(lease.id(), intent)?))
    }

    /// Ends the operation, in one transaction with the writes that `records` makes.
    pub(crate) fn finish(&self, lease: &Lease, records: impl FnOnce() -> Result<()>) -> Result<()> {
        self.store.transaction(|| {
            records()?;
            self.store.touch_tree(lease.id())?;
            Ok(self.store.clear_intent(lease.id())?)
        })
    }

    /// Completes or rolls back the tree's interrupted operation, if it has one.
    pub(crate) fn recover(&self, lease: &Lease) -> Result<()> {
        let Some(intent) = self.store.intent(lease.id())? else { return Ok(()) };
        let _span = tracing::debug_span!("recover", tree = %lease.id()).entered();
        let record = self.record(lease.id())?;
        let recovered = match intent {
            Intent::Create { token } => self.abort_creation(&record, &token),
            Intent::Adopt(adoption) => self.abort_adoption(lease, &record, &adoption),
            Intent::Apply(plan) => self.recover_apply(lease, &record, *plan),
            Intent::Undo(plan) => self.recover_undo(lease, &record, &plan),
            Intent::Sync(sync) => self.recover_sync(lease, &sync),
            Intent::Conclude => self.finish_merge_commit(lease),
            Intent::Snapshot { id } => self.recover_snapshot(lease, &id),
            Intent::Remove(trash) => self.finish_or_undo_removal(lease, &record, &trash).map(drop),
            Intent::PutBack(trash) => self.finish_put_back(lease, &record, &trash),
            Intent::Restore(restoration) => {
                self.finish_or_undo_restore(lease, &record, *restoration)
            }
            Intent::Reinstall(reinstall) => reinstall.finish(self, lease),
            Intent::Turn => self.recover_turn(lease),
            Intent::Reverse(reversal) => self.recover_reversal(lease, &record, &reversal),
        };
        recovered.map_err(|error| {
            error
                .during(format_args!("cannot recover the interrupted operation on {}", record.name))
        })
    }
}
