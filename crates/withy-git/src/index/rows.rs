//! Reading and writing an index by path, with conflict stages and flags.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;

use crate::call::{records, terminated};
use crate::{Entry, Error, Git, HiddenEntry, Result};

/// The contents of an index: one row per path, or several for a conflict.
pub type IndexRows = BTreeMap<Bytes, Vec<IndexRow>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexRow {
    pub entry: Entry,
    stage: char,
    /// The tag that `git ls-files -v` prints.
    tag: char,
}

impl Git {
    pub fn index_rows(&self) -> Result<IndexRows> {
        let parse = |record: &[u8]| {
            let (fields, path) = record.split_once_str("\t")?;
            let [&[tag], mode, oid, &[stage]] = fields.split_str(" ").collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let entry = Entry::parse(mode, oid)?;
            Some((path.into(), IndexRow { entry, stage: stage.into(), tag: tag.into() }))
        };
        let mut rows = IndexRows::new();
        // Git would otherwise drop the flag of a sparse file that is there now.
        let call = self.call("-c sparse.expectFilesOutsideOfPatterns=true ls-files --stage -v -z");
        for record in records(&call.run()?) {
            let (path, row) = parse(record).ok_or(Error::Unreadable { command: "ls-files" })?;
            rows.entry(path).or_default().push(row);
        }
        Ok(rows)
    }

    /// Replaces the rows of each path in `rows`. An empty list removes the path.
    pub fn set_index_rows(&self, rows: &IndexRows) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        self.edit_index(&rows.keys().map(|path| (&path[..], None)).collect::<Vec<_>>())?;
        let mut input = Vec::new();
        let mut hidden = Vec::new();
        for (path, rows) in rows {
            for IndexRow { entry: Entry { mode, oid }, stage, tag } in rows {
                input
                    .extend([format!("{mode:o} {oid} {stage}\t").as_bytes(), path, b"\0"].concat());
                hidden.extend(matches!(tag, 'h' | 's' | 'S').then(|| HiddenEntry {
                    path: path.clone(),
                    may_be_absent: *tag != 'h',
                    is_assumed_unchanged: *tag != 'S',
                }));
            }
        }
        self.call("update-index -z --index-info").input(input).run()?;
        self.hide(&hidden)
    }

    /// The paths with the intent-to-add flag. Their rows look like those of empty files.
    pub fn intent_to_add_paths(&self) -> Result<Vec<Bytes>> {
        let call = self.call("diff-files --ita-invisible-in-index --diff-filter=A --name-only -z");
        Ok(records(&call.run()?).map(Bytes::from).collect())
    }

    pub fn intend_to_add(&self, paths: &[Bytes]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let call = self.call("--literal-pathspecs add --intent-to-add --force --pathspec-file-nul");
        let input = terminated(paths.iter().map(|path| &path[..]));
        call.arg("--pathspec-from-file=-").input(input).run().map(drop)
    }
}
