//! Comparing a directory with a manifest, before it is deleted and after it is restored.

use rayon::prelude::*;
use withy_os::{Kind, split_path};

use crate::base::{Code, Error, IoContext, Result};
use crate::snapshot::format::{Content, SavedEntry};
use crate::snapshot::object_store::{Compression, Digest, ObjectStore};
use crate::snapshot::scan::{Layout, Scan, ScanEntry};

/// Fails, naming a path, unless the entries `entry` of `scan` exactly match `saved`.
pub(crate) fn compare(scan: &Scan, entry: &[&ScanEntry], saved: &[SavedEntry]) -> Result<()> {
    let differs = |path: &withy_os::raw::Bytes| {
        Error::failed(Code::Changed, format!("{path} is not as in the snapshot"))
    };
    if let Some(position) = (0..entry.len().max(saved.len()))
        .find(|&at| entry.get(at).map(|f| &f.path) != saved.get(at).map(|s| &s.path))
    {
        let paths = entry
            .get(position)
            .map(|entry| &entry.path)
            .into_iter()
            .chain(saved.get(position).map(|saved| &saved.path));
        return paths.min().map_or(Ok(()), |path| Err(differs(path)));
    }
    entry.par_iter().zip(saved).try_for_each(|(entry, saved)| {
        let is_same = match (&saved.content, entry.stat.kind) {
            (Content::Link(target), _) => entry.target.as_ref() == Some(target),
            _ if entry.stat.mode != saved.mode => false,
            (Content::Dir, Kind::Dir) | (Content::Fifo, Kind::Fifo) => true,
            (Content::File(digest), Kind::File) => {
                scan.open(entry).and_then(Digest::of).at("read", entry.path.as_path())? == *digest
            }
            (Content::Sparse(digest, layout), Kind::File) => {
                let compare = |file| {
                    Ok(Layout::of(&file)? == *layout && Digest::of(layout.data(file))? == *digest)
                };
                scan.open(entry).and_then(compare).at("read", entry.path.as_path())?
            }
            _ => false,
        };
        if is_same { Ok(()) } else { Err(differs(&saved.path)) }
    })
}

/// Moves the `saved` files that there was no room to copy from the trash into the object store.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn store_deferred(
    scan: &Scan,
    saved: &[SavedEntry],
    object_store: &ObjectStore,
) -> Result<()> {
    for (saved, digest) in saved.iter().filter_map(|saved| Some((saved, saved.digest()?))) {
        let (parent, name) = split_path(&saved.path);
        let store = || {
            let dir = scan.root.descend(parent)?;
            if let Content::Sparse(_, layout) = &saved.content {
                let data = layout.data(dir.open_file(name)?);
                return object_store.add(digest, data, Compression::Now);
            }
            // Another hard link would be a way to change the stored object.
            if dir.stat(name)?.is_some_and(|stat| stat.links == 1)
                && object_store.link_in(digest, &dir, name).is_ok()
            {
                Ok(())
            } else {
                object_store.add(digest, dir.open_file(name)?, Compression::Now)
            }
        };
        if !object_store.has(digest) {
            store().at("save", saved.path.as_path())?;
        }
    }
    object_store.persist()?;
    object_store.dir().sync().cannot("sync the object store")
}
