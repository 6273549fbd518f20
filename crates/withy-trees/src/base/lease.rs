//! The proof that the caller alone may change a tree.

use std::sync::Arc;

use withy_os::FileLock;
use withy_store::Id;

/// The exclusive right to change a tree. It ends with its holder.
#[derive(Debug)]
pub struct Lease {
    pub(crate) id: Id,
    pub(super) lock: Arc<FileLock>,
}

impl Lease {
    pub fn id(&self) -> &Id {
        &self.id
    }

    /// Returns the lock, for a child to inherit. Recovery then waits for the child if its parent is
    /// killed.
    pub fn lock(&self) -> &FileLock {
        &self.lock
    }
}

pub(crate) fn lease_lock(id: &Id) -> String {
    format!("{id}.lease")
}
