//! Holds, which protect a tree from `gc` and `close`.
//!
//! A hold takes no lease, so that a running job can be held. Instead, a hold and a removal each
//! check for the other in their deciding transaction, so exactly one of them succeeds.

use withy_store::{Id, Store, TreeRecord};

use crate::base::{Code, Error, Result, Verb, hint, read_record};

/// Sets or clears the hold that excludes a tree from `gc` and `close`.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %id, held))]
pub(crate) fn hold(store: &Store, id: &Id, held: bool) -> Result<()> {
    store.transaction(|| {
        let record = read_record(store, id)?;
        let TreeRecord { name, state, .. } = &record;
        if held && state.is_gone() {
            let message = format!("{name} cannot be held: it has been {}", state.as_str());
            return Err(Error::refused(Code::Removed, message).hint(hint![
                "run ",
                Verb::Restore.on(record.handle()),
                " first"
            ]));
        }
        Ok(store.set_held(id, held)?)
    })
}

pub(crate) fn require_released(record: &TreeRecord) -> Result<()> {
    if !record.held {
        return Ok(());
    }
    Err(Error::refused(Code::Held, "it is held").hint(hint![
        "run ",
        Verb::Release.on(record.handle()),
        " first"
    ]))
}
