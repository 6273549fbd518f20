//! The paths that are in an index.

use std::ops::Range;

use withy_os::raw::Bytes;

/// A sorted set of paths in one buffer: allocating each path would take a tenth of the time of a
/// large tree's snapshot.
#[derive(Debug, Default)]
pub(crate) struct Tracked {
    bytes: Vec<u8>,
    sorted: Vec<Range<usize>>,
}

impl Tracked {
    pub(crate) fn add<'a>(&mut self, paths: impl Iterator<Item = &'a [u8]>) {
        let Self { bytes, sorted } = self;
        sorted.extend(paths.map(|path| {
            bytes.extend_from_slice(path);
            bytes.len() - path.len()..bytes.len()
        }));
        // They are in order already, unless the index is split.
        sorted.sort_by_key(|range| &bytes[range.clone()]);
    }

    pub(crate) fn has(&self, path: &Bytes) -> bool {
        self.first_from(path) == Some(path)
    }

    pub(super) fn has_at_or_below(&self, path: &Bytes) -> bool {
        let prefix = path.join(b"");
        self.first_from(&prefix).is_some_and(|first| first.starts_with(&prefix)) || self.has(path)
    }

    fn first_from(&self, path: &[u8]) -> Option<&[u8]> {
        let position = self.sorted.partition_point(|range| &self.bytes[range.clone()] < path);
        Some(&self.bytes[self.sorted.get(position)?.clone()])
    }
}
