//! Removing the edits of dependencies from a restored tree, and reapplying them.
//!
//! The dependencies are copied or installed in between. An installer does not expect a partial
//! package, and would overwrite it.

use std::io;

use withy_os::{Dir, Kind, LogFailure, split_path};

use super::write::{set_dir_modes, write_with_links};
use crate::base::{IoContext, Result};
use crate::snapshot::format::{Content, Manifest, SavedEntry};
use crate::snapshot::object_store::ObjectStore;

/// Removes the edited entries from `tree`. An entry that cannot be removed stays.
pub(crate) fn remove_edits(manifest: &Manifest, tree: &Dir) {
    for entry in edited(manifest).rev() {
        let (parent, name) = split_path(&entry.path);
        let removed = tree.descend(parent).and_then(|dir| match entry.content {
            Content::Dir => dir.remove_dir(name),
            _ => dir.remove_file(name),
        });
        removed.or_debug(format_args!("cannot remove {}", entry.path));
    }
}

/// Writes the edits back into `tree`. Safe to interrupt and repeat. No file is written in place,
/// since it may be hard-linked to a package store.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn reapply_edits(
    manifest: &Manifest,
    tree: &Dir,
    object_store: &ObjectStore,
) -> Result<()> {
    let entries: Vec<_> = edited(manifest).collect();
    for entry in &entries {
        clear_path(entry, tree).at("restore", entry.path.as_path())?;
    }
    for path in &manifest.extras.edits.deleted {
        let (parent, name) = split_path(path);
        let delete = || tree.try_descend(parent)?.map_or(Ok(()), |dir| dir.remove_all(name));
        delete().at("remove", path.as_path())?;
    }
    let files = entries.iter().copied().filter(|entry| entry.content != Content::Dir);
    write_with_links(files, &manifest.extras, tree, object_store)?;
    entries.iter().try_for_each(|entry| manifest.extras.set_attributes(entry, tree))?;
    set_dir_modes(tree, entries.into_iter())
}

fn edited(manifest: &Manifest) -> impl DoubleEndedIterator<Item = &SavedEntry> {
    manifest.extras.edits.saved.iter().filter_map(|path| manifest.file(path))
}

/// Prepares the path of `entry`: clears it for a file, or ensures a writable directory.
fn clear_path(entry: &SavedEntry, tree: &Dir) -> io::Result<()> {
    let (parent, name) = split_path(&entry.path);
    let dir = tree.create_path(parent)?;
    if entry.content != Content::Dir {
        return dir.remove_all(name);
    }
    if dir.stat(name)?.is_none_or(|stat| stat.kind != Kind::Dir) {
        dir.remove_file(name)?;
        dir.create_dir(name)?;
    }
    dir.set_mode(name, 0o700)
}
