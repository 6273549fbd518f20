//! The trees that the chores have removed, until the user has been told.

use std::fs;
use std::path::PathBuf;

use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use crate::Service;

impl Service {
    /// The tree's events and the keeper's log say it too, so a failure here is not an error.
    pub(crate) fn note_collected(&self, id: &Id) {
        let folder = self.collected_folder();
        fs::create_dir_all(&folder)
            .and_then(|()| withy_os::file::write(folder.join(id.as_str()), ""))
            .or_warn("cannot leave a notice of a removed tree");
    }

    /// The trees that were removed in the background and are still gone. Each is given only once.
    pub fn take_collected(&self) -> Vec<TreeRecord> {
        if self.caller.on_behalf_of.is_some() {
            return Vec::new();
        }
        let take = |entry: fs::DirEntry| {
            let tree = self.trees.store().tree(&entry.file_name().to_str()?.parse().ok()?).ok()?;
            fs::remove_file(entry.path()).ok()?;
            tree.filter(|tree| tree.state.is_gone())
        };
        let entries = self.collected_folder().read_dir().into_iter().flatten().flatten();
        let mut trees: Vec<_> = entries.filter_map(take).collect();
        trees.sort_by_key(|tree| tree.created_at);
        trees
    }

    fn collected_folder(&self) -> PathBuf {
        self.trees.home().path().join("collected")
    }
}
