//! Remembering the trees that the chores have removed, until the user has been told.

use std::fs;
use std::path::PathBuf;

use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use crate::Service;

impl Service {
    /// Remembers a removed tree. Its events and the keeper's log record that too, so a failure is
    /// not an error.
    pub(crate) fn record_collected(&self, id: &Id) {
        let dir = self.collected_dir();
        fs::create_dir_all(&dir)
            .and_then(|()| withy_os::file::write(dir.join(id.as_str()), ""))
            .or_warn("cannot leave a notice of a removed tree");
    }

    /// The trees that were removed in the background and are still gone. Each is returned only
    /// once.
    pub fn take_collected(&self) -> Vec<TreeRecord> {
        if self.caller.on_behalf_of.is_some() {
            return Vec::new();
        }
        let take = |entry: fs::DirEntry| {
            let tree = self.trees.store().tree(&entry.file_name().to_str()?.parse().ok()?).ok()?;
            fs::remove_file(entry.path()).ok()?;
            tree.filter(|tree| tree.state.is_gone())
        };
        let entries = self.collected_dir().read_dir().into_iter().flatten().flatten();
        let mut trees: Vec<_> = entries.filter_map(take).collect();
        trees.sort_by_key(|tree| tree.created_at);
        trees
    }

    fn collected_dir(&self) -> PathBuf {
        self.trees.home().path().join("collected")
    }
}
