//! Deciding when chores are due, and asking the keeper for them.

use withy_os::LogFailure;
use withy_store::{Chore, Store, TreeRecord, TreeState};
use withy_trees::Result;

use super::keeper::request_chores;
use crate::config::Config;
use crate::context::Context;

/// Starts the periodic chores that are due, in the background.
pub(crate) fn start_due_chores(cx: &Context) {
    if is_chore_due(cx, &cx.config).or_warn("cannot look for due chores") == Some(true) {
        request_chores(cx);
    }
}

/// Starts the chores if there is trash to empty, a spare to refill, or history to save.
pub(crate) fn request_chores_if_any(cx: &Context) {
    if cx.trees.is_refill_due()
        || cx.trees.is_backup_due()
        || cx.store().trees_with_trash().is_ok_and(|ids| !ids.is_empty())
    {
        request_chores(cx);
    }
}

pub(crate) fn is_chore_due(cx: &Context, config: &Config) -> Result<bool> {
    let store = cx.store();
    Ok(store.is_due(Chore::Gc)?
        || cx.trees.is_backup_due()
        || (config.close.enabled
            && store.is_due(Chore::Close)?
            && has_trees_to_close(cx.store(), config)?))
}

/// Whether some tree may become due for closing, so that the keeper must keep running.
pub(crate) fn has_trees_to_close(store: &Store, config: &Config) -> Result<bool> {
    let is_candidate = |tree: &TreeRecord| {
        tree.for_job && !tree.held && !tree.carried && tree.shown_state() == TreeState::Ready
    };
    Ok(config.close.enabled && store.live_trees()?.iter().any(is_candidate))
}
