//! Removing a direct job, which concerns only its record.

use withy_store::{EventKind, TreeRecord, TreeState};

use super::request::{RemoveOptions, Removed};
use crate::base::{Code, Context, Error, Flag, Home, Lease, Result, Verb, hint, journal};
use crate::inspect::direct::turn_log::{Turn, TurnLog};
use crate::snapshot::{self, Preview};
use crate::tree::{require_created, require_no_quarantine};

/// Marks a direct job as removed.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn remove_direct(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    removal: &RemoveOptions<'_>,
) -> Result<Removed> {
    check_remove_direct(&cx.home, record, removal)?;
    let snapshot = snapshot::list(&cx.home, &record.id)?.pop();
    journal::finish(&cx.store, lease, || {
        cx.store.set_removal(&record.id, snapshot.as_ref().map(|last| &last.id))?;
        cx.store.set_tree_state(&record.id, TreeState::Removed)?;
        Ok(cx.store.add_event(&record.id, EventKind::Removed, "only its record")?)
    })?;
    Ok(Removed { snapshot, preview: Preview::default(), deleted_branch: false })
}

/// Refuses to remove a direct job that is quarantined or gone, or to discard one that has work.
pub(crate) fn check_remove_direct(
    home: &Home,
    record: &TreeRecord,
    removal: &RemoveOptions<'_>,
) -> Result<()> {
    require_no_quarantine(record)?;
    if record.state.is_gone() && !removal.discard {
        return require_created(record);
    }
    let has_work = |turn_log: TurnLog| {
        turn_log.open.is_some()
            || (!turn_log.is_undone && turn_log.undoable().iter().any(Turn::has_changes))
    };
    if removal.discard && has_work(TurnLog::read(home, &record.id)?) {
        let name = &record.name;
        let handle = record.handle();
        let source = record.source.display();
        let message = format!("{name} was not discarded: its work is in {source} itself");
        return Err(Error::refused(Code::Direct, message).hint(hint![
            Verb::Apply.on(handle).with(Flag::Undo),
            " undoes it; ",
            Verb::Rm.on(handle),
            " keeps it, and takes the job off the list"
        ]));
    }
    Ok(())
}
