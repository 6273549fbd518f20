//! Restoring a direct job, which concerns only its record.

use withy_git::RefFormat;
use withy_store::{EventKind, Id, TreeRecord, TreeState};

use super::outcome::Restored;
use crate::base::{Code, Context, Error, Flag, Result, Verb, hint};
use crate::inspect::direct::turn_log::TurnLog;
use crate::tree::{self, live_tree_with_same_name};

/// Marks a removed direct job as live again.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn restore_direct(
    cx: &Context,
    record: &TreeRecord,
    snapshot: Option<&Id>,
) -> Result<Restored> {
    let name = &record.name;
    let handle = record.handle();
    if snapshot.is_some() || !record.state.is_gone() {
        let message = format!(
            "{name} works in {} itself, which no restore overwrites",
            record.source.display()
        );
        return Err(Error::refused(Code::Direct, message).hint(hint![
            Verb::Apply.on(handle).with(Flag::Undo),
            " undoes its work; with ",
            Flag::As.value("NEW"),
            ", a snapshot becomes a tree of its own"
        ]));
    }
    let turn_log = TurnLog::read(&cx.home, &record.id)?;
    if turn_log.turns.is_empty() && turn_log.open.is_none() {
        let message =
            format!("{name} was not restored: it never ran, or its snapshots have expired");
        return Err(Error::failed(Code::NoSnapshot, message));
    }
    cx.store.transaction(|| {
        if let Some(other) = live_tree_with_same_name(&cx.store, record)? {
            let message =
                format!("{name} was not restored: the tree {} has its name now", other.id);
            return Err(Error::refused(Code::NameTaken, message).hint("remove that one first"));
        }
        tree::assign_ports(&cx.store, &record.id)?;
        cx.store.set_removal(&record.id, None)?;
        cx.store.set_tree_state(&record.id, TreeState::Ready)?;
        Ok(cx.store.add_event(&record.id, EventKind::Restored, "only its record")?)
    })?;
    cx.record(&record.id).map(Restored::new)
}

/// Refuses to fork a source that uses reftable. The tables belong to the repository, so the
/// source's snapshot has none for a new tree.
pub(crate) fn require_forkable_source(record: &TreeRecord) -> Result<()> {
    if RefFormat::of(&record.repo) == RefFormat::Tables {
        let message = "the snapshot of a source with a reftable cannot become a tree";
        return Err(Error::refused(Code::Direct, message));
    }
    Ok(())
}
