//! Copying a list of entries between two directories, in parallel. The copy overwrites nothing and
//! follows no link on either side.

use std::io;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Cancel, Copier, Dir, Kind, Stat, Time, split_path};

use super::error::{IoContext, Result};

/// Threads that create files in the same directory mostly wait for each other.
const MIN_FILES_PER_THREAD: usize = 256;

/// One entry to copy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) path: Bytes,
    pub(crate) mode: u32,
    pub(crate) modified: Time,
    pub(crate) kind: ItemKind,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ItemKind {
    Directory,
    /// `changed` is the original's ctime, which shows whether a copy is still current.
    File {
        size: u64,
        changed: Time,
    },
    Link(Bytes),
}

struct CopyJob<'a> {
    children: HashMap<&'a [u8], Vec<&'a Item>>,
    copier: &'a Copier,
    cancel: &'a Cancel,
}

impl Item {
    /// Returns `None` for an entry with no content to copy, such as a socket.
    pub(crate) fn new(path: Bytes, stat: &Stat, target: Option<Bytes>) -> Option<Self> {
        let kind = match stat.kind {
            Kind::Dir => ItemKind::Directory,
            Kind::File => ItemKind::File { size: stat.size, changed: stat.changed },
            _ => ItemKind::Link(target?),
        };
        Some(Self { path, mode: stat.mode, modified: stat.modified, kind })
    }

    pub(crate) fn size(&self) -> u64 {
        if let ItemKind::File { size, .. } = self.kind { size } else { 0 }
    }
}

/// Copies the `items` below the relative path `directory`, which is open as `from` and as `to`.
/// Returns the items whose destination already existed. An existing directory is reused.
pub(crate) fn copy<'a>(
    items: impl IntoIterator<Item = &'a Item>,
    directory: &[u8],
    (from, to): (&Dir, &Dir),
    copier: &'a Copier,
    cancel: &'a Cancel,
) -> Result<Vec<&'a Item>> {
    let mut children: HashMap<_, Vec<_>> = HashMap::default();
    for item in items {
        children.entry(split_path(&item.path).0).or_default().push(item);
    }
    CopyJob { children, copier, cancel }.copy_children(directory, from, to)
}

impl<'a> CopyJob<'a> {
    fn copy_children(&self, directory: &[u8], from: &Dir, to: &Dir) -> Result<Vec<&'a Item>> {
        self.cancel.check()?;
        let (directories, others): (Vec<&Item>, Vec<&Item>) = self
            .children
            .get(directory)
            .into_iter()
            .flatten()
            .partition(|item| item.kind == ItemKind::Directory);
        let others = others.into_par_iter().with_min_len(MIN_FILES_PER_THREAD);
        others.chain(directories).map(|item| self.copy_item(item, from, to)).try_reduce(
            Vec::new,
            |mut all, more| {
                all.extend(more);
                Ok(all)
            },
        )
    }

    fn copy_item(&self, item: &'a Item, from: &Dir, to: &Dir) -> Result<Vec<&'a Item>> {
        let name = split_path(&item.path).1;
        let path = item.path.as_path();
        let made = match &item.kind {
            ItemKind::Directory => to.create_dir(name),
            ItemKind::File { .. } => self.copier.copy(from, to, name, item.mode, item.modified),
            ItemKind::Link(target) => {
                to.create_link(name, target).and_then(|()| to.set_modified(name, item.modified))
            }
        };
        let is_new = match made {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
            made => made.map(|()| true).at("copy", path)?,
        };
        let inner = if item.kind == ItemKind::Directory {
            to.try_descend(name).at("copy", path)?
        } else {
            None
        };
        let Some(inner) = inner else { return Ok(if is_new { Vec::new() } else { vec![item] }) };
        let taken =
            self.copy_children(&item.path, &from.open_dir(name).at("copy", path)?, &inner)?;
        if is_new {
            // Do this last: the mode may forbid writing, and writing changes the time.
            inner.set_own_metadata(item.mode, item.modified).at("copy", path)?;
        }
        Ok(taken)
    }
}
