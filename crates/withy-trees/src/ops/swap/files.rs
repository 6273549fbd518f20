//! Comparing and copying single files of a swap.

use std::io;

use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, split_path};

use crate::base::{Code, Error, Result};

/// Returns the file or link at `path`. A directory counts as `None`.
pub(crate) fn file_at(root: &Dir, path: &[u8]) -> io::Result<Option<Stat>> {
    Ok(root.stat_path(path)?.filter(|stat| stat.kind != Kind::Dir))
}

/// Refuses if a process has one of `paths` open for writing. It would keep writing to the replaced
/// file, which no longer has a name.
pub(crate) fn require_no_writer(root: &Dir, paths: &[Bytes]) -> Result<()> {
    let is_open = |path: &&Bytes| {
        let (directory, name) = split_path(path);
        root.descend(directory).is_ok_and(|dir| dir.is_open_for_writing(name))
    };
    let open: Vec<_> = paths.iter().filter(is_open).collect();
    if open.is_empty() {
        return Ok(());
    }
    Err(Error::refused(Code::OpenFile, "a process has these files open for writing")
        .listing(open)
        .hint("close them, or end that process, then try again"))
}

/// Copies a link, or a file durably.
pub(super) fn copy(
    from: &Dir,
    name: &[u8],
    stat: &Stat,
    to: &Dir,
    new_name: &[u8],
) -> io::Result<()> {
    if stat.kind == Kind::Link {
        return to.create_link(new_name, &from.read_link(name)?);
    }
    let mut copy = to.create_file(new_name, stat.mode)?;
    io::copy(&mut from.open_file(name)?, &mut copy)?;
    copy.sync_all()
}

/// Returns whether two directories have the same entry at `path`, as far as git can tell.
pub(super) fn is_same(one: &Dir, other: &Dir, path: &[u8]) -> io::Result<bool> {
    let (directory, name) = split_path(path);
    match file_at(one, path)? {
        Some(stat) => has_version(other, path, &one.descend(directory)?, name, &stat),
        None => Ok(file_at(other, path)?.is_none()),
    }
}

/// Returns whether `path` in `saved` equals the entry `name` of `dir`, which has `stat`.
pub(super) fn has_version(
    saved: &Dir,
    path: &[u8],
    dir: &Dir,
    name: &[u8],
    stat: &Stat,
) -> io::Result<bool> {
    let outline = |stat: &Stat| (stat.kind, stat.size, stat.mode & 0o100);
    if file_at(saved, path)?.is_none_or(|version| outline(&version) != outline(stat)) {
        return Ok(false);
    }
    let (directory, kept_name) = split_path(path);
    let saved = saved.descend(directory)?;
    if stat.kind == Kind::Link {
        return Ok(dir.read_link(name)? == saved.read_link(kept_name)?);
    }
    let hash = |dir: &Dir, name| {
        io::Result::Ok(blake3::Hasher::new().update_reader(dir.open_file(name)?)?.finalize())
    };
    Ok(hash(dir, name)? == hash(&saved, kept_name)?)
}
