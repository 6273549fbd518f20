//! The included files of a queued job, as they were at its launch.
//!
//! By the time the job starts, the source may be on another branch, with another include file and
//! other ignore rules. So the list of files is frozen, along with the content of the small ones.
//! Large ones, such as `node_modules`, would take as long to freeze as to copy.
//!
//! The record is stored with postcard, so any change to its types is a new format.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_git::Repository;
use withy_os::raw::Bytes;
use withy_os::{Dir, split_path};
use withy_store::{Id, TreeRecord};

use super::record::{FileGroup, IncludedFiles};
use super::select::{FrozenCopies, Selection, gather_all, select_included};
use crate::base::{Context, Home, IoContext, Item, ItemKind, Result, SizeEstimate, files};
use crate::snapshot::Digest;

const RECORD: &str = "included.1";
const MAX_FROZEN_BYTES: u64 = 4 << 20;

/// The files that a source's include file selected at a launch.
#[derive(Debug, Default)]
pub struct FrozenIncludes {
    /// The encoded record, which is empty if there is no include file.
    record: Vec<u8>,
    pub(crate) estimate: SizeEstimate,
}

#[derive(Serialize, Deserialize)]
struct Record {
    small: Vec<Small>,
    large: Vec<(Bytes, Digest)>,
    /// The files in those groups that git did not ignore.
    unignored: Vec<Bytes>,
    skipped: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Small {
    group: FileGroup,
    /// The content of each of its items.
    contents: Vec<Vec<u8>>,
}

/// Freezes the files that the include file of `repository` selects.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn freeze_included(cx: &Context, repository: &Repository) -> Result<FrozenIncludes> {
    let Selection { source, wanted, skipped, unignored, .. } = select_included(cx, repository)?;
    let Some(source) = source else {
        return Ok(FrozenIncludes::default());
    };
    let unignored = unignored.into_iter().collect();
    let mut record = Record { small: Vec::new(), large: Vec::new(), unignored, skipped };
    let estimate = wanted.size();
    let mut groups = wanted.groups;
    let mut total = 0u64;
    groups.sort_by_cached_key(|group| group.size().bytes);
    for group in groups {
        total = total.saturating_add(group.size().bytes);
        // An unreadable file fails the tree's creation, unless it is readable by then.
        if total <= MAX_FROZEN_BYTES
            && let Ok(contents) = group.items.iter().map(|item| read(&source, item)).collect()
        {
            record.small.push(Small { group, contents });
        } else {
            let digest = Digest::of_value(&group).at("read", group.path.as_path())?;
            record.large.push((group.path, digest));
        }
    }
    let record = postcard::to_stdvec(&record).map_err(io::Error::other);
    Ok(FrozenIncludes { record: record.cannot("record the included files")?, estimate })
}

impl FrozenIncludes {
    /// Stores the record for the reserved trees `ids`, which share one file.
    pub fn keep_for<'a>(&self, home: &Home, ids: impl IntoIterator<Item = &'a Id>) -> Result<()> {
        let record = &self.record;
        let mut written: Option<PathBuf> = None;
        for id in ids {
            let path = home.data(id).join(RECORD);
            let link = |written: &PathBuf| {
                withy_os::create_private_dir(&home.data(id))?;
                fs::hard_link(written, &path)
            };
            if record.is_empty() {
                // Most launches take this path, which need not wait for the disk.
                let made = withy_os::create_private_dir(&home.data(id));
                made.and_then(|()| withy_os::file::write(&path, [])).at("write", &path)?;
            } else if written.as_ref().is_none_or(|written| link(written).is_err()) {
                files::replace(&path, record)?;
                written = Some(path);
            }
        }
        Ok(())
    }

    /// Returns what to copy into a reserved tree, if its includes were frozen.
    pub(crate) fn load(home: &Home, tree: &TreeRecord) -> Result<Option<Selection>> {
        let path = home.data(&tree.id).join(RECORD);
        let select = |bytes: Vec<u8>| {
            if bytes.is_empty() {
                return Ok(Selection::default());
            }
            let record = postcard::from_bytes::<Record>(&bytes).map_err(io::Error::other);
            record.at("read", &path)?.select(home, &tree.source)
        };
        files::if_present(withy_os::file::read(&path)).at("read", &path)?.map(select).transpose()
    }

    pub(crate) fn discard(home: &Home, id: &Id) -> Result<()> {
        files::remove(&home.data(id).join(RECORD))
    }
}

impl Record {
    fn select(self, home: &Home, root: &Path) -> Result<Selection> {
        let small = self.small.iter().map(|small| &small.group.path);
        let paths = small.chain(self.large.iter().map(|(path, _)| path)).cloned().collect();
        let mut now = Selection::default();
        if root.is_dir() {
            now = gather_all(root, paths)?;
            now.leave_out(self.unignored.into_iter().collect(), home, root);
        }
        now.skipped = self.skipped;

        for (path, digest) in self.large {
            match now.wanted.group(&path) {
                None => {
                    now.skipped.push(format!("{path}: it has left the source since the launch"))
                }
                Some(group) if Digest::of_value(group).is_ok_and(|now| now == digest) => {}
                Some(_) => now.changed.push(path),
            }
        }

        let is_stale = |small: &Small| now.wanted.group(&small.group.path) != Some(&small.group);
        let stale: Vec<_> = self.small.into_iter().filter(is_stale).collect();
        if !stale.is_empty() {
            let scratch = home.scratch()?;
            let directory = scratch.join("included");
            let dir = withy_os::create_private_dir(&directory).and_then(|()| Dir::open(&directory));
            let dir = dir.at("create", &directory)?;
            stale.iter().try_for_each(|small| small.write(&dir)).at("write to", &directory)?;
            let mut groups: Vec<_> = stale.into_iter().map(|small| small.group).collect();
            groups.sort_by(|a, b| a.path.cmp(&b.path));
            let paths = groups.iter().map(|group| group.path.clone()).collect();
            now.wanted.update(IncludedFiles { groups });
            now.kept = Some(FrozenCopies { paths, dir, _scratch: scratch });
        }
        Ok(now)
    }
}

impl Small {
    /// Writes the files for a later copy to read. Modes, times and links come from the items.
    fn write(&self, root: &Dir) -> io::Result<()> {
        for (item, content) in self.group.items.iter().zip(&self.contents) {
            let (directory, name) = split_path(&item.path);
            let dir = root.create_path(directory)?;
            match item.kind {
                ItemKind::Directory => dir.create_dir(name)?,
                ItemKind::File { .. } => dir.create_file(name, 0o600)?.write_all(content)?,
                ItemKind::Link(_) => {}
            }
        }
        Ok(())
    }
}

fn read(source: &Dir, item: &Item) -> io::Result<Vec<u8>> {
    let (directory, name) = split_path(&item.path);
    let mut content = Vec::new();
    if matches!(item.kind, ItemKind::File { .. }) {
        source.descend(directory)?.open_file(name)?.read_to_end(&mut content)?;
    }
    Ok(content)
}

#[cfg(test)]
mod formats {
    #[test]
    fn match_their_samples() {
        crate::base::formats::assert_postcard::<super::Record>("trees/frozen");
    }
}
