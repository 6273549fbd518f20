//! Copying the selected files into a checkout.

use std::io;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use withy_git::Git;
use withy_os::raw::Bytes;
use withy_os::{Copier, Dir, Time, split_path};

use super::record::{FileGroup, IncludedFiles};
use super::select::Selection;
use crate::base::{IoContext, ItemKind, Result, ancestors, copy};

/// A checkout to copy included files into.
#[derive(Debug)]
pub(crate) struct CopyTarget<'a> {
    pub(crate) dir: &'a Dir,
    pub(crate) git: &'a Git,
    /// The current copies that it has already.
    pub(crate) has: IncludedFiles,
    /// When its files were written, if that was some time ago. No copy may look newer, or a build
    /// tool would treat output built from other sources as up to date.
    pub(crate) written: Option<Time>,
}

/// Copies what `to` lacks. Returns all the copies that it now has, and the skipped paths with
/// reasons.
pub(crate) fn copy_selection(
    selection: &Selection,
    to: CopyTarget<'_>,
) -> Result<(IncludedFiles, Vec<String>)> {
    let mut given = selection.wanted.clone();
    let mut skipped = selection.skipped.clone();
    if given.groups.is_empty() {
        return Ok((given, skipped));
    }
    let copier = Copier::new().cannot("read the umask")?;
    let deliver = |group: &mut FileGroup| match selection.origin(group) {
        Some(origin) => copy_group(group, origin, &to, &copier),
        None => Ok(Vec::new()),
    };
    let taken: Vec<_> = given.groups.par_iter_mut().map(deliver).collect::<Result<_>>()?;
    skipped.extend(taken.iter().flatten().map(|path| format!("{path}: the tree has its own")));

    // Remove copies that the tree does not ignore: a checkpoint would commit them, and they may
    // be secrets.
    let exposed = given.unignored(to.git)?;
    for group in &mut given.groups {
        if !exposed.is_empty() && group.items.iter().any(|item| exposed.contains(&item.path)) {
            skipped.push(format!("{}: the tree does not ignore it", group.path));
            group.remove_from(to.dir, |item| exposed.contains(&item.path))?;
        }
    }
    given.groups.retain(|group| !group.items.is_empty());
    Ok((given, skipped))
}

/// Copies one group, and reduces it to the items that are now Withy's copies. Returns the paths
/// that were occupied.
fn copy_group(
    group: &mut FileGroup,
    source: &Dir,
    to: &CopyTarget<'_>,
    copier: &Copier,
) -> Result<Vec<Bytes>> {
    let had = to.has.group(&group.path);
    if let Some(had) = had.filter(|had| had.satisfies(group)) {
        *group = had.clone();
        return Ok(Vec::new());
    }
    let had: HashMap<_, _> =
        had.iter().flat_map(|had| &had.items).map(|item| (&item.path, item)).collect();
    for item in &mut group.items {
        let newest = had.get(&item.path).map(|had| had.modified).or(to.written);
        item.modified = newest.map_or(item.modified, |newest| item.modified.min(newest));
    }
    let directory = split_path(&group.path).0;
    let path = group.path.as_path();
    let taken: Vec<_> = match create_parents(source, to.dir, directory).at("copy", path)? {
        Some((from, into)) => {
            let lacking = group
                .items
                .iter()
                .filter(|item| item.kind == ItemKind::Directory || !had.contains_key(&item.path));
            let taken = copy(lacking, directory, (&from, &into), copier, to.git.cancel())?;
            taken.into_iter().map(|item| item.path.clone()).collect()
        }
        None => vec![group.path.clone()],
    };
    if !taken.is_empty() {
        let taken: HashSet<_> = taken.iter().map(|path| &path[..]).collect();
        group.items.retain(|item| !ancestors(&item.path).any(|up| taken.contains(up)));
    }
    Ok(taken)
}

/// Opens `directory` on both sides, creating missing directories in the tree with the source's modes.
/// Returns `None` if something else is in the way in the tree.
fn create_parents(source: &Dir, tree: &Dir, directory: &[u8]) -> io::Result<Option<(Dir, Dir)>> {
    let mut from = source.descend(b"")?;
    let mut to = tree.descend(b"")?;
    for name in directory.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
        from = from.open_dir(name)?;
        match to.create_dir(name) {
            Ok(()) => to.set_mode(name, from.own_stat()?.mode | 0o700)?,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        let Some(next) = to.try_descend(name)? else { return Ok(None) };
        to = next;
    }
    Ok(Some((from, to)))
}
