//! A tree's base, and the open merge that has yet to bring the tree there.

use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_store::{Id, Store, TreeRecord};

use super::conflict::Conflict;
use super::resolution::Resolution;
use crate::base::Result;

/// A tree's base, and its open merge.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct BaseState {
    pub(crate) base: Oid,
    pub(crate) merge: Option<OpenMerge>,
}

/// A merge of the base into the tree that has stopped at conflicts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OpenMerge {
    /// The base to restore if the merge is aborted.
    pub(crate) former_base: Oid,
    pub(crate) message: String,
    pub(crate) conflicts: Vec<Conflict>,
    #[serde(default)]
    pub(crate) resolution: Resolution,
}

/// Returns the conflicts of the tree's last sync, while its merge is open.
pub(crate) fn open_conflicts(store: &Store, tree: &Id) -> Result<Option<Vec<Conflict>>> {
    Ok(store.merge::<OpenMerge>(tree)?.map(|merge| merge.conflicts))
}

pub(crate) fn base_state(store: &Store, record: &TreeRecord) -> Result<BaseState> {
    Ok(BaseState { base: record.base.clone(), merge: store.merge(&record.id)? })
}

/// Records `base_state`, in the caller's transaction.
pub(crate) fn set_base_state(store: &Store, tree: &Id, base_state: &BaseState) -> Result<()> {
    Ok(store.set_base(tree, &base_state.base, base_state.merge.as_ref())?)
}
