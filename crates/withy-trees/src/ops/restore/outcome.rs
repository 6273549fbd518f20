//! What a restore returns.

use withy_store::TreeRecord;

use crate::ops::create::Notes;
use crate::snapshot::Snapshot;

/// The result of a restore.
#[derive(Debug)]
#[non_exhaustive]
pub struct Restored {
    pub tree: TreeRecord,
    /// `None` if the tree was moved back from the trash, because it had changed since its snapshot.
    pub snapshot: Option<Snapshot>,
    /// After a rewind, the snapshot of the state that was replaced.
    pub replaced: Option<Snapshot>,
    pub notes: Notes,
}

impl Restored {
    pub(super) fn new(tree: TreeRecord) -> Self {
        Self { tree, snapshot: None, replaced: None, notes: Notes::default() }
    }
}
