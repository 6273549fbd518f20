//! Recovering the operations whose process has died.
//!
//! Each intent has one recovery, which may itself be cut short and repeated.

use serde::Deserialize;

use crate::base::{Context, Lease, Result, journal};
use crate::isolation::private;
use crate::ops::adopt::{self, Adoption};
use crate::ops::apply::{self, ApplyIntent, UndoIntent};
use crate::ops::checkpoint;
use crate::ops::create::{self, CreateIntent};
use crate::ops::direct::{self, Reversal};
use crate::ops::land::{self, LandIntent};
use crate::ops::remove::trash::{self, PutBackIntent};
use crate::ops::remove::{self, RemoveIntent};
use crate::ops::restore::{self, Reinstall, RestoreIntent};
use crate::ops::sync::{self, SyncIntent};
use crate::snapshot::{self, SnapshotIntent};

/// The intent of an operation that has begun, as it is read back. Each variant is named after its
/// intent's `OPERATION`.
#[derive(Debug, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub(crate) enum Pending {
    Create(CreateIntent),
    Adopt(Adoption),
    Apply(Box<ApplyIntent>),
    Undo(Box<UndoIntent>),
    Land(Box<LandIntent>),
    Sync(Box<SyncIntent>),
    Conclude,
    Snapshot(SnapshotIntent),
    Remove(Box<RemoveIntent>),
    PutBack(Box<PutBackIntent>),
    Restore(Box<RestoreIntent>),
    Reinstall(Reinstall),
    Turn,
    Reverse(Box<Reversal>),
}

/// Completes or rolls back the tree's interrupted operation, if it has one.
pub(super) fn recover_tree(cx: &Context, lease: &Lease) -> Result<()> {
    if let Err(error) = private::recover(cx, lease) {
        return Err(journal::not_recovered(error, &cx.record(lease.id())?));
    }
    let Some(intent) = cx.store.intent(lease.id())? else { return Ok(()) };
    let _span = tracing::debug_span!("recover", tree = %lease.id()).entered();
    let record = cx.record(lease.id())?;
    let recovered = match intent {
        Pending::Create(create) => create::recover(cx, &record, &create.token),
        Pending::Adopt(adoption) => adopt::recover(cx, lease, &record, &adoption),
        Pending::Apply(apply) => apply::recover(cx, lease, &record, apply.0),
        Pending::Undo(undo) => apply::recover_undo(cx, lease, &record, &undo.0),
        Pending::Land(intent) => land::recover(cx, lease, &record, &intent),
        Pending::Sync(sync) => sync::recover(cx, lease, &sync),
        Pending::Conclude => checkpoint::finish_merge_commit(cx, lease),
        Pending::Snapshot(snapshot) => snapshot::recover(cx, lease, &snapshot.id),
        Pending::Remove(remove) => remove::recover(cx, lease, &record, &remove.0).map(drop),
        Pending::PutBack(put_back) => trash::finish_put_back(cx, lease, &record, &put_back.0),
        Pending::Restore(restoration) => restore::recover(cx, lease, &record, *restoration),
        Pending::Reinstall(reinstall) => reinstall.finish(cx, lease),
        Pending::Turn => direct::recover_turn(cx, lease),
        Pending::Reverse(reversal) => direct::recover_reversal(cx, lease, &record, &reversal),
    };
    recovered.map_err(|error| journal::not_recovered(error, &record))
}

#[cfg(test)]
mod formats {
    use serde_json::{Value, json};

    use super::Pending;
    use crate::base::formats::samples;
    use crate::base::journal::tagged;
    use crate::ops::checkpoint::ConcludeIntent;
    use crate::tree::TurnIntent;

    /// Returns the intent as its operation writes it.
    fn written(pending: Pending) -> Value {
        match pending {
            Pending::Create(intent) => json!(tagged(&intent)),
            Pending::Adopt(intent) => json!(tagged(&intent)),
            Pending::Apply(intent) => json!(tagged(&*intent)),
            Pending::Undo(intent) => json!(tagged(&*intent)),
            Pending::Land(intent) => json!(tagged(&*intent)),
            Pending::Sync(intent) => json!(tagged(&*intent)),
            Pending::Conclude => json!(tagged(&ConcludeIntent {})),
            Pending::Snapshot(intent) => json!(tagged(&intent)),
            Pending::Remove(intent) => json!(tagged(&*intent)),
            Pending::PutBack(intent) => json!(tagged(&*intent)),
            Pending::Restore(intent) => json!(tagged(&*intent)),
            Pending::Reinstall(intent) => json!(tagged(&intent)),
            Pending::Turn => json!(tagged(&TurnIntent {})),
            Pending::Reverse(intent) => json!(tagged(&*intent)),
        }
    }

    /// The tables of trash, landings and merges hold parts of these.
    #[test]
    fn intents_are_read_back_as_they_were_written() {
        let file = samples::read("trees/intent");
        for sample in file["older"].as_array().into_iter().flatten() {
            samples::parse::<Pending>(sample);
        }
        for sample in file["current"].as_array().unwrap() {
            assert_eq!(&written(samples::parse(sample)), sample);
        }
    }
}
