//! Finding conflict markers by a prefix of their label, which must have no regex metacharacters.

use std::io;

use bstr::ByteSlice;
use withy_os::raw::Bytes;

use crate::call::{LARGE_FILE_BYTES, SMALL_WINDOWS, records};
use crate::{Entry, Git, Oid, Result, TreeChange};

/// Counts the markers in what is written to it.
struct Counter {
    markers: [String; 2],
    /// The tail of the input so far, too short to hold a whole marker.
    window: Vec<u8>,
    count: usize,
}

impl Git {
    /// The files that have gained or lost markers between `from` and `to`, and still have one.
    pub fn files_gaining_markers(&self, label: &str, from: &Oid, to: &Oid) -> Result<Vec<Bytes>> {
        // Git searches a file in memory, however large it is.
        let large = self.large_changes(from, to)?;
        let call = self.call("diff-tree -r --no-textconv --name-only -z --pickaxe-regex -S");
        let exclude = |it: &TreeChange| [b":(exclude,literal)", &it.path[..]].concat();
        let excluded: Vec<_> = large.iter().map(|it| Bytes::from(&exclude(it)[..])).collect();
        let call = call.args([&pattern(label), from.as_str(), to.as_str(), "--"]);
        let output = call.args(excluded.iter().map(Bytes::as_path)).run()?;
        let changed: Vec<_> = records(&output).map(Bytes::from).collect();
        let mut found = self.files_with_markers(label, Some(to), &changed)?;
        for TreeChange { path, before, after } in large {
            let count = self.count_markers(label, after)?;
            if count > 0 && count != self.count_markers(label, before)? {
                found.push(path);
            }
        }
        Ok(found)
    }

    /// The tracked `paths` that contain a marker: in `tree`, or else on disk.
    pub fn files_with_markers(
        &self,
        label: &str,
        tree: Option<&Oid>,
        paths: &[Bytes],
    ) -> Result<Vec<Bytes>> {
        let prefix = tree.map(|tree| format!("{tree}:")).unwrap_or_default();
        let mut found = Vec::new();
        // The length of a command line is limited.
        for paths in paths.chunks(100) {
            let call = self.call("--literal-pathspecs grep --no-color --no-textconv -l -z -E -e");
            let call = call.arg(pattern(label)).args(tree.map(Oid::as_str)).arg("--");
            let output = call.args(paths.iter().map(Bytes::as_path)).ask()?.unwrap_or_default();
            let names = records(&output).filter_map(|name| name.strip_prefix(prefix.as_bytes()));
            found.extend(names.map(Bytes::from));
        }
        Ok(found)
    }

    fn large_changes(&self, from: &Oid, to: &Oid) -> Result<Vec<TreeChange>> {
        let mut changes = self.changes(from, to)?;
        let names: Vec<_> = changes.iter().flat_map(blobs).collect();
        let objects = self.look_up(&names)?.into_iter().flatten();
        let large: Vec<_> =
            objects.filter(|it| it.size > LARGE_FILE_BYTES).map(|it| it.oid).collect();
        changes.retain(|change| blobs(change).any(|oid| large.iter().any(|it| it.as_str() == oid)));
        Ok(changes)
    }

    fn count_markers(&self, label: &str, file: Option<Entry>) -> Result<usize> {
        let Some(file) = file.filter(|entry| !entry.is_submodule()) else { return Ok(0) };
        let mut counter = Counter::new(label);
        let call = self.call(&format!("{SMALL_WINDOWS} cat-file blob"));
        call.arg(file.oid.as_str()).stream(&mut counter)?.success()?;
        Ok(counter.count)
    }
}

fn pattern(label: &str) -> String {
    format!("^(<{{7,}}|>{{7,}}) {label}")
}

fn blobs(change: &TreeChange) -> impl Iterator<Item = &str> {
    change.before.iter().chain(&change.after).map(|entry| entry.oid.as_str())
}

impl Counter {
    fn new(label: &str) -> Self {
        let markers = ["<", ">"].map(|sign| format!("{} {label}", sign.repeat(7)));
        Self { markers, window: Vec::new(), count: 0 }
    }
}

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self { markers, window, count } = self;
        window.extend_from_slice(bytes);
        *count += markers.iter().map(|marker| window.find_iter(marker).count()).sum::<usize>();
        window.drain(..window.len().saturating_sub(markers[0].len() - 1));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::Counter;

    #[test]
    fn a_marker_counts_once_wherever_the_stream_is_cut() {
        let text = b"<<<<<<<<< mine/a\nx\n=======\n>>>>>>> mine/b\n>>>>>>> other\n";
        for size in 1..=text.len() {
            let mut counter = Counter::new("mine/");
            text.chunks(size).for_each(|chunk| counter.write_all(chunk).unwrap());
            assert_eq!(counter.count, 2, "in chunks of {size}");
        }
    }
}
