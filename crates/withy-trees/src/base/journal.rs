//! The journal: at most one intent per tree, written before an operation's first durable step.
//!
//! Each operation defines its own [`Intent`], and `maintain` maps each back to its recovery.

use serde::{Deserialize, Serialize};
use withy_store::{Id, Store, TreeRecord};

use super::error::{Error, Result};
use super::lease::Lease;

/// An intent as it is stored: its fields, beside the name of its operation.
#[derive(Serialize)]
struct Tagged<'a, I> {
    operation: &'static str,
    #[serde(flatten)]
    intent: &'a I,
}

/// The part of a stored intent that every operation has.
#[derive(Deserialize)]
struct Tag {
    operation: String,
}

/// What an operation is about to do: all that its recovery needs to know.
pub(crate) trait Intent: Serialize {
    /// The operation's name in the journal.
    const OPERATION: &str;
}

/// Durably records what the holder of `lease` is about to do.
pub(crate) fn begin(store: &Store, lease: &Lease, intent: &impl Intent) -> Result<()> {
    store.transaction(|| Ok(write(store, lease.id(), intent)?))
}

/// Writes the intent of the tree `id`, as part of the caller's transaction if there is one.
pub(crate) fn write(store: &Store, id: &Id, intent: &impl Intent) -> withy_store::Result<()> {
    store.set_intent(id, &tagged(intent))
}

/// Returns `intent` in the form in which it is stored.
pub(crate) fn tagged<I: Intent>(intent: &I) -> impl Serialize {
    Tagged { operation: I::OPERATION, intent }
}

/// Returns the name of the operation that is under way in the tree `id`, if any.
pub(crate) fn operation_of(store: &Store, id: &Id) -> Result<Option<String>> {
    Ok(store.intent::<Tag>(id)?.map(|tag| tag.operation))
}

/// Ends the operation, in one transaction with the writes that `records` makes.
pub(crate) fn finish(
    store: &Store,
    lease: &Lease,
    records: impl FnOnce() -> Result<()>,
) -> Result<()> {
    store.transaction(|| {
        records()?;
        store.touch_tree(lease.id())?;
        Ok(store.clear_intent(lease.id())?)
    })
}

/// Adds to `error` that it has kept an operation on the tree `record` from being recovered.
pub(crate) fn not_recovered(error: Error, record: &TreeRecord) -> Error {
    error.during(format_args!("cannot recover the interrupted operation on {}", record.name))
}
