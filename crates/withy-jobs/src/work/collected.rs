//! Remembering the trees that the chores have removed, until the user has been told.

use std::fs;
use std::path::PathBuf;

use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};
use withy_trees::Home;

use crate::context::Context;

/// Remembers a removed tree. Its events and the keeper's log record that too, so a failure is
/// not an error.
pub(super) fn record_collected(home: &Home, id: &Id) {
    let dir = collected_dir(home);
    fs::create_dir_all(&dir)
        .and_then(|()| withy_os::file::write(dir.join(id.as_str()), ""))
        .or_warn("cannot leave a notice of a removed tree");
}

/// The trees that were removed in the background and are still gone. Each is returned only
/// once.
pub(crate) fn take_collected(cx: &Context) -> Vec<TreeRecord> {
    if cx.caller.on_behalf_of.is_some() {
        return Vec::new();
    }
    let take = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let tree = cx.store().tree(&id).or_debug("cannot read a collected tree")?;
        fs::remove_file(entry.path()).or_debug("cannot take a collected tree")?;
        tree.filter(|tree| tree.state.is_gone())
    };
    let entries = collected_dir(cx.home()).read_dir().into_iter().flatten().flatten();
    let mut trees: Vec<_> = entries.filter_map(take).collect();
    trees.sort_by_key(|tree| tree.created_at);
    trees
}

fn collected_dir(home: &Home) -> PathBuf {
    home.path().join("collected")
}
