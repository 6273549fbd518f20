//! Reading and writing Withy's own small files, which must be intact after a crash or a power cut.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{IoContext, Result};

/// Replaces the file at `path` atomically and durably. The caller holds the lease of its tree.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let directory = path.with_file_name("");
    let temporary = path.with_extension("new");
    let write = || {
        withy_os::create_private_dir(&directory)?;
        let mut file = withy_os::file::create(&temporary)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&temporary, path)?;
        withy_os::Dir::open(&directory)?.sync()
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary))).at("write", path)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec_pretty(value).map_err(io::Error::from).at("write", path)?)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = withy_os::file::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    if_present(read).at("read", path)
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path)).map(drop).at("remove", path)
}

/// Removes one of Withy's own directories recursively, if it exists.
pub(crate) fn remove_dir_all(path: &Path) -> Result<()> {
    let remove = || {
        let (parent, name) = open_parent(path)?;
        parent.remove_all(name)
    };
    if_present(remove()).map(drop).at("remove", path)
}

/// Copies a file and its mtime. Git distrusts index entries that are as new as the index, so a copy
/// of an index with a later time would hide recent edits.
pub(crate) fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = withy_os::file::open(from)?;
    let mut copy = withy_os::file::create(to)?;
    io::copy(&mut original, &mut copy)?;
    copy.set_modified(original.metadata()?.modified()?)
}

/// Returns the entries of `directory` whose names are ids.
pub(crate) fn ids_in(directory: &Path) -> Result<Vec<withy_store::Id>> {
    let names = withy_os::Dir::open(directory).and_then(|dir| dir.names()).at("read", directory)?;
    Ok(names.iter().filter_map(|name| str::from_utf8(name).ok()?.parse().ok()).collect())
}

/// Creates the parent directory of `path` in a repository, with the mode that git would use.
pub(crate) fn create_parent(path: &Path) -> Result<()> {
    fs::create_dir_all(path.with_file_name("")).at("create a directory for", path)
}

/// Moves `from` to `to` durably. Fails if `to` exists.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    let rename = || {
        let (from_dir, from_name) = open_parent(from)?;
        let (to_dir, to_name) = open_parent(to)?;
        from_dir.rename(from_name, &to_dir, to_name)?;
        to_dir.sync()
    };
    rename().cannot(format_args!("move {} to {}", from.display(), to.display()))
}

/// Opens the parent directory of `path`, and returns it with the file name.
pub(crate) fn open_parent(path: &Path) -> io::Result<(withy_os::Dir, &[u8])> {
    let name = withy_os::raw::bytes(path.file_name().unwrap_or_default());
    Ok((withy_os::Dir::open(&path.with_file_name("."))?, name))
}

/// Returns whether anything exists at `path`, even a dangling link. Fails if that cannot be
/// determined.
pub(crate) fn exists(path: &Path) -> Result<bool> {
    Ok(if_present(path.symlink_metadata()).at("read", path)?.is_some())
}

/// Turns a "not found" error into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
