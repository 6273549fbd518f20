//! Choosing some files of a diff by their paths.

use std::collections::HashSet;

use withy_git::FileChange;
use withy_os::raw::Bytes;

use crate::base::ancestors;

/// The files that some paths stand for: those at or below them, the other name of one that was
/// renamed, and those that must go to make room for one.
#[derive(Debug)]
pub(crate) struct Selection {
    /// Relative to the root, which is the empty path.
    named: Vec<Bytes>,
    files: HashSet<Bytes>,
}

impl Selection {
    pub(crate) fn new(named: &[Bytes], changes: &[FileChange]) -> Self {
        let mut selection = Self { named: named.to_vec(), files: HashSet::new() };
        let (mut next, mut rest): (Vec<_>, Vec<_>) =
            changes.iter().partition(|file| names(file).any(|name| selection.has(name)));
        while !next.is_empty() {
            selection.files.extend(next.iter().copied().flat_map(names).cloned());
            let written = next.iter().filter(|file| file.change.after.is_some());
            let written: HashSet<_> = written.map(|file| &file.change.path[..]).collect();
            let parents: HashSet<_> = written.iter().copied().flat_map(ancestors).collect();
            let is_in_the_way = |name: &Bytes| {
                parents.contains(&name[..]) || ancestors(name).any(|up| written.contains(up))
            };
            (next, rest) = rest.into_iter().partition(|file| names(file).any(is_in_the_way));
        }
        selection
    }

    pub(crate) fn has(&self, path: &Bytes) -> bool {
        self.files.contains(path) || self.named.iter().any(|named| is_within(path, named))
    }

    /// Returns the named paths that lead to none of the files of the diff, nor to one of `others`.
    pub(crate) fn unmatched(&self, others: &[Bytes]) -> Vec<&Bytes> {
        let files = || self.files.iter().chain(others);
        self.named.iter().filter(|named| !files().any(|file| is_within(file, named))).collect()
    }
}

/// Spells a path of a selection for a message.
pub(crate) fn spelled(path: &Bytes) -> String {
    if path.is_empty() { ".".into() } else { path.to_string() }
}

fn names(file: &FileChange) -> impl Iterator<Item = &Bytes> {
    file.moved_from.iter().chain([&file.change.path])
}

fn is_within(path: &[u8], dir: &[u8]) -> bool {
    dir.is_empty() || matches!(path.strip_prefix(dir), Some([] | [b'/', ..]))
}
