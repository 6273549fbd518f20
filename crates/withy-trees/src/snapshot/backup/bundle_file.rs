//! Bundle files in a tree's data directory, for git objects that belong to no snapshot and must not
//! have a ref.

use std::fs;
use std::path::{Path, PathBuf};

use withy_git::{Git, Oid};
use withy_os::raw::Bytes;
use withy_store::Id;

use crate::base::{Home, IoContext, Result, files};

/// The path of the bundle for the last exchange between the tree `id` and its host.
pub(crate) fn mirror_path(home: &Home, id: &Id) -> PathBuf {
    home.data(id).join("twin.bundle")
}

/// Durably writes to `path` the objects reachable from `wanted` but not from `known`. If there are
/// none, removes the file.
pub(crate) fn write(git: &Git, path: &Path, wanted: &[Oid], known: &[Oid]) -> Result<()> {
    replace(path, |file| git.write_objects(wanted, known, file))
}

/// Like [`write`], and names `refs` in the file. It is removed only if there are none.
pub(crate) fn write_with_refs(
    git: &Git,
    path: &Path,
    refs: &[(Bytes, Oid)],
    wanted: &[Oid],
    known: &Oid,
) -> Result<()> {
    let known = std::slice::from_ref(known);
    replace(path, |file| {
        Ok(git.write_objects_and_refs(refs, wanted, known, file)? | !refs.is_empty())
    })
}

/// Like [`write`], but writes only `objects`, not what is reachable from them.
pub(crate) fn write_exactly(git: &Git, path: &Path, objects: &[Oid]) -> Result<()> {
    replace(path, |file| git.write_listed(objects, file))
}

fn replace(path: &Path, fill: impl Fn(&mut fs::File) -> withy_git::Result<bool>) -> Result<()> {
    let dir = path.with_file_name("");
    let temporary = path.with_extension("new");
    let create =
        withy_os::create_private_dir(&dir).and_then(|()| withy_os::file::create(&temporary));
    let mut file = create.at("write", path)?;
    let mut write = || {
        if !fill(&mut file)? {
            return files::remove(path);
        }
        file.sync_all()
            .and_then(|()| fs::rename(&temporary, path))
            .and_then(|()| withy_os::Dir::open(&dir)?.sync())
            .at("write", path)
    };
    write().and(files::remove(&temporary))
}

/// Imports the objects at `path` into the repository, if the file exists.
pub(crate) fn read(git: &Git, path: &Path) -> Result<()> {
    if files::exists(path)? {
        git.read_objects(path)?;
    }
    Ok(())
}
