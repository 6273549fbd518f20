//! Writing the files of a commit.

use bstr::ByteSlice;
use withy_os::raw::Bytes;

use crate::call::records;
use crate::{Entry, Error, Git, Oid, Result};

/// A file, link or submodule of a commit, with its path.
pub type TreeEntry = (Bytes, Entry);

const READ_TREE: &str = "-c checkout.workers=0 read-tree";

impl Git {
    /// Writes the files of `commit` into a worktree that has none yet.
    pub fn check_out(&self, commit: &Oid) -> Result<()> {
        self.check_out_with("", commit)
    }

    /// Like [`Self::check_out`], for just the cone that the worktree's `info/sparse-checkout`
    /// names. The other entries get the skip-worktree flag, which git honours without any setting.
    pub fn check_out_cone(&self, commit: &Oid) -> Result<()> {
        self.check_out_with("-c core.sparseCheckout=true -c core.sparseCheckoutCone=true ", commit)
    }

    /// Enables sparse checkout in this worktree's own config. The repository must allow such a
    /// config.
    pub fn enable_sparse_cone(&self) -> Result<()> {
        let set = |key| self.call("config --worktree").args([key, "true"]).run().map(drop);
        ["core.sparseCheckout", "core.sparseCheckoutCone"].into_iter().try_for_each(set)
    }

    /// Like [`Self::check_out`], for all files, and with an index that stays valid if they are
    /// moved.
    pub fn check_out_movable(&self, commit: &Oid) -> Result<()> {
        self.check_out_with("-c core.sparseCheckout=false -c core.untrackedCache=false ", commit)
    }

    fn check_out_with(&self, settings: &str, commit: &Oid) -> Result<()> {
        let call = self.call(&format!("{settings}{READ_TREE} --reset -u"));
        call.arg(commit.as_str()).run().map(drop)
    }

    /// Turns a clean checkout of `from` into one of `to`, writing only the files that differ.
    pub fn update_checkout(&self, from: &Oid, to: &Oid) -> Result<()> {
        let settings = "-c core.sparseCheckout=false -c core.untrackedCache=false";
        let call = self.call(&format!("{settings} {READ_TREE} -m -u"));
        call.args([from.as_str(), to.as_str()]).run().map(drop)
    }

    /// Every entry of `commit`, sorted by path.
    pub fn list_tree(&self, commit: &Oid) -> Result<Vec<TreeEntry>> {
        let output = self.call("ls-tree -r -z --full-tree").arg(commit.as_str()).run()?;
        let entries: Option<_> = records(&output).map(parse).collect();
        entries.ok_or(Error::Unreadable { command: "ls-tree" })
    }

    /// Whether `commit` has a directory at `path`; the empty path is its root.
    pub fn has_dir(&self, commit: &Oid, path: &[u8]) -> Result<bool> {
        if path.is_empty() {
            return Ok(true);
        }
        let call = self.call("--literal-pathspecs ls-tree -d -z --full-tree").arg(commit.as_str());
        Ok(!call.arg("--").arg(withy_os::raw::path(path)).run()?.is_empty())
    }

    /// The entry of `commit` at `path` and its content, if it is a file.
    pub fn file_in(&self, commit: &Oid, path: &str) -> Result<Option<(Entry, Vec<u8>)>> {
        let output = self.call("ls-tree -z --full-tree").args([commit.as_str(), path]).run()?;
        let file = records(&output).filter_map(parse).find(|(_, entry)| entry.mode >> 12 == 0o10);
        let Some((_, entry)) = file else { return Ok(None) };
        let content = self.call("cat-file blob").arg(entry.oid.as_str()).run()?;
        Ok(Some((entry, content)))
    }
}

fn parse(record: &[u8]) -> Option<TreeEntry> {
    let (fields, path) = record.split_once_str("\t")?;
    let mut fields = fields.split_str(" ");
    Some((path.into(), Entry::parse(fields.next()?, fields.nth(1)?)?))
}
