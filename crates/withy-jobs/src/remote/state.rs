//! What is stored about the exchange of a job's tree and logs with its host.

use serde::{Deserialize, Serialize};
use withy_store::{Id, Store, TreeState};
use withy_trees::{Lease, Result, TreeRevision};

use super::protocol::Positions;
use crate::context::Context;
use crate::schedule::chores::request_chores_if_any;

/// What the host sync has stored about a job.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SyncState {
    /// The current version of its tree is on the host.
    #[serde(rename = "is_away")]
    pub(super) is_on_host: bool,
    /// It ended locally without its last result, which `withy resume` can fetch.
    #[serde(rename = "is_left_there")]
    pub(super) has_unfetched_result: bool,
    /// The host has no proof that all of its processes are gone.
    pub(super) has_survivors: bool,
    /// The last revision that both trees have had.
    pub(super) exchanged: Option<TreeRevision>,
    /// The revision that is sent with the message that has this token. A host ignores a repeated
    /// message, so every attempt must send the same revision.
    pub(super) offer: Option<(Option<Id>, TreeRevision)>,
    /// How far the host's logs have been copied.
    pub(super) positions: Positions,
    /// Notes for its next report.
    pub(super) notes: Vec<String>,
}

impl SyncState {
    pub(super) fn load(store: &Store, id: &Id) -> Result<Self> {
        Ok(store.progress(id)?.unwrap_or_default())
    }
}

/// Restores or reserves a tree, so that it can receive a result.
pub(super) fn prepare_tree_for_result(
    cx: &Context,
    lease: &Lease,
    sync_state: &SyncState,
) -> Result<()> {
    let state = cx.trees.record(lease.id())?.state;
    if state.is_gone() && sync_state.exchanged.is_some() {
        cx.trees.restore(lease, None, &|_, _| Ok(()))?;
    } else if state.is_gone() || state == TreeState::Incomplete {
        cx.trees.reserve_again(lease)?;
        request_chores_if_any(cx);
    }
    Ok(())
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::model::formats::assert_json::<super::SyncState>("jobs/remote-progress");
    }
}
