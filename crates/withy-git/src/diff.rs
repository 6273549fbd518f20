//! Differences between two trees.

use std::io::Write;

use bstr::ByteSlice;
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStat {
    pub path: Bytes,
    /// Lines added and removed; none for a binary file.
    pub lines: Option<(u64, u64)>,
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
            let fields: Vec<_> =
                fields.strip_prefix(b":").ok_or(UNREADABLE)?.split_str(" ").collect();
            let [old_mode, new_mode, old, new, _] = fields[..] else { return Err(UNREADABLE) };
            changes.push(TreeChange {
                path: records.next().ok_or(UNREADABLE)?.into(),
                before: Entry::parse(old_mode, old),
                after: Entry::parse(new_mode, new),
            });
        }
        Ok(changes)
    }

    pub fn diffstat(&self, from: &Oid, to: &Oid) -> Result<Vec<FileStat>> {
        let output = self.diff_tree("--numstat -z", from, to).run()?;
        let parse = |record: &[u8]| {
            let mut fields = record.splitn_str(3, "\t");
            let mut count = || fields.next()?.to_str().ok()?.parse().ok();
            let lines = count().zip(count());
            Some(FileStat { path: fields.next()?.into(), lines })
        };
        records(&output).map(parse).collect::<Option<_>>().ok_or(UNREADABLE)
    }

    /// Writes a patch to `sink`. With `binary`, it is one that `git apply` can take whole.
    pub fn patch(&self, from: &Oid, to: &Oid, binary: bool, sink: &mut dyn Write) -> Result<()> {
        let options = if binary { "--patch -M --binary" } else { "--patch -M" };
        self.diff_tree(options, from, to).stream(sink)?.success().map(drop)
    }

    fn diff_tree(&self, options: &str, from: &Oid, to: &Oid) -> Call<'_> {
        let fixed = "diff-tree -r --no-ext-diff --no-textconv --ignore-submodules=none";
        self.call(&format!("{fixed} {options}")).args([from.as_str(), to.as_str(), "--"])
    }
}
