//! Differences between two trees.

use std::io::Write;

use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;

use crate::call::{Call, records};
use crate::{Entry, Error, Git, Oid, Result};

const UNREADABLE: Error = Error::Unreadable { command: "diff-tree" };

/// A path at which two trees differ.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeChange {
    pub path: Bytes,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// The size of the change to one file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileStat {
    pub path: Bytes,
    /// Lines added and removed; none for a binary file.
    pub lines: Option<(u64, u64)>,
}

/// One file of a review: changed, added, deleted or moved.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    pub change: TreeChange,
    pub moved_from: Option<Bytes>,
    /// Lines added and removed; none for a binary file.
    pub lines: Option<(u64, u64)>,
}

impl TreeChange {
    fn parse(fields: &[u8], path: Option<&[u8]>) -> Option<Self> {
        let fields: Vec<_> = fields.strip_prefix(b":")?.split_str(" ").collect();
        let [old_mode, new_mode, old, new, _] = fields[..] else { return None };
        let (before, after) = (Entry::parse(old_mode, old), Entry::parse(new_mode, new));
        Some(Self { path: path?.into(), before, after })
    }
}

impl FileStat {
    fn parse(record: &[u8]) -> Option<Self> {
        let mut fields = record.splitn_str(3, "\t");
        let mut count = || fields.next()?.to_str().ok()?.parse().ok();
        let lines = count().zip(count());
        Some(Self { path: fields.next()?.into(), lines })
    }
}

impl Git {
    /// The files that differ, in git's order. Either side may be a commit or a tree.
    pub fn changes(&self, from: &Oid, to: &Oid) -> Result<Vec<TreeChange>> {
        if from == to {
            return Ok(Vec::new());
        }
        let output = self.diff_tree("--raw -z", from, to).run()?;
        let mut records = records(&output);
        let mut changes = Vec::new();
        while let Some(fields) = records.next() {
            changes.push(TreeChange::parse(fields, records.next()).ok_or(UNREADABLE)?);
        }
        Ok(changes)
    }

    pub fn diffstat(&self, from: &Oid, to: &Oid) -> Result<Vec<FileStat>> {
        let output = self.diff_tree("--numstat -z", from, to).run()?;
        records(&output).map(FileStat::parse).collect::<Option<_>>().ok_or(UNREADABLE)
    }

    /// Like [`Self::changes`], with the size of each, and a moved file as one change.
    pub fn file_changes(&self, from: &Oid, to: &Oid) -> Result<Vec<FileChange>> {
        let output = self.diff_tree("--raw --numstat -M -z", from, to).run()?;
        let mut records = records(&output).peekable();
        let mut files = Vec::new();
        while let Some(fields) = records.next_if(|record| record.starts_with(b":")) {
            let is_move = fields.contains(&b'R');
            let moved_from = if is_move { records.next().map(Bytes::from) } else { None };
            let change = TreeChange::parse(fields, records.next()).ok_or(UNREADABLE)?;
            files.push(FileChange { change, moved_from, lines: None });
        }
        // The counts follow in the same order, those of a move before its two paths.
        for file in &mut files {
            file.lines = records.next().and_then(FileStat::parse).ok_or(UNREADABLE)?.lines;
            if file.moved_from.is_some() {
                records.nth(1);
            }
        }
        Ok(files)
    }

    /// Writes a patch to `sink`. With `binary`, it includes binary files, so `git apply` accepts
    /// it.
    pub fn patch(&self, from: &Oid, to: &Oid, binary: bool, sink: &mut dyn Write) -> Result<()> {
        let options = if binary { "--patch -M --binary" } else { "--patch -M" };
        self.diff_tree(options, from, to).stream(sink)?.success().map(drop)
    }

    fn diff_tree(&self, options: &str, from: &Oid, to: &Oid) -> Call<'_> {
        let fixed = "diff-tree -r --no-ext-diff --no-textconv --ignore-submodules=none";
        self.call(&format!("{fixed} {options}")).args([from.as_str(), to.as_str(), "--"])
    }
}
