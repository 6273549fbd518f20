//! Reading and changing an index.

pub(crate) mod file;
mod refresh;
pub(crate) mod rows;
pub(crate) mod stat;

use std::path::Path;

use std::collections::HashSet;

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::call::{SMALL_WINDOWS, records, terminated};
use crate::{Entry, Error, Git, IndexFile, Oid, Result};

/// Git compresses a large file even when it only needs its hash, which takes seven times as long.
pub(crate) const REFRESH: &str = "-c pack.compression=0 update-index -q --unmerged --refresh";

/// The first git version that can read attributes from a tree.
const ATTR_SOURCE_SINCE: (u32, u32) = (2, 41);

/// An entry whose working file git has been told not to look at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HiddenEntry {
    pub path: Bytes,
    /// It has the skip-worktree flag, like every entry outside a sparse checkout.
    pub may_be_absent: bool,
    pub is_assumed_unchanged: bool,
}

/// A path and its new index entry; `None` removes it.
pub type IndexEdit<'a> = (&'a [u8], Option<&'a Entry>);

impl Git {
    /// The entries with the assume-unchanged or the skip-worktree flag.
    pub fn hidden_entries(&self) -> Result<Vec<HiddenEntry>> {
        if self.is_certain(|index| !index.has_hidden) {
            return Ok(Vec::new());
        }
        let output = self.call("ls-files -v -z").run()?;
        let hidden = records(&output).filter_map(|record| match record {
            [tag @ (b'h' | b's' | b'S'), b' ', path @ ..] => Some(HiddenEntry {
                path: path.into(),
                may_be_absent: *tag != b'h',
                is_assumed_unchanged: *tag != b'S',
            }),
            _ => None,
        });
        Ok(hidden.collect())
    }

    /// Clears the assume-unchanged and skip-worktree flags of `paths`.
    pub fn unhide(&self, paths: &[&[u8]]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        // Drop their stat data: git has not watched them, and may have missed a racy edit.
        let (wanted, entries): (HashSet<_>, _) =
            (paths.iter().copied().collect(), self.index_entries()?);
        let edits = entries.iter().map(|(path, entry)| (&path[..], Some(entry)));
        self.edit_index(&edits.filter(|(path, _)| wanted.contains(path)).collect::<Vec<_>>())?;
        // Given together, the first flag would mask the second.
        self.update_index("--no-assume-unchanged", paths)?;
        self.update_index("--no-skip-worktree", paths)
    }

    /// Sets the flags of `entries` again.
    pub fn hide(&self, entries: &[HiddenEntry]) -> Result<()> {
        let paths = |has_flag: fn(&&HiddenEntry) -> bool| -> Vec<_> {
            entries.iter().filter(has_flag).map(|entry| &entry.path[..]).collect()
        };
        self.update_index("--assume-unchanged", &paths(|entry| entry.is_assumed_unchanged))?;
        self.update_index("--skip-worktree", &paths(|entry| entry.may_be_absent))
    }

    /// Stages the working files at `present`, and the removal of `absent`.
    pub fn stage(&self, present: &[&[u8]], absent: &[&[u8]]) -> Result<()> {
        self.update_index("--add --replace --remove", present)?;
        self.update_index("--force-remove", absent)
    }

    fn update_index(&self, options: &str, paths: &[&[u8]]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        // A large file goes into a pack. It gets the light compression of a loose object.
        let call = self.call(&format!("-c pack.compression=1 update-index {options} -z --stdin"));
        call.input(terminated(paths.iter().copied())).run().map(drop)
    }

