//! What a job in one tree must not write to.

use std::collections::BTreeSet;

use withy_os::Fence;
use withy_store::TreeRecord;

use crate::{Result, Trees};

impl Trees {
    /// The source's files and hooks, the home and all other trees. The rest of the repository's git
    /// directory stays writable, because no commit could be made otherwise.
    pub fn fence(&self, record: &TreeRecord, may_write: bool) -> Result<Fence> {
        let mut fence = Fence::default();
        let others = self.store.live_trees()?;
        // For a job that another has started, the user's checkout is the source of its source.
        let sources =
            others.iter().filter(|other| other.repo == record.repo).map(|other| &other.source);
        let main = record.repo.parent().filter(|_| record.repo.ends_with(".git"));
        // Not their root, which may be a folder with much else in it.
        let folders = others.iter().filter_map(|other| other.path.parent());
        let closed: BTreeSet<_> = sources.map(AsRef::as_ref).chain(main).chain(folders).collect();
        let home = self.home.path();
        for folder in closed.into_iter().filter(|folder| !folder.starts_with(home)).chain([home]) {
            fence.set(folder, false);
        }
        fence.set(&record.repo, true);
        fence.set(&record.repo.join("hooks"), false);
        fence.set(&record.path, may_write);
        Ok(fence)
    }
}
