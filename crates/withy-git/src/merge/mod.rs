//! Merges that may conflict: trying many at once, and leaving one for the user to resolve.

mod markers;

use std::io;
use std::path::Path;

use bstr::ByteSlice;
use withy_os::raw::Bytes;

use crate::call::records;
use crate::{Entry, Error, Git, Oid, Result};

const UNREADABLE: Error = Error::Unreadable { command: "merge-tree" };

/// One version of a file with a conflict: its path, its stage in the index, and its content.
/// Stage 1 is the common version, 2 is ours and 3 is theirs.
pub type Stage = (Bytes, u8, Entry);

impl Git {
    /// For each pair of commits, the paths at which their merge has conflicts, if it has any.
    pub fn try_merges(&self, pairs: &[(&Oid, &Oid)]) -> Result<Vec<Option<Vec<Bytes>>>> {
        let input: String =
            pairs.iter().map(|(ours, theirs)| format!("{ours} {theirs}\n")).collect();
        let output =
            self.call("merge-tree --stdin --name-only --no-messages -z").input(input).run()?;
        let mut fields = output.split(|&byte| byte == 0);
        let read = |&(ours, theirs): &(&Oid, &Oid)| {
            let (status, _tree) = (fields.next()?, fields.next()?);
            let paths = fields.by_ref().take_while(|path| !path.is_empty());
            let paths = paths.map(|path| original_path(path, ours, theirs)).collect();
            Some((status == b"0").then_some(paths))
        };
        pairs.iter().map(read).collect::<Option<_>>().ok_or(UNREADABLE)
    }

    /// Merges the commits at two refs, whose names label the conflict markers. Returns the tree
    /// that `git merge` would leave, and the stages that it would put into the index.
    pub fn merge_with_markers(&self, ours: &str, theirs: &str) -> Result<(Oid, Vec<Stage>)> {
        let call = self.call("merge-tree --write-tree --no-messages -z").args([ours, theirs]);
        let output = call.output()?;
        let has_conflicts = output.is_no() && !output.stdout.is_empty();
        let stdout = if has_conflicts { output.stdout } else { output.success()?.stdout };
        let mut records = records(&stdout);
        let tree = records.next().and_then(Oid::parse);
        tree.zip(records.map(parse_stage).collect()).ok_or(UNREADABLE)
    }

    /// The versions in the index of each file with a conflict, in the order of their stages.
    pub fn unmerged_entries(&self) -> Result<Vec<Stage>> {
        let output = self.call("ls-files --unmerged -z").run()?;
        let stages: Option<_> = records(&output).map(parse_stage).collect();
        stages.ok_or(Error::Unreadable { command: "ls-files" })
    }

    /// Starts a merge of `other` in the checkout whose git directory is `git_dir`, with `stages`
    /// unresolved. It is idempotent.
    pub fn start_merge(
        &self,
        git_dir: &Path,
        other: &Oid,
        message: &str,
        stages: &[Stage],
    ) -> Result<()> {
        self.edit_index(&stages.iter().map(|(path, ..)| (&path[..], None)).collect::<Vec<_>>())?;
        let record = |(path, stage, Entry { mode, oid }): &Stage| {
            [format!("{mode:o} {oid} {stage}\t").as_bytes(), path, b"\0"].concat()
        };
        let input: Vec<_> = stages.iter().flat_map(record).collect();
        self.call("update-index -z --index-info").input(input).run()?;
        withy_os::file::write(git_dir.join("MERGE_MSG"), format!("{message}\n"))
            .and_then(|()| withy_os::file::write(git_dir.join("MERGE_HEAD"), format!("{other}\n")))
            .map_err(|source| Error::Io { place: git_dir.into(), source })
    }

    /// Whether the checkout whose git directory is `git_dir` is merging `other`.
    pub fn is_merging(git_dir: &Path, other: &Oid) -> io::Result<bool> {
        match withy_os::file::read(git_dir.join("MERGE_HEAD")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            content => Ok(content? == format!("{other}\n").as_bytes()),
        }
    }

    /// Forgets a merge of `other`, and changes no file. Any other merge is left alone.
    pub fn abandon_merge(git_dir: &Path, other: &Oid) -> io::Result<()> {
        let dir = withy_os::Dir::open(git_dir)?;
        if !Self::is_merging(git_dir, other)? {
            return Ok(());
        }
        let names = ["MERGE_MSG", "MERGE_MODE", "MERGE_HEAD"];
        names.iter().try_for_each(|name| dir.remove_file(name.as_bytes()))
    }
}

fn parse_stage(record: &[u8]) -> Option<Stage> {
    let (fields, path) = record.split_once_str("\t")?;
    let mut fields = fields.split_str(" ");
    let entry = Entry::parse(fields.next()?, fields.next()?)?;
    Some((path.into(), fields.next()?.to_str().ok()?.parse().ok()?, entry))
}

/// Restores the path of a file/directory conflict, which git lists as `PATH~COMMIT`.
pub(crate) fn original_path(path: &[u8], ours: &Oid, theirs: &Oid) -> Bytes {
    let strip = |side: &Oid| path.strip_suffix(side.as_str().as_bytes())?.strip_suffix(b"~");
    strip(ours).or_else(|| strip(theirs)).unwrap_or(path).into()
}