    /// Sets entries without looking at working files.
    pub fn edit_index(&self, edits: &[IndexEdit<'_>]) -> Result<()> {
        let (set, removed): (Vec<_>, Vec<_>) = edits.iter().partition(|(_, entry)| entry.is_some());
        let removed: Vec<_> = removed.into_iter().map(|(path, _): IndexEdit<'_>| path).collect();
        self.update_index("--force-remove", &removed)?;
        let mut input = Vec::new();
        for (path, entry) in set {
            if let Some(Entry { mode, oid }) = entry {
                input.extend([format!("{mode:o} {oid}\t").as_bytes(), path, b"\0"].concat());
            }
        }
        if input.is_empty() {
            return Ok(());
        }
        self.call("update-index -z --index-info").input(input).run().map(drop)
    }

    /// Records the stat data of files that match their entries, so that git need not read them.
    pub fn refresh_index(&self) -> Result<()> {
        self.call(REFRESH).ask().map(drop)
    }

    /// Every entry of the index, those of all conflict stages included.
    pub fn index_entries(&self) -> Result<Vec<(Bytes, Entry)>> {
        let output = self.call("ls-files --stage -z").run()?;
        let parse = |record: &[u8]| {
            let (fields, path) = record.split_once_str("\t")?;
            let mut fields = fields.split_str(" ");
            Some((path.into(), Entry::parse(fields.next()?, fields.next()?)?))
        };
        let entries: Option<_> = records(&output).map(parse).collect();
        entries.ok_or(Error::Unreadable { command: "ls-files" })
    }

    /// The paths at which the index has a submodule.
    pub(crate) fn submodule_paths(&self) -> Result<Vec<Bytes>> {
        if self.is_certain(|index| index.files.iter().all(|file| file.object.is_some())) {
            return Ok(Vec::new());
        }
        let entries = self.index_entries()?.into_iter();
        Ok(entries.filter(|(_, entry)| entry.is_submodule()).map(|(path, _)| path).collect())
    }

    /// Whether `claim` is known to hold for the index, without a call to git.
    fn is_certain(&self, claim: impl Fn(&IndexFile<'_>) -> bool) -> bool {
        let Some(file) = self.other_index() else { return false };
        let bytes = withy_os::file::read(file).unwrap_or_default();
        // The file does not state the length of its ids, so this must hold for both lengths.
        let readings = [20, 32].map(|id_len| IndexFile::parse(&bytes, id_len));
        readings.iter().any(Option::is_some)
            && readings.iter().flatten().all(|index| !index.is_partial && claim(index))
    }

    /// Whether the index holds exactly the files of `commit`.
    pub fn index_matches(&self, commit: &Oid) -> Result<bool> {
        let call = self.call("diff-index --cached --quiet --ignore-submodules=none");
        Ok(call.args([commit.as_str(), "--"]).ask()?.is_some())
    }

    pub fn write_tree(&self) -> Result<Oid> {
        Oid::from_output(&self.call("write-tree").run()?, "write-tree")
    }

    /// Replaces the entries of the index with those of `tree`.
    pub fn read_tree(&self, tree: &Oid) -> Result<()> {
        self.call("read-tree").arg(tree.as_str()).run().map(drop)
    }

    /// Like [`Self::read_tree`], keeping the stat data and flags of entries that stay the same.
    pub fn reset_index(&self, tree: &Oid) -> Result<()> {
        self.call("read-tree --reset -i").arg(tree.as_str()).run().map(drop)
    }

    /// Writes the entries at `paths` below `dir`, with the filters of a checkout. Git continues
    /// when an optional filter fails; this returns its first such error message.
    pub fn export(&self, paths: &[&[u8]], dir: &Path) -> Result<Option<String>> {
        self.checkout_index(None, paths, dir)
    }

    /// Like [`Self::export`], using the attributes in `tree`, which the index must hold, instead of
    /// those in the checkout.
    pub fn export_by_attributes_of(
        &self,
        tree: &Oid,
        paths: &[&[u8]],
        dir: &Path,
    ) -> Result<Option<String>> {
        if self.is_at_least(ATTR_SOURCE_SINCE)? {
            return self.checkout_index(Some(tree), paths, dir);
        }
        // An empty worktree has no attributes, but a filter with a relative command fails in it.
        self.in_worktree(&self.git_dir()?, dir).export(paths, dir)
    }

    fn checkout_index(
        &self,
        attributes: Option<&Oid>,
        paths: &[&[u8]],
        dir: &Path,
    ) -> Result<Option<String>> {
        let prefix = [b"--prefix=", raw::bytes(dir), b"/"].concat();
        let call = self.call(&format!("{SMALL_WINDOWS} checkout-index -z --stdin"));
        let mut call = call.arg(raw::path(&prefix));
        if let Some(tree) = attributes {
            call = call.env("GIT_ATTR_SOURCE", tree.as_str());
        }
        let output = call.input(terminated(paths.iter().copied())).output()?.success()?;
        let message = output.stderr.lines().find_map(|line| line.strip_prefix(b"error: "));
        Ok(message.map(|line| line.to_str_lossy().into_owned()))
    }
}
