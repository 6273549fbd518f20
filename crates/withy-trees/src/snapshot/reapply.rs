//! Removing the edits of dependencies from a restored tree, and reapplying them.
//!
//! The dependencies are copied or installed in between. An installer does not expect a partial
//! package, and would overwrite it.

use std::io;

use withy_os::{Dir, Kind, LogFailure, split_path};

use super::manifest::{Content, Manifest, Saved};
use super::unpack::{set_modes_of_folders, write_with_links};
use crate::vault::Vault;
use crate::{IoContext, Result};

/// Removes the edited entries from `tree`. An entry that cannot be removed stays.
pub(crate) fn withdraw_edits(manifest: &Manifest, tree: &Dir) {
    for entry in edited(manifest).rev() {
        let (folder, name) = split_path(&entry.path);
        let removed = tree.descend(folder).and_then(|dir| match entry.content {
            Content::Folder => dir.remove_dir(name),
            _ => dir.remove_file(name),
        });
        removed.or_debug(format_args!("cannot remove {}", entry.path));
    }
}

/// Writes the edits back into `tree`. Safe to interrupt and repeat. No file is written in place,
/// since it may be hard-linked to a package store.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn reapply_edits(manifest: &Manifest, tree: &Dir, vault: &Vault) -> Result<()> {
    let entries: Vec<_> = edited(manifest).collect();
    for entry in &entries {
        make_way(entry, tree).at("restore", entry.path.as_path())?;
    }
    for path in &manifest.extras.edits.deleted {
        let (folder, name) = split_path(path);
        let delete = || tree.try_descend(folder)?.map_or(Ok(()), |dir| dir.remove_all(name));
        delete().at("remove", path.as_path())?;
    }
    let files = entries.iter().copied().filter(|entry| entry.content != Content::Folder);
    write_with_links(files, &manifest.extras, tree, vault)?;
    entries.iter().try_for_each(|entry| manifest.extras.set_attributes(entry, tree))?;
    set_modes_of_folders(tree, entries.into_iter())
}

fn edited(manifest: &Manifest) -> impl DoubleEndedIterator<Item = &Saved> {
    manifest.extras.edits.saved.iter().filter_map(|path| manifest.file(path))
}

/// Prepares the path of `entry`: clears it for a file, or ensures a writable directory.
fn make_way(entry: &Saved, tree: &Dir) -> io::Result<()> {
    let (folder, name) = split_path(&entry.path);
    let dir = tree.create_path(folder)?;
    if entry.content != Content::Folder {
        return dir.remove_all(name);
    }
    if dir.stat(name)?.is_none_or(|stat| stat.kind != Kind::Dir) {
        dir.remove_file(name)?;
        dir.create_dir(name)?;
    }
    dir.set_mode(name, 0o700)
}
